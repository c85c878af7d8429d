"""How many threads simulate. The count never changes a result."""

from __future__ import annotations

import math
import os
from pathlib import Path

from simtrue.errors import InputError

VARIABLE = "SIMTRUE_THREADS"


def count() -> int:
    """`SIMTRUE_THREADS`, or else the CPUs that this process may use, by affinity and by cgroup quota."""
    if chosen := os.environ.get(VARIABLE):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise InputError(f"{VARIABLE} is '{chosen}'. Set it to a whole number from 1 up, or unset it.")
        return int(chosen)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(allowed, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return allowed
