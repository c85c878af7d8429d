"""Whether the parameters differ from log to log, or drift along a log."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from simtrue.arrays import Array
from simtrue.logs.data import Segment
from simtrue.posterior import jackknife
from simtrue.posterior.jackknife import Z_95
from simtrue.posterior.linalg import TINY
from simtrue.posterior.posterior import Posterior
from simtrue.problem.experiment import Experiment
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.owners import HARDLY_MOVES, own_channels
from simtrue.solve.estimate import Blocks

FALSE_ALARMS = 0.003
"""The chance per fit, for each of the two tests, of an alarm about a robot that never changed."""
_WIDENING_LEVEL = 0.05
"""The p-value below which variation between logs widens a range. That does less harm than a false alarm."""
_LEAST_BLOCKS_PER_LOG = 4
"""A log with fewer blocks is too short to be resampled, or to show a trend."""
_LEAST_BLOCKS_FOR_DRIFT = 8
"""Over all logs. The test for drift doubles the unknowns, and resamples them."""
_SHORT_LOG_INFLATION = 3
"""For a log that cannot be resampled. Its textbook variance rests on weights that are known to about this factor."""
_NO_CORRELATION = 1e-12
"""Stands in for a mean squared correlation of 0, so that it can be divided by."""


@dataclass(frozen=True)
class Disagreement:
    logs: list[str]
    offsets: Array
    """(log, coordinate): each log's own estimate, less the joint one."""
    factors: Array
    """(coordinate, log): the variation beyond estimation noise has the covariance F Fᵀ."""
    significant: Array
    """(coordinate,)"""
    tells: Array
    """(log, coordinate): whether that log counts."""


def informative_logs(experiment: Experiment) -> dict[str, Array]:
    """By log, (coordinate,): false where the coordinate's joint hardly moves in that log.

    All that such a log shows of the joint is how the others shake it, which a wrong model gets precisely wrong.
    """
    by_log: dict[str, list[Segment]] = {}
    for segment in experiment.aligned.fit:
        by_log.setdefault(segment.log, []).append(segment)
    spreads = np.array([experiment.outputs.spread_in(segments) for segments in by_log.values()])
    moves = spreads >= HARDLY_MOVES * spreads.max(axis=0)
    own = own_channels(experiment)
    return dict(zip(by_log, moves @ own.T | ~own.any(axis=1), strict=True))


def between_logs(
    blocks: Blocks, posterior: Posterior, informative: Mapping[str, Array] = {}, on_a_hint: bool = True
) -> Disagreement:
    """A random-effects model of the K logs' own estimates yₖ, with variances vₖ, coordinate by coordinate.

        wₖ = 1 / vₖ,  ȳ = Σ wₖ yₖ / Σ wₖ
        Q  = Σ wₖ (yₖ - ȳ)²                                 Cochran's Q: χ² with K - 1 degrees if the logs agree
        τ² = max(Q - (K - 1), 0) / (Σ wₖ - Σ wₖ² / Σ wₖ)    the variance between logs

    Q is tested with Bonferroni's correction for the number of coordinates. `posterior` has the `blocks`.
    For each coordinate, only the logs that are `informative` count. Unless `on_a_hint`, τ² is 0 without an alarm.
    Reference: DerSimonian and Laird (1986), Meta-analysis in clinical trials.
    """
    logs = list(dict.fromkeys(blocks.logs))
    size = len(posterior.pull)
    offsets = np.zeros((len(logs), size))
    tells = np.array([informative.get(log, np.ones(size, bool)) for log in logs])
    if len(logs) < 2 or not size:
        return Disagreement(logs, offsets, np.zeros((size, 0)), np.zeros(size, bool), tells)
    variances = np.empty_like(offsets)
    for k, log in enumerate(logs):
        offsets[k], variances[k] = _estimate_from_one_log(posterior.without(np.array(blocks.logs) != log))

    tells |= ~tells.any(axis=0)
    weights = tells / variances
    deviations = (offsets - np.average(offsets, axis=0, weights=weights)) * tells
    cochran_q = np.sum(weights * deviations**2, axis=0)
    counts = tells.sum(axis=0)
    degrees = np.maximum(counts - 1, 1)
    p_value = chdtrc(degrees, cochran_q)
    significant = p_value < FALSE_ALARMS / size
    is_hinted = on_a_hint & (p_value < _WIDENING_LEVEL)
    varies = is_hinted | significant.any()  # once logs are known to differ, weaker signs count too

    effective_weight = weights.sum(axis=0) - np.sum(weights**2, axis=0) / weights.sum(axis=0)
    tau_squared = np.maximum(cochran_q - degrees, 0) / np.maximum(effective_weight, TINY)
    tau_squared = np.where(varies, tau_squared, 0.0)
    return Disagreement(
        logs, offsets, _next_log_factors(deviations, variances, tau_squared, counts), significant, tells
    )


def _estimate_from_one_log(posterior: Posterior) -> tuple[Array, Array]:
    """The step -A⁻¹g to the log's own minimum, and its variance: the larger of the textbook's and the jackknife's."""
    textbook = posterior.covariance
    offset = -textbook @ posterior.blocks.gradients.sum(axis=0)
    count = len(posterior)
    if count < _LEAST_BLOCKS_PER_LOG:
        return offset, np.diag(textbook) * _SHORT_LOG_INFLATION
    resampled = jackknife.delete_one(posterior.grouped(jackknife.grouping(count)))
    student = jackknife.student(min(count, jackknife.USUAL_GROUPS))
    return offset, np.maximum(np.diag(textbook), np.diag(resampled.covariance) * (student / Z_95) ** 2)


def _next_log_factors(deviations: Array, variances: Array, tau_squared: Array, counts: Array) -> Array:
    """(coordinate, log): factors that give each coordinate the variance τ² (1 + 1/K) of a new log about the mean.

    Their directions, and so the correlations, are those of the logs' predicted effects, (yₖ - ȳ) τ² / (τ² + vₖ).
    """
    effects = deviations * tau_squared / (tau_squared + variances)
    directions = effects / np.maximum(np.linalg.norm(effects, axis=0), TINY)
    sigma = np.sqrt(tau_squared * (1 + 1 / counts))
    return np.asarray((directions * sigma).T)


def shrink_chance_correlations(factors: Array, identifiable: Array) -> Array:
    """Shrink the correlations of factors that have a column per log or unit, by the share that chance explains.

    A few columns span only a few directions, so a policy would never meet, say, a light robot with a long delay.
    Between independent coordinates, K columns give a mean squared correlation of 1 / (K - 1). With λ as the ratio of
    that to the observed mean, at most 1, the covariance C becomes (1 - λ) C + λ diag(C). Coordinates that are not
    identifiable keep their correlations: only their combinations were measured.

    `factors` is (coordinate, K), and the result (coordinate, K + coordinate).
    """
    sigma = np.linalg.norm(factors, axis=1)
    directions = (factors / np.maximum(sigma, TINY)[:, None])[identifiable & (sigma > 0)]
    correlations = (directions @ directions.T)[np.triu_indices(len(directions), 1)]
    chance_share = 1.0
    if len(correlations):
        by_chance = 1 / (factors.shape[1] - 1)
        observed = max(np.mean(correlations**2), _NO_CORRELATION)
        chance_share = min(by_chance / observed, 1.0)
    shrinkage = np.where(identifiable, chance_share, 0.0)
    correlated = factors * np.sqrt(1 - shrinkage)[:, None]
    independent = np.diag(sigma * np.sqrt(shrinkage))
    return np.hstack([correlated, independent])


def drift(blocks: Blocks, posterior: Posterior) -> Array:
    """(coordinate,): the change from the start of a log's fit data to its end; 0 unless it is significant.

    Let the block at the place s in its log have the coordinates a + s b. Over (a, b), its normal equations are

        [[1, s], [s, s²]] ⊗ Hₖ   and   [gₖ, s gₖ].

    The change b is then tested against its jackknife error, by Student's t with Bonferroni's correction.
    """
    size = len(posterior.pull)
    equations = posterior.blocks
    places = _places_in_log(blocks)
    if np.count_nonzero(places) < _LEAST_BLOCKS_FOR_DRIFT or not size:
        return np.zeros(size)
    hessians = [np.kron([[1, s], [s, s * s]], hessian) for s, hessian in zip(places, equations.hessians, strict=True)]
    gradients = np.hstack([equations.gradients, places[:, None] * equations.gradients])
    prior = np.kron(np.eye(2), posterior.prior)
    unbounded = np.full(2 * size, np.inf)
    with_trend = Posterior(
        SchurComplement(np.array(hessians), gradients), prior, np.zeros(2 * size), -unbounded, unbounded
    )

    change = with_trend.unbounded_step()[size:]
    by_group = with_trend.grouped(jackknife.grouping(len(places)))
    standard_error = np.sqrt(np.diag(jackknife.delete_one(by_group).covariance))[size:]
    critical = jackknife.student(len(by_group), 1 - FALSE_ALARMS / size)
    return np.where(np.abs(change) > critical * standard_error, change, 0.0)


def _places_in_log(blocks: Blocks) -> Array:
    """(block,): from about -1/2 at the start of its log's fit data to 1/2 at the end; 0 throughout a short log."""
    logs = np.array(blocks.logs)
    middles = (blocks.start + blocks.end) / 2
    places = np.zeros(len(logs))
    for log in set(blocks.logs):
        in_log = logs == log
        if in_log.sum() >= _LEAST_BLOCKS_PER_LOG:
            duration = blocks.end[in_log].max() - blocks.start[in_log].min()
            places[in_log] = (middles[in_log] - middles[in_log].mean()) / duration
    return places
