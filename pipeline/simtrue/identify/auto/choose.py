"""One robot's selection: its terms, the plain fit's, and the stretches to leave out."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import replace

from simtrue import progress
from simtrue.identify.auto import disturbed, entries, equals, under_feedback, walks
from simtrue.identify.auto.basic import basic_terms, candidates_of, with_earlier
from simtrue.identify.auto.first_fit import first_fit
from simtrue.identify.auto.sample import PIECE, after_known_commands, surplus_of
from simtrue.logs.data import seconds
from simtrue.model.selection import Equal, Precedent, Selection, Stretch, Tried
from simtrue.names import by_text
from simtrue.problem.experiment import Experiment
from simtrue.select import plant
from simtrue.select.backward import eliminate
from simtrue.select.candidates import Candidates, Terms, without_families
from simtrue.select.families import GAIN
from simtrue.select.fits import THOROUGH, Fit, encoders_of
from simtrue.select.forward import MARGIN, Challenger, ForwardSelection
from simtrue.settings.schema import Identify
from simtrue.solve import feedback, sticking
from simtrue.solve.estimate import Estimate
from simtrue.solve.window_lengths import fit_windows

ROUNDS = 5
"""Each takes a group of smooth terms or one nonsmooth one."""
_PLAIN_ROUNDS = 2
_MUCH_LESS = 0.7
"""The refined plant is slow, so it is tried again only once the error has fallen to this share."""
_BUDGET = 600_000_000
"""Physics steps times degrees of freedom, after which no round begins. It bounds the time on a humanoid."""


def choose(
    stated: Experiment,
    options: Identify,
    precedent: Precedent | None = None,
    rounds: int = ROUNDS,
    margin: float = MARGIN,
) -> Selection:
    """The terms of a `precedent` stay, and others must gain `margin` beyond their penalty.

    `stated` has the user's own entries, and no held-out data. With no `rounds`, no term is added.
    """
    began = time.perf_counter()
    candidates = candidates_of(stated)
    locked = with_earlier(candidates, precedent.terms if precedent else ())
    progress.say("auto: fitting the basic terms")
    first = None if feedback.is_modelled(stated) else first_fit(candidates, options)
    if first is None or first.estimate.structure.filter:
        selection = under_feedback.choose(stated, options, precedent, rounds, margin)
        return replace(selection, steps=stated.plants.meter.steps, seconds=time.perf_counter() - began)
    fit = plant.where_error_shows(first.fit, first.estimate.longer) if first.fit else None
    if fit and precedent:
        fit = _as_before(fit, locked, precedent, options)

    if fit is None:
        tried = tuple(Tried(term, True, None) for term in locked.values())
        sticks = first.estimate.structure.sticks
        selection = Selection(entries.of(candidates, locked, {}), encoders_of(locked), sticks, tried)
    else:
        sweeps = int(candidates.is_small and precedent is None)
        forward = ForwardSelection(_shown(candidates, candidates.elements), locked, margin, sweeps)
        selection = _Search(fit, first.estimate, options, forward, locked, margin).selection(rounds)
    spent = time.perf_counter() - began
    return replace(selection, pools=first.pools, steps=stated.plants.meter.steps, seconds=spent)


def _shown(candidates: Candidates, families: Iterable[str]) -> list[str]:
    return [name for name in families if not (candidates.base.aligned.walk and name in walks.UNSEEN)]


def _as_before(fit: Fit, locked: Terms, precedent: Precedent, options: Identify) -> Fit | None:
    sample = fit.sample
    if options.friction == "auto":
        structure = replace(sample.experiment.structure, sticks=precedent.sticks)
        sample = replace(sample, experiment=sample.experiment.rebuilt(structure=structure))
    return sample.fit(locked, fit.values | precedent.values) or sample.fit(locked, fit.values)


class _Search:
    """Forward selection, with the plant, the windows and the data kept fit for it between the rounds."""

    def __init__(
        self, fit: Fit, first: Estimate, options: Identify, forward: ForwardSelection, locked: Terms, margin: float
    ) -> None:
        self._fit = fit
        self._first = first
        self._options = options
        self._forward = forward
        self._locked = locked
        self._margin = margin
        self._candidates = fit.candidates
        self._errors: list[float] = []
        self._error_at_last_refining = math.inf
        self._equals: list[Equal] = []
        self._of_the_springs: list[Equal] = []
        self._for_the_ranges: Terms = {}
        """Terms that only an equal needs. They are fitted all the same, so that their ranges can hold its values."""

    def selection(self, rounds: int) -> Selection:
        """The first round comes before any stretch is left out, so that a stop or a limit is not taken for a push."""
        self._fit = plant.with_longest_hold(self._fit)
        self._question_the_gain()
        self._errors.append(self._fit.cross_validated_nrmse)
        goes_on = rounds > 0 and self._round()
        stretches = self._disturbed()
        terms_then = self._fit.terms
        if cleaner := _without(self._fit, stretches):
            self._fit = cleaner
            goes_on = True
        for _ in range(rounds - 1):
            goes_on = goes_on and self._is_within_budget() and self._round()
        self._weigh_the_springs()
        tried = self._conclude()
        if self._fit.terms != terms_then:
            stretches = self._disturbed()

        selection = self._described(tried, stretches)
        terms = self._for_the_ranges | self._fit.terms
        return _with_plain_fit(selection, terms, _plain_fit(self._fit, min(rounds, _PLAIN_ROUNDS)))

    @property
    def _sticks(self) -> bool:
        """On a refined plant friction does, and the terms that were chosen there rely on that."""
        sample = self._fit.sample
        is_open = self._options.friction == "auto" and sticking.is_open(self._fit.setup.experiment)
        return sample.experiment.structure.sticks or (sample.is_refined and is_open)

    def _question_the_gain(self) -> None:
        """The first fit had it on trust. It stays only if it is accepted as any other term."""
        fit = self._fit
        if GAIN not in fit.terms or GAIN in self._locked:
            return
        without = fit.refitted(without_families(fit.terms, GAIN), effort=THOROUGH)
        if without and not Challenger.against(fit, without).is_accepted(self._margin):
            self._fit = without

    def _round(self) -> bool:
        """False if it changed no term."""
        fit = self._fit
        has_much_changed = self._errors[-1] < _MUCH_LESS * self._error_at_last_refining
        if has_much_changed and (fit.misfit.excess.any() or fit.terms != basic_terms(self._candidates)):
            self._error_at_last_refining = self._errors[-1]
            fit = plant.on_fine_enough_plant(fit)
        self._fit = fit = plant.where_error_shows(fit, self._first.longer)
        progress.say(f"auto: round {len(self._errors)}, from an error of {self._errors[-1]:.2%}")
        accepted = self._forward.step(fit)
        if not accepted:
            return False
        self._equals += equals.among(accepted)
        self._fit = plant.with_longest_hold(accepted[0].fit)
        if fit.leaves_error and self._options.friction == "auto":
            self._fit = plant.with_better_friction(self._fit)
        self._errors.append(self._fit.cross_validated_nrmse)
        return True

    def _weigh_the_springs(self) -> None:
        """Where they do as well as the gain, the likelier of the two is fitted, and the other is its equal."""
        fit = self._fit
        other = equals.by_the_springs(fit, self._locked) if self._may_test_the_gain() else None
        if other and Challenger.against(other, fit).net_gain > self._margin:
            self._for_the_ranges = {GAIN: fit.terms[GAIN]}
            self._fit, other = other, fit
        self._of_the_springs = [equals.equal_of(self._fit, other)] if other else []

    def _may_test_the_gain(self) -> bool:
        return GAIN in self._fit.terms and (self._candidates.is_small or not self._fit.leaves_error)

    def _is_within_budget(self) -> bool:
        stated = self._candidates.base
        return bool(stated.plants.meter.steps * stated.plant.model.nv < _BUDGET)

    def _conclude(self) -> list[Tried]:
        """Drop what is not needed, and say what each term removes of the error."""
        candidates = self._candidates
        chosen = [name for name in self._fit.terms if name not in self._locked]
        chosen.sort(key=lambda name: (name in candidates.smooth, name != GAIN))  # others may only follow those
        fit, seen = eliminate(self._fit, chosen, self._locked)
        self._fit = plant.without_imitations(fit, [name for name in chosen if name in fit.terms])
        terms = self._fit.terms
        kept = [Tried(term, True, seen[name].share if name in seen else None) for name, term in terms.items()]
        others = [tried for name, tried in (self._forward.passed_over | seen).items() if name not in fit.terms]
        return [*kept, *sorted(others, key=lambda tried: -(tried.share or 0.0))]

    def _disturbed(self) -> tuple[Stretch, ...]:
        """In all the fit data, of which the fit saw a sample."""
        progress.say("auto: looking for disturbed stretches")
        fit = self._fit
        stated = self._candidates.base
        whole = self._first.plant_of(stated.rebuilt(structure=replace(stated.structure, sticks=self._sticks)))
        experiment = replace(fit.sample, experiment=whole).experiment_with(fit.terms, fit.values).fixed_at(fit.values)
        segments = [segment for segment in stated.aligned.fit if stated.conditions.weights[segment.log] > 0]
        segments = list(after_known_commands(segments))
        return disturbed.disturbed_stretches(experiment, segments, self._first.window, fit.sample.stable)

    def _described(self, tried: list[Tried], stretches: tuple[Stretch, ...]) -> Selection:
        fit = self._fit
        stated = self._candidates.base
        found = self._of_the_springs + ([] if fit.leaves_error else self._equals)
        found = [equal for equal in found if fit.values.keys() >= set(equal.chosen)]
        if self._may_test_the_gain():
            found += equals.of_the_gain(fit)
        return Selection(
            parameters=entries.of(self._candidates, fit.terms, {}),
            encoder=encoders_of(fit.terms),
            sticks=self._sticks,
            tried=tuple(tried),
            values=by_text(fit.values),
            equals=tuple(found),
            disturbed=stretches,
            disturbed_share=sum(each.end - each.start for each in stretches) / seconds(stated.aligned.fit),
            surplus=surplus_of(stated) if fit.leaves_error else (),
            errors=tuple(self._errors),
            seconds_of_data=sum(window.duration for window in fit.sample.windows),
            folds=int(fit.folds.max()) + 1,
        )


def _without(fit: Fit, stretches: tuple[Stretch, ...]) -> Fit | None:
    """The same terms on what is left of the sample; None if that is all of it."""
    sample = fit.sample
    data = sample.experiment.aligned
    left = replace(data, fit=disturbed.without(data.fit, stretches))
    if sum(len(each.time) for each in left.fit) == sum(len(each.time) for each in data.fit):
        return None
    experiment = replace(sample.experiment, aligned=left)
    windows = fit_windows(experiment, min(max(window.duration for window in sample.windows), PIECE))
    return replace(sample, experiment=experiment, windows=windows).fit(fit.terms, fit.values)


def _plain_fit(fit: Fit, rounds: int) -> Fit:
    """`model.xml` must be good on its own, so smooth terms of MJCF may stand in for the effects there."""
    candidates = fit.candidates
    terms = {name: term for name, term in fit.terms.items() if not candidates.is_effect(name)}
    if terms == fit.terms:
        return fit
    progress.say("auto: choosing for the plain fit")
    plain = fit.sample.unrefined().fit(terms, fit.values)
    if plain is None:
        return fit
    entries = candidates.base.catalogue.entries
    in_mjcf = [name for name in candidates.smooth if entries[candidates.names(candidates.on_all(name))[0]].kind.in_mjcf]
    forward = ForwardSelection([name for name in _shown(candidates, in_mjcf) if name not in terms], locked=terms)
    for _ in range(rounds):
        accepted = forward.step(plain)
        if not accepted:
            break
        plain = accepted[0].fit
    return plain


def _with_plain_fit(selection: Selection, terms: Terms, plain: Fit) -> Selection:
    only_plain = {name: term for name, term in plain.terms.items() if name not in terms}
    return replace(
        selection,
        parameters=entries.of(plain.candidates, terms, only_plain),
        tried=tuple(replace(each, is_plain_only=each.term.family in only_plain) for each in selection.tried),
        plain_values=by_text(plain.values),
    )
