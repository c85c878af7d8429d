"""The basic terms and the servos' gain, fitted from the model's own values. That also sets the windows' length."""

from __future__ import annotations

from dataclasses import dataclass, replace

from simtrue.identify.auto.basic import basic_terms
from simtrue.identify.auto.sample import PIECE, sample_of
from simtrue.identify.pooling import FEWEST_ALIKE
from simtrue.model.structure import Pool
from simtrue.select.candidates import Candidates
from simtrue.select.families import FAMILIES, GAIN, PASSIVE, STRENGTH
from simtrue.select.fits import Fit, Sample
from simtrue.settings.schema import Identify
from simtrue.solve.estimate import Estimate
from simtrue.solve.fit import estimate_of
from simtrue.solve.search import MISFIT_STRIDE
from simtrue.solve.window_lengths import fit_windows


@dataclass(frozen=True)
class FirstFit:
    estimate: Estimate
    pools: dict[str, Pool]
    fit: Fit | None
    """None if the cost has no Jacobian, or the simulation diverges. There is then nothing to compare terms by."""


def first_fit(candidates: Candidates, options: Identify) -> FirstFit:
    """By the whole search. Like joints under servos first have one value, which no one joint's trouble can drag far."""
    terms = basic_terms(candidates)
    if GAIN in candidates.elements and STRENGTH not in terms:
        terms[GAIN] = replace(candidates.on_all(GAIN), shared=True)
    alike = {}
    for name, term in terms.items():
        shared = replace(term, shared=True)
        has_like_joints = max(map(len, candidates.groups(shared))) >= FEWEST_ALIKE
        if (
            FAMILIES[name].props[0] in PASSIVE
            and has_like_joints
            and (candidates.base.is_servoed or candidates.base.aligned.walk)
        ):
            alike[name] = shared

    data = replace(candidates.base, aligned=sample_of(candidates.base)).rebuilt()
    experiment = Sample(candidates, data, []).experiment_with(terms | alike, {})
    estimate = estimate_of(experiment, options)
    values = experiment.space.at(estimate.point)
    pooled = (name for term in alike.values() for name in candidates.names(term))
    pools = {name: Pool(values[name], max(values[name], candidates.properties[name].typical)) for name in pooled}
    if estimate.nonsmooth:
        return FirstFit(estimate, pools, None)

    is_cut = estimate.stable and estimate.window > PIECE and not options.window
    sample = Sample(
        candidates=candidates,
        experiment=estimate.plant_of(data.rebuilt(structure=estimate.structure)),
        windows=fit_windows(data, PIECE if is_cut else estimate.window),
        stable=estimate.stable,
        memory=estimate.memory,
        stride=min(estimate.stride, MISFIT_STRIDE),
        pools=pools,
    )
    return FirstFit(estimate, pools, sample.fit(terms, values, None if is_cut else estimate.starts))
