"""How many threads simulate. The count never changes a result."""

from __future__ import annotations

import collections
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from simtrue.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
VARIABLE = "SIMTRUE_THREADS"


def count() -> int:
    """`SIMTRUE_THREADS`, or else the CPUs that this process may use, by affinity and by cgroup quota."""
    if chosen := os.environ.get(VARIABLE):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise InputError(f"{VARIABLE} is '{chosen}'. Set it to a whole number from 1 up, or unset it.")
        return int(chosen)
    return _usable()


def each(work: Callable[[T], None], items: Sequence[T], size: int) -> None:
    """Do NumPy work on the items side by side, if each is large enough to be worth a thread. `size` is in numbers."""
    if count() == 1 or len(items) < 2 or size < 200_000:
        for item in items:
            work(item)
    else:
        with ThreadPoolExecutor(min(count(), len(items))) as pool:
            list(pool.map(work, items))


def overlapped(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """The results in order, made two at a time: while Python prepares one item, MuJoCo steps the other."""
    if count() == 1 or len(items) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(2) as pool:
        running = collections.deque(pool.submit(work, item) for item in items[:2])
        for item in items[2:]:
            running.append(pool.submit(work, item))
            yield running.popleft().result()
        while running:
            yield running.popleft().result()


@functools.cache
def _usable() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(allowed, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return allowed
