"""Fitting a robot that walks, whose base is seen only through an IMU.

Feet that slide or land chatter: the least change sends the contacts down another sequence, which leaves the motion the
same on average. A derivative then follows one such sequence and says nothing of that average, and the least cost lies
where the simulation chatters least, not at the truth. So the residuals are linearized statistically, as in an iterated
ensemble smoother. With r̄ as the mean residual at x, least squares over a cloud of candidates x + d gives J in

    r(x + d) ≈ r̄ + J d.

The chatter leaves an error in J, which would inflate JᵀJ. Two clouds have independent errors, so

    H = (J₁ᵀ J₂ + J₂ᵀ J₁) / 2,    g = (J₁ + J₂)ᵀ r̄ / 2

are free of it, and g is 0 on average at the truth. Gauss-Newton steps on these find that root. In each product the
first factor is smoothed in time, which removes most of its chatter and leaves the root where it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from simtrue.arrays import Array
from simtrue.posterior.linalg import bounded_step
from simtrue.problem.experiment import Experiment
from simtrue.problem.noise import NoiseModel
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.packs import simulate
from simtrue.problem.setup import Setup, Trial, setup_of
from simtrue.problem.windows import Window, evenly_spaced
from simtrue.solve.solution import Solution, Stop

LONGEST_WINDOW = 1.0
"""Seconds. Replayed without its controller, a gait drifts off or falls after a few strides."""
_PILOT_WINDOWS = 6
_PILOT_ROUNDS = 4
_FULL_ROUNDS = 6
_FEWEST_DIRECTIONS = 8
"""In a cloud, each taken both ways."""
_FIRST_SPREAD = 0.1
_WIDEST_SPREAD = 0.25
"""A cloud's standard deviation along a coordinate, as a share of its size. Further out, nothing is linear."""
_LONGEST_STEP = 0.6
"""Likewise a share of the size, or of a scale if that is more."""
_SIGNAL = 0.3
"""The share by which each coordinate's spread should raise the cost. The smallest clouds then see its slope at five
times the chatter's."""
_LEAST_SIGNAL = 0.1
"""Of JᵀJ along a direction. Where less than this is more than chatter, the direction counts as unseen."""
_DAMPED_SIGNAL = 0.5
_LEAST_SIZE = 0.3
"""In scales. A value nearer to 0 counts as this large."""
_REACH = 2.0
"""In spreads: how far a cloud keeps from the bounds, and how far its linear model is trusted."""
_SMOOTHING = 0.03
"""Seconds. Chatter changes from step to step, and a stance lasts five times as long."""
_NUDGE = 0.1
_NUDGED_PAIRS = 2
"""r̄ is the mean over a few candidates, so many spreads from the point. That is enough to change the chatter. The mean
over a whole cloud would be off by the residuals' curvature."""
_SETTLED = 0.5
"""In spreads. After a shorter step, another round would only draw the chatter anew."""
_SLOPE_ERROR = 0.3
"""A secant's, and so the share of the last step by which it may miss. No resampling shows that."""
_BIAS = 0.2
"""In spreads. Logged commands answer to the real robot's chatter, and initial states carry the sensors' noise. Neither
is independent of J. On simulated trots that shifted the centre of mass by up to this much."""


@dataclass(frozen=True)
class _Linearization:
    equations: SchurComplement
    """Each window's, at the point that was asked for."""
    damped: Array
    """H for a step. Where it is mostly chatter it is raised, so that the step is short."""
    noise: NoiseModel
    cost: float


def steps_about(setup: Setup, point: Array) -> bool:
    """Whether the base's height is unseen, and the number of contacts keeps changing in most windows."""
    experiment = setup.experiment
    if not experiment.unseen_heights:
        return False
    changes = []
    for pack in setup.packs:
        values = experiment.conditions.per_window(setup.space.values(point[None]), pack.logs, 1)
        steps = pack.steps(experiment.plant.dt)
        contacts = simulate(experiment, pack, values, setup.guesses[None, pack.ids], ("ncon",), steps).fields["ncon"]
        changes += list(np.ptp(contacts.reshape(len(pack.ids), steps)[:, steps // 2 :], axis=1) > 0)
    return bool(np.mean(changes) > 0.5)


def solve(
    experiment: Experiment,
    windows: Sequence[Window],
    point: Array,
    seed: int,
    on_progress: Callable[[Setup, Trial], None],
) -> tuple[Setup, Solution]:
    """On a few windows first, and then on all. The initial states are guessed anew at each point."""
    space = experiment.space
    random = np.random.default_rng(seed)
    spread = _FIRST_SPREAD * _sizes(experiment, point)
    for sample, rounds in ((evenly_spaced(windows, _PILOT_WINDOWS), _PILOT_ROUNDS), (windows, _FULL_ROUNDS)):
        for _ in range(rounds):
            setup = setup_of(experiment, sample, point)
            trial = setup.trial(point)
            on_progress(setup, trial)
            if trial.failed.any():
                return setup, Solution(trial, Stop.DIVERGED, setup.noise(trial))
            spread = np.minimum(spread, (space.upper - space.lower) / (2 * _REACH))
            linear = _linearized(setup, trial, spread, random)
            step = _step(experiment, point, linear)
            point = point + step
            reach = np.max(np.abs(step) / spread)
            spread = _next_spread(linear, _sizes(experiment, point))
            if reach <= (_SETTLED if sample is windows else _REACH):
                break

    setup = setup_of(experiment, windows, point)
    trial = setup.trial(point)
    on_progress(setup, trial)
    allowance = np.hypot(_SLOPE_ERROR * step, _BIAS * spread)
    stop = Stop.SMALL_STEP if reach <= _REACH else Stop.WANDERS
    return setup, Solution(trial, stop, linear.noise, linear.equations.shifted(step), allowance)


def _sizes(experiment: Experiment, point: Array) -> Array:
    """(coordinate,), in scales: a magnitude's own value, or else one scale."""
    space = experiment.space
    values = space.centre / space.scale + point
    is_magnitude = np.array([space.parameters[each.moves[0]].about.limits[0] >= 0 for each in space.coordinates])
    return np.where(is_magnitude, np.maximum(values, _LEAST_SIZE), 1.0)


def _next_spread(linear: _Linearization, sizes: Array) -> Array:
    information = np.maximum(np.diag(linear.damped), 1e-12)
    return np.asarray(np.minimum(np.sqrt(_SIGNAL * linear.cost / information), _WIDEST_SPREAD * sizes))


def _step(experiment: Experiment, point: Array, linear: _Linearization) -> Array:
    space = experiment.space
    mean, precision = space.prior(point)
    hessian = linear.damped + np.diag(precision)
    gradient = linear.equations.gradients.sum(axis=0) + precision * (point - mean)
    longest = _LONGEST_STEP * np.maximum(_sizes(experiment, point), 1)
    return bounded_step(
        hessian, gradient, np.maximum(space.lower - point, -longest), np.minimum(space.upper - point, longest)
    )


def _linearized(setup: Setup, trial: Trial, spread: Array, random: np.random.Generator) -> _Linearization:
    space = setup.space
    size = len(space)
    noise = setup.noise(trial)
    centre = np.clip(trial.point, space.lower + _REACH * spread, space.upper - _REACH * spread)
    clouds = [np.clip(centre + spread * _cloud(size, random), space.lower, space.upper) for _ in range(2)]
    regressions = [np.linalg.pinv(cloud - cloud.mean(axis=0)) for cloud in clouds]
    nudges = _NUDGE * spread * random.standard_normal((_NUDGED_PAIRS, size))
    near = np.clip(trial.point + np.vstack([nudges, -nudges]), space.lower, space.upper)

    crossed = np.zeros((size, size))
    with_chatter = np.zeros((size, size))
    gradients = np.zeros((len(setup.windows), size))
    shares = np.zeros(len(setup.windows))
    for p, pack in enumerate(setup.packs):
        mean = (trial.residuals[p] + _residuals(setup, trial, p, near).sum(axis=0)) / (1 + len(near))
        whitening = noise.whitening(mean, setup.weights(p))
        slopes = np.array(
            [
                np.tensordot(regression, _residuals(setup, trial, p, cloud) * whitening, 1)
                for regression, cloud in zip(regressions, clouds, strict=True)
            ]
        )  # (cloud, coordinate, window, row, channel)
        rows = max(round(_SMOOTHING * pack.elapsed.shape[1] / pack.elapsed.max()), 1)
        instruments = scipy.ndimage.uniform_filter1d(slopes, rows // 2 * 2 + 1, axis=3)
        products = instruments.reshape(2 * size, -1) @ slopes.reshape(2 * size, -1).T
        products = (products + products.T).reshape(2, size, 2, size) / 2
        crossed += (products[0, :, 1] + products[1, :, 0]) / 2
        both = instruments.mean(axis=0)
        with_chatter += both.reshape(size, -1) @ both.reshape(size, -1).T
        gradients[pack.ids] = np.einsum("jwrc,wrc->wj", both, mean * whitening)
        shares[pack.ids] = np.sum(setup.weights(p), axis=(1, 2))

    seen, damped = _without_chatter(crossed, with_chatter)
    equations = SchurComplement(seen * (shares / shares.sum())[:, None, None], gradients)
    return _Linearization(equations, damped, noise, setup.window_costs(trial, noise).sum())


def _cloud(size: int, random: np.random.Generator) -> Array:
    """(candidate, coordinate), with the identity as its covariance. Opposite pairs keep curvature out of the slopes."""
    directions = max(size, _FEWEST_DIRECTIONS)
    half = np.sqrt(directions) * np.linalg.qr(random.standard_normal((directions, size)))[0]
    return np.vstack([half, -half])


def _residuals(setup: Setup, trial: Trial, p: int, points: Array) -> Array:
    """(candidate, window, row, channel). A rollout that diverged counts as one that changed nothing."""
    pack = setup.packs[p]
    residuals, failed = setup.residuals(pack, points, trial.offsets)
    return np.where(failed[..., None, None], trial.residuals[p], residuals)


def _without_chatter(crossed: Array, with_chatter: Array) -> tuple[Array, Array]:
    """H without the directions in which it is mostly chatter, and H with those raised.

    With H V = B V Λ and Vᵀ B V = I, where B is `with_chatter`, Λ is each direction's share of signal, and
    H = B V Λ Vᵀ B.
    """
    regular = with_chatter + np.diag(1e-9 * np.diag(with_chatter) + 1e-12)
    signal, directions = scipy.linalg.eigh(crossed, regular)
    duals = regular @ directions
    seen = np.where(signal > _LEAST_SIGNAL, signal, 0.0)
    return (duals * seen) @ duals.T, (duals * np.maximum(signal, _DAMPED_SIGNAL)) @ duals.T
