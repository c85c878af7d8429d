"""Likely mistakes in a log or its mapping, found without fitting anything.

The signals are put on one coarse grid. A joint's position should then go with its servo's command, and its rate with
its velocity: in sign, in size, and better than any other joint's does.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.logs.data import Aligned, Segment
from simtrue.logs.joints import is_hinge, is_main_command
from simtrue.model.source import Source

Signals = dict[str, Array]
"""Each channel's values on the common grid."""

_GRID_STEP = 0.02
"""Seconds. 50 Hz shows a robot's gross motion, and keeps the noise of a differenced position small."""
_GRID_POINTS = 30_000
"""For all segments together: ten minutes. It bounds the cost of comparing every joint with every other."""
_MIN_POINTS_PER_SEGMENT = 100
"""However many segments there are, each may give this many."""
_MIN_COMMON_POINTS = 10
"""Signals that share fewer points are taken as unrelated."""

_CONSTANT_TOLERANCE = 1e-9
"""As a share of a command's size. A smaller change is rounding."""
_AT_LIMIT = 0.499
"""As a share of a range, from its middle. Just under a half, so that a clipped and rounded value counts."""
_MAX_SATURATED_SHARE = 0.1
"""Of the time. Touching a limit now and then is no mistake."""

_LEAST_HINGE_TRAVEL = 0.02
"""Radians. A hinge that moves less shows too little of its dynamics."""
_LEAST_SLIDE_TRAVEL = 0.002
"""The same for a slide, m."""
_LEAST_TRAVEL_QUANTA = 8
"""The same in steps of the encoder."""

_SWAP_CORRELATION = 0.7
"""A signal goes with another joint if they correlate by more than this."""
_SWAP_MARGIN = 0.25
"""It must also correlate this much better than with its own, since joints that move alike all correlate."""
_FLIPPED_CORRELATION = -0.6
"""Below this, two signals that should agree move against each other."""
_FLIPPED_POWER_ALONE = -0.05
"""The correlation of force and rate below which a lone motor seems to draw energy from its mechanism."""
_FLIPPED_POWER_AMONG_OTHERS = -0.4
"""The same among several motors, where one may really brake what another drives."""

_DEGREES_PER_RADIAN = 180 / np.pi
_DEGREES_TOLERANCE = 3
"""Sizes that differ by 57 ÷ 3 or more are put down to degrees. A servo need not follow its command fully."""
_SIZE_CORRELATION = 0.5
"""Sizes are compared only between signals that correlate by more than this, with either sign."""
_IMPLAUSIBLE_TRAVEL = 4 * np.pi
"""Two turns. With the two rates below, it marks a swing that is only plausible in degrees."""
_IMPLAUSIBLE_RATE = 40
"""rad/s."""
_FAST_RATE_QUANTILE = 0.9
"""The rate must be that high for a tenth of the time, so that a few jumps do not count."""
_IMPLAUSIBLE_RATE_BOTH_WAYS = 20
"""rad/s. A wheel may really spin fast, but in one direction."""


@dataclass(frozen=True)
class _Joint:
    """A hinge or slide whose position is logged, with the names of its channels."""

    id: int
    position: str
    velocity: str | None
    command: str | None
    is_servoed: bool


@dataclass(frozen=True)
class _Agreement:
    correlation: float
    size_ratio: float
    """The first signal's standard deviation over the second's."""


def mistakes(source: Source, aligned: Aligned) -> list[Finding]:
    signals = _on_one_grid(aligned)
    commands = {
        channel.owner: name for name, channel in source.channels.items() if is_main_command(channel) and name in signals
    }
    joints = _logged_joints(source, aligned, commands)
    findings: list[Finding] = []
    for command in commands.values():
        findings += _check_command(source, command, joints, signals)
    for joint in joints:
        findings += _check_joint(source, joint, joints, signals, aligned.sampling[joint.position].quantum)
    return findings


def _logged_joints(source: Source, aligned: Aligned, commands: dict[int, str]) -> list[_Joint]:
    """`commands` names each actuator's command, by its id."""
    model = source.model
    channel_reading: dict[tuple[str, int] | None, str] = {}
    for name in aligned.channels:
        channel_reading.setdefault(source.channels[name].state, name)

    joints = []
    for joint in range(model.njnt):
        position = channel_reading.get(("qpos", model.jnt_qposadr[joint]))
        if position is None or not source.is_scalar(joint):
            continue
        velocity = channel_reading.get(("qvel", model.jnt_dofadr[joint]))
        actuators = [actuator for actuator in commands if source.driven_joint(actuator) == joint]
        command = commands[actuators[0]] if actuators else None
        is_servoed = bool(actuators) and source.servo_joint(actuators[0]) is not None
        joints.append(_Joint(joint, position, velocity, command, is_servoed))
    return joints


def _on_one_grid(aligned: Aligned) -> Signals:
    """The fit data, with a NaN after each segment and wherever a channel is absent."""
    commands = [name for segment in aligned.fit for name in segment.commands]
    pieces: dict[str, list[Array]] = {name: [] for name in [*aligned.channels, *commands]}
    for segment in aligned.fit:
        most_points = max(_GRID_POINTS // len(aligned.fit), _MIN_POINTS_PER_SEGMENT)
        grid = np.arange(segment.time[0], segment.time[-1], _GRID_STEP)[:most_points]
        resampled = _resampled(segment, aligned.channels, grid)
        absent = np.full(len(grid), np.nan)
        for name, channel_pieces in pieces.items():
            channel_pieces.append(np.append(resampled.get(name, absent), np.nan))
    return {name: np.concatenate(channel_pieces) for name, channel_pieces in pieces.items()}


def _resampled(segment: Segment, channels: tuple[str, ...], grid: Array) -> Signals:
    signals = {name: np.interp(grid, series.time, series.values) for name, series in segment.commands.items()}
    for name, column in zip(channels, segment.measured.T, strict=True):
        sampled = np.isfinite(column)
        if sampled.any():
            signals[name] = np.interp(grid, segment.time[sampled], column[sampled])
    return signals


def _compare(first: Array, second: Array) -> _Agreement:
    """Over the points at which both are known."""
    both_known = np.isfinite(first + second)
    first = first[both_known]
    second = second[both_known]
    if len(first) < _MIN_COMMON_POINTS or not np.ptp(first) or not np.ptp(second):
        return _Agreement(correlation=0.0, size_ratio=1.0)
    return _Agreement(float(np.corrcoef(first, second)[0, 1]), float(first.std() / second.std()))


def _travel(values: Array) -> float:
    return float(np.nanmax(values) - np.nanmin(values))


def _rate(position: Array) -> Array:
    return np.asarray(np.gradient(position, _GRID_STEP))


def _check_command(source: Source, name: str, joints: list[_Joint], signals: Signals) -> Iterator[Finding]:
    command = signals[name]
    if _travel(command) <= _CONSTANT_TOLERANCE * np.nanmax(np.abs(command)):
        yield Finding("constant_command", (name,), f"{name} never changes. Check its column, or excite that actuator.")
        return
    servoed = (signals[joint.position] for joint in joints if joint.command == name and joint.is_servoed)
    limited = _limited_quantities(source, name, command, position=next(servoed, None))
    share = max((_share_at_limits(values, limits) for values, limits in limited), default=0.0)
    if share > _MAX_SATURATED_SHARE:
        message = (
            f"{name} saturates its actuator {share:.0%} of the time, by the model's limits. Check its unit, "
            "or use a smaller signal."
        )
        yield Finding("saturation", (name,), message)


def _limited_quantities(
    source: Source, name: str, command: Array, position: Array | None
) -> Iterator[tuple[Array, Array]]:
    """What the model clips on the way from a command to its force, each with its limits. Damping is left out.

    `position` is that of the joint which the command servoes, if it does and the position is logged.
    """
    model = source.model
    actuator = source.channels[name].owner
    control = source.channels[name].index
    gear = source.gear(actuator)
    if actuator in source.pd:  # the loop's output is the motor's control
        if position is not None and model.actuator_ctrllimited[control]:
            kp, _ = source.pd[actuator]
            yield kp * (command - position) / gear, model.actuator_ctrlrange[control]
        return
    if model.actuator_ctrllimited[control]:
        yield command, model.actuator_ctrlrange[control]
    if model.actuator_forcelimited[actuator] and model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED:
        feedback = 0.0 if position is None else model.actuator_biasprm[actuator, 1] * gear * position
        yield model.actuator_gainprm[actuator, 0] * command + feedback, model.actuator_forcerange[actuator]


def _share_at_limits(values: Array, limits: Array) -> float:
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0
    return float(np.mean(np.abs(known - limits.mean()) >= _AT_LIMIT * np.ptp(limits)))


def _check_joint(
    source: Source, joint: _Joint, joints: list[_Joint], signals: Signals, quantum: float
) -> Iterator[Finding]:
    name = joint.position
    position = signals[name]
    hinge = is_hinge(source.model, joint.id)
    travel = _travel(position)
    least_travel = _LEAST_HINGE_TRAVEL if hinge else _LEAST_SLIDE_TRAVEL
    if travel < max(least_travel, _LEAST_TRAVEL_QUANTA * quantum):
        message = f"{name} hardly moves, by {travel:.2g} in all. Its parameters will be undetermined."
        yield Finding("hardly_moves", (name,), message)
        return

    servo_command = joint.command if joint.is_servoed else None
    for companion in filter(None, (servo_command, joint.velocity)):
        is_velocity = companion == joint.velocity
        agreements = _agreements(signals[companion], is_velocity, joints, signals)
        yield from _swapped_or_flipped(companion, name, agreements)
        if hinge and _differ_by_degrees(agreements[name]):
            if agreements[name].size_ratio > 1:
                yield _in_degrees(companion, "deg/s" if is_velocity else "deg")
            else:
                yield _in_degrees(name, "deg")
            return

    if hinge and _swings_implausibly(position):
        yield _in_degrees(name, "deg")
    elif joint.command and not joint.is_servoed and _pushes_backwards(source, joint.command, signals, position):
        message = f"{name} moves against {joint.command}. One may have its sign flipped: give it scale: -1."
        yield Finding("flipped_sign", (joint.command, name), message)


def _agreements(values: Array, is_velocity: bool, joints: list[_Joint], signals: Signals) -> dict[str, _Agreement]:
    """How a servo's command goes with each joint's position, or a velocity with its rate; by the position's name."""
    agreements = {}
    for joint in joints:
        position = signals[joint.position]
        agreements[joint.position] = _compare(values, _rate(position) if is_velocity else position)
    return agreements


def _swapped_or_flipped(companion: str, position: str, agreements: dict[str, _Agreement]) -> Iterator[Finding]:
    """`companion` is the command or the velocity that is mapped to the same joint as `position`."""
    correlation = agreements[position].correlation
    best = max(agreements, key=lambda name: agreements[name].correlation)
    if best != position and agreements[best].correlation > max(_SWAP_CORRELATION, abs(correlation) + _SWAP_MARGIN):
        message = f"{companion} goes with {best}, not with {position}. Two joints may be swapped under signals."
        yield Finding("swapped_joints", (companion, position, best), message)
    elif correlation < _FLIPPED_CORRELATION:
        message = (
            f"{companion} and {position} move against each other. One may have its sign flipped: give it scale: -1."
        )
        yield Finding("flipped_sign", (companion, position), message)


def _differ_by_degrees(agreement: _Agreement) -> bool:
    smallest_ratio = _DEGREES_TOLERANCE / _DEGREES_PER_RADIAN
    largest_ratio = _DEGREES_PER_RADIAN / _DEGREES_TOLERANCE
    sizes_agree = smallest_ratio < agreement.size_ratio < largest_ratio
    return abs(agreement.correlation) > _SIZE_CORRELATION and not sizes_agree


def _swings_implausibly(angle: Array) -> bool:
    """For a log that is all in degrees, whose signals agree with each other."""
    rate = _rate(angle)
    return bool(
        _travel(angle) > _IMPLAUSIBLE_TRAVEL
        and np.nanquantile(np.abs(rate), _FAST_RATE_QUANTILE) > _IMPLAUSIBLE_RATE
        and min(np.nanmax(rate), -np.nanmin(rate)) > _IMPLAUSIBLE_RATE_BOTH_WAYS
    )


def _pushes_backwards(source: Source, command: str, signals: Signals, position: Array) -> bool:
    """A passive mechanism takes in energy from its motor; with a flipped sign it would seem to give some out."""
    model = source.model
    actuator = source.channels[command].owner
    direction = np.sign(source.gear(actuator) * model.actuator_gainprm[actuator, 0])
    correlation = _compare(signals[command] * direction, _rate(position)).correlation
    threshold = _FLIPPED_POWER_ALONE if model.nu == 1 else _FLIPPED_POWER_AMONG_OTHERS
    return correlation < threshold


def _in_degrees(name: str, unit: str) -> Finding:
    message = f"{name} looks like degrees, not radians. If so, give it {{unit: {unit}}} under signals."
    return Finding("degrees", (name,), message)
