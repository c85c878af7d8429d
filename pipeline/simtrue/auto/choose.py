"""One robot's selection: its terms, the plain fit's, and the stretches to leave out."""

from __future__ import annotations

import time
from dataclasses import replace

from simtrue import progress
from simtrue.auto import by_regression, disturbed, entries, equals, first_fit, plant
from simtrue.auto.choices import Choices, Terms
from simtrue.auto.families import FAMILIES, GAIN
from simtrue.auto.fits import Fit, encoders_of
from simtrue.auto.sample import PIECE, after_known_commands, folds_of, sample_of, surplus_of
from simtrue.auto.search import MARGIN, TermSearch
from simtrue.identify.estimate import Estimate
from simtrue.identify.window_lengths import fit_windows
from simtrue.job import Job
from simtrue.logs.data import Aligned, seconds
from simtrue.model.selection import Precedent, Selection, Stretch, Tried
from simtrue.shooting.experiment import experiment_of

ROUNDS = 5
"""Each takes a group of smooth terms or one abrupt one."""
_PLAIN_ROUNDS = 2


def choose(
    job: Job, aligned: Aligned, precedent: Precedent | None = None, rounds: int = ROUNDS, margin: float = MARGIN
) -> Selection:
    """The terms of a `precedent` stay, and others must pay `margin` beyond their price. With no `rounds`, none do."""
    began = time.perf_counter()
    stated = experiment_of(job, replace(aligned, holdout=()))
    choices = Choices(stated)
    sample = sample_of(stated)
    progress.say("auto: fitting the basic terms")
    first = first_fit.searched(choices, sample)
    locked = choices.usable(precedent.terms if precedent else ())
    fit = first_fit.on_bench(choices, sample, first)
    if fit and precedent:
        fit = _as_before(fit, locked, precedent)
    elif fit:
        fit = plant.with_better_friction(fit)

    if fit is None:  # there is nothing to compare by
        tried = tuple(Tried(term, True, None) for term in locked.values())
        selection = Selection(
            entries.of(choices, locked, {}), encoders_of(locked), first.estimate.structure.sticks, tried
        )
    else:
        search = TermSearch(fit, locked, margin, is_swept=precedent is not None)
        selection = _searched(search, rounds, first.estimate)
    spent = time.perf_counter() - began
    return replace(selection, pools=first.pools, steps=stated.plants.meter.steps, seconds=spent)


def _as_before(fit: Fit, locked: Terms, precedent: Precedent) -> Fit | None:
    is_open = fit.bench.choices.stated.job.settings.identify.friction == "auto"
    bench = replace(fit.bench, sticks=precedent.sticks) if is_open else fit.bench
    return bench.fit(locked, fit.values | precedent.values, None) or bench.fit(locked, fit.values, None)


def _searched(search: TermSearch, rounds: int, first: Estimate) -> Selection:
    """The first round comes before any stretch is left out, so that a stop or a limit is not taken for a push."""
    window = first.window
    search.question(GAIN)
    basic = search.fit
    goes_on = rounds > 0 and search.step()
    stretches = _disturbed(search.fit, window)
    terms_then = search.fit.terms
    if cleaner := _without(search.fit, stretches):
        search.move_to(cleaner)
        goes_on = rounds > 0
    if goes_on:
        search.run(rounds - 1)
    tried = search.conclude()
    fit = search.fit
    if fit.terms != terms_then:
        stretches = _disturbed(fit, window)

    selection = _selection(fit, tried, stretches, search)
    if rounds and (regressed := by_regression.if_better(basic, fit, first, search.locked, search.margin)):
        return _as_regressed(selection, regressed, basic)
    return _with_plain_fit(selection, fit, _plain_fit(fit, min(rounds, _PLAIN_ROUNDS)))


def _as_regressed(selection: Selection, regressed: by_regression.Regressed, basic: Fit) -> Selection:
    terms = {each.term.family: each.term for each in regressed.tried if each.kept}
    return replace(
        selection,
        parameters=entries.of(basic.bench.choices, terms, {}),
        encoder={},
        tried=regressed.tried,
        values=_by_text(basic.values),
        plain_values=_by_text(basic.values),
        equals=(),
        errors=regressed.errors,
    )


def _with_plain_fit(selection: Selection, fit: Fit, plain: Fit) -> Selection:
    only_plain = {name: term for name, term in plain.terms.items() if name not in fit.terms}
    return replace(
        selection,
        parameters=entries.of(fit.bench.choices, fit.terms, only_plain),
        tried=tuple(replace(each, is_plain_only=each.term.family in only_plain) for each in selection.tried),
        plain_values=_by_text(plain.values),
    )


def _selection(fit: Fit, tried: list[Tried], stretches: tuple[Stretch, ...], search: TermSearch) -> Selection:
    stated = fit.bench.choices.stated
    is_off = plant.leaves_error(fit)
    asks_of_the_gain = GAIN in fit.terms and (fit.bench.choices.fits_are_cheap or not is_off)
    return Selection(
        parameters=entries.of(fit.bench.choices, fit.terms, {}),
        encoder=encoders_of(fit.terms),
        sticks=fit.bench.sticks,
        tried=tuple(tried),
        values=_by_text(fit.values),
        equals=(*([] if is_off else search.equals), *(equals.of_the_gain(fit, is_off) if asks_of_the_gain else [])),
        disturbed=stretches,
        disturbed_share=sum(each.end - each.start for each in stretches) / seconds(stated.aligned.fit),
        surplus=surplus_of(stated) if is_off else (),
        errors=tuple(search.errors),
        seconds_of_data=sum(window.duration for window in fit.bench.windows),
        folds=int(fit.bench.folds.max()) + 1,
    )


def _by_text(values: dict[str, float]) -> dict[str, float]:
    return {str(name): value for name, value in values.items()}


def _plain_fit(fit: Fit, rounds: int) -> Fit:
    """`model.xml` must be good on its own, so smooth terms of MJCF may stand in for the effects there."""
    choices = fit.bench.choices
    terms = {name: term for name, term in fit.terms.items() if not choices.is_effect(name)}
    if terms == fit.terms:
        return fit
    progress.say("auto: choosing for the plain fit")
    plain = replace(fit.bench, substeps=None).fit(terms, fit.values, None)
    if plain is None:
        return fit
    in_mjcf = (name for name in choices.elements if choices.is_in_mjcf(name) and not FAMILIES[name].is_abrupt)
    search = TermSearch(plain, terms, families=[name for name in in_mjcf if name not in terms], keeps_plant=True)
    search.run(rounds)
    return search.fit


def _disturbed(fit: Fit, window: float) -> tuple[Stretch, ...]:
    """In all the fit data, of which the fit saw a sample."""
    progress.say("auto: looking for disturbed stretches")
    stated = fit.bench.choices.stated
    sticks = fit.bench.sticks or bool(fit.bench.substeps)
    bench = replace(fit.bench, aligned=stated.aligned, sticks=sticks, substeps=None)
    experiment = bench.experiment(fit.terms, fit.values).fixed_at(fit.values)
    segments = [segment for segment in stated.aligned.fit if stated.conditions.weights[segment.log] > 0]
    return disturbed.disturbed_stretches(experiment, after_known_commands(segments), window, bench.stable)


def _without(fit: Fit, stretches: tuple[Stretch, ...]) -> Fit | None:
    """The same terms on what is left of the sample; None if that is all of it."""
    bench = fit.bench
    sample = replace(bench.aligned, fit=disturbed.without(bench.aligned.fit, stretches))
    if sum(len(each.time) for each in sample.fit) == sum(len(each.time) for each in bench.aligned.fit):
        return None
    experiment = replace(bench.choices.stated, aligned=sample)
    windows = fit_windows(experiment, min(max(window.duration for window in bench.windows), PIECE))
    cleaner = replace(bench, aligned=sample, windows=windows, folds=folds_of(experiment, windows))
    return cleaner.fit(fit.terms, fit.values, None)
