"""How much of the error each parameter that is not being fitted would remove.

No interval covers the bias of a wrong model. One more Jacobian, over the rest of the catalogue, finds it by the score
test. The strongest suspects are then really fitted, on a part of the data.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtrue import progress
from simtrue.identify.estimate import Estimate
from simtrue.identify.refits import TwoPlants
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Suspect
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.base import Property
from simtrue.model.rig import rigged
from simtrue.names import ParameterName
from simtrue.shooting.experiment import Experiment
from simtrue.sim.effect_kinds import catalogue_of
from simtrue.verdict import suspects
from simtrue.verdict.missing_effects import suspects_among_effects
from simtrue.verdict.suspects import BEYOND_CHANCE, EXPLAINS, SECONDS, WORTH_TELLING

TIE_MARGIN = 0.02
"""Of the squared error. Shares that differ by less cannot be told apart."""
_REFITTED = (4, 10)
"""The fewest and the most suspects that are really fitted."""
_NEGLIGIBLE_COST = 1.0
"""In χ². Below that of one ordinary residual, there is no error to explain."""


@dataclass(frozen=True)
class Diagnosis:
    suspects: list[Suspect]
    """The strongest first."""
    why_untested: str = ""
    """Empty if the test was made. Otherwise there are no suspects, and that proves nothing."""
    proven: tuple[Suspect, ...] = ()
    """Those that may reject a fit: the windows agree on them, or they remove nearly all of the error."""


def diagnose(experiment: Experiment, estimate: Estimate, uncertainty: Uncertainty) -> Diagnosis:
    """A property is tried on each element alone, and on all elements together.

    Where an error is unexplained, the strongest suspects are fitted even if their scores are not significant, and the
    effects are tried too. Those reject nothing: many trainers need the plain fit, and its ranges allow for them.
    """
    if estimate.nonsmooth or not estimate.converged:
        return Diagnosis([], why_untested="that needs a smooth cost at its minimum")
    progress.say("verdict: looking for parameters that are missing")
    if estimate.structure.residuals:
        experiment = experiment.rebuilt(structure=estimate.physics)
    if not estimate.contacts:
        experiment = experiment.without_contacts()
    is_unexplained = uncertainty.unexplained.any()
    refinement = uncertainty.refinement
    refits = TwoPlants(experiment, estimate, refinement, SECONDS) if is_unexplained else None
    scored_on = refits.to_score_on if refits else refinement.better_fit(experiment, estimate)
    ranked, cost = suspects.scored(*scored_on, _candidates(*scored_on))
    if not np.isfinite(cost):
        return Diagnosis([], why_untested="the simulation diverged in the search for missing parameters")
    ranked = [hypothesis for hypothesis in ranked if is_unexplained or hypothesis.is_significant]
    if cost < _NEGLIGIBLE_COST or not (ranked or is_unexplained):
        return Diagnosis([])

    refits = refits or TwoPlants(experiment, estimate, refinement, SECONDS)
    confirmed = []
    proven = []
    for hypothesis in suspects.strongest(ranked, *_REFITTED):
        suspect = Suspect(parameter=hypothesis.label, share=refits.gain(hypothesis.extra).share)
        if suspect.share >= (WORTH_TELLING if hypothesis.is_significant else BEYOND_CHANCE):
            confirmed.append(suspect)
            if hypothesis.is_significant or suspect.share >= EXPLAINS:
                proven.append(suspect)
    were_tried = experiment.job.settings.auto is True
    if is_unexplained and not were_tried and not any(suspect.share > 1 - TIE_MARGIN for suspect in confirmed):
        confirmed += suspects_among_effects(refits)
    return Diagnosis(sorted(confirmed, key=lambda suspect: -suspect.share), proven=tuple(proven))


def allowing_for(found: Sequence[Suspect], uncertainty: Uncertainty) -> Uncertainty:
    """Where an effect explains the error, what the values absorbed is known: the way to their values beside it."""
    fitted = dict(zip(uncertainty.names, uncertainty.values, strict=True))
    others = (suspect.values for suspect in found if suspect.values)
    return uncertainty.allowing_for([{name: each.get(name, x) - x for name, x in fitted.items()} for each in others])


def _candidates(experiment: Experiment, estimate: Estimate) -> dict[str, Property]:
    """The usual suspects of the catalogue that are not fitted already, and can be tried without undoing anything."""
    fitted = {name for name, parameter in experiment.space.parameters.items() if parameter.entry.fitted}
    free = can_be_tried(experiment, experiment.space.at(estimate.point)) - fitted
    entries = experiment.catalogue.entries
    return {name: entry.about for name, entry in entries.items() if entry.about.suspect and name in free}


def can_be_tried(experiment: Experiment, values: Mapping[str, float]) -> set[str]:
    """The parameters that can be set without undoing the work of a plug-in, or of a condition's model."""
    edited = _edited_by_plugins(experiment, values)
    catalogues = [plant.catalogue for plant in experiment.plants.by_file.values()]
    names = set()
    for name, entry in experiment.catalogue.entries.items():
        is_unlogged = ParameterName(name).is_signal and entry.element not in experiment.aligned.channels
        is_alike = all(_has_nominal(catalogue, name, entry.about.nominal) for catalogue in catalogues)
        if is_alike and not is_unlogged and (entry.kind.name, entry.element) not in edited:
            names.add(name)
    return names


def _edited_by_plugins(experiment: Experiment, values: Mapping[str, float]) -> set[tuple[str, str]]:
    """The kind and name of each element that a plug-in changes. Trying its parameters would undo that."""
    job = experiment.job
    if not job.editors:
        return set()
    spec, _ = rigged(job.bundle, job.settings.rig)
    for name, plugin in job.editors.items():
        edit = plugin.load()
        edit(spec, values[name])
    after = catalogue_of(replace(experiment.source, model=spec.compile()))
    return {
        (entry.kind.name, entry.element)
        for name, entry in experiment.catalogue.entries.items()
        if not _has_nominal(after, name, entry.about.nominal)
    }


def _has_nominal(catalogue: Catalogue, name: str, nominal: float) -> bool:
    return name in catalogue.entries and catalogue.entries[name].about.nominal == nominal
