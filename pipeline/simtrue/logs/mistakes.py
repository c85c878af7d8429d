"""Likely mistakes in a log or its mapping, found without fitting anything."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.logs.data import Aligned
from simtrue.model.source import Source

_STEP, _POINTS = 0.02, 30_000
_DEGREE = 180 / np.pi


@dataclass(frozen=True)
class _Joint:
    id: int
    position: str
    velocity: str | None
    command: str | None
    is_servo: bool


def mistakes(source: Source, aligned: Aligned) -> list[Finding]:
    signals, model = _on_one_grid(aligned), source.model
    states = {source.channels[name].state: name for name in reversed(aligned.channels)}
    commands = {c.owner: n for n, c in source.channels.items() if c.field == "ctrl" and not c.optional and n in signals}
    joints = []
    for j in range(model.njnt):
        if source.is_scalar(j) and (position := states.get(("qpos", model.jnt_qposadr[j]))):
            drive = next((i for i in commands if source.driven_joint(i) == j), None)
            servo = drive is not None and source.servo_joint(drive) is not None
            joints.append(
                _Joint(
                    j,
                    position,
                    states.get(("qvel", model.jnt_dofadr[j])),
                    None if drive is None else commands[drive],
                    servo,
                )
            )
    found = [finding for name in commands.values() for finding in _command(source, name, signals, joints)]
    for joint in joints:
        found += _joint(source, joint, joints, signals, aligned.sampling[joint.position].quantum)
    return found


def _on_one_grid(aligned: Aligned) -> dict[str, Array]:
    """The fit data at 50 Hz, with NaN between segments and where a channel is absent."""
    names = dict.fromkeys([*aligned.channels, *(name for segment in aligned.fit for name in segment.commands)])
    pieces: dict[str, list[Array]] = {name: [] for name in names}
    for segment in aligned.fit:
        grid = np.arange(segment.time[0], segment.time[-1], _STEP)[: max(_POINTS // len(aligned.fit), 100)]
        own = {name: np.interp(grid, series.time, series.values) for name, series in segment.commands.items()}
        for name, column in zip(aligned.channels, segment.measured.T, strict=True):
            if (rows := np.isfinite(column)).any():
                own[name] = np.interp(grid, segment.time[rows], column[rows])
        for name, parts in pieces.items():
            parts.append(np.append(own.get(name, grid * np.nan), np.nan))
    return {name: np.concatenate(parts) for name, parts in pieces.items()}


def _compare(a: Array, b: Array) -> tuple[float, float]:
    """Their correlation, and how many times larger `a` is."""
    both = np.isfinite(a + b)
    if both.sum() < 10 or not np.ptp(a[both]) or not np.ptp(b[both]):
        return 0.0, 1.0
    return float(np.corrcoef(a[both], b[both])[0, 1]), float(a[both].std() / b[both].std())


def _command(source: Source, name: str, signals: dict[str, Array], joints: list[_Joint]) -> Iterator[Finding]:
    model, channel, values = source.model, source.channels[name], signals[name]
    if np.nanmax(values) - np.nanmin(values) <= 1e-9 * np.nanmax(np.abs(values)):
        yield Finding("constant_command", (name,), f"{name} never changes. Check its column, or excite that actuator.")
        return
    i, joint = channel.owner, next((j for j in joints if j.command == name and j.is_servo), None)
    pairs = []
    if i in source.pd and joint and model.actuator_ctrllimited[channel.index]:
        pairs.append(
            (
                source.pd[i][0] * (values - signals[joint.position]) / source.gear(i),
                model.actuator_ctrlrange[channel.index],
            )
        )
    elif i not in source.pd and model.actuator_ctrllimited[channel.index]:
        pairs.append((values, model.actuator_ctrlrange[channel.index]))
    if (
        i not in source.pd
        and model.actuator_forcelimited[i]
        and model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED
    ):
        pull = model.actuator_biasprm[i, 1] * source.gear(i) * signals[joint.position] if joint else 0.0
        pairs.append((model.actuator_gainprm[i, 0] * values + pull, model.actuator_forcerange[i]))
    shares = [
        np.mean(np.abs(x[np.isfinite(x)] - limits.mean()) >= 0.499 * np.ptp(limits))
        for x, limits in pairs
        if np.isfinite(x).any()
    ]
    if (share := max(shares, default=0.0)) > 0.1:
        message = (
            f"{name} saturates its actuator {share:.0%} of the time, by the model's limits. Check its unit, "
            "or use a smaller signal."
        )
        yield Finding("saturation", (name,), message)


def _joint(
    source: Source, joint: _Joint, joints: list[_Joint], signals: dict[str, Array], quantum: float
) -> Iterator[Finding]:
    name, position = joint.position, signals[joint.position]
    turns = source.model.jnt_type[joint.id] == mujoco.mjtJoint.mjJNT_HINGE
    rate, travel = np.gradient(position, _STEP), float(np.nanmax(position) - np.nanmin(position))
    if travel < max(0.02 if turns else 0.002, 8 * quantum):
        yield Finding(
            "hardly_moves",
            (name,),
            f"{name} hardly moves, by {travel:.2g} in all. Its parameters will be undetermined.",
        )
        return
    followed = {joint.command: position} if joint.command and joint.is_servo else {}
    for other, expected in (followed | ({joint.velocity: rate} if joint.velocity else {})).items():
        match, ratio = _compare(signals[other], expected)
        rivals = {
            j.position: np.gradient(signals[j.position], _STEP) if other == joint.velocity else signals[j.position]
            for j in joints
        }
        rival = max(rivals, key=lambda n: _compare(signals[other], rivals[n])[0])
        if rival != name and _compare(signals[other], rivals[rival])[0] > max(0.7, abs(match) + 0.25):
            yield Finding(
                "swapped_joints",
                (other, name, rival),
                f"{other} goes with {rival}, not with {name}. Two joints may be swapped under signals.",
            )
        elif match < -0.6:
            yield Finding(
                "flipped_sign",
                (other, name),
                f"{other} and {name} move against each other. One may have its sign flipped: give it scale: -1.",
            )
        if turns and abs(match) > 0.5 and not 3 / _DEGREE < ratio < _DEGREE / 3:
            yield _degrees(other if ratio > 1 else name, other == joint.velocity and ratio > 1)
            return
    if (
        turns
        and travel > 4 * np.pi
        and np.nanquantile(np.abs(rate), 0.9) > 40
        and min(np.nanmax(rate), -np.nanmin(rate)) > 20
    ):
        yield _degrees(name, False)
    elif (
        joint.command and not joint.is_servo and _pushes_backwards(source, joint.command, signals[joint.command], rate)
    ):
        yield Finding(
            "flipped_sign",
            (joint.command, name),
            f"{name} moves against {joint.command}. One may have its sign flipped: give it scale: -1.",
        )


def _pushes_backwards(source: Source, command: str, force: Array, rate: Array) -> bool:
    """A passive mechanism takes in energy from its motor; with a flipped sign it would seem to give some out."""
    model, i = source.model, source.channels[command].owner
    match = _compare(force * np.sign(source.gear(i) * model.actuator_gainprm[i, 0]), rate)[0]
    return bool(match < (-0.05 if model.nu == 1 else -0.4))


def _degrees(name: str, is_rate: bool) -> Finding:
    unit = "deg/s" if is_rate else "deg"
    return Finding(
        "degrees", (name,), f"{name} looks like degrees, not radians. If so, give it {{unit: {unit}}} under signals."
    )
