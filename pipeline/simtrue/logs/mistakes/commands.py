"""A servo's commands that are not its targets: a policy's raw actions, or the motors' targets of a parallel linkage.

A servo trails its target by its load over its gain. So the motion tells what the target was:

    q + (α M₀ a + γ g + β c + b v + f sign v) / kp = Σ sⱼ uⱼ(t − delay) + offset

The terms are those of `balance`. The coefficients are free within wide bounds, so that a wrong mass or gain is not
taken for a wrong command. A command is misread if no such load explains it as logged, while a scale, an offset or a
share of another command does. The ground's force on a walker is no such load, so its joints count only if their
forces are logged.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import lsq_linear

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes import forces
from simtrue.logs.mistakes.balance import FEWEST_ROWS, MOST_DELAY, Balance
from simtrue.logs.mistakes.cures import Mix, remixed, with_cure
from simtrue.logs.mistakes.grid import Joint, rate
from simtrue.logs.walks.detection import has_legs

_LOAD_BOUNDS = (-1.0, 10.0)
"""Of γ. A mass and a gain may each be off by a factor of three, and a reversed axis is another check's to name."""
_LEAST_MISS = 0.04
"""Of the position's standard deviation. The coarse grid and sticking leave this much, so nothing is sought below it."""
_LEAST_CHANGE = 0.25
"""Of the same, that a cure must change the target by. Play, a dead band or an encoder's gain may call for less."""
_LEAST_CHANGE_BY_KIND = {True: 0.02, False: 0.002}
"""The least change, in rad for a hinge and in m for a slide, however small the motion."""
_MOST_LEFT = 0.25
"""Of the standard deviation of the target that a mix of commands gives. One that leaves more explains nothing."""
_MOST_TRAIL = 0.85
"""Of the same. A servo that trails by more is past its bandwidth, or too weak for its load."""
_MOST_SAG = 1.0
"""Rad or m. A servo that its links' weight could bend further is too weak by the model itself."""
_ONE_TONE = 0.98
"""A correlation. Two like tones that are a fifth apart give less."""
_LEAST_GAIN = 3
"""The factor by which a further coefficient must cut the RMS error."""
_SCALES = (1 / 19, 19)
"""Beyond these it is a unit, as degrees are, and below zero a sign. Other checks name those."""
_LEAST_SHARE = 0.15
"""Of the target's standard deviation, that each command of a mix must give. Otherwise it is a swap, or a coupling."""
_PART_DELAYS = np.linspace(-0.5, 0.5, 5)
_OWN_TERMS = 3
"""M₀ a, v and sign v."""
_MOST_PARTNERS = 2
"""Each costs a bounded regression at every delay."""
_ROUND_STEP = 0.05
"""People choose round scales."""
_NEAR_ROUND = 0.005
"""A scale within this share of a round one is taken to be that. On a precise robot a larger change spoils the fit."""
_ALIKE = 3
"""Scales are taken to be one if they differ by less than this many times what the fit leaves of the target."""


@dataclass(frozen=True)
class _Fit:
    mix: Mix
    error: float
    """RMS, in the joint's unit."""
    shares: Array
    """The standard deviation of each command's part of the target, over that of the whole."""
    spread: float
    """The target's standard deviation."""
    trail: float
    """That of its difference from the position."""

    @property
    def explains(self) -> bool:
        return self.error < _MOST_LEFT * self.spread


@dataclass(frozen=True)
class _Servo:
    """One joint's side of the equation, at the balance's rows."""

    joint: Joint
    command: str
    position: Array
    """Less what the servo's other inputs add to its target."""
    weight: Array
    """γ's term, over kp."""
    others: Array
    """(row, term): those whose coefficients may be anything from 0 up. The joint's own come first."""
    sag: float
    """How far its links' whole weight could bend it. An offset within this may be a centre of mass."""
    per_command: float
    """The target that a command of 1 stands for."""
    usable: Array
    modelled: Array | None
    """The load over kp, as far as the model or the log gives it: all but the joint's own inertia and friction."""

    @property
    def loads(self) -> tuple[float, float]:
        """The bounds of γ. A spring that stands in for the weight cannot be negative, or it would cancel q."""
        return (0.0, _LOAD_BOUNDS[1]) if self.modelled is None else _LOAD_BOUNDS


def _delayed(balance: Balance, signal: Array) -> Array:
    """(delay, row)."""
    return balance.means(signal, range(MOST_DELAY + 1))


def check(balance: Balance) -> Iterator[Finding]:
    """If one joint shows the mistake beyond doubt, the cure covers all that are better explained with it."""
    grid = balance.grid
    joints = [joint for joint in grid.moving_joints if joint.is_servoed and joint.id in balance.laws]
    servos = [servo for joint in joints if (servo := _servo(balance, joint))]
    commands = {servo.command: _delayed(balance, grid.signals[servo.command]) for servo in servos}
    if not any(_is_misread(balance, servo, commands) for servo in servos):
        return
    fits = {servo.command: fit for servo in servos if (fit := _best(servo, commands))}
    pairs = {other: name for name, fit in fits.items() for other in fit.mix.factors if other != name}
    for servo in servos:  # the other side of a linkage needs no proof of its own
        if servo.command in pairs and servo.command not in pairs.values():
            fit = _trusting(servo, commands, [servo.command, pairs[servo.command]])
            if fit.explains and fit.shares.min() > _LEAST_SHARE:
                fits[servo.command] = fit
    explained = [(servo, fits[servo.command]) for servo in servos if servo.command in fits]
    if mixes := _cures(balance, explained, commands):
        yield _finding(balance, mixes)


def _is_misread(balance: Balance, servo: _Servo, commands: dict[str, Array]) -> bool:
    """Only a servo that keeps up with its target tells what that is. One that is too weak could be following any."""
    if servo.sag > _MOST_SAG or _is_one_tone(commands[servo.command][:, servo.usable]):
        return False
    spread = float(servo.position[servo.usable].std())
    error = _error_as_logged(balance, servo)
    fit = _best(servo, commands) if error > _LEAST_MISS * spread else None
    if fit is None or _LEAST_GAIN * fit.error > error or fit.trail > _MOST_TRAIL * fit.spread:
        return False
    change = _change(servo, fit.mix, commands)
    least = _LEAST_SHARE if len(fit.mix.factors) > 1 else _LEAST_CHANGE
    return bool(change > max(least * spread, _LEAST_CHANGE_BY_KIND[servo.joint.is_hinge]))


def _is_one_tone(by_delay: Array) -> bool:
    """Then ü is in proportion to u. At one frequency, a scale is no different from the servo's response."""
    middle, around = by_delay[2], by_delay[0] + by_delay[4] - 2 * by_delay[2]
    return bool(np.ptp(middle) and np.ptp(around) and np.corrcoef(middle, around)[0, 1] < -_ONE_TONE)


def _change(servo: _Servo, mix: Mix, commands: dict[str, Array]) -> float:
    """The RMS by which the mix moves the target."""
    mixed = sum(factor * commands[name][0] for name, factor in mix.factors.items()) + mix.offset
    change = (mixed - commands[servo.command][0])[servo.usable] * servo.per_command
    return float(np.sqrt(np.nanmean(change**2)))


def _force_of(joint: Joint) -> str:
    return str(joint.command).replace("ctrl.", "force.", 1)


def _servo(balance: Balance, joint: Joint) -> _Servo | None:
    """A logged force is the load itself. Without that or the whole pose, a spring stands in for the weight."""
    grid = balance.grid
    source = grid.source
    assert joint.command
    actuator = source.channels[joint.command].owner
    kp, per_command, added = forces.servo_terms(grid, actuator)
    if not kp > 0:
        return None

    def mean(signal: Array) -> Array:
        return np.asarray(balance.means(signal)[0])

    angle = grid.signals[joint.position]
    position = mean(angle - added)
    speed = rate(angle)
    own = [mean(term) for term in (np.diff(angle, 2, prepend=np.nan, append=np.nan), speed, np.sign(speed))]
    sag = forces.level_load(source, joint.id) / kp
    usable = balance.is_off_stops(joint)
    modelled = None
    if balance.is_whole:
        inertial, gravity, coupling, springs, *friction = balance.terms(joint).T
        weight, own = (gravity + springs) / kp, [inertial, *friction, coupling]
        modelled = weight + coupling / kp
    elif _force_of(joint) in grid.signals:
        weight = modelled = mean(grid.signals[_force_of(joint)]) * source.gear(actuator) / kp
        own, sag = [mean(speed)], 0.0
    elif has_legs(source):
        return None
    else:
        weight = sag * (position - np.nanmean(position))
    others = np.column_stack(own)
    usable = usable & np.isfinite(
        position + weight + others.sum(1) + _delayed(balance, grid.signals[joint.command]).sum(0)
    )
    if usable.sum() < FEWEST_ROWS:
        return None
    return _Servo(joint, joint.command, position, weight, others, sag, per_command, usable, modelled)


def _error_as_logged(balance: Balance, servo: _Servo) -> float:
    """The least that any allowed load leaves, whether or not the robot clips the command as the model does."""
    grid = balance.grid
    logged = grid.signals[servo.command]
    clipped = np.clip(logged, *forces.command_range(grid, grid.source.channels[servo.command].owner))
    forms = [logged] if np.array_equal(logged, clipped, equal_nan=True) else [logged, clipped]
    slack = servo.sag + _LEAST_CHANGE_BY_KIND[servo.joint.is_hinge]

    def error(target: Array) -> float:
        return _solve(servo, target * servo.per_command, np.ones((1, len(target))), slack, servo.loads)[1]

    return min(error(_at_best_delay(_delayed(balance, form), error)) for form in forms)


def _at_best_delay(by_delay: Array, error: Callable[[Array], float]) -> Array:
    """The signals at the delay that leaves the least error. It may lie between two points."""

    def at(delay: float) -> Array:
        return np.tensordot(np.maximum(1 - np.abs(np.arange(MOST_DELAY + 1) - delay), 0), by_delay, 1)

    nearest = int(np.argmin([error(signals) for signals in by_delay]))
    return min(map(at, np.clip(nearest + _PART_DELAYS, 0, MOST_DELAY)), key=error)


def _solve(servo: _Servo, target: Array, free: Array, slack: float, load: Sequence[float]) -> tuple[Array, float]:
    """The coefficients, within ± `slack`, of the rows of `free` that are added to the target; and the RMS error."""
    terms = np.column_stack([*free, -servo.weight, -servo.others])
    wanted = servo.position - target
    usable = servo.usable & np.isfinite(terms).all(axis=1)
    if usable.sum() < FEWEST_ROWS:
        return np.zeros(len(free)), np.inf
    terms, wanted = terms[usable], wanted[usable]
    lengths = np.linalg.norm(terms, axis=0)
    lengths[lengths == 0] = 1.0
    count = servo.others.shape[1]
    bounds = np.array([*[(-slack, slack)] * len(free), load, *[(0, np.inf)] * count]).T
    solved = lsq_linear(terms / lengths, wanted, bounds * lengths, method="bvls")
    return (solved.x / lengths)[: len(free)], float(np.sqrt(np.mean(solved.fun**2)))


def _fit(servo: _Servo, commands: dict[str, Array], names: Sequence[str], load: Sequence[float]) -> _Fit:
    def solved(sent: Array) -> tuple[Array, float]:
        return _solve(servo, np.zeros(sent.shape[1]), np.vstack([sent, np.ones(sent.shape[1])]), np.inf, load)

    by_delay = np.stack([commands[name] for name in names], axis=1) * servo.per_command
    sent = _at_best_delay(by_delay, lambda sent: solved(sent)[1])
    (*factors, offset), error = solved(sent)
    parts = (np.array(factors)[:, None] * sent)[:, servo.usable]
    target = parts.sum(axis=0)
    spread = float(np.nanstd(target))
    mix = Mix(dict(zip(names, map(float, factors), strict=True)), float(offset / servo.per_command))
    trail = float(np.nanstd(target - servo.position[servo.usable]))
    return _Fit(mix, error, np.nanstd(parts, axis=1) / (spread or 1.0), spread, trail)


def _best(servo: _Servo, commands: dict[str, Array]) -> _Fit | None:
    """Its own command scaled, or mixed with one other. None if neither explains the motion."""
    names = [servo.command]
    error = _fit(servo, commands, names, servo.loads).error
    mixes = [_fit(servo, commands, [*names, other], servo.loads) for other in _partners(servo, commands)]
    mixed = min(mixes, key=lambda fit: fit.error, default=None)
    if mixed and _LEAST_GAIN * mixed.error < error and mixed.shares.min() > _LEAST_SHARE:
        names = list(mixed.mix.factors)
    fit = _trusting(servo, commands, names)
    is_unit_or_sign = len(names) == 1 and not _SCALES[0] < fit.mix.factors[servo.command] < _SCALES[1]
    return fit if fit.explains and not is_unit_or_sign else None


def _partners(servo: _Servo, commands: dict[str, Array]) -> list[str]:
    """The few other commands that best explain what its own leaves, by plain least squares."""
    own = np.column_stack([commands[servo.command].T, servo.weight, servo.others, np.ones_like(servo.weight)])

    def error(other: str) -> float:
        terms = np.column_stack([own, commands[other].T])
        usable = servo.usable & np.isfinite(terms).all(axis=1)
        terms, wanted = terms[usable], servo.position[usable]
        if len(terms) < FEWEST_ROWS:
            return np.inf
        return float(np.std(terms @ np.linalg.lstsq(terms, wanted, rcond=None)[0] - wanted))

    return sorted((other for other in commands if other != servo.command), key=error)[:_MOST_PARTNERS]


def _trusting(servo: _Servo, commands: dict[str, Array], names: Sequence[str]) -> _Fit:
    """Weight that grows with the angle looks like a scale, so the model's stands unless the motion contradicts it."""
    free = _fit(servo, commands, names, servo.loads)
    if servo.modelled is None:
        fit = _fit(servo, commands, names, (0.0, 1.0))
    else:
        known = replace(servo, weight=servo.modelled, others=servo.others[:, :_OWN_TERMS])
        fit = _fit(known, commands, names, (1.0, 1.0 + 1e-9))
    return replace(fit, error=free.error) if fit.error < _LEAST_GAIN * free.error and fit.explains else free


def _cures(balance: Balance, fits: list[tuple[_Servo, _Fit]], commands: dict[str, Array]) -> dict[str, Mix]:
    """A policy mostly has one scale, which its joints tell better together, and its pose is often the model's."""
    model = balance.grid.source.model
    fits = [(servo, fit) for servo, fit in fits if len(fit.mix.factors) > 1] or fits
    doubts = [max(fit.error / fit.spread, _NEAR_ROUND) for _, fit in fits]
    scales = np.array([fit.mix.factors[servo.command] for servo, fit in fits])
    is_alike = np.abs(scales / np.sort(scales)[len(scales) // 2] - 1) < _ALIKE * np.array(doubts)
    usual = float(np.average(scales, weights=is_alike / np.square(doubts)))
    mixes = {}
    for (servo, fit), has_usual, doubt in zip(fits, is_alike, doubts, strict=True):
        pooled = found = fit.mix.factors
        sizes = np.abs([*found.values()])
        if len(found) == 1 and has_usual:
            pooled = {servo.command: usual}
        elif np.ptp(sizes) < doubt * sizes.mean():  # a linkage's two sides are mostly alike
            pooled = {name: float(np.sign(factor) * sizes.mean()) for name, factor in found.items()}
        factors = {name: _rounded(factor) for name, factor in pooled.items()}
        means = {name: np.nanmean(commands[name][0][servo.usable]) for name in found}
        offset = fit.mix.offset + sum((found[name] - factors[name]) * means[name] for name in found)
        poses = np.append(0.0, model.key_qpos[:1, model.jnt_qposadr[servo.joint.id]]) / servo.per_command
        offset = next((pose for pose in poses if abs((pose - offset) * servo.per_command) < fit.error), offset)
        mix = Mix(factors, round(float(offset), 4))
        if _change(servo, mix, commands) > _LEAST_GAIN * fit.error:
            mixes[servo.command] = mix
    return mixes


def _rounded(factor: float) -> float:
    multiple = round(factor / _ROUND_STEP) * _ROUND_STEP
    return float(f"{multiple if abs(multiple / factor - 1) < _NEAR_ROUND else factor:.4g}")


def _finding(balance: Balance, mixes: dict[str, Mix]) -> Finding:
    settings = remixed(balance.grid, mixes)
    if mixed := [name for name, mix in mixes.items() if len(mix.factors) > 1]:
        message = (
            f"The joints of {listed(mixed)} each follow a mix of two commands. Those seem to be the motors' targets of "
            "a parallel linkage or a differential, as in an ankle, while the model's actuators are on the joints. Log "
            "the joints' targets, or use these settings, with the linkage's own factors for these estimates:"
        )
        return with_cure("mixed_commands", tuple(mixes), message, settings)
    message = (
        f"The joints follow the commands {listed(mixes)} only after a scale or an offset. Those may be a policy's raw "
        "actions, before its action scale and default pose. The numbers here are estimates, so take the exact ones "
        "from the controller if you can. Use these settings:"
    )
    return with_cure("command_scale", tuple(mixes), message, settings)
