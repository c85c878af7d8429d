"""The `intervals` stage: 95% intervals, and which parameters have none."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.identify import nearby
from simtrue.identify.estimate import Estimate
from simtrue.identify.normal import Reduced
from simtrue.identify.setup import Setup
from simtrue.identify.space import Space
from simtrue.intervals import alarms, jackknife, variation
from simtrue.intervals import combinations as combos
from simtrue.job import Job
from simtrue.logs.data import Aligned

_NO_PRIOR = 1e-4
"""The precision under which a parameter is judged: a hundred times wider than the weak prior."""


@dataclass(frozen=True)
class Uncertainty:
    """Vectors and the rows of matrices follow `names`. Each matrix F stands for the covariance F Fᵀ."""

    names: tuple[str, ...]
    values: Array
    determined: Array
    below: Array
    above: Array
    """How far the 95% interval reaches to each side of the value."""
    estimation: Array
    """The estimate's error, with undetermined directions as wide as the prior or the bounds."""
    measurement: Array
    """The error of each `measured` parameter, and what it does to the fitted ones."""
    between_logs: Array
    between_units: Array
    left_out: Array
    """(parameter, block): how the estimate moves without that block's jackknife group."""
    groups: Array
    blocks: int
    enough: bool
    singular_values: Array
    """Of the weighted Jacobian in scaled coordinates. Below 1, the data says less than the weak prior."""
    combinations: tuple[combos.Combination, ...]
    per_log: dict[str, dict[str, float]]
    """Each log's own estimate of the parameters on which the logs disagree."""
    per_unit: dict[str, dict[str, float]]
    """In a fleet, each unit's estimate of every fitted parameter."""
    drifting: tuple[str, ...]
    findings: tuple[Finding, ...]
    steps: int
    seconds: float


def intervals(job: Job, aligned: Aligned, estimate: Estimate) -> Uncertainty:
    began = time.perf_counter()
    progress.say("intervals")
    setup = Setup(job, aligned)
    space, point = setup.space, estimate.point
    names, values, slopes = list(space.parameters), np.array(list(space.at(point).values())), space.slopes(point)
    groups = jackknife.grouping(len(estimate.blocks.logs))
    clean = jackknife.without_noise(estimate.blocks.curvature)
    curvature, count = jackknife.grouped(clean, groups), int(groups[-1]) + 1
    enough, student = count >= job.settings.intervals.min_blocks, jackknife.student(count)

    limits = _limits(space, values)
    blur = np.diag(estimate.blur**2)
    free = jackknife.scatter(curvature, np.full(len(space), _NO_PRIOR))
    unaided = slopes @ (free.covariance + blur / student**2) @ slopes.T
    fitted = np.abs(slopes).any(axis=1)
    determined = fitted & enough & (student * np.sqrt(np.diag(unaided)) < limits)
    _, precision = space.prior(point)
    held = jackknife.scatter(curvature, precision)
    measurement = _measurement(setup, estimate, slopes)
    at_95 = blur + _at_95(curvature, precision, held.covariance, is_white=bool((estimate.noise.inflation == 1).all()))
    widths = np.sqrt(np.diag(slopes @ at_95 @ slopes.T))

    loose = np.flatnonzero(fitted & ~determined)
    leaders = [i for i in loose if any(c.moves[0] == names[i] for c in space.coordinates)]
    information = curvature.hessians.sum(axis=0)
    shape = slopes[leaders] @ jackknife.solve(information + _NO_PRIOR * np.eye(len(space)), slopes[leaders].T)
    room = _room(space, point, slopes, jackknife.textbook(curvature, precision), at_95)
    reaches = np.hypot(widths * room, 1.96 * np.linalg.norm(measurement, axis=1))
    scatter = student**2 * unaided[np.ix_(leaders, leaders)]
    found = combos.combinations([names[i] for i in leaders], values[leaders], shape, scatter, limits[leaders])
    firm = np.array([determined[names.index(c.moves[0])] for c in space.coordinates], bool)
    disagreement = variation.between_logs(estimate.blocks, clean, precision)
    watch = alarms.Alarms(space, point, firm)
    per_log = watch.per_log(disagreement)
    drift = watch.drift(variation.drift(estimate.blocks, clean, precision))
    findings = combos.findings([names[i] for i in loose], found) if enough else [alarms.too_little(space, count)]
    findings += [*watch.at_bounds(curvature, held.covariance), *alarms.disagreeing(per_log), *drift]
    return Uncertainty(
        names=tuple(names),
        values=values,
        determined=determined,
        below=reaches[0],
        above=reaches[1],
        estimation=slopes @ root(_for_ranges(space, point, curvature, firm, student) + firm * blur / 1.96**2),
        measurement=measurement,
        between_logs=slopes @ variation.without_chance(disagreement.factors * firm[:, None], firm),
        between_units=np.zeros((len(names), 0)),
        left_out=slopes @ held.shifts.T,
        groups=groups,
        blocks=count,
        enough=enough,
        singular_values=np.sqrt(np.maximum(np.linalg.eigvalsh(information), 0))[::-1],
        combinations=tuple(found) if enough else (),
        per_log=per_log,
        per_unit={},
        drifting=tuple(name for finding in drift for name in finding.subjects),
        findings=tuple(findings),
        steps=setup.meter.steps,
        seconds=time.perf_counter() - began,
    )


def _limits(space: Space, values: Array) -> Array:
    """The half-width up to which an interval says something: less than the value's own size, and than its bounds."""
    limits = []
    for p, value in zip(space.parameters.values(), values, strict=True):
        width = np.ptp(p.stated_bounds) if p.stated_bounds else np.inf
        size = max(abs(value) if p.about.limits[0] >= 0 else 0.0, p.about.typical)
        limits.append(min(max(size, width / 20 if p.stated_bounds else 0.0), width / 2))
    return np.array(limits)


def _at_95(curvature: Reduced, precision: Array, resampled: Array, is_white: bool) -> Array:
    """The covariance, times the square of Student's t.

    With few blocks the jackknife is needlessly wide. If the residuals are white, the textbook covariance is sound
    too, and stands in for the blocks that are missing from the usual number.
    """
    count = len(curvature.gradients)
    lent = max(jackknife.USUAL_GROUPS - count, 0) * is_white
    textbook = jackknife.textbook(curvature, precision)
    return np.asarray(jackknife.student(count + lent) ** 2 * (count * resampled + lent * textbook) / (count + lent))


def _room(space: Space, point: Array, slopes: Array, shape: Array, scatter: Array) -> Array:
    """(below or above, parameter): the share of an interval's reach that the bounds leave.

    A value that trades off against another, with the correlation ρ, cannot go its full way if that would take the
    other past a bound. With that bound at the share z of the other's reach, it goes ρ z + √(1 - ρ²) √(1 - z²).
    """
    sizes = np.sqrt(np.outer(np.sum(slopes @ shape * slopes, axis=1), np.diag(shape)))
    together = np.clip(slopes @ shape / np.maximum(sizes, 1e-300), -1, 1)
    down, up = np.array([point - space.lower, space.upper - point]) / np.sqrt(np.diag(scatter))
    shares = []
    for side in (-1, 1):
        rho, z = np.abs(together), np.minimum(np.where(side * together > 0, up, down), 1)
        shares.append(np.where(z < rho, rho * z + np.sqrt((1 - rho**2) * (1 - z**2)), 1.0).min(axis=1, initial=1.0))
    return np.array(shares)


def _for_ranges(space: Space, point: Array, curvature: Reduced, firm: Array, student: float) -> Array:
    """The covariance to train over. Where the data is silent it spans the user's bounds, or a third of the value."""
    _, precision = space.prior(point)
    reach = np.maximum(space.upper - point, point - space.lower)
    for j, coordinate in enumerate(space.coordinates):
        if not firm[j] and not coordinate.prior:
            precision[j] = (1.5 / reach[j]) ** 2 if coordinate.stated else 25.0
    inverse = jackknife.textbook(curvature, precision)
    open_part = (inverse * precision) @ inverse
    return np.asarray(
        (jackknife.scatter(curvature, precision).covariance - open_part) * (student / 1.96) ** 2 + open_part
    )


def root(covariance: Array) -> Array:
    """The F for which F Fᵀ is the covariance."""
    size = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    spectrum, axes = np.linalg.eigh(covariance / np.outer(size, size))
    return np.asarray(size[:, None] * axes * np.sqrt(np.maximum(spectrum, 0)))


def _measurement(setup: Setup, estimate: Estimate, slopes: Array) -> Array:
    """One column per measured parameter. Had it been one sigma larger, the fit would have made up for it."""
    space, names = setup.space, list(setup.space.parameters)
    measured = {name: p for name, p in space.parameters.items() if p.entry.sigma}
    factors = np.zeros((len(names), len(measured)))
    for k, (name, p) in enumerate(measured.items()):
        factors[names.index(name), k] = p.entry.sigma
        for follower, (leader, scale) in space.ties.items():
            if leader == name:
                factors[names.index(follower), k] = scale * (p.entry.sigma or 0.0)
    if measured and len(space) and not estimate.rough:
        around = nearby.look(setup, estimate, {name: p.about for name, p in measured.items()}, seconds=20.0)
        place = {c.moves[0]: j for j, c in enumerate(around.space.coordinates)}
        own, extra = [place[c.moves[0]] for c in space.coordinates], [place[name] for name in measured]
        hessian = around.curvature.hessians.sum(axis=0)
        held = hessian[np.ix_(own, own)] + np.diag(space.prior(estimate.point)[1])
        sigmas = np.array([p.entry.sigma for p in measured.values()]) / around.space.scale[extra]
        factors -= slopes @ jackknife.solve(held, hessian[np.ix_(own, extra)]) * sigmas
    return factors
