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
"""The first has the basic terms alone. The cost is linear in most terms, so the third adds little."""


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
    least = _score(to_beat, chosen.price)
    best = None
    terms = locked
    values = basic.values
    for _ in range(_ROUNDS):
        experiment = bench.experiment(terms, values)
        regressed = regression.regress(experiment, experiment.space.start)
        if regressed is None:
            break
        point, blocks = regressed
        values = experiment.space.at(point)
        error = cross_validated_error(experiment, replace(first, point=point, blocks=blocks), windows)
        linear = _linear_model(bench, terms, values, locked)
        score = _score(error, choices.price(terms) + choices.implausibility(values))
        if score < least - (margin if best else 0.0):
            least = score
            errors = tuple(each for each in (error_of(basic), error) if np.isfinite(each))
            best = Regressed(_tried(linear, locked), errors)
        proposal = linear.best_set()
        if linear.present.score - proposal.score <= margin:
            break
        terms = proposal.terms
    return best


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
