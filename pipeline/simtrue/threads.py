"""How many threads simulate. The count never changes a result."""

from __future__ import annotations

import collections
import contextvars
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from simtrue.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

VARIABLE = "SIMTRUE_THREADS"
_WORTH_A_THREAD = 200_000
"""Numbers per item. On fewer, starting threads and sharing Python's lock cost more than they save."""
_IN_FLIGHT = 2
"""One item in Python and one in MuJoCo, which has threads of its own. More would only take memory."""


def count() -> int:
    """`SIMTRUE_THREADS`, or else the CPUs that this process may use, by affinity and by cgroup quota."""
    chosen = os.environ.get(VARIABLE)
    if not chosen:
        return _usable_cpus()
    if not chosen.isdecimal() or int(chosen) < 1:
        raise InputError(f"{VARIABLE} is '{chosen}'. Set it to a whole number from 1 up, or unset it.")
    return int(chosen)


def each(work: Callable[[T], None], items: Sequence[T], size: int) -> None:
    """Do NumPy work on the items side by side, if each is large enough to be worth a thread. `size` is in numbers."""
    if count() == 1 or len(items) < 2 or size < _WORTH_A_THREAD:
        for item in items:
            work(item)
    else:
        with ThreadPoolExecutor(min(count(), len(items))) as pool:
            list(pool.map(work, items))


def overlapped(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """The results in order, made two at a time: while Python prepares one item, MuJoCo steps the other.

    Each runs in the caller's context, so that its progress is heard.
    """
    if count() == 1 or len(items) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(_IN_FLIGHT) as pool:
        running: collections.deque[Future[R]] = collections.deque()
        for item in items:
            running.append(pool.submit(contextvars.copy_context().run, work, item))
            if len(running) > _IN_FLIGHT:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@functools.cache
def _usable_cpus() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    allowed = len(os.sched_getaffinity(0)) if has_affinity else (os.cpu_count() or 1)
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(allowed, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return allowed
