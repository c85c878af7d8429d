"""The `rig`, also of some logs alone: the stand, and whether the motors were sent position targets."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import scipy.signal

from simtrue.arrays import Array
from simtrue.logs import naming
from simtrue.logs.read import LogFile
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue_flows.commands.guess.base import floating_base
from simtrue_flows.commands.guess.columns import column_of
from simtrue_flows.commands.guess.log_patterns import covering, covering_elements
from simtrue_flows.commands.guess.text import quoted

_FOLLOWS = 0.4
"""Of a command. Its joint follows it if their slow parts, or their swings in some log, differ by less."""
_SLOW_PARTS = 6
"""The slow part is the mean over about this fraction of the logs."""
_BANDWIDTH = 30.0
"""Rad/s, of a servo of which nothing else is known."""


def with_loops(source: Source, columns: list[str], files: Sequence[LogFile], are_targets: bool) -> Source:
    """With a PD loop on each motor, if they were sent positions. `are_targets` says that this is known."""
    motors = {i: joint for joint, i in source.sole_actuators.items() if source.is_motor(i) and source.is_scalar(joint)}
    servoed = replace(source, pd={i: _gains(source, i, joint) for i, joint in motors.items()})
    votes = [_was_sent_positions(source, servoed, i, columns, files) for i in motors]
    return servoed if are_targets or (votes and np.mean(votes) > 0.5) else source


def _gains(source: Source, actuator: int, joint: int) -> tuple[float, float]:
    """A guess: the motor's whole force at an error of one radian. No log tells kd from the joint's damping."""
    kp = source.force_limit(actuator) * abs(source.gear(actuator))
    if not np.isfinite(kp):
        kp = source.model.dof_M0[source.model.jnt_dofadr[joint]] * _BANDWIDTH**2
    return float(f"{kp:.2g}"), 0.0


def _was_sent_positions(
    source: Source, servoed: Source, actuator: int, columns: list[str], files: Sequence[LogFile]
) -> bool:
    """Its gains are logged, its command is named as a position, or its joint follows that command."""
    command = f"ctrl.{actuator_name(source.model, actuator)}"
    if f"{command}.kp" in columns:
        return True
    target = column_of(servoed, command, columns)
    if target is None or "qpos" in naming.roles(target.removeprefix(command)):
        as_force = column_of(source, command, columns)
        roles = naming.roles(as_force or "")
        return target is not None and ("target" not in roles or roles == ["target", "qvel"])
    position = column_of(source, f"qpos.{source.model.joint(source.driven_joint(actuator)).name}", columns)
    if position is None:
        return False
    having_both = (file for file in files if {target, position} <= set(file.columns))
    logs = [np.array([file.numbers(target), file.numbers(position)]) for file in having_both]
    if any(np.nanvar(sent - reached) < _FOLLOWS**2 * np.nanvar(sent) for sent, reached in logs):
        return True
    sent, reached = map(_slow_part, np.hstack(logs))
    return bool(np.nanmean((sent - reached) ** 2) < _FOLLOWS**2 * np.nanmean(sent**2))


def _slow_part(values: Array) -> Array:
    """A servo lags behind fast commands, or overshoots them."""
    sampled = np.isfinite(values)
    if not sampled.any():
        return values
    filled = np.interp(np.arange(len(values)), np.flatnonzero(sampled), values[sampled])
    return np.asarray(
        scipy.signal.fftconvolve(filled, scipy.signal.get_window("hann", 2 + len(values) // _SLOW_PARTS), "valid")
    )


def rig_section(source: Source, columns: list[str], on_stand: Collection[str], on_ground: Collection[str]) -> list[str]:
    """What the logs suggest, and as comments what may hold too. The logs go by their names."""
    lines = _pd_lines(source, columns)
    conditions = []
    base = floating_base(source)
    if base is not None and (name := source.model.body(base).name):
        fix = f"fix: [{quoted(name)}]"
        if not on_stand:
            lines.append(f"      # {fix}  # if the robot was on a stand")
        elif not on_ground:
            lines.append(f"      {fix}  # no log shows the base moving, so it is taken to be on a stand")
        else:
            conditions.append(
                "    conditions:  # these logs do not show the base moving, so they are taken to be from a stand"
            )
            conditions += [f"      {quoted(pattern)}: {{rig: {{{fix}}}}}" for pattern in covering(on_stand, on_ground)]
    return ["    rig:", *lines, *conditions] if lines else conditions


def _pd_lines(source: Source, columns: list[str]) -> list[str]:
    names = {i: actuator_name(source.model, i) for i in source.pd}
    if not names:
        has_motors = any(map(source.is_motor, source.sole_actuators.values()))
        return ['      # pd: {"*": {kp: 20, kd: 0.5}}  # if its motors were sent position targets'] * has_motors
    are_logged = all(f"ctrl.{name}.kp" in columns for name in names.values())
    by_gains: dict[str, list[str]] = {}
    for i, (kp, kd) in source.pd.items():
        by_gains.setdefault("{}" if are_logged else f"{{kp: {kp:g}, kd: {kd:g}}}", []).append(names[i])
    every = {actuator_name(source.model, i) for i in range(source.model.nactuator)}
    entries = [
        f"        {quoted(pattern)}: {gains}"
        for gains, own in by_gains.items()
        for pattern in covering_elements(own, every - set(own))
    ]
    if are_logged:
        return ["      pd:  # the gains are in the logs", *entries]
    return [
        "      pd:  # the motors were sent positions. Write the real gains: `auto` corrects a guessed kp,",
        "        # but with a kd of 0, each joint's damping will hold its servo's too",
        *entries,
    ]
