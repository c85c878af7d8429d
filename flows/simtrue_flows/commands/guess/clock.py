"""The `time` line. The unit of a clock that counts in integers shows in the logged velocities."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs import naming
from simtrue.logs.read import LogFile
from simtrue.model.source import Source
from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS
from simtrue_flows.commands.guess.columns import column_of
from simtrue_flows.commands.guess.recordings import time_of
from simtrue_flows.commands.guess.text import quoted

_NEAR = 1.5
"""The factor within which a tick must match a unit. Degrees beside radians match none."""
_LEAST_CORRELATION = 0.5


def time_line(source: Source, file: LogFile) -> str:
    time = time_of(file.columns)
    column = f"column: {quoted(time.column)}"
    if time.unit:
        return f"    time: {{{column}, unit: {time.unit}}}"
    if unit := _unit_by_velocities(source, file, time.column):
        return f"    time: {{{column}, unit: {unit}}}  # in this unit, the positions change as the velocities say"
    return f"    time: {{{column}}}  # integer times need a unit: s, ms, us or ns"


def _unit_by_velocities(source: Source, file: LogFile, clock: str) -> str | None:
    """None where the clock needs no unit."""
    try:
        file.read(time_of(file.columns), [])
    except InputError:
        pass
    else:
        return None
    ticks = []
    for name in (name for name in source.channels if name.startswith("qpos.")):
        pair = [
            column_of(source, channel, file.columns)
            for channel in (name, name.replace("qpos", "qvel", 1))
            if channel in source.channels
        ]
        if len(pair) == 2 and pair[0] and pair[1] and (tick := _seconds_per_tick(file, clock, pair[0], pair[1])):
            ticks.append(tick)
    near = (unit for unit, seconds in TIME_UNITS.items() if ticks and 1 / _NEAR < np.median(ticks) / seconds < _NEAR)
    return next(near, None)


def _seconds_per_tick(file: LogFile, clock: str, position: str, velocity: str) -> float | None:
    """The slope s in Δq = s v Δticks, by least squares."""
    try:
        table = np.array([_in_si(file, column) for column in (clock, position, velocity)])
    except InputError:
        return None
    ticks, q, v = table[:, np.isfinite(table).all(axis=0)]
    moved, expected = np.diff(q), np.diff(ticks) * (v[1:] + v[:-1]) / 2
    if moved @ expected <= _LEAST_CORRELATION * np.linalg.norm(moved) * np.linalg.norm(expected):
        return None
    return float(moved @ expected / (expected @ expected))


def _in_si(file: LogFile, column: str) -> Array:
    return file.numbers(column) * SIGNAL_UNITS.get(naming.split_unit(column)[1] or "", 1)
