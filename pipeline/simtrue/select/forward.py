"""Forward selection. In each step a few proposals are really fitted, and the best one that is accepted takes over."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtrue.model.selection import Term, Tried
from simtrue.select import plant, screening
from simtrue.select.candidates import Terms
from simtrue.select.families import SCALING_THE_MOTOR, STOPS, WELL_KNOWN
from simtrue.select.fits import LOOSE, THOROUGH, Fit, Proposal, changed_family
from simtrue.select.scores import Scores, scores_of
from simtrue.solve.comparison import Gain, gain_of
from simtrue.solve.solution import Effort

MARGIN = 0.02
"""What a change must gain beyond its penalty. Two fits of the same terms differ by up to that."""
LEVEL = 0.025
"""Of the paired test. Cross-validation and the penalty already stand against chance."""
QUIET_LEVEL = 0.001
QUIET_GAIN = 0.1
"""What a term needs where the error seems to be noise already."""
BEYOND_DOUBT = 0.1
"""A gain beyond the penalty that needs no test, since a stop or a limit may show in only a few windows. Half of it will
do for a single new value, which has little freedom to follow chance."""
_MAY_BE_THE_CAUSE = 0.4
"""A smooth term that promises this share of the error is fitted alone too, since a group could only imitate it."""
_NEARLY = 0.9
"""On a large robot, it must also promise that share of what the best group does."""
_FINALISTS = 3
_FAR_BEHIND = 0.3
"""A proposal that promises less than this share of what the best one does waits for the next step."""
_WORTH_ANOTHER_LOOK = 0.03
_NEW_PICTURE = 0.6
"""A nonsmooth family that showed less than that share is screened again only once the cost has fallen by this gain."""


@dataclass(frozen=True)
class Challenger:
    fit: Fit
    incumbent: Fit
    gain: Gain

    @classmethod
    def against(cls, fit: Fit, incumbent: Fit) -> Challenger:
        return cls(fit, incumbent, gain_of(fit, incumbent))

    @property
    def net_gain(self) -> float:
        """The gain, less the rise in the penalty."""
        return self.gain.size - (self.fit.penalty - self.incumbent.penalty)

    def is_accepted(self, margin: float = MARGIN) -> bool:
        if self.net_gain <= margin:
            return False
        if self.fit.values.keys() < self.incumbent.values.keys():  # it only drops something
            return True
        if not self.incumbent.leaves_error:
            return self.gain.size > QUIET_GAIN and self.gain.is_significant(QUIET_LEVEL)
        adds_one_value = len(self.fit.setup.space) <= len(self.incumbent.setup.space) + 1
        beyond_doubt = BEYOND_DOUBT / 2 if adds_one_value else BEYOND_DOUBT
        return self.net_gain > beyond_doubt or self.gain.is_significant(LEVEL)


def challenge(incumbent: Fit, proposals: Iterable[Proposal], effort: Effort = LOOSE) -> list[Challenger]:
    """Each proposal that can be fitted, the best first.

    A challenger must not get the credit for finishing the incumbent's own descent. So where one seems to gain, the
    incumbent gets as much effort again.
    """
    side_by_side = incumbent.setup.experiment.plants.map
    fits = list(side_by_side(lambda each: incumbent.refitted(each.terms, each.values, effort), list(proposals)))
    challengers = _ranked(incumbent, fits)
    if not any(challenger.net_gain > MARGIN for challenger in challengers):
        return challengers
    return _ranked(_continued(incumbent, effort), fits)


def tournament(incumbent: Fit, proposals: Sequence[Proposal], look: Effort, finalists: int) -> list[Challenger]:
    """A challenge among many. Each gets a `look`, and the best that change anything are then fitted thoroughly."""
    if not proposals:
        return []
    incumbent = _continued(incumbent, THOROUGH)
    looks = _ranked(incumbent, (incumbent.refitted(each.terms, each.values, look) for each in proposals))
    distinct: dict[frozenset[Term], Fit] = {}
    for each in (each for each in looks if np.abs(each.gain.falls).mean() > MARGIN):
        distinct.setdefault(frozenset(each.fit.terms.values()), each.fit)
    best = list(distinct.values())[:finalists]
    return _ranked(incumbent, (fit.refitted(fit.terms, effort=THOROUGH) for fit in best))


def _finished(challenger: Challenger) -> list[Challenger]:
    """With both fitted to the end. A loose fit's gain is off by a few percent, which may be all that it lacks."""
    side_by_side = challenger.fit.setup.experiment.plants.map
    incumbent, fit = side_by_side(lambda each: _continued(each, THOROUGH), [challenger.incumbent, challenger.fit])
    return _ranked(incumbent, [fit])


def _continued(fit: Fit, effort: Effort) -> Fit:
    again = fit.refitted(fit.terms, effort=effort)
    return again if again and gain_of(again, fit).size > 0 else fit


def _ranked(incumbent: Fit, fits: Iterable[Fit | None]) -> list[Challenger]:
    challengers = [Challenger.against(fit, incumbent) for fit in fits if fit]
    return sorted(challengers, key=lambda challenger: -challenger.net_gain)


class ForwardSelection:
    def __init__(self, families: Collection[str], locked: Terms, margin: float = MARGIN, sweeps: int = 0) -> None:
        """The `families` compete, and the `locked` terms stay. A change must gain `margin` beyond its penalty.

        The score test and the screening miss a resonance, and a limit that binds in one window. So if they lead
        nowhere while error is left, every nonsmooth term is really fitted on every element, at most `sweeps` times.
        """
        self.passed_over: dict[str, Tried] = {}
        """By family, the last that was seen of it."""
        self._families = families
        self._locked = locked
        self._margin = margin
        self._sweeps = sweeps
        self._unpromising: set[str] = set()
        self._gain_since_screening = 0.0
        self._has_moved = False

    def step(self, fit: Fit) -> list[Challenger]:
        """The challengers of `fit` that are accepted, the best first."""
        scores = self._scores(fit)
        singles, proposals = self._smooth_proposals(fit, scores)
        nonsmooth = [name for name in fit.candidates.nonsmooth if name in self._families]
        if fit.leaves_error:
            proposals += self._nonsmooth_proposals(fit, nonsmooth)
        challengers = challenge(fit, _contenders(proposals))
        if any(_puts_far_off(challenger) for challenger in challengers):
            group, net_gain = scores.best_set(without=WELL_KNOWN)
            challengers += challenge(fit, [group] if net_gain > self._margin else [])
        accepted = self._accepted(challengers)
        if not accepted and fit.leaves_error and challengers and challengers[0].net_gain > self._margin:
            accepted = self._accepted(_finished(challengers[0]))
        if not accepted and fit.leaves_error and self._sweeps:
            self._sweeps -= 1
            everything = [*singles[:_FINALISTS], *_unshared(fit)]
            everything += screening.one_by_one(fit, [name for name in nonsmooth if name not in STOPS])
            everything += screening.stops_afresh(fit, nonsmooth)
            accepted = self._accepted(tournament(fit, everything, LOOSE, _FINALISTS))
        if accepted:
            self._has_moved = True
            self._gain_since_screening += accepted[0].gain.size
        return accepted

    def _scores(self, fit: Fit) -> Scores:
        candidates = fit.candidates
        has_contacts = bool(fit.setup.experiment.plant.contact_pairs)
        families = [name for name in candidates.smooth if name in self._families]
        families = [name for name in families if has_contacts or candidates.families[name].kind != "geom"]
        return scores_of(fit, families, self._locked)

    def _smooth_proposals(self, fit: Fit, scores: Scores) -> tuple[list[Proposal], list[Proposal]]:
        """The best term of each family that promises anything, and the sets that are worth a fit."""
        candidates = fit.candidates
        by_family = scores.best_by_family()
        for family, (proposal, _) in by_family.items():
            self.passed_over[family] = Tried(proposal.terms[family], False, proposal.share)
        singles = sorted(by_family.values(), key=lambda single: -single[1])
        group = scores.best_set()
        least_share = _MAY_BE_THE_CAUSE if candidates.is_small else max(_MAY_BE_THE_CAUSE, _NEARLY * group[0].share)
        alone = [single for single in singles if single[0].share > least_share][:_FINALISTS]
        promising = [proposal for proposal, _ in singles if proposal.share > _WORTH_ANOTHER_LOOK]
        proposals = [proposal for proposal, net_gain in (group, *alone) if net_gain > self._margin]
        if fit.leaves_error and (motor := self._whole_motor(fit, scores)) and motor.share > least_share:
            proposals.append(motor)
        return promising, proposals

    def _whole_motor(self, fit: Fit, scores: Scores) -> Proposal | None:
        """The terms that scale the motor's torque multiply each other, so a quadratic prefers what imitates them.

        They are therefore fitted together, once. Backward elimination drops those that are not needed.
        """
        candidates = fit.candidates
        added = [name for name in SCALING_THE_MOTOR if name in self._families and name not in fit.terms]
        if self._has_moved or not any(map(candidates.is_effect, added)):
            return None
        terms = fit.terms | {name: replace(candidates.on_all(name), shared=candidates.joints > 1) for name in added}
        return Proposal(terms, share=scores.share_of(terms))

    def _nonsmooth_proposals(self, fit: Fit, families: list[str]) -> list[Proposal]:
        if self._gain_since_screening > _NEW_PICTURE:
            self._unpromising.clear()
            self._gain_since_screening = 0.0
        families = [name for name in families if name not in self._unpromising]
        self._unpromising.update(families)
        self.passed_over |= {name: Tried(fit.candidates.on_all(name), False, 0.0) for name in families}
        promising: list[Proposal] = []
        for proposal in reversed(screening.screened(fit, families)):
            if proposal.share > _WORTH_ANOTHER_LOOK:
                family = changed_family(fit.terms, proposal.terms)
                self._unpromising.discard(family)
                self.passed_over[family] = Tried(proposal.terms[family], False, proposal.share)
                if proposal.share > fit.candidates.penalty(proposal.terms) - fit.candidates.penalty(fit.terms):
                    promising.insert(0, proposal)
        return promising[: _FINALISTS - 1]

    def _accepted(self, challengers: Sequence[Challenger]) -> list[Challenger]:
        for challenger in reversed(challengers):
            present = challenger.incumbent.terms.values()
            added: list[Term] = [term for term in challenger.fit.terms.values() if term not in present]
            if len(added) == 1:
                self.passed_over[added[0].family] = Tried(added[0], False, challenger.gain.share)
        accepted = [
            challenger for challenger in challengers if challenger.is_accepted(self._margin) and _holds(challenger)
        ]
        return sorted(accepted, key=lambda challenger: -challenger.net_gain)


def _unshared(fit: Fit) -> list[Proposal]:
    """For each term whose elements have one value, the same with a value each."""
    shared = [term for term in fit.terms.values() if term.shared and len(term.elements) > 1]
    return [Proposal(fit.terms | {term.family: replace(term, shared=False)}) for term in shared]


def _holds(challenger: Challenger) -> bool:
    """Whether a gain that new initial states may only feign is there without their help too."""
    if not challenger.fit.leaves_error:
        return True
    unaided = plant.with_integrals_of_the_past(challenger.incumbent, challenger.fit)
    if unaided is not challenger.fit and Challenger.against(unaided, challenger.incumbent).net_gain <= 0:
        return False
    if not plant.may_absorb(challenger.incumbent, challenger.fit):
        return True
    longer = plant.on_longer_windows(challenger.incumbent, challenger.fit)
    return longer is not None and Challenger.against(longer[1], longer[0]).net_gain > 0


def _puts_far_off(challenger: Challenger) -> bool:
    """A mass or a strength that ends far off stands in for some other term, and sinks the group that it is in."""
    is_far_off = challenger.fit.candidates.is_far_off
    return is_far_off(challenger.fit.values) and not is_far_off(challenger.incumbent.values)


def _contenders(proposals: list[Proposal]) -> Iterable[Proposal]:
    """Each set of terms once, unless it is far behind the best."""
    least = _FAR_BEHIND * max([0.0, *(proposal.share for proposal in proposals)])
    return {frozenset(each.terms.values()): each for each in proposals if max(each.share, 0) >= least}.values()
