"""Terms chosen by regression on inverse dynamics, for a robot whose logged torques come from a feedback loop.

Output error is biased there (see `identify.regression`), and so is its choice of terms. The regression's own choice
takes over if it forecasts the fit data better, for its price.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simtrue import progress
from simtrue.auto.choices import Terms
from simtrue.auto.families import FAMILIES, GEARED_SERVO
from simtrue.auto.fits import Bench, Fit
from simtrue.auto.proposals import LinearModel
from simtrue.auto.quadratic import Quadratic
from simtrue.auto.sample import folds_of
from simtrue.identify import inverse_dynamics, regression
from simtrue.identify.estimate import Estimate, blocks_of
from simtrue.model.selection import Tried
from simtrue.predict.cross_validation import cross_validated_error, forecast_windows
from simtrue.predict.selection import WORTH_CHOOSING
from simtrue.shooting.space import Space

_ROUNDS = 3
_TRIED_ALONE = 4
_CLEAR_PROFIT = 0.05
"""Forecasts are compared with no test of significance, so a term needs what one needs without it in `search`."""


@dataclass(frozen=True)
class _Candidate:
    terms: Terms
    values: dict[str, float]
    error: float
    score: float


@dataclass(frozen=True)
class Regressed:
    tried: tuple[Tried, ...]
    errors: tuple[float, ...]
    """The cross-validated NRMSE of forecasts, by output error with the basic terms and by the regression with these."""


def if_better(basic: Fit, chosen: Fit, first: Estimate, locked: Terms, margin: float) -> Regressed | None:
    """`basic` and `chosen` are the fits by output error, with the `locked` terms and with its own choice."""
    settings = basic.problem.experiment.job.settings.identify
    if (
        first.stable
        or settings.solver != "auto"
        or settings.window
        or not inverse_dynamics.applies(basic.problem.experiment)
    ):
        return None
    windows = forecast_windows(basic.problem.experiment, first)

    def error_of(fit: Fit) -> float:
        estimate = replace(first, point=fit.trial.point, blocks=blocks_of(fit.bench.windows, fit.equations))
        return cross_validated_error(fit.problem.experiment, estimate, windows)

    to_beat = error_of(chosen)
    if not to_beat > WORTH_CHOOSING:
        return None
    progress.say("auto: choosing by inverse dynamics")
    bench = replace(basic.bench, aligned=basic.bench.choices.stated.aligned, substeps=None)
    choices = bench.choices

    def regressed(terms: Terms, values: dict[str, float]) -> _Candidate | None:
        experiment = bench.experiment(terms, values)
        if (found := regression.regress(experiment, experiment.space.start)) is None:
            return None
        point, blocks = found
        values = experiment.space.at(point)
        error = cross_validated_error(experiment, replace(first, point=point, blocks=blocks), windows)
        return _Candidate(terms, values, error, _score(error, choices.price(terms) + choices.implausibility(values)))

    if (best := regressed(locked, basic.values)) is None:
        return None
    linear = _linear_model(bench, best.terms, best.values, locked)
    for _ in range(_ROUNDS):
        found = [regressed(terms, best.values) for terms in _promising(linear, margin)]
        challenger = min(filter(None, found), key=lambda each: each.score, default=best)
        if not challenger.score < best.score - max(margin, _CLEAR_PROFIT):
            break
        best = challenger
        linear = _linear_model(bench, best.terms, best.values, locked)
    if not best.score < _score(to_beat, chosen.price):
        return None
    return Regressed(_tried(linear, locked), tuple(filter(np.isfinite, (error_of(basic), best.error))))


def _promising(linear: LinearModel, margin: float) -> list[Terms]:
    """The best group, and the best terms alone: one that explains the torques can still spoil the forecasts."""
    singles = sorted(linear.best_by_family().values(), key=lambda each: each.score)[:_TRIED_ALONE]
    paying = [each.terms for each in (linear.best_set(), *singles) if linear.present.score - each.score > margin]
    return list({frozenset(terms.values()): terms for terms in paying}.values())


def _score(error: float, price: float) -> float:
    """As everywhere: the logarithm of the squared error, and the price."""
    return float(2 * np.log(error) + price)


def _tried(linear: LinearModel, locked: Terms) -> tuple[Tried, ...]:
    terms = linear.present.terms
    kept = [Tried(term, True, None if name in locked else linear.share_bought(name)) for name, term in terms.items()]
    singles = {name: each for name, each in linear.best_by_family().items() if name not in terms}
    return (*kept, *(Tried(each.terms[name], False, linear.share_of(each)) for name, each in singles.items()))


def _linear_model(bench: Bench, terms: Terms, values: dict[str, float], locked: Terms) -> LinearModel:
    choices = bench.choices

    def linearize(widest: Terms) -> tuple[Space, Quadratic]:
        experiment = bench.experiment(widest, values)
        space = experiment.space
        samples = inverse_dynamics.samples_of(experiment, regression.SAMPLES)
        folds = folds_of(experiment, [sample.window for sample in samples])
        return space, Quadratic.around(
            space, space.start, *regression.normal_equations(experiment, samples, space.start), folds
        )

    smooth = (name for name in choices.elements if not FAMILIES[name].is_abrupt and FAMILIES[name].kind != "signal")
    # The motors' torques are what the regression explains. A term that scales them could shrink all of its error away.
    return LinearModel(choices, terms, linearize, [name for name in smooth if name not in GEARED_SERVO], locked)
