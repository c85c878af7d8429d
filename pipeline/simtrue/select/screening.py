"""Which nonsmooth terms are worth a fit: limits, stops, gears and lags, to which no gradient leads.

Each is put at a few values, on all joints at once. The other parameters have made up for its absence, so they must move
before it can gain anything. They do so by Gauss-Newton steps on the Jacobian that the present fit has already (the
chord method), each of which costs one rollout.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.model.catalogue.base import Property
from simtrue.model.selection import Term
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.owners import channels_of, joint_of, measured_joints
from simtrue.problem.predictors import predictor_of
from simtrue.problem.setup import Trial
from simtrue.problem.space import Space
from simtrue.select.candidates import with_elements
from simtrue.select.families import ELASTIC_GEAR, GEARS, LAG, STOPS
from simtrue.select.fits import Fit, Proposal, encoders_of
from simtrue.solve.damped_step import Damping, plan_step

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


def screened(fit: Fit, families: Collection[str]) -> list[Proposal]:
    """The best of each family and side of the encoder, and the most promising first."""
    if not families:
        return []
    [polished] = _chord_fits(fit, fit.setup.experiment, [{}])  # the same steps gain a little without any term

    def best_of(term: Term) -> Proposal:
        tries = (replace(term, elements=elements) for elements in _element_sets(fit, term))
        return max((_at_best_values(fit, each, polished) for each in tries), key=lambda proposal: proposal.share)

    found = fit.setup.experiment.plants.map(best_of, [term for family in families for term in _variants(fit, family)])
    return sorted(found, key=lambda proposal: -proposal.share)


def one_by_one(fit: Fit, families: Collection[str]) -> Iterator[Proposal]:
    """One for each family, element and side of the encoder. A resonance is narrow, so a gear also starts stiff."""
    candidates = fit.candidates
    variants = (term for family in families for term in _variants(fit, family))
    for term in (replace(each, elements=(element,)) for each in variants for element in each.elements):
        terms = with_elements(fit.terms, term)
        yield Proposal(terms, _halves_of_the_delay(fit, term) if term.family == LAG else {})
        if term.family == ELASTIC_GEAR:
            [name] = candidates.names(term)
            yield Proposal(terms, {name: max(candidates.properties[name].starts)})


def _halves_of_the_delay(fit: Fit, lag: Term) -> dict[str, float]:
    """To first order a lag is a delay, so the fitted delay has taken it up."""
    name = ParameterName(fit.candidates.names(lag)[0])
    delay = name.sibling("delay")
    whole = fit.values.get(delay, fit.candidates.properties[name].typical)
    return dict.fromkeys((name, delay) if delay in fit.values else (name,), whole / 2)


def stops_afresh(fit: Fit, families: Collection[str]) -> Iterator[Proposal]:
    """On each joint, either stop and both. Friction and inertia stood in for them, so those start from the model's."""
    afresh = Space(fit.setup.space.parameters)
    values = afresh.at(afresh.start)
    by_joint: dict[str, list[Term]] = {}
    for term in (each for family in STOPS if family in families for each in _variants(fit, family)):
        for joint in term.elements:
            by_joint.setdefault(joint, []).append(replace(term, elements=(joint,)))
    for stops in by_joint.values():
        for chosen in dict.fromkeys([*itertools.combinations(stops, 1), tuple(stops)]):
            yield Proposal(functools.reduce(with_elements, chosen, fit.terms), values)


def _variants(fit: Fit, family: str) -> Iterator[Term]:
    """On the elements that lack it, and for a gear with each side that may be read."""
    candidates = fit.candidates
    present = fit.terms.get(family, Term(family, ()))
    term = replace(
        present, elements=tuple(each for each in candidates.elements[family] if each not in present.elements)
    )
    if not term.elements or present.shared:
        return
    stated = candidates.base.job.settings.rig.encoder
    is_stated = any(patterns.select(pattern, term.elements) for pattern in stated)
    if family not in GEARS or is_stated:
        yield term
    elif not fit.terms.keys().isdisjoint(GEARS):
        yield replace(term, encoder=next(iter(encoders_of(fit.terms).values()), ""))
    else:
        yield from (term, replace(term, encoder="link"))


def _element_sets(fit: Fit, term: Term) -> list[tuple[str, ...]]:
    experiment = fit.setup.experiment
    if len(term.elements) == 1 or fit.sample.stable:
        return [term.elements]
    outputs = experiment.outputs
    errors = fit.noise.sigma * np.sqrt(fit.noise.inflation) / np.maximum(outputs.usual_spread(outputs.spread), 1e-300)
    own_errors = [errors[own].max(initial=0.0) for own in _channels(fit, term)]
    alone: list[tuple[str, ...]] = [(term.elements[k],) for k in np.argsort(own_errors)[::-1][:_ALONE]]
    return alone if len(term.elements) <= _ALONE else [term.elements, *alone]


def _channels(fit: Fit, term: Term) -> Array:
    """(element, channel): those of its joint; all, if it has none that is measured."""
    experiment = fit.setup.experiment
    family = fit.candidates.families[term.family]
    joints = [joint_of(experiment, f"{family.kind}.{element}.{family.props[0]}") for element in term.elements]
    own = np.array([channels_of(experiment, [joint]) for joint in joints])
    own[[joint not in measured_joints(experiment) or len(joints) == 1 for joint in joints]] = True
    return own


def _at_best_values(fit: Fit, term: Term, polished: Trial) -> Proposal:
    """On those of its elements whose joints gain, each at its best value."""
    candidates = fit.candidates
    starts = {name: _starts(candidates.properties[name], term.family in STOPS) for name in candidates.names(term)}
    if len(fit.candidates.families[term.family].props) == 1 and term.family not in STOPS:
        starts = {name: _filled_in(values) for name, values in starts.items()}
    rungs = [dict(zip(starts, values, strict=True)) for values in zip(*starts.values(), strict=False)]
    trials = _chord_fits(fit, fit.sample.experiment_with(with_elements(fit.terms, term), fit.values), rungs)

    weights = fit.setup.experiment.aligned.weights / (fit.noise.sigma**2 * fit.even_noise.inflation)
    before = weights * polished.squares(fit.setup.scored)[0]
    after = np.array([weights * trial.squares(fit.setup.scored)[0] for trial in trials])
    after[[trial.failed.any() for trial in trials]] = 2 * before
    own = _channels(fit, term)
    falls = (before - after) @ own.T  # (rung, element)
    gains = falls.max(axis=0) > _GAINS * (own @ before)
    if not gains.any():
        return Proposal(fit.terms)

    values = fit.setup.space.at(trials[int(after.sum(axis=1).argmin())].point)
    for element, rung in zip(term.elements, falls.argmax(axis=0), strict=True):
        values |= {name: rungs[rung][name] for name in candidates.names(replace(term, elements=(element,)))}
    by_channel = (before - after[falls.argmax(axis=0)]) * own  # (element, channel)
    share = float(np.sum(by_channel[gains].sum(axis=0) / own[gains].sum(axis=0).clip(1)) / before.sum())
    gaining = replace(term, elements=tuple(np.array(term.elements)[gains].tolist()))
    shared = replace(term, shared=True)
    is_common = fit.candidates.families[term.family].shares and term.family not in fit.terms and gains.mean() >= 0.5
    if not is_common or len(candidates.groups(shared)) == len(candidates.groups(term)):
        return Proposal(with_elements(fit.terms, gaining), values, share)
    for group in candidates.groups(shared):
        gaining_names = [name for name in group if name in candidates.names(gaining)] or group
        values |= dict.fromkeys(group, float(np.median([values[name] for name in gaining_names])))
    return Proposal(with_elements(fit.terms, shared), values, share)


def _starts(about: Property, is_stop: bool) -> tuple[float, ...]:
    """A stop's own start lies just inside the travel, and a hard hit goes deeper than that."""
    if is_stop and about.binds_at is not None:
        return tuple(about.binds_at + depth * (about.starts[0] - about.binds_at) for depth in _STOP_DEPTHS)
    return about.starts or tuple(size * about.typical for size in _LAGS)


def _filled_in(values: tuple[float, ...]) -> tuple[float, ...]:
    """With the geometric mean of neighbours that lie far apart."""
    pairs = itertools.pairwise(sorted(values))
    return (*values, *(math.sqrt(low * high) for low, high in pairs if high > _WIDEST_GAP * low > 0))


def _chord_fits(fit: Fit, experiment: Experiment, rungs: list[dict[str, float]]) -> list[Trial]:
    """For each rung, the best trial of the present fit's setup, with the residuals of the new plant."""
    setup = fit.setup
    points = np.array([Space(experiment.space.parameters, around=fit.values | rung).start for rung in rungs])
    rung_values = experiment.space.values(points)
    predictor = predictor_of(experiment)
    guesses = None
    if predictor.start_size != setup.predictor.start_size:
        guesses = [predictor.guess_starts(pack, points) for pack in setup.packs]

    def simulate(points: Array, offsets: Array) -> list[Trial]:
        values = rung_values | setup.space.values(points)
        residuals = []
        failed = np.zeros(offsets.shape[:2], bool)
        for p, pack in enumerate(setup.packs):
            starts = setup.starts(offsets[:, pack.ids], pack.ids)
            if guesses:
                motion = predictor.motion_size
                starts = np.concatenate([starts[..., :motion], guesses[p][..., motion:]], axis=-1)
            own, failed[:, pack.ids] = predictor.residuals(pack, values, starts)
            residuals.append(own)
        return [Trial(points[k], offsets[k], [own[k] for own in residuals], failed[k]) for k in range(len(rungs))]

    damping = Damping(np.full(len(setup.windows), _DAMPING), _DAMPING)
    best = simulate(np.tile(fit.trial.point, (len(rungs), 1)), np.tile(fit.trial.offsets, (len(rungs), 1, 1)))
    lengths = np.ones(len(rungs))
    for _ in range(_CHORD_STEPS):
        points = np.array([trial.point for trial in best])
        offsets = np.array([trial.offsets for trial in best])
        for k, trial in enumerate(best):
            plan = plan_step(setup.space, trial, setup.linearize(trial, fit.noise, jacobian_at=fit.trial), damping)
            points[k] += lengths[k] * (plan.point - trial.point)
            offsets[k] += lengths[k] * (plan.offsets - trial.offsets)
        for k, trial in enumerate(simulate(points, offsets)):
            if setup.window_costs(trial, fit.noise).sum() < setup.window_costs(best[k], fit.noise).sum():
                best[k] = trial
            else:
                lengths[k] /= 3
    return best
