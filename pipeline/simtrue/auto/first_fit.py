"""The basic terms and the servos' gain, fitted from the model's own values. That also sets the windows' length."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simtrue.auto.choices import Choices, Terms
from simtrue.auto.families import FAMILIES, GAIN, PASSIVE
from simtrue.auto.fits import Bench, Fit
from simtrue.auto.plant import where_error_shows
from simtrue.auto.sample import PIECE, folds_of
from simtrue.identify.estimate import Estimate
from simtrue.identify.stage import estimate_of
from simtrue.identify.window_lengths import fit_windows, is_servoed
from simtrue.intervals.pooling import FEWEST_ALIKE
from simtrue.logs.data import Aligned
from simtrue.model.selection import Term
from simtrue.model.structure import Pool

_LONGEST_STRIDE = 2
"""Of a Jacobian. Residuals that no parameter removes would lean on the faults of a coarser one."""


@dataclass(frozen=True)
class FirstFit:
    estimate: Estimate
    values: dict[str, float]
    pools: dict[str, Pool]


def searched(choices: Choices, sample: Aligned) -> FirstFit:
    """By the whole search. Like joints under servos first have one value, which no one joint's trouble can drag far."""
    stated = choices.stated
    terms = _first_terms(choices)
    passive = [term for term in terms.values() if FAMILIES[term.family].props[0] in PASSIVE and is_servoed(stated)]
    alike = [replace(term, shared=True) for term in passive]
    alike = [term for term in alike if max(map(len, choices.groups(term))) >= FEWEST_ALIKE]
    terms |= {term.family: term for term in alike}

    experiment = Bench(choices, sample, [], np.zeros(0), stated.structure.sticks).experiment(terms, {})
    estimate = estimate_of(experiment, None, "")
    values = experiment.space.at(estimate.point)
    names = (name for term in alike for name in choices.names(term))
    pools = {
        name: Pool(values[name], max(values[name], choices.catalogue.entries[name].about.typical)) for name in names
    }
    return FirstFit(estimate, values, pools)


def _first_terms(choices: Choices) -> Terms:
    servos = choices.elements.get(GAIN)
    return choices.basic | ({GAIN: Term(GAIN, servos, shared=True)} if servos else {})


def on_bench(choices: Choices, sample: Aligned, first: FirstFit) -> Fit | None:
    """None if the cost has no Jacobian, or the simulation diverges."""
    estimate = first.estimate
    if estimate.nonsmooth:
        return None
    experiment = replace(choices.stated, aligned=sample)
    is_cut = estimate.stable and estimate.window > PIECE and not experiment.job.settings.identify.window
    windows = fit_windows(experiment, PIECE if is_cut else estimate.window)
    bench = Bench(
        choices=choices,
        aligned=sample,
        windows=windows,
        folds=folds_of(experiment, windows),
        sticks=estimate.structure.sticks,
        stable=estimate.stable,
        memory=estimate.memory,
        stride=min(estimate.stride, _LONGEST_STRIDE),
        contacts=estimate.contacts,
        pools=first.pools,
    )
    fit = bench.fit(_first_terms(choices), first.values, None if is_cut else estimate.starts)
    return where_error_shows(fit) if fit else None
