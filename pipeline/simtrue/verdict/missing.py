"""How much of the error each parameter that is not being fitted would remove.

No interval covers the bias of a wrong model. One more Jacobian, over the rest of the catalogue, finds it by the score
test. The strongest suspects are then really fitted, on a part of the data.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue import progress
from simtrue.identify import neighbourhood
from simtrue.identify.estimate import Estimate
from simtrue.manifest.schema import Suspect
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.base import Property
from simtrue.model.rig import rigged
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.shooting.experiment import Experiment
from simtrue.sim.wiring import catalogue_of
from simtrue.verdict.score import Scores

WORTH_TELLING = 0.1
"""The least share of the squared error for which a suspect is reported."""
EXPLAINS = 0.9
"""The true cause removes all of the error but what a few steps on a sample leave. Less is what an imitation does."""
_SECONDS = 8.0
"""Of the fit data that the test and each refit simulate. The Jacobian has a column for most of the catalogue."""
_REFITTED = 4
"""The number of suspects that are really fitted. The score alone misjudges what is far from linear, as friction is."""
_MOST_REFITTED = 10
_CLOSE = 0.9
"""More are fitted while they score that near to the best, since the cause may be any of them."""
_FAR_BEHIND = 0.1
"""One that scores less than this share of the best is not."""
_BEYOND_CHANCE = 0.5
"""A real fit that removes this share needs no significance test. The score's misses an error on one channel of many."""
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


def diagnose(experiment: Experiment, estimate: Estimate, is_unexplained: bool) -> Diagnosis:
    """A property is tried on each element alone, and on all elements together.

    If an error `is_unexplained`, the strongest suspects are fitted even where their scores are not significant.
    """
    if estimate.nonsmooth or not estimate.converged:
        return Diagnosis([], why_untested="that needs a smooth cost at its minimum")
    progress.say("verdict: looking for parameters that are missing")
    candidates = _candidates(experiment, estimate)
    extended = neighbourhood.look(experiment, estimate, candidates, _SECONDS)
    cost = extended.costs.sum()
    if not np.isfinite(cost):
        return Diagnosis([], why_untested="the simulation diverged in the search for missing parameters")
    if cost < _NEGLIGIBLE_COST:
        return Diagnosis([])

    index_of = {coordinate.moves[0]: j for j, coordinate in enumerate(extended.space.coordinates)}
    fitted = [index_of[coordinate.moves[0]] for coordinate in experiment.space.coordinates]
    scores = Scores(extended.space, extended.equations, fitted)
    hypotheses = _hypotheses(list(candidates))
    members = {label: [index_of[name] for name in names] for label, names in hypotheses.items()}

    significant = {label for label in members if scores.is_significant(members[label], least=WORTH_TELLING * cost)}
    eligible = [label for label in members if is_unexplained or label in significant]

    confirmed = []
    for label in _strongest({label: scores.predicted_reduction(members[label]) for label in eligible}):
        share = neighbourhood.refit_share(
            experiment, estimate, {name: candidates[name] for name in hypotheses[label]}, _SECONDS
        )
        if share >= (WORTH_TELLING if label in significant else _BEYOND_CHANCE):
            confirmed.append(Suspect(parameter=label, share=share))
    confirmed.sort(key=lambda suspect: -suspect.share)
    proven = (suspect for suspect in confirmed if suspect.parameter in significant or suspect.share >= EXPLAINS)
    return Diagnosis(confirmed, proven=tuple(proven))


def _candidates(experiment: Experiment, estimate: Estimate) -> dict[str, Property]:
    """The usual suspects of the catalogue that are not fitted already, and can be tried without undoing anything."""
    fitted = {name for name, parameter in experiment.space.parameters.items() if parameter.entry.fitted}
    edited = _edited_by_plugins(experiment, estimate)
    catalogues = [plant.catalogue for plant in experiment.plants.by_file.values()]
    candidates = {}
    for name, entry in experiment.catalogue.entries.items():
        if not entry.about.suspect or name in fitted or (entry.kind.name, entry.element) in edited:
            continue
        if ParameterName(name).is_signal and entry.element not in experiment.aligned.channels:
            continue
        if all(_has_nominal(catalogue, name, entry.about.nominal) for catalogue in catalogues):
            candidates[name] = entry.about  # one that a condition's model changes must keep that change
    return candidates


def _edited_by_plugins(experiment: Experiment, estimate: Estimate) -> set[tuple[str, str]]:
    """The kind and name of each element that a plug-in changes. Trying its parameters would undo that."""
    job = experiment.job
    if not job.editors:
        return set()
    spec, _ = rigged(job.bundle, job.settings.rig)
    values = experiment.space.at(estimate.point)
    for name, plugin in job.editors.items():
        edit = plugin.load()
        edit(spec, values[name])
    after = catalogue_of(Source(spec.compile(), experiment.source.pd))
    return {
        (entry.kind.name, entry.element)
        for name, entry in experiment.catalogue.entries.items()
        if not _has_nominal(after, name, entry.about.nominal)
    }


def _has_nominal(catalogue: Catalogue, name: str, nominal: float) -> bool:
    return name in catalogue.entries and catalogue.entries[name].about.nominal == nominal


def _hypotheses(candidates: list[str]) -> dict[str, list[str]]:
    """What is set free together: each candidate by its name, and each property of several elements by its pattern."""
    families: dict[str, list[str]] = {}
    for name in candidates:
        families.setdefault(_family(name), []).append(name)
    alone = {name: [name] for name in candidates}
    together = {pattern: names for pattern, names in families.items() if len(names) > 1}
    return alone | together


def _family(name: str) -> str:
    """The pattern for this property on every element."""
    parsed = ParameterName(name)
    return str(ParameterName.of(parsed.kind, "*", parsed.prop))


def _strongest(reductions: dict[str, float]) -> list[str]:
    """The few hypotheses with the largest predicted reductions. Those that tie with the best come too."""
    ranked = sorted(reductions, key=lambda label: -reductions[label])
    ranked = [label for label in ranked if reductions[label] > _FAR_BEHIND * reductions[ranked[0]]]
    close = [label for label in ranked if reductions[label] >= _CLOSE * reductions[ranked[0]]]
    return ranked[: max(_REFITTED, min(len(close), _MOST_REFITTED))]
