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
    half_widths: Array
    """Of the 95% intervals, before the bounds cut them."""
    estimation: Array
    """The estimate's error, with undetermined directions as wide as the prior or the bounds."""
    measurement: Array
    """The error of each `measured` parameter, and what it does to the fitted ones."""
    between_logs: Array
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
    unaided = slopes @ jackknife.scatter(curvature, np.full(len(space), _NO_PRIOR)).covariance @ slopes.T
    fitted = np.abs(slopes).any(axis=1)
    determined = fitted & enough & (student * np.sqrt(np.diag(unaided)) < limits)
    _, precision = space.prior(point)
    held = jackknife.scatter(curvature, precision)
    measurement = _measurement(setup, estimate, slopes)
    variance = student**2 * np.diag(slopes @ held.covariance @ slopes.T) + 1.96**2 * np.sum(measurement**2, axis=1)

    loose = np.flatnonzero(fitted & ~determined)
    leaders = [i for i in loose if any(c.moves[0] == names[i] for c in space.coordinates)]
    information = curvature.hessians.sum(axis=0)
    shape = slopes[leaders] @ jackknife.solve(information + _NO_PRIOR * np.eye(len(space)), slopes[leaders].T)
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
        half_widths=np.sqrt(variance),
        estimation=slopes @ _root(_for_ranges(space, point, curvature, firm, student)),
        measurement=measurement,
        between_logs=slopes @ (disagreement.factors * firm[:, None]),
        left_out=slopes @ held.shifts.T,
        groups=groups,
        blocks=count,
        enough=enough,
        singular_values=np.sqrt(np.maximum(np.linalg.eigvalsh(information), 0))[::-1],
        combinations=tuple(found) if enough else (),
        per_log=per_log,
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


def _for_ranges(space: Space, point: Array, curvature: Reduced, firm: Array, student: float) -> Array:
    """The covariance to train over. Where the data is silent it spans the user's bounds, or a third of the value."""
    _, precision = space.prior(point)
    reach = np.maximum(space.upper - point, point - space.lower)
    for j, coordinate in enumerate(space.coordinates):
        if not firm[j] and not coordinate.prior:
            precision[j] = (1.5 / reach[j]) ** 2 if coordinate.stated else 25.0
    inverse = jackknife.solve(curvature.hessians.sum(axis=0) + np.diag(precision), np.eye(len(space)))
    open_part = (inverse * precision) @ inverse
    return np.asarray(
        (jackknife.scatter(curvature, precision).covariance - open_part) * (student / 1.96) ** 2 + open_part
    )


def _root(covariance: Array) -> Array:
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
