"""How much of the error each parameter that is not being fitted would remove.

No interval covers the bias of a wrong model. So one step of forward selection is taken from the estimate, over the rest
of the catalogue. Each property is tried on each element alone, and on all elements together.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simtrue import progress
from simtrue.intervals.switches import best_switch
from simtrue.model.catalogue import Entry
from simtrue.model.catalogue.base import Property
from simtrue.names import ParameterName, by_text
from simtrue.problem.experiment import Experiment
from simtrue.problem.informative import most_informative
from simtrue.problem.misfit import Misfit
from simtrue.problem.owners import measured_joints
from simtrue.problem.windows import spanning
from simtrue.select import plant, screening
from simtrue.select.candidates import FEW_JOINTS, Candidates
from simtrue.select.families import COMPANIONS, LAG, REFINEMENTS, SENSOR_DELAY, by_property
from simtrue.select.fits import Fit, Proposal, Sample
from simtrue.select.forward import LEVEL, QUIET_LEVEL, Challenger, challenge, tournament
from simtrue.select.free import can_be_tried
from simtrue.select.off_joint import is_far_fetched
from simtrue.select.scores import scores_of
from simtrue.sim.effect_kinds import is_random
from simtrue.solve import feedback
from simtrue.solve.estimate import Estimate
from simtrue.solve.sample import FEWEST_WINDOWS, SECONDS, SHORTEST_WINDOW, sample_of_fit
from simtrue.solve.solution import Effort
from simtrue.solve.window_lengths import fit_windows

EXPLAINS = 0.9
"""The true cause removes all of the error but what a few steps on a sample leave. Less is what an imitation does."""
TIE = 0.02
"""Of the squared error. Shares that differ by less cannot be told apart."""
_WORTH_TELLING = 0.1
"""The least share for which a suspect is reported."""
_BEYOND_CHANCE = 0.5
"""A share that needs no test. A test over the windows misses an error on one channel of many."""
_NO_CHANCE = 11.0
"""In χ². Chance lets a term gain so much one time in a thousand."""
_LEVEL = 0.005
"""Of that test. A joint has about a dozen suspects, and the luckiest is the one tested."""
_REFITTED = (4, 10)
_EFFECTS_REFITTED = (2, 4)
_CLOSE = 0.9
"""The fewest and the most suspects that are really fitted. It is more while they score that near to the best."""
_NONSMOOTH_REFITTED = 3
_FIRST_LOOK = Effort(2, loose=True)
_FIRST_LOOKS = 30
"""About as many as two servoed joints have."""
_AS_BAD = 0.5
"""A joint is under suspicion if its error is this share of the worst's."""
_NEARLY_ALL = 0.75
"""Where the timestep makes this share of the error, nothing else can be seen behind it."""
_NEGLIGIBLE_COST = 1.0
"""In χ². Below that of one ordinary residual, there is no error to explain."""


@dataclass(frozen=True)
class Suspect:
    """`manifest.schema.Suspect` describes all but the last."""

    parameter: str
    share: float
    together_with: tuple[str, ...] = ()
    encoder: str | None = None
    values: dict[str, float] = field(default_factory=dict)
    signals: dict[str, Any] = field(default_factory=dict)
    proven_share: float = 0.0
    """The least that it removes, by the windows' scatter. It is 0 for an effect: those warn, but reject no fit."""


@dataclass(frozen=True)
class Diagnosis:
    suspects: tuple[Suspect, ...] = ()
    """The strongest first."""
    why_untested: str = ""
    """Empty if the test was made. Otherwise there are no suspects, and that proves nothing."""
    doubts: tuple[dict[str, float], ...] = ()
    """How each term that removes some error, proven or not, moves the fitted values."""

    @classmethod
    def of_all(cls, kinds: list[Diagnosis]) -> Diagnosis:
        suspects = sorted((suspect for kind in kinds for suspect in kind.suspects), key=lambda suspect: -suspect.share)
        why_untested = "" if suspects else max(kind.why_untested for kind in kinds)
        return cls(tuple(suspects), why_untested, tuple(doubt for kind in kinds for doubt in kind.doubts))


def diagnose(experiment: Experiment, estimate: Estimate, is_unexplained: bool, with_effects: bool) -> Diagnosis:
    """The effects are tried unless a usual parameter removes all the error.

    Where the error seems to be noise, only lags and the smooth ones are, and only on a small robot.
    """
    if estimate.nonsmooth or not estimate.converged:
        return Diagnosis(why_untested="that needs a smooth cost at its minimum")
    is_replayed = not (experiment.aligned.is_balance or estimate.structure.filter)
    if not is_replayed and not with_effects:  # `auto` has just tried them all, on the same residuals
        return Diagnosis()
    progress.say("intervals: looking for parameters that are missing")
    estimate = estimate.by_shooting()
    experiment = estimate.plant_of(experiment)
    values = experiment.space.at(estimate.point)
    fitted = {name for name, parameter in experiment.space.parameters.items() if parameter.entry.fitted}
    free = can_be_tried(experiment, values) - fitted
    entries = {name: entry for name, entry in experiment.catalogue.entries.items() if name in free}

    usual = {name: entry.about for name, entry in entries.items() if entry.about.suspect}
    fit = _refitted(_candidates(experiment, usual), estimate, values)
    if fit is None:
        return Diagnosis(why_untested="the simulation diverged in the search for missing parameters")
    if is_unexplained:
        fit = plant.where_error_shows(fit, estimate.longer)
    fine = plant.on_fine_enough_plant(fit) if fit.misfit.excess.any() else fit
    challengers = challenge(fine, _strongest(fine, is_unexplained, _REFITTED))
    suspects = _suspects(challengers, fine, are_usual=True)
    doubts = _doubts(challengers)
    if is_unexplained and is_replayed:
        suspects += _switch(fit, fine)

    with_effects &= not estimate.structure.filter  # those on the motor could shrink the torques' error away
    if is_replayed and not experiment.plants.controller:  # whatever blunts a controller's commands would seem to help
        with_effects &= not feedback.is_evident(experiment)
    with_effects &= is_unexplained or (is_replayed and fine.candidates.is_small)
    if with_effects and not any(suspect.share > 1 - TIE for suspect in suspects):
        progress.say("intervals: looking for effects that are missing")
        candidates = _candidates(experiment, _effects(experiment, entries, fine.misfit))
        fit, fine = (replace(each, sample=replace(each.sample, candidates=candidates)) for each in (fit, fine))
        if _share(fit, fine) > _NEARLY_ALL:  # otherwise the model's own timestep serves stops and gears better
            fit = fine
        challengers = challenge(fine, _strongest(fine, is_unexplained, _EFFECTS_REFITTED))
        if is_unexplained:
            challengers += tournament(fit, _nonsmooth(fit), _FIRST_LOOK, _NONSMOOTH_REFITTED)
        else:
            challengers += challenge(fine, screening.one_by_one(fine, {LAG} & set(candidates.nonsmooth)))
        suspects += _suspects(challengers, fine, are_usual=False)
        doubts += _doubts(challengers)
    if experiment.aligned.is_balance and not is_unexplained:
        # Something always imitates a part of the method's own error.
        suspects = [suspect for suspect in suspects if suspect.share > _BEYOND_CHANCE]
    return Diagnosis(tuple(sorted(suspects, key=lambda suspect: -suspect.share)), doubts=tuple(doubts))


def _candidates(experiment: Experiment, properties: Mapping[str, Property]) -> Candidates:
    return Candidates(experiment, properties, by_property(properties))


def _refitted(candidates: Candidates, estimate: Estimate, values: Mapping[str, float]) -> Fit | None:
    """The estimate on a sample of its data. A stable system's long windows are cut, since many begin at rest."""
    experiment = candidates.base
    own = sample_of_fit(experiment, estimate)
    sample = Sample(candidates, experiment, own.windows, estimate.stable, estimate.memory, estimate.stride)
    if estimate.stable and estimate.window > SHORTEST_WINDOW:
        pieces = fit_windows(experiment, SHORTEST_WINDOW)
        pieces = most_informative(experiment, pieces, len(spanning(pieces, SECONDS, FEWEST_WINDOWS)))
        return replace(sample, windows=pieces).fit({}, values)
    return sample.fit({}, values, own.guesses)


def _strongest(fit: Fit, is_unexplained: bool, how_many: tuple[int, int]) -> list[Proposal]:
    """The smooth terms that are worth a fit. The score alone misjudges what is far from linear, as friction is."""
    if not fit.candidates.smooth:
        return []
    scores = scores_of(fit, fit.candidates.smooth, locked={})
    if scores.cost < _NEGLIGIBLE_COST:
        return []
    ranked = scores.singles()
    least = _WORTH_TELLING * ranked[0].share if is_unexplained else min(_WORTH_TELLING, _NO_CHANCE / scores.cost)
    close = sum(proposal.share >= _CLOSE * ranked[0].share for proposal in ranked)
    return [proposal for proposal in ranked[: np.clip(close, *how_many)] if proposal.share > least]


def _nonsmooth(fit: Fit) -> list[Proposal]:
    """What screening finds. It can miss a resonance, so if they are few, also each on each element."""
    families = fit.candidates.nonsmooth
    promising = [proposal for proposal in screening.screened(fit, families) if proposal.share > _WORTH_TELLING / 2]
    each = list(screening.one_by_one(fit, families))
    return promising[: 2 * _NONSMOOTH_REFITTED] + (each if len(each) <= _FIRST_LOOKS else [])


def _effects(experiment: Experiment, entries: Mapping[str, Entry], misfit: Misfit) -> dict[str, Property]:
    """With stops, tilts, lags and encoders' gains. Those to which no gradient leads go only on joints to blame."""
    joints = _joints_to_blame(experiment, misfit) if misfit.excess.any() else measured_joints(experiment)
    known = {*experiment.space.parameters, *experiment.conditions.varying}
    effects = {}
    for name, entry in entries.items():
        if entry.kind.name == "signal" and entry.prop == "gain" and not entry.about.suspect and name not in known:
            effects[name] = entry.about
        is_new_filter = ParameterName(name).is_a("actuator", "lag") and not entry.about.suspect
        if not (entry.kind.opt_in or is_new_filter) or name in known or entry.prop in REFINEMENTS:
            continue
        if is_random(experiment.catalogue, name):
            continue
        if is_far_fetched(experiment, entry):
            continue
        joint = experiment.source.driven_joint(entry.id) if entry.kind.name == "actuator" else entry.id
        if not (entry.about.starts or is_new_filter) or entry.prop in COMPANIONS.values() or joint in joints:
            effects[name] = entry.about
    return effects


def _joints_to_blame(experiment: Experiment, misfit: Misfit) -> list[int]:
    """By their error beyond the noise, over the spread of the signals in its unit. If many are, none is the cause.

    A light link is thrown about by a fault of the joint that carries it, so that joint is blamed too.
    """
    outputs = experiment.outputs
    errors = misfit.excess / np.maximum(outputs.usual_spread(outputs.spread), np.finfo(float).tiny)
    by_joint: dict[int, float] = {}
    for channel, error in zip(outputs.channels, errors.tolist(), strict=True):
        if channel.joint is not None and experiment.source.is_scalar(channel.owner) and error > 0:
            by_joint[channel.owner] = max(by_joint.get(channel.owner, 0.0), error)
    suspected = [joint for joint, error in by_joint.items() if error >= _AS_BAD * max(by_joint.values())]
    if len(suspected) > FEW_JOINTS:
        return []
    model = experiment.source.model
    carrying = model.dof_parentid[model.jnt_dofadr[suspected]]
    return list(dict.fromkeys([*suspected, *model.dof_jntid[carrying[carrying >= 0]].tolist()]))


def _suspects(challengers: list[Challenger], fine: Fit, are_usual: bool) -> list[Suspect]:
    suspects: dict[str, Suspect] = {}
    for challenger in challengers:
        if SENSOR_DELAY in challenger.fit.terms and not plant.late_channels(challenger.fit):
            continue
        share = _share_removed(challenger, fine)
        is_significant = challenger.gain.is_significant(_LEVEL if challenger.incumbent.leaves_error else QUIET_LEVEL)
        if share < (_WORTH_TELLING if is_significant else _BEYOND_CHANCE):
            continue
        fit = challenger.fit
        [term] = fit.terms.values()
        name = ParameterName(fit.candidates.label(term))
        props = dict.fromkeys(ParameterName(each).prop for each in fit.candidates.entries(fit.terms))
        companions = [str(name.sibling(prop)) for prop in props if prop != name.prop]
        values = by_text(fit.values) if share >= EXPLAINS and not are_usual else {}
        added = len(fit.setup.space) - len(challenger.incumbent.setup.space)
        proven = share if share >= EXPLAINS else share * challenger.gain.proven_part(LEVEL, added)
        suspect = Suspect(str(name), share, tuple(companions), term.encoder or None, values, {}, proven * are_usual)
        suspects.setdefault(suspect.parameter, suspect)
    return list(suspects.values())


def _doubts(challengers: list[Challenger]) -> list[dict[str, float]]:
    helpful = (
        each
        for each in challengers
        if each.gain.is_significant(LEVEL) or _share(each.incumbent, each.fit) > _WORTH_TELLING
    )
    return [
        {str(name): each.fit.values[name] - value for name, value in each.incumbent.values.items()} for each in helpful
    ]


def _switch(fit: Fit, fine: Fit) -> list[Suspect]:
    """A column that is no switch spoils a fit, so one that removes most of the error needs no test."""
    found = best_switch(fit)
    if found is None:
        return []
    switch, switched = found
    share = _share_removed(Challenger.against(switched, fit), fine)
    first, *others = switch.signals
    values = by_text(switched.values) if share >= EXPLAINS else {}
    return [Suspect(first, share, tuple(others), None, values, switch.signals)] if share > _BEYOND_CHANCE else []


def _share(before: Fit, after: Fit) -> float:
    return before.misfit.share_removed(after.misfit, before.setup.experiment.aligned.weights)


def _share_removed(challenger: Challenger, fine: Fit) -> float:
    """Of the model's own error, which is what `fine` leaves. A term that removes no more than that may imitate it."""
    before, after = challenger.incumbent, challenger.fit
    experiment = before.setup.experiment
    if experiment.aligned.is_balance or experiment.structure.span:  # whose noise cannot be told from its error
        return max(challenger.gain.share, 0.0)
    share = _share(before, after)
    if challenger.gain.is_significant(_LEVEL):  # a misfit leaves out the worst windows, and a limit binds in those
        share = max(share, challenger.gain.share)
    simulators_share = _share(before, fine)
    share = min(share / (1 - simulators_share), 1.0) if share > simulators_share else 0.0
    if _BEYOND_CHANCE < share < 1 - TIE and not fine.sample.is_refined and fine.candidates.is_small:
        share = max(share, _share(before, plant.on_fine_enough_plant(after)))
    is_partial = _WORTH_TELLING <= share < EXPLAINS
    if is_partial and _share(before, plant.with_integrals_of_the_past(before, after)) < _WORTH_TELLING:
        return 0.0
    if share < _WORTH_TELLING or not plant.may_absorb(before, after):
        return share
    longer = plant.on_longer_windows(before, after)
    return min(share, _share(*longer)) if longer else 0.0
