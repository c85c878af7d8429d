"""The parameters that can be tried without undoing the work of a plug-in, or of a condition's model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from simtrue.model.catalogue import Catalogue
from simtrue.model.rig import rigged
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.sim.effect_kinds import catalogue_of


def can_be_tried(experiment: Experiment, values: Mapping[str, float]) -> set[str]:
    """With the plug-ins' parameters at these `values`."""
    edited = _edited_by_plugins(experiment, values)
    catalogues = [plant.catalogue for plant in experiment.plants.by_file.values()]
    names = set()
    for name, entry in experiment.catalogue.entries.items():
        is_unlogged = ParameterName(name).is_signal and entry.element not in experiment.aligned.signals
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
