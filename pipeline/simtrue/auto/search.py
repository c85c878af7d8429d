"""The search for terms. In each round a few challengers are really fitted, and the best one that pays takes over."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from simtrue import progress
from simtrue.auto import plant, screening
from simtrue.auto.choices import Terms, without_families
from simtrue.auto.equals import TIE, equal_of
from simtrue.auto.families import FAMILIES, GEARED_SERVO, STOPS
from simtrue.auto.fits import Fit, Gain, gain_of
from simtrue.auto.proposals import LinearModel, of_output_error
from simtrue.auto.pruning import QUIET_GAIN, Pruning
from simtrue.model.selection import Equal, Term, Tried
from simtrue.sim.compiled.rollout import compiled_of

MARGIN = 0.02
"""What a change must pay beyond its price. Two fits of the same terms differ by up to that."""
_SIGNIFICANT = 2.0
"""In standard errors. Cross-validation and the price already stand against chance."""
_OVERWHELMING = 0.1
"""A profit that needs no such test, since a stop or a limit may show in only a few windows. Half of it will do for a
single new value, which has little freedom to follow chance."""
_QUIET_SIGNIFICANCE = 4.0
"""What a term needs, beside `QUIET_GAIN`, where the error seems to be noise already."""
_MAY_BE_THE_CAUSE = 0.4
"""A smooth term that promises this share of the error is fitted alone too, since a group could only imitate it."""
_NEARLY = 0.9
"""Where fits are dear, it must also promise that share of what the best group does."""
_FITTED_ALONE = 3
_FITTED_ABRUPT = 2
_FAR_BEHIND = 0.3
"""A challenger that promises less than this share of what the best one does waits for the next round."""
_WORTH_ANOTHER_LOOK = 0.03
_NEW_PICTURE = 0.6
"""An abrupt family that showed less than that share is screened again only once the cost has fallen by this gain."""
_WORTH_COMPANY = 0.15
"""One that showed this share, and then does not pay alone, is tried beside the smooth terms that suit it."""
_BUDGET = 20_000_000
"""Physics steps in MuJoCo, after which no round begins. They take about three minutes on one core."""
_COMPILED_BUDGET = 100_000_000
"""Likewise on a plant that is compiled. They take about one minute."""


@dataclass(frozen=True)
class _Start:
    terms: Terms
    values: dict[str, float]
    promise: float
    """The share of the squared error that it seems to remove."""


@dataclass(frozen=True)
class _Challenger:
    fit: Fit
    gain: Gain
    profit: float
    """The gain, less the rise in the price."""

    @classmethod
    def against(cls, fit: Fit, present: Fit) -> _Challenger:
        gain = gain_of(fit, present)
        return cls(fit, gain, gain.size - (fit.price - present.price))


class TermSearch:
    def __init__(
        self,
        fit: Fit,
        locked: Terms,
        margin: float = MARGIN,
        families: Collection[str] | None = None,
        keeps_plant: bool = False,
        is_swept: bool = False,
    ) -> None:
        """The `locked` terms stay. A change must pay `margin` beyond its price. By default all families compete.

        `is_swept` says that an earlier search of this design has tried every term by a real fit.
        """
        self._families = list(fit.bench.choices.elements if families is None else families)
        self._keeps_plant = keeps_plant
        self.fit = fit
        self.errors = [fit.cross_validated_nrmse]
        self.equals: list[Equal] = []
        self._choices = fit.bench.choices
        self.locked = locked
        self.margin = margin
        self._passed_over: dict[str, Tried] = {}
        self._unpromising: set[str] = set()
        self._gain_since_screening = 0.0
        self._linear: LinearModel | None = None
        self._singles: list[_Start] = []
        self._has_swept = is_swept

    def question(self, family: str) -> None:
        """Drop a term that the first fit had on trust, unless it pays as any other must."""
        if family not in self.fit.terms or family in self.locked:
            return
        without = self.fit.refitted(without_families(self.fit.terms, family), loose=False)
        if without is None:
            return
        trusting = _Challenger.against(self.fit, without)
        self.move_to(without)
        if self._pays(trusting, plant.leaves_error(without)):
            self.move_to(trusting.fit)
        self.errors = [self.fit.cross_validated_nrmse]

    def run(self, rounds: int) -> None:
        budget = _COMPILED_BUDGET if compiled_of(self.fit.problem.experiment.plant) else _BUDGET
        for _ in range(rounds):
            if not self._keeps_plant and self._choices.stated.plants.meter.steps > budget:
                return
            if not self.step():
                return

    def step(self) -> bool:
        """One round. False if it changed no term."""
        if not self._keeps_plant:
            self.move_to(plant.where_error_shows(plant.on_fine_enough_plant(self.fit)))
        is_off = plant.leaves_error(self.fit)
        if not self._keeps_plant:
            progress.say(f"auto: round {len(self.errors)}, from an error of {self.errors[-1]:.2%}")
        starts = self._smooth_starts(is_off)
        leads = self._leads() if is_off else []
        starts += [_Start(lead.terms, lead.values, lead.share) for lead in leads[:_FITTED_ABRUPT]]
        least = _FAR_BEHIND * max([0.0, *(start.promise for start in starts)])
        distinct = {frozenset(start.terms.values()): start for start in starts if max(start.promise, 0) >= least}
        challengers = [self._challenger(start.terms, start.values) for start in distinct.values()]
        paying = [each for each in challengers if each and self._pays(each, is_off)]
        if not paying and leads and leads[0].share > _WORTH_COMPANY:
            paying = [each for each in self._second_chance(leads[0], challengers) if self._pays(each, is_off)]
        if not paying and is_off and self._may_sweep():
            swept = (self._challenger(start.terms, start.values) for start in self._sweep())
            paying = [self._finished(each.fit) for each in swept if each and self._pays(each, is_off)]
        if not paying:
            return False

        best = max(paying, key=_profit)
        self.equals += [equal_of(best.fit, other.fit) for other in paying if self._ties(best, other)]
        self._accept(best, is_off)
        if any(lead.family in STOPS for lead in leads) and plant.leaves_error(self.fit):
            self._add_stops()
        self.errors.append(self.fit.cross_validated_nrmse)
        return True

    def _may_sweep(self) -> bool:
        """Once, and only where fits are cheap. On the refined plant they are not, so there only for a first effect."""
        is_dear = self.fit.bench.substeps and any(map(self._choices.is_effect, self.fit.terms))
        return self._choices.fits_are_cheap and not (is_dear or self._keeps_plant or self._has_swept)

    def _sweep(self) -> Iterator[_Start]:
        """Linear models miss a resonance, and a limit that binds in one window. Real fits do not."""
        self._has_swept = True
        progress.say("auto: error is left, so each remaining term is really fitted")
        yield from sorted(self._singles, key=lambda start: -start.promise)[:_FITTED_ALONE]
        families = [name for name in self._families if FAMILIES[name].is_abrupt]
        yield from (_Start(lead.terms, lead.values, lead.share) for lead in screening.unscreened(self.fit, families))

    def _second_chance(self, lead: screening.Lead, challengers: list[_Challenger | None]) -> list[_Challenger]:
        """Screening moves the other values by an old Jacobian, which can trap the fit. So start afresh too."""
        own_values = {name: value for name, value in lead.values.items() if name not in self.fit.values}
        fits = [*challengers, self._challenger(lead.terms, own_values)]
        hopeful = max((each for each in fits if each and each.fit.terms == lead.terms), key=_profit, default=None)
        if hopeful is None:
            return []
        return [hopeful] if self._pays(hopeful, True) else self._with_company(hopeful)

    def _with_company(self, hopeful: _Challenger) -> list[_Challenger]:
        """An abrupt term may pay only beside smooth ones, which no Jacobian shows until it is there."""
        smooth = [name for name in self._families if not FAMILIES[name].is_abrupt]
        search = TermSearch(hopeful.fit, self.locked, self.margin, smooth, keeps_plant=True)
        search.step()
        return [self._finished(search.fit)]

    def _finished(self, fit: Fit) -> _Challenger:
        """Fitted to the end. A loose fit from a poor start can stop well short."""
        return _Challenger.against(fit.refitted(fit.terms, loose=False) or fit, self.fit)

    def _accept(self, challenger: _Challenger, is_off: bool) -> None:
        self._gain_since_screening += challenger.gain.size
        is_open = is_off and not self._keeps_plant
        self.move_to(plant.with_better_friction(_settled(challenger.fit)) if is_open else challenger.fit)

    def _add_stops(self) -> None:
        """A joint that meets one stop often meets the other, which shows once friction no longer stands in for both."""
        for _ in STOPS:
            leads = screening.leads(self.fit, [name for name in STOPS if name in self._families])
            leads = [lead for lead in leads if self._is_promising(lead)]
            terms = self.fit.terms | {lead.family: lead.terms[lead.family] for lead in leads}
            names = [(lead, name) for lead in leads for name in self._choices.names(terms[lead.family])]
            challenger = self._challenger(terms, {name: lead.values[name] for lead, name in names}) if leads else None
            if challenger is None or not self._pays(challenger, True):
                return
            self._accept(challenger, False)

    def move_to(self, fit: Fit) -> None:
        self.fit = fit
        self._linear = None

    def conclude(self) -> list[Tried]:
        """Drop what is not needed, and say what each term buys."""
        pruning = Pruning(self.fit, self.locked, self._linear)
        pruning.run()
        self.move_to(pruning.fit)
        terms = self.fit.terms
        kept = [Tried(term, True, pruning.shares.get(family)) for family, term in terms.items()]
        others = [tried for family, tried in (self._passed_over | pruning.dropped).items() if family not in terms]
        others = [tried for tried in others if tried.term.family not in pruning.of_the_integrator]
        self.equals = [equal for equal in self.equals if self.fit.values.keys() >= set(equal.chosen)]
        return [*kept, *sorted(others, key=lambda tried: -(tried.share or 0.0))]

    def _smooth_starts(self, is_off: bool) -> list[_Start]:
        """The sets of terms that are worth a real fit."""
        choices = self._choices
        families = [name for name in self._families if self.fit.bench.contacts or FAMILIES[name].kind != "geom"]
        self._linear = linear = self._linear_model([name for name in families if not FAMILIES[name].is_abrupt])

        share = linear.share_of
        singles = linear.best_by_family()
        for family, proposal in singles.items():
            self._passed_over[family] = Tried(proposal.terms[family], False, share(proposal))
        lone = (_Start(each.terms, each.values, share(each)) for each in singles.values())
        self._singles = [start for start in lone if start.promise > _WORTH_ANOTHER_LOOK]
        alone = sorted((each for each in singles.values() if share(each) > _MAY_BE_THE_CAUSE), key=lambda p: p.score)
        group = linear.best_set()
        is_cheap = choices.fits_are_cheap
        proposals = [
            group,
            *(each for each in alone[:_FITTED_ALONE] if is_cheap or share(each) > _NEARLY * share(group)),
        ]
        proposals = [each for each in proposals if linear.present.score - each.score > self.margin]
        starts = [_Start(each.terms, each.values, share(each)) for each in proposals]
        if is_off and len(self.errors) == 1 and (servo := self._as_geared_servo(linear)):
            starts += [servo] if is_cheap or servo.promise > _NEARLY * share(group) else []
        return starts

    def _as_geared_servo(self, linear: LinearModel) -> _Start | None:
        """These terms multiply each other, so far from their values the linear model prefers what imitates them."""
        elements = self._choices.elements
        added = [name for name in GEARED_SERVO if name in self._families and name not in self.fit.terms]
        if not any(map(self._choices.is_effect, added)):
            return None
        terms = self.fit.terms | {name: Term(name, elements[name], shared=self._choices.joints > 1) for name in added}
        promise = linear.share_of(linear.proposal(terms))
        return _Start(terms, {}, promise) if promise > _MAY_BE_THE_CAUSE else None

    def _linear_model(self, families: list[str]) -> LinearModel:
        linearize = functools.partial(of_output_error, self.fit)
        return LinearModel(self._choices, self.fit.terms, linearize, families, self.locked)

    def _leads(self) -> list[screening.Lead]:
        if self._gain_since_screening > _NEW_PICTURE:
            self._unpromising.clear()
            self._gain_since_screening = 0.0
        abrupt = [name for name in self._families if FAMILIES[name].is_abrupt]
        families = [name for name in abrupt if name not in self._unpromising]
        leads = screening.leads(self.fit, families)
        for lead in reversed(leads):
            term = lead.terms.get(lead.family, Term(lead.family, self._choices.elements[lead.family]))
            self._passed_over[lead.family] = Tried(term, False, lead.share)
        self._unpromising |= set(families) - {lead.family for lead in leads if lead.share > _WORTH_ANOTHER_LOOK}
        return [lead for lead in leads if self._is_promising(lead)]

    def _is_promising(self, lead: screening.Lead) -> bool:
        price = self._choices.price(lead.terms) - self._choices.price(self.fit.terms)
        return lead.share > max(price, _WORTH_ANOTHER_LOOK)

    def _challenger(self, terms: Terms, values: dict[str, float]) -> _Challenger | None:
        fit = self.fit.refitted(terms, values)
        if fit is None:
            return None
        challenger = _Challenger.against(fit, self.fit)
        changed = [term for term in terms.values() if term not in self.fit.terms.values()]
        far_off = self._choices.far_off(fit.values) - self.fit.terms.keys()
        if far_off and len(far_off) < len(changed) and challenger.profit <= self.margin:
            return self._challenger(without_families(terms, *far_off), {})
        if len(changed) == 1:
            share = challenger.gain.share
            promised = self._passed_over.get(changed[0].family, Tried(changed[0], False, 0.0))
            self._passed_over[changed[0].family] = Tried(changed[0], False, share)
            if share < _WORTH_ANOTHER_LOOK and (promised.share or 0) < _WORTH_COMPANY:
                self._unpromising.add(changed[0].family)
        return challenger

    def _pays(self, challenger: _Challenger, is_off: bool) -> bool:
        gain = challenger.gain
        if challenger.profit <= self.margin:
            return False
        if challenger.fit.values.keys() < self.fit.values.keys():  # it only drops something
            return True
        if is_off:
            is_single = len(challenger.fit.problem.space) <= len(self.fit.problem.space) + 1
            return gain.significance > _SIGNIFICANT or challenger.profit > _OVERWHELMING / (2 if is_single else 1)
        return gain.significance > _QUIET_SIGNIFICANCE and gain.size > QUIET_GAIN

    def _ties(self, best: _Challenger, other: _Challenger) -> bool:
        ours = best.fit.values.keys()
        theirs = other.fit.values.keys()
        return bool(ours - theirs and theirs - ours) and best.gain.size - other.gain.size < TIE


def _profit(challenger: _Challenger) -> float:
    return challenger.profit


def _settled(fit: Fit) -> Fit:
    """The initial states were fitted to a worse model, and may be trapped. So fit again from the logged ones."""
    again = fit.bench.fit(fit.terms, fit.values, None)
    return again if again and gain_of(again, fit).size > 0 else fit
