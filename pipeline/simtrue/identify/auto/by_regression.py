"""Terms chosen with inverse dynamics as the predictor, for a robot whose logged torques come from a feedback loop.

Rollouts are biased there, and so is their choice of terms. The regression's own choice takes over if it forecasts the
fit data better, for its penalty.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simtrue import progress
from simtrue.identify.estimators import REGRESSION_SAMPLES, WORTH_CHOOSING, regressed
from simtrue.model.selection import Tried
from simtrue.predict.cross_validation import cross_validated_error, forecast_windows
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.setup import regression_of
from simtrue.select.candidates import Terms
from simtrue.select.families import SCALING_THE_MOTOR
from simtrue.select.fits import Fit, Sample
from simtrue.select.forward import BEYOND_DOUBT, MARGIN
from simtrue.select.scores import Scores, widest
from simtrue.solve.estimate import Estimate, blocks_of

_ROUNDS = 3
_TRIED_ALONE = 4


@dataclass(frozen=True)
class _Choice:
    terms: Terms
    values: dict[str, float]
    error: float
    """The cross-validated NRMSE of its forecasts."""
    penalty: float

    @property
    def score(self) -> float:
        return float(2 * np.log(self.error) + self.penalty)


@dataclass(frozen=True)
class Regressed:
    tried: tuple[Tried, ...]
    errors: tuple[float, ...]
    """The cross-validated NRMSE of forecasts: by rollouts with the basic terms, and by the regression with these."""


def if_better(basic: Fit, chosen: Fit, first: Estimate, locked: Terms) -> Regressed | None:
    """`basic` and `chosen` are the fits by rollouts, with the `locked` terms and with their own choice."""
    if first.stable or not inverse_dynamics.applies(basic.setup.experiment):
        return None
    candidates = basic.candidates
    windows = forecast_windows(basic.setup.experiment, first)
    whole = replace(basic.sample.unrefined().experiment, aligned=candidates.base.aligned)
    sample = replace(basic.sample, experiment=whole)

    def by_rollouts(fit: Fit) -> _Choice:
        estimate = replace(first, point=fit.trial.point, blocks=blocks_of(fit.sample.windows, fit.posterior.blocks))
        error = cross_validated_error(fit.setup.experiment, estimate, windows)
        return _Choice(fit.terms, fit.values, error, fit.penalty)

    def by_regression(terms: Terms, values: dict[str, float]) -> _Choice:
        experiment = sample.experiment_with(terms, values)
        estimate = regressed(experiment, replace(first, point=experiment.space.start))
        if estimate is None:
            return _Choice(terms, values, np.inf, 0.0)
        values = experiment.space.at(estimate.point)
        error = cross_validated_error(experiment, estimate, windows)
        return _Choice(terms, values, error, candidates.penalty(terms, values))

    to_beat = by_rollouts(chosen)
    if not to_beat.error > WORTH_CHOOSING:
        return None
    progress.say("auto: choosing by inverse dynamics")
    best = by_regression(locked, basic.values)
    if np.isinf(best.error):
        return None
    scores = _scores(sample, best, locked)
    for _ in range(_ROUNDS):
        challengers = [by_regression(terms, best.values) for terms in _promising(scores)]
        challenger = min(challengers, key=lambda choice: choice.score, default=best)
        if not challenger.score < best.score - BEYOND_DOUBT / 2:  # forecasts are compared with no test
            break
        best = challenger
        scores = _scores(sample, best, locked)
    if not best.score < to_beat.score:
        return None
    errors = tuple(filter(np.isfinite, (by_rollouts(basic).error, best.error)))
    return Regressed(_tried(scores, best.terms, locked), errors)


def _scores(sample: Sample, choice: _Choice, locked: Terms) -> Scores:
    """The motors' torques are what the regression explains. A term that scales them could shrink all its error away."""
    candidates = sample.candidates
    families = [name for name in candidates.smooth if name not in SCALING_THE_MOTOR and not name.startswith("signal.")]
    experiment = sample.experiment_with(widest(candidates, choice.terms, families), choice.values)
    return Scores(candidates, choice.terms, regression_of(experiment, REGRESSION_SAMPLES), None, families, locked)


def _promising(scores: Scores) -> list[Terms]:
    """The best group, and the best terms alone: one that explains the torques can still spoil the forecasts."""
    singles = sorted(scores.best_by_family().values(), key=lambda single: -single[1])[:_TRIED_ALONE]
    worth_it = [proposal.terms for proposal, net_gain in (scores.best_set(), *singles) if net_gain > MARGIN]
    return list({frozenset(terms.values()): terms for terms in worth_it}.values())


def _tried(scores: Scores, terms: Terms, locked: Terms) -> tuple[Tried, ...]:
    tried = []
    for name, term in terms.items():
        tried.append(Tried(term, True, None if name in locked else scores.share_removed_by(name)))
    for name, (proposal, _) in scores.best_by_family().items():
        if name not in terms:
            tried.append(Tried(proposal.terms[name], False, proposal.share))
    return tuple(tried)
