"""Whether the parameters differ from log to log, or drift along a log."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from simtrue.arrays import Array
from simtrue.identify.estimate import Blocks
from simtrue.identify.normal import Reduced
from simtrue.intervals import jackknife

FALSE_ALARMS = 0.003
"""The chance per fit, for each of the two tests, of an alarm about a robot that never changed."""


@dataclass(frozen=True)
class Disagreement:
    logs: list[str]
    offsets: Array
    """(log, coordinate): each log's own estimate, less the joint one."""
    factors: Array
    """(coordinate, log): the variation beyond estimation noise has the covariance F Fᵀ."""
    significant: Array


def between_logs(blocks: Blocks, curvature: Reduced, precision: Array) -> Disagreement:
    """DerSimonian and Laird's random effects, coordinate by coordinate."""
    logs, size = list(dict.fromkeys(blocks.logs)), len(precision)
    offsets, variances = np.zeros((len(logs), size)), np.ones((len(logs), size))
    if len(logs) < 2 or not size:
        return Disagreement(logs, offsets, offsets.T[:, :0], np.zeros(size, bool))
    for k, log in enumerate(logs):
        own = np.array(blocks.logs) == log
        part = Reduced(curvature.hessians[own], curvature.gradients[own])
        inverse = jackknife.textbook(part, precision)
        offsets[k], variances[k] = -inverse @ part.gradients.sum(axis=0), np.diag(inverse)
        if (count := int(own.sum())) >= 4:
            resampled = jackknife.scatter(jackknife.grouped(part, jackknife.grouping(count)), precision).covariance
            variances[k] = np.maximum(
                variances[k], np.diag(resampled) * (jackknife.student(min(count, 16)) / 1.96) ** 2
            )
        else:  # too few blocks to resample; the weights alone are known only to about this factor
            variances[k] *= 3
    weights = 1 / variances
    deviations = offsets - np.average(offsets, axis=0, weights=weights)
    statistic, freedom = np.sum(weights * deviations**2, axis=0), len(logs) - 1
    chance = chdtrc(freedom, statistic)
    information = weights.sum(axis=0) - np.sum(weights**2, axis=0) / weights.sum(axis=0)
    significant = chance < FALSE_ALARMS / size
    varies = (chance < 0.05) | significant.any()  # once the logs are known to differ, weaker signs count too
    excess = np.where(varies, np.maximum(statistic - freedom, 0) / np.maximum(information, 1e-300), 0.0)
    shrunk = deviations * excess / (excess + variances)
    shape = shrunk / np.maximum(np.linalg.norm(shrunk, axis=0), 1e-300)
    return Disagreement(logs, offsets, (shape * np.sqrt(excess * (1 + 1 / len(logs)))).T, significant)


def without_chance(factors: Array, firm: Array) -> Array:
    """Shrink the correlations of factors that have a column per log or unit, by the share that chance explains.

    A few of them span only a few directions, so a policy would never meet, say, a light robot with a long delay.
    Coordinates that are not `firm` keep their correlations: only their combinations were measured.
    """
    sigma = np.linalg.norm(factors, axis=1)
    directions = (factors / np.maximum(sigma, 1e-300)[:, None])[firm & (sigma > 0)]
    squares = (directions @ directions.T)[np.triu_indices(len(directions), 1)] ** 2
    chance = min(1 / (factors.shape[1] - 1) / max(squares.mean(), 1e-12), 1.0) if len(squares) else 1.0
    alone = np.where(firm, chance, 0.0)
    return np.hstack([factors * np.sqrt(1 - alone)[:, None], np.diag(sigma * np.sqrt(alone))])


def drift(blocks: Blocks, curvature: Reduced, precision: Array) -> Array:
    """Each coordinate's change from the start of a log's fit data to its end; 0 unless it is significant."""
    size, logs = len(precision), np.array(blocks.logs)
    middle, place = (blocks.start + blocks.end) / 2, np.zeros(len(logs))
    for log in set(blocks.logs):
        if (own := logs == log).sum() >= 4:
            place[own] = (middle[own] - middle[own].mean()) / (blocks.end[own].max() - blocks.start[own].min())
    if np.count_nonzero(place) < 8 or not size:
        return np.zeros(size)
    hessians = np.array([np.kron([[1, s], [s, s * s]], h) for s, h in zip(place, curvature.hessians, strict=True)])
    gradients = np.hstack([curvature.gradients, place[:, None] * curvature.gradients])
    both, held = jackknife.grouped(Reduced(hessians, gradients), jackknife.grouping(len(logs))), np.tile(precision, 2)
    change = -jackknife.solve(hessians.sum(axis=0) + np.diag(held), gradients.sum(axis=0)[:, None])[size:, 0]
    error = np.sqrt(np.diag(jackknife.scatter(both, held).covariance))[size:]
    return np.where(
        np.abs(change) > jackknife.student(len(both.gradients), 1 - FALSE_ALARMS / size) * error, change, 0.0
    )
