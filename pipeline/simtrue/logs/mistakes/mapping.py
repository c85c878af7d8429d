"""Signals in degrees, on the wrong joint, or with the wrong sign.

A joint's position should go with its servo's target, and its rate with its velocity: in sign, in size, and better than
any other joint's does. A motor should accelerate its joint its own way.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes import axes
from simtrue.logs.mistakes.balance import Balance
from simtrue.logs.mistakes.cures import amended, with_cure
from simtrue.logs.mistakes.forces import target_of
from simtrue.logs.mistakes.grid import Grid, Joint, delayed, known, rate, travel

_MIN_COMMON_POINTS = 10
"""Signals that share fewer points are taken as unrelated."""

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
_RESONANCE_SLACK = 3
"""A servo's resonance may be this much lower than the model's, whose gain and inertia are first guesses."""
_SERVO_DELAY = 0.05
"""Seconds: a slow bus."""
_LEAST_GAIN = 4
"""The other sign must halve the RMS error of the force."""
_POWER_DELAYS = (0, 1, 2, 3)
"""Points. A motor that acts late on a lightly damped mass seems to draw energy too, but not at its true delay."""

_DEGREES_PER_RADIAN = 180 / np.pi
_DEGREES_TOLERANCE = 3
"""Sizes that differ by 57 ÷ 3 or more are put down to degrees. A servo need not follow its command fully."""
_SIZE_CORRELATION = 0.5
"""Sizes are compared only between signals that correlate by more than this, with either sign."""
_LEAST_TRAVEL_IN_DEGREES = np.pi
"""A target that moves less is plausible in radians, for a servo that is too weak to follow it."""
_IMPLAUSIBLE_TRAVEL = 4 * np.pi
"""Two turns. With the two rates below, it marks a swing that is only plausible in degrees."""
_IMPLAUSIBLE_RATE = 40
"""rad/s."""
_FAST_RATE_QUANTILE = 0.9
"""The rate must be that high for a tenth of the time, so that a few jumps do not count."""
_IMPLAUSIBLE_RATE_BOTH_WAYS = 20
"""rad/s. A wheel may really spin fast, but in one direction."""
_LEAST_INERTIA_IN_RADIANS = 0.1
"""As a share of the model's. A swing in degrees makes a motor's load seem 57 times as light."""


@dataclass(frozen=True)
class _Companion:
    """A servo's command or a velocity, and how it agrees with the position of the joint that it is mapped to."""

    name: str
    joint: Joint
    correlation: float
    size_ratio: float
    """Its standard deviation over the position's or the rate's."""
    travel: float
    goes_with: Joint | None
    """Another joint, if that agrees far better."""

    @property
    def is_velocity(self) -> bool:
        return self.name == self.joint.velocity


def check(grid: Grid, balance: Balance) -> list[Finding]:
    """Signs are judged last, since a swap or a wrong unit upsets the forces."""
    companions = list(_companions(grid, balance))
    companions = [
        each if _may_be_swapped(grid, each, companions) else replace(each, goes_with=None) for each in companions
    ]
    findings = [*_swapped(companions), *_degrees(grid, balance, companions)]
    findings += _flipped(grid, companions, None if findings else balance)
    return findings or list(axes.check(grid, balance))


def is_of_angles_in_degrees(finding: Finding) -> bool:
    return finding.code == "degrees" and any(name.startswith("qpos.") for name in finding.subjects)


def _companions(grid: Grid, balance: Balance) -> Iterator[_Companion]:
    """A servo that is driven above its resonance moves against its target, which then is left out."""
    positions = {joint: grid.signals[joint.position] for joint in grid.joints}
    rates = {joint: rate(position) for joint, position in positions.items()}
    for joint in grid.moving_joints:
        if joint.command and joint.is_servoed:
            actuator = grid.source.channels[joint.command].owner
            companion = _companion(joint.command, target_of(grid, actuator), joint, positions)
            is_opposed = companion.correlation < _FLIPPED_CORRELATION
            if not is_opposed or not _may_lag_behind(grid, actuator, joint) or _balances_negated(balance, joint):
                yield companion
        if joint.velocity:
            yield _companion(joint.velocity, grid.signals[joint.velocity], joint, rates)


def _may_lag_behind(grid: Grid, actuator: int, joint: Joint) -> bool:
    """Whether a phase lag φ, at the motion's typical frequency ω = σ(q̇) / σ(q), could make cos φ look like a flip."""
    position = grid.signals[joint.position]
    frequency = np.nanstd(rate(position)) / np.nanstd(position)
    response = grid.source.servo_response(actuator, joint.id, np.array(_RESONANCE_SLACK * frequency / (2 * np.pi)))
    return bool(abs(np.angle(response)) + frequency * _SERVO_DELAY > np.arccos(_FLIPPED_CORRELATION))


def _balances_negated(balance: Balance, joint: Joint) -> bool:
    """Whether the forces balance far better with the servo's command negated."""
    if joint.id not in balance.regressions:
        return False
    law = balance.laws[joint.id]
    negated = balance.regress(joint, replace(law, drive=-law.drive))
    as_logged = balance.regressions[joint.id]
    if negated is None or negated.direction <= 0:
        return False
    return as_logged.direction < 0 or _LEAST_GAIN * negated.squared_error < as_logged.squared_error


def _companion(name: str, values: Array, joint: Joint, motions: dict[Joint, Array]) -> _Companion:
    correlation, size_ratio = _compare(values, motions[joint])
    to_beat = max(_SWAP_CORRELATION, abs(correlation) + _SWAP_MARGIN)
    rivals = {other: _compare(values, motion)[0] for other, motion in motions.items() if to_beat < 1}
    best = max((other for other in rivals if rivals[other] > to_beat), key=rivals.__getitem__, default=None)
    return _Companion(name, joint, correlation, size_ratio, travel(values), best)


def _may_be_swapped(grid: Grid, stray: _Companion, companions: list[_Companion]) -> bool:
    """In a gait every signal goes with some other joint. So that joint's own must be astray too, or be the same one."""
    if stray.goes_with is None:
        return False
    rival = stray.goes_with.velocity if stray.is_velocity else stray.goes_with.command
    if rival is None or np.array_equal(grid.signals[rival], grid.signals[stray.name], equal_nan=True):
        return True
    return any(each.name == rival and each.goes_with for each in companions)


def _compare(first: Array, second: Array) -> tuple[float, float]:
    """Their correlation and the ratio of their standard deviations, over the points at which both are known."""
    both_known = np.isfinite(first + second)
    first = first[both_known]
    second = second[both_known]
    if len(first) < _MIN_COMMON_POINTS or not np.ptp(first) or not np.ptp(second):
        return 0.0, 1.0
    return float(np.corrcoef(first, second)[0, 1]), float(first.std() / second.std())


def _swapped(companions: list[_Companion]) -> Iterator[Finding]:
    strays = [(each, each.goes_with) for each in companions if each.goes_with]
    if not strays:
        return
    pairs = (f"{stray.name} goes with {other.position} and not {stray.joint.position}" for stray, other in strays)
    subjects = (name for stray, other in strays for name in (stray.name, stray.joint.position, other.position))
    message = f"Joints may be swapped: {listed(pairs)}. Give each its own column under signals in params.yaml."
    yield Finding("swapped_joints", tuple(dict.fromkeys(subjects)), message)


def _degrees(grid: Grid, balance: Balance, companions: list[_Companion]) -> Iterator[Finding]:
    largest_ratio = _DEGREES_PER_RADIAN / _DEGREES_TOLERANCE
    names = []
    for joint in (joint for joint in grid.moving_joints if joint.is_hinge):
        own = [each for each in companions if each.joint == joint and abs(each.correlation) > _SIZE_CORRELATION]
        small = [each for each in own if each.size_ratio < 1 / largest_ratio]
        large = [each for each in own if each.size_ratio > largest_ratio]
        if small or (_swings_implausibly(grid.signals[joint.position]) and not _is_driven_so_fast(balance, joint)):
            names += [joint.position, *(each.name for each in own if each not in small)]
        else:
            names += [each.name for each in large if each.is_velocity or each.travel > _LEAST_TRAVEL_IN_DEGREES]
    if names:
        velocities = {joint.velocity for joint in grid.joints}
        cure = amended(grid, {name: {"unit": "deg/s" if name in velocities else "deg"} for name in names})
        message = f"The values of {listed(names)} look like degrees, not radians. If so, use these settings:"
        yield with_cure("degrees", tuple(names), message, cure)


def _swings_implausibly(angle: Array) -> bool:
    """For a log that is all in degrees, whose signals agree with each other."""
    rates = known(rate(angle))
    return bool(
        len(rates) >= _MIN_COMMON_POINTS
        and travel(angle) > _IMPLAUSIBLE_TRAVEL
        and np.quantile(np.abs(rates), _FAST_RATE_QUANTILE) > _IMPLAUSIBLE_RATE
        and min(rates.max(), -rates.min()) > _IMPLAUSIBLE_RATE_BOTH_WAYS
    )


def _is_driven_so_fast(balance: Balance, joint: Joint) -> bool:
    """Whether its motor's force accounts for the swing in radians. A servo's would in any unit."""
    regression = balance.regressions.get(joint.id)
    return bool(regression and not joint.is_servoed and regression.inertia.value > _LEAST_INERTIA_IN_RADIANS)


def _flipped(grid: Grid, companions: list[_Companion], balance: Balance | None) -> Iterator[Finding]:
    opposed = {each.name for each in companions if each.correlation < _FLIPPED_CORRELATION and not each.goes_with}
    for joint in grid.moving_joints:
        if balance and joint.command and not joint.is_servoed and _pushes_backwards(grid, balance, joint):
            opposed.add(joint.command)
    if opposed:
        yield axes.flipped_sign(grid, opposed)


def _pushes_backwards(grid: Grid, balance: Balance, joint: Joint) -> bool:
    """Where the balance of forces cannot tell: a passive mechanism takes in energy from its motor, and gives none."""
    if direction := balance.direction(joint):
        return direction < 0
    assert joint.command
    source = grid.source
    actuator = source.channels[joint.command].owner
    force = grid.signals[joint.command] * np.sign(source.gear(actuator) * source.model.actuator_gainprm[actuator, 0])
    speed = rate(grid.signals[joint.position])
    threshold = _FLIPPED_POWER_ALONE if source.model.nu == 1 else _FLIPPED_POWER_AMONG_OTHERS
    return all(_compare(delayed(force, delay), speed)[0] < threshold for delay in _POWER_DELAYS)
