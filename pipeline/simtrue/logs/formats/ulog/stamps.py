"""The time of a topic's messages: when they were measured, or else when they were published."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.formats.ulog.parsing import SECOND
from simtrue.logs.read import runs_forward

PUBLISHED = "timestamp"
"""Every topic has this field. As `--time`, it is the time of them all."""
SAMPLED = "timestamp_sample"

_COMMAND = re.compile(r"^actuator_|_setpoint|_controls")
"""A command's `timestamp_sample` is that of the reading that it answers, which is before the command existed."""
_LONGEST_LATENCY = SECOND
"""A sample that seems older than this when it is published was stamped by another clock, or not at all."""


def has_sample_times(topic: str, fields: Mapping[str, Array]) -> bool:
    """Whether it is a measurement whose `timestamp_sample` runs, and is valid in most of its messages."""
    if SAMPLED not in fields or _COMMAND.search(topic):
        return False
    is_valid = _is_valid(fields)
    return bool(is_valid.mean() > 0.5) and runs_forward(fields[SAMPLED][is_valid])


def seconds(fields: Mapping[str, Array], by_sample: bool) -> Array:
    """Since the flight controller started. A stamp of 0 was never set, and gives NaN."""
    stamps = fields[PUBLISHED]
    if by_sample:
        stamps = np.where(_is_valid(fields), fields[SAMPLED], stamps)
    return np.where(stamps > 0, stamps / SECOND, np.nan)


def _is_valid(fields: Mapping[str, Array]) -> Array:
    latency = fields[PUBLISHED].astype(float) - fields[SAMPLED]
    return np.asarray((fields[SAMPLED] > 0) & (latency >= 0) & (latency <= _LONGEST_LATENCY))
