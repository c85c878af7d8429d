"""Hinges that read whole turns off, as a multi-turn encoder may after a power cycle."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.logs import joints
from simtrue.logs.context import LogContext, Turns
from simtrue.logs.data import Series
from simtrue.logs.repair import FULL_TURN
from simtrue.logs.runs import Run
from simtrue.logs.signals import Feed
from simtrue.logs.stops import PAST_STOP
from simtrue.model.source import Source
from simtrue.wording import counted

_NEAR_TARGET = np.pi / 2
"""A servo is taken to be within a quarter of a turn of its target."""
_NEARLY_ALL = 0.95
"""The share of the samples that must agree. The rest may be outliers, or the moments after a step."""


def servo_target(source: Source, joint: int, run: Run) -> tuple[str, Series] | None:
    """The command of the joint's servo: its name, and the angle that it asks for."""
    for name, channel in source.channels.items():
        actuator = channel.owner
        if name in run and joints.is_main_command(channel) and source.servo_joint(actuator) == joint:
            gear = 1.0 if actuator in source.pd else source.gear(actuator)  # a PD loop's target is the joint's angle
            return name, Series(run[name].time, run[name].values / gear)
    return None


def turns_from_target(angles: Series, target: Series) -> int:
    """The whole turns by which nearly all of the angles exceed the target; 0 if there is no such number."""
    error = angles.values - np.interp(angles.time, target.time, target.values)
    turns = round(float(np.median(error)) / FULL_TURN)
    return turns if np.mean(np.abs(error - turns * FULL_TURN) < _NEAR_TARGET) >= _NEARLY_ALL else 0


def turns_off(log: LogContext, name: str, angles: Series, joint: int, run: Run) -> Turns:
    """For a limited hinge. Its range tells the turn; or its servo's target, where the range allows several."""
    limits = log.source.model.jnt_range[joint]
    command, target = servo_target(log.source, joint, run) or (None, None)
    from_target = turns_from_target(angles, target) if target else 0
    if from_target and _share_in_range(angles.values - from_target * FULL_TURN, limits) >= _NEARLY_ALL:
        return Turns(log.name, name, from_target)

    turns = round(float(np.median(angles.values) - limits.mean()) / FULL_TURN)
    is_outside = _share_in_range(angles.values, limits) < _NEARLY_ALL
    if not is_outside or _share_in_range(angles.values - turns * FULL_TURN, limits) < _NEARLY_ALL:
        return Turns(log.name, name, 0)
    is_command_off = target is not None and abs(np.median(target.values) - np.median(angles.values)) < _NEAR_TARGET
    return Turns(log.name, name, turns, command if is_command_off else None)


def _share_in_range(angles: Array, limits: Array) -> float:
    return float(np.mean((angles > limits[0] - PAST_STOP) & (angles < limits[1] + PAST_STOP)))


def refuse_turns_off(logs: Sequence[LogContext], feeds: Mapping[str, Feed]) -> None:
    """It is not repaired, since a small motion that is logged in degrees looks the same."""
    by_channel: dict[str, list[Turns]] = {}
    for log in logs:
        for turns in log.turns:
            by_channel.setdefault(turns.channel, []).append(turns)
    faults = [_fault(runs, feeds) for runs in by_channel.values() if any(run.number for run in runs)]
    if faults:
        raise InputError(
            f"{' '.join(faults)} An encoder may lose its count of turns at a power cycle. "
            "If the column is in degrees instead, give it {unit: deg} under signals."
        )


def _fault(runs: list[Turns], feeds: Mapping[str, Feed]) -> str:
    """An `offset` holds for every log, so it is the cure only where all are off alike."""
    first = next(run for run in runs if run.number)
    name = first.channel
    correction = -first.number * FULL_TURN
    if all(run.number == first.number for run in runs):
        cure = f"Give it offset: {feeds[name].signal.offset + correction:.6f} under signals in params.yaml"
        if first.command:
            cure += f", and move {first.command} by as much"
        return f"{name} reads {_how_far(first.number)} for its joint. {cure}."

    logs_by_turns: dict[int, dict[str, None]] = {}
    for run in runs:
        if run.number:
            logs_by_turns.setdefault(run.number, {})[run.log] = None
    where = ", and ".join(f"{_how_far(number)} in {listed(logs)}" for number, logs in logs_by_turns.items())
    columns = f"it and {first.command}" if first.command else "it"
    return (
        f"{name} reads {where}, unlike elsewhere. Correct {columns} in the files, "
        f"as by {correction:+.6f} rad in {first.log}, or remove those logs."
    )


def _how_far(turns: int) -> str:
    return f"{counted(abs(turns), 'full turn')} too {'high' if turns > 0 else 'low'}"
