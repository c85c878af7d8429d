"""The terms of a robot whose commands answer to its motion. No replay has a say, since it would choose the bias.

An arm's terms are compared by its torques, and any other robot's by a filter's innovations. Both are nearly linear in
the values, so each round takes the set that the score test finds best.

A filter that is fitted without a large, slow term takes it for a force, and the term then seems to do nothing. So a
flying body starts with all the terms of flight, and loses those that it does not need.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.identify.auto import entries
from simtrue.identify.auto.basic import candidates_of, terms_on, with_earlier
from simtrue.identify.auto.sample import surplus_of
from simtrue.inertia import CENTRE_OF_MASS, MOMENTS
from simtrue.model.selection import Precedent, Selection, Stretch, Tried
from simtrue.model.transmissions import is_free
from simtrue.names import ParameterName, by_text
from simtrue.problem import moments
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.predictors.filter.whiteness import coloured_channels
from simtrue.problem.windows import spanning
from simtrue.select.candidates import Candidates, Terms
from simtrue.select.families import INERTIA, SCALING_THE_MOTOR, STRENGTH
from simtrue.select.fits import Fit, Sample
from simtrue.select.scores import Scores, widest
from simtrue.settings.schema import Identify
from simtrue.solve import by_filter, filter_noise
from simtrue.solve.comparison import gain_of
from simtrue.solve.window_lengths import fit_windows

_ROUNDS = 3
_SAMPLES = 800
_UPDATES = 2000
"""Of inverse dynamics, and of a filter, that the terms are compared on."""
_ENOUGH_UPDATES = 3000
"""For the fit itself, where the innovations are not white."""
_NOISE_ROUNDS = 3
_INNOVATIONS_WEIGHT = 40.0
"""A filter takes what a term would explain for a force, and so predicts nearly as well without it. A usual penalty then
stands for a fifth of a percent of the innovations, which over that many updates is a χ² of about 50."""
_PAYLOAD = 0.3
"""The sigma of what an arm carries, as a share of its moving mass."""
_TOKEN_MASS = 1e-6
"""Of the moving mass. A URDF's frames often have so little, and no bounds can be made from it."""
_OF_FLIGHT = (
    *("body.drag", "body.drag_z", "body.drag_height"),
    *("actuator.exponent", "actuator.supply_exponent", "actuator.rotor_inertia"),
)
_UNSEEN = ("signal.", "geom.", "site.")
"""An arm's torques are not asked to choose these."""


def choose(stated: Experiment, options: Identify, precedent: Precedent | None, rounds: int, margin: float) -> Selection:
    """As `choose.choose`."""
    bare = stated.without_contacts()
    is_arm = inverse_dynamics.is_arm(bare)
    candidates = _candidates(stated, is_arm)
    locked = _basic(candidates, is_arm) | with_earlier(candidates, precedent.terms if precedent else ())
    families = [name for name in candidates.smooth if _may_join(name, is_arm)]
    weight = 1.0 if is_arm else _INNOVATIONS_WEIGHT

    of_flight = terms_on(candidates, _OF_FLIGHT if rounds and not precedent else [])
    fit = _first_fit(candidates, bare, of_flight | locked, precedent.values if precedent else {}, is_arm)
    errors = [fit.cross_validated_nrmse] if fit else []
    tried: dict[str, Tried] = {}
    for _ in range(min(rounds, _ROUNDS) if fit else 0):
        assert fit
        progress.say(f"auto: round {len(errors)}, by {'the torques' if is_arm else 'the innovations'}")
        wide = fit.sample.setup(widest(candidates, fit.terms, families), fit.values, None)
        scores = Scores(candidates, fit.terms, wide, fit.noise, families, locked, weight)
        for name, (single, _) in scores.best_by_family().items():
            tried[name] = Tried(single.terms[name], False, single.share)
        proposal, net_gain = scores.best_set()
        better = fit.refitted(proposal.terms, proposal.values) if net_gain > margin else None
        if not better or weight * gain_of(better, fit).size <= better.penalty - fit.penalty:
            break
        fit = better if is_arm else _with_likeliest_noise(better) or better
        errors.append(fit.cross_validated_nrmse)

    terms = fit.terms if fit else locked
    shares = _shares(fit, locked) if fit else {}
    kept = [Tried(term, True, shares.get(name)) for name, term in terms.items()]
    others = sorted((each for name, each in tried.items() if name not in terms), key=lambda each: -(each.share or 0.0))
    values = by_text(fit.values) if fit else {}
    return Selection(
        parameters=entries.of(candidates, terms, {}),
        encoder={},
        sticks=options.friction != "creeps",
        tried=(*kept, *others),
        values=values,
        plain_values=values,
        filter=(fit and fit.sample.experiment.structure.filter) or filter_noise.first_guess(bare, values),
        surplus=_surplus(stated, fit) if fit and not is_arm else (),
        errors=tuple(errors),
        seconds_of_data=sum(window.duration for window in fit.sample.windows) if fit else 0.0,
        folds=int(fit.folds.max()) + 1 if fit else 0,
    )


def _surplus(stated: Experiment, fit: Fit) -> tuple[Stretch, ...]:
    noise = fit.setup.experiment.structure.filter
    assert noise
    return surplus_of(stated, _ENOUGH_UPDATES * noise.interval) if coloured_channels(fit.setup, fit.values) else ()


def _candidates(stated: Experiment, is_arm: bool) -> Candidates:
    """With the moments of every moving body. An arm may also carry something, on its last links or a frame there."""
    model = stated.source.model
    moving = [i for i in range(1, model.nbody) if model.body_weldid[i] and model.body(i).name]
    total = float(model.body_mass[moving].sum())
    moving = [i for i in moving if not 0 < model.body_mass[i] < _TOKEN_MASS * total]
    also = [ParameterName.of("body", model.body(i).name, prop) for i in moving for prop in MOMENTS]
    if not is_arm:
        return candidates_of(stated, also)

    last_links = set(model.body_weldid[moving]) - set(model.body_weldid[model.body_parentid[model.jnt_bodyid]])
    open_ended = {}
    for link in sorted(last_links):
        end = max(i for i in moving if model.body_weldid[i] == link)
        name = ParameterName.of("body", model.body(end).name, "mass")
        open_ended[str(name)] = _PAYLOAD * total
        also += [name, *map(name.sibling, CENTRE_OF_MASS)]
    return candidates_of(stated, also, open_ended)


def _basic(candidates: Candidates, is_arm: bool) -> Terms:
    """What else is always fitted. Nothing but its drives and its inertia tells how a balancer or a drone responds."""
    if is_arm:
        return {}
    source = candidates.base.source
    drives = terms_on(candidates, [STRENGTH, "actuator.lag"])
    return drives | terms_on(candidates, [INERTIA, "body.com_x"], lambda entry: is_free(source, entry.id))


def _may_join(family: str, is_arm: bool) -> bool:
    """The torques are what an arm's regression explains, so a term that bends them could shrink its error away."""
    bends_the_torque = family in SCALING_THE_MOTOR and family != STRENGTH
    return not (is_arm and (bends_the_torque or family.startswith(_UNSEEN)))


def _first_fit(
    candidates: Candidates, bare: Experiment, terms: Terms, values: dict[str, float], is_arm: bool
) -> Fit | None:
    noise = filter_noise.first_guess(bare, {})
    windows = fit_windows(bare, by_filter.window_length(bare, noise))
    if is_arm:
        span = moments.quiet_span(bare)
        compared = spanning(windows, _SAMPLES * span, least=1)
        return Sample(candidates, bare.predicted_by(span=span), compared).fit(terms, values)

    sample = Sample(
        candidates,
        bare.predicted_by(noise),
        spanning(windows, _UPDATES * noise.interval, least=1),
        stride=by_filter.stride_of(bare),
    )
    fit = None
    for k in range(_NOISE_ROUNDS):
        few = replace(sample, windows=by_filter.sample_of(sample.windows, noise))
        is_last = k == _NOISE_ROUNDS - 1
        fit = _fit_with_likeliest_noise(sample if is_last else few, terms, values, with_drifts=k > 0)
        if fit is None:
            break
        sample, values = replace(fit.sample, windows=sample.windows), fit.values
    return fit


def _with_likeliest_noise(fit: Fit) -> Fit | None:
    return _fit_with_likeliest_noise(fit.sample, fit.terms, fit.values)


def _fit_with_likeliest_noise(
    sample: Sample, terms: Terms, values: dict[str, float], with_drifts: bool = False
) -> Fit | None:
    experiment = sample.experiment_with(terms, values)
    noise = experiment.structure.filter
    assert noise
    at = experiment.space.at(experiment.space.start)
    noise = by_filter.likeliest(experiment, sample.windows, noise, at)
    if with_drifts:
        noise = by_filter.with_drifts(experiment, sample.windows, noise, at)
    return replace(sample, experiment=sample.experiment.predicted_by(noise)).fit(terms, values)


def _shares(fit: Fit, locked: Terms) -> dict[str, float]:
    chosen = [name for name in fit.terms if name not in locked]
    if not chosen:
        return {}
    setup = fit.sample.setup(widest(fit.candidates, fit.terms, []), fit.values, None)
    scores = Scores(fit.candidates, fit.terms, setup, fit.noise, [], locked)
    return {name: float(np.maximum(scores.share_removed_by(name), 0.0)) for name in chosen}
