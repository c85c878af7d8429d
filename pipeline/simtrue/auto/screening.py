"""Which abrupt terms are worth a fit: limits, stops, gears and lags, to which no gradient leads.

Each is put at a few values, on all joints at once. The other parameters have made up for its absence, so they must move
before it can gain anything. They do so by Gauss-Newton steps on the Jacobian that the present fit has already (the
chord method), each of which costs one rollout.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.auto.choices import Terms
from simtrue.auto.families import ELASTIC_GEAR, FAMILIES, GEARS, STOPS
from simtrue.auto.fits import Fit, encoders_of, with_motion
from simtrue.identify.solvers.damped_step import Damping, plan_step
from simtrue.model.catalogue.base import Property
from simtrue.model.selection import Term
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.initial_guess import guess_starts
from simtrue.shooting.owners import channels_of, joint_of, measured_joints
from simtrue.shooting.problem import Trial
from simtrue.shooting.residuals import residuals_of
from simtrue.shooting.space import Space

_CHORD_STEPS = 2
_DAMPING = 1e-4
"""Marquardt's λ. It keeps the directions that the data hardly holds from running off on an old Jacobian."""
_LAGS = (0.3, 1.0)
"""In typical sizes, for a property that has no starts of its own."""
_STOP_DEPTHS = (1, 4, 10)
_WIDEST_GAP = 2.0
"""The factor between two values that are tried. A limit that is much too low spoils more than the right one mends."""
_GAINS = 0.02
"""The share by which a joint's squared error must fall, for it to get the term."""
_ALONE = 2
"""Where joints are not servoed, a wrong term on one spoils the others. So many are then tried alone too."""


@dataclass(frozen=True)
class Lead:
    """A term, with values to start its fit from."""

    family: str
    terms: Terms
    values: dict[str, float]
    share: float
    """Of the squared error, what it removed at first sight."""


def leads(fit: Fit, families: Collection[str]) -> list[Lead]:
    """The best of each family and side of the encoder, and the most promising first."""
    if not families:
        return []
    [polished] = _chord_fits(fit, fit.problem.experiment, [{}])  # the same steps gain a little without any term
    found = []
    for family in families:
        for term in _variants(fit, family):
            tries = [replace(term, elements=elements) for elements in _element_sets(fit, term)]
            found.append(max((_screened(fit, each, polished) for each in tries), key=lambda lead: lead.share))
    return sorted(found, key=lambda lead: -lead.share)


def unscreened(fit: Fit, families: Collection[str]) -> Iterator[Lead]:
    """One for each family, element and side of the encoder. A resonance is narrow, so a gear also starts stiff."""
    choices = fit.bench.choices
    variants = (term for family in families for term in _variants(fit, family))
    for term in (replace(each, elements=(element,)) for each in variants for element in each.elements):
        terms = _with(fit.terms, term)
        yield Lead(term.family, terms, {}, 0.0)
        if term.family == ELASTIC_GEAR:
            [name] = choices.names(term)
            yield Lead(term.family, terms, {name: max(choices.catalogue.entries[name].about.starts)}, 0.0)


def _variants(fit: Fit, family: str) -> Iterator[Term]:
    """On the elements that lack it, and for a gear with each side that may be read."""
    choices = fit.bench.choices
    present = fit.terms.get(family, Term(family, ()))
    term = replace(present, elements=tuple(each for each in choices.elements[family] if each not in present.elements))
    if not term.elements or present.shared:
        return
    stated = choices.stated.job.settings.rig.encoder
    is_stated = any(patterns.select(pattern, term.elements) for pattern in stated)
    if family not in GEARS or is_stated:
        yield term
    elif not fit.terms.keys().isdisjoint(GEARS):
        yield replace(term, encoder=next(iter(encoders_of(fit.terms).values()), ""))
    else:
        yield from (term, replace(term, encoder="link"))


def _element_sets(fit: Fit, term: Term) -> list[tuple[str, ...]]:
    experiment = fit.problem.experiment
    if len(term.elements) == 1 or fit.bench.stable:
        return [term.elements]
    outputs = experiment.outputs
    errors = fit.noise.sigma * np.sqrt(fit.noise.inflation) / np.maximum(outputs.usual_spread(outputs.spread), 1e-300)
    own_errors = [errors[own].max(initial=0.0) for own in _channels(fit, term)]
    return [term.elements, *((term.elements[k],) for k in np.argsort(own_errors)[::-1][:_ALONE])]


def _channels(fit: Fit, term: Term) -> Array:
    """(element, channel): those of its joint; all, if it has none that is measured."""
    experiment = fit.problem.experiment
    family = FAMILIES[term.family]
    joints = [joint_of(experiment, f"{family.kind}.{element}.{family.props[0]}") for element in term.elements]
    own = np.array([channels_of(experiment, [joint]) for joint in joints])
    own[[joint not in measured_joints(experiment) or len(joints) == 1 for joint in joints]] = True
    return own


def _screened(fit: Fit, term: Term, polished: Trial) -> Lead:
    """On those of its elements whose joints gain, each at its best value."""
    choices = fit.bench.choices
    starts = {
        name: _starts(choices.catalogue.entries[name].about, term.family in STOPS) for name in choices.names(term)
    }
    if len(FAMILIES[term.family].props) == 1 and term.family not in STOPS:
        starts = {name: _filled_in(values) for name, values in starts.items()}
    rungs = [dict(zip(starts, values, strict=True)) for values in zip(*starts.values(), strict=False)]
    trials = _chord_fits(fit, fit.bench.experiment(_with(fit.terms, term), fit.values), rungs)

    weights = fit.problem.experiment.aligned.weights / (fit.noise.sigma**2 * fit.even_noise.inflation)
    before = weights * polished.squares(fit.problem.scored)[0]
    after = np.array([weights * trial.squares(fit.problem.scored)[0] for trial in trials])
    after[[trial.failed.any() for trial in trials]] = 2 * before
    own = _channels(fit, term)
    falls = (before - after) @ own.T  # (rung, element)
    gains = falls.max(axis=0) > _GAINS * (own @ before)
    if not gains.any():
        return Lead(term.family, fit.terms, {}, 0.0)

    values = fit.problem.space.at(trials[int(after.sum(axis=1).argmin())].point)
    for element, rung in zip(term.elements, falls.argmax(axis=0), strict=True):
        values |= {name: rungs[rung][name] for name in choices.names(replace(term, elements=(element,)))}
    by_channel = (before - after[falls.argmax(axis=0)]) * own  # (element, channel)
    share = float(np.sum(by_channel[gains].sum(axis=0) / own[gains].sum(axis=0).clip(1)) / before.sum())
    gaining = replace(term, elements=tuple(np.array(term.elements)[gains].tolist()))
    shared = replace(term, shared=True)
    is_common = FAMILIES[term.family].shares and term.family not in fit.terms and gains.mean() >= 0.5
    if not is_common or len(choices.groups(shared)) == len(choices.groups(term)):
        return Lead(term.family, _with(fit.terms, gaining), values, share)
    for group in choices.groups(shared):
        telling = [name for name in group if name in choices.names(gaining)] or group
        values |= dict.fromkeys(group, float(np.median([values[name] for name in telling])))
    return Lead(term.family, _with(fit.terms, shared), values, share)


def _starts(about: Property, is_stop: bool) -> tuple[float, ...]:
    if (
        is_stop and about.binds_at is not None
    ):  # its one start lies just inside the travel. A hard hit goes deeper than most
        return tuple(about.binds_at + depth * (about.starts[0] - about.binds_at) for depth in _STOP_DEPTHS)
    return about.starts or tuple(size * about.typical for size in _LAGS)


def _filled_in(values: tuple[float, ...]) -> tuple[float, ...]:
    """With the geometric mean of neighbours that lie far apart."""
    pairs = itertools.pairwise(sorted(values))
    return (*values, *(math.sqrt(low * high) for low, high in pairs if high > _WIDEST_GAP * low > 0))


def _with(terms: Terms, term: Term) -> Terms:
    present = terms[term.family].elements if term.family in terms else ()
    return terms | {term.family: replace(term, elements=(*present, *term.elements))}


def _chord_fits(fit: Fit, experiment: Experiment, rungs: list[dict[str, float]]) -> list[Trial]:
    """For each rung, the best trial of the present fit's problem, with the residuals of the new plant."""
    problem = fit.problem
    points = np.array([Space(experiment.space.parameters, around=fit.values | rung).start for rung in rungs])
    rung_values = experiment.space.values(points)
    guesses = None
    if experiment.plant.state_size != problem.experiment.plant.state_size:
        guesses = [guess_starts(experiment, pack, points) for pack in problem.packs]

    def simulate(points: Array, offsets: Array) -> list[Trial]:
        values = rung_values | problem.space.values(points)
        residuals = []
        failed = np.zeros(offsets.shape[:2], bool)
        for p, pack in enumerate(problem.packs):
            starts = problem.starts(offsets[:, pack.ids], pack.ids)
            starts = starts if guesses is None else with_motion(experiment, guesses[p], starts)
            own, failed[:, pack.ids] = residuals_of(experiment, pack, values, starts)
            residuals.append(own)
        return [Trial(points[k], offsets[k], [own[k] for own in residuals], failed[k]) for k in range(len(rungs))]

    damping = Damping(np.full(len(problem.windows), _DAMPING), _DAMPING)
    best = simulate(np.tile(fit.trial.point, (len(rungs), 1)), np.tile(fit.trial.offsets, (len(rungs), 1, 1)))
    lengths = np.ones(len(rungs))
    for _ in range(_CHORD_STEPS):
        points = np.array([trial.point for trial in best])
        offsets = np.array([trial.offsets for trial in best])
        for k, trial in enumerate(best):
            plan = plan_step(problem, trial, problem.linearize(trial, fit.noise, jacobian_at=fit.trial), damping)
            points[k] += lengths[k] * (plan.point - trial.point)
            offsets[k] += lengths[k] * (plan.offsets - trial.offsets)
        for k, trial in enumerate(simulate(points, offsets)):
            if problem.window_costs(trial, fit.noise).sum() < problem.window_costs(best[k], fit.noise).sum():
                best[k] = trial
            else:
                lengths[k] /= 3
    return best
