"""A stored fit, from its manifest alone, on any logs of its robot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtrue.errors import InputError, listed
from simtrue.logs.rigs import rig_of
from simtrue.manifest import Manifest
from simtrue.model.bundle import Bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.parameters import Resolved
from simtrue.model.rig import rigged
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.predict.forecast import Forecast
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.problem.noise import NoiseModel
from simtrue.problem.space import Space
from simtrue.problem.windows import Window
from simtrue.settings import Parameter
from simtrue.settings.schema import Condition, Plugins
from simtrue.sim.effect_kinds import catalogue_of


@dataclass(frozen=True)
class _Stored:
    """What a forecast needs to know of an estimate."""

    noise: NoiseModel
    nonsmooth: bool
    contacts: bool = True


def is_rough(fit: Manifest) -> bool:
    """Whether impacts left its cost without useful derivatives."""
    return fit["evidence"]["fit"]["solver"] in ("cma", "ensemble")


def forecast_of(experiment: Experiment, fit: Manifest, windows: Sequence[Window]) -> Forecast:
    """`experiment` is from `experiment_for`."""
    evidence = fit["evidence"]
    errors = np.array([evidence["channels"].get(name, {}).get("rms") or np.nan for name in experiment.aligned.channels])
    sigma = np.where(np.isnan(errors), np.maximum(experiment.outputs.spread, np.finfo(float).eps), errors)
    stored = _Stored(NoiseModel(sigma, np.ones(len(sigma))), is_rough(fit))
    return Forecast(experiment, stored, windows, experiment.space.known)


def experiment_for(today: Experiment, source: Bundle, fit: Manifest) -> Experiment:
    """The fit's values on its own source model, under today's rig and conditions, with the plug-ins that it had."""
    job = today.job
    _, rigged_source = rigged(source.lean, rig_of(job.settings, today.aligned))
    lacking = [name for name in today.aligned.channels if name not in rigged_source.channels]
    if lacking:
        raise InputError(f"{source.origin} has no channel {listed(lacking)}.")
    known = _fixed_parameters(fit, catalogue_of(rigged_source), today.space)
    signals = {name: p for name, p in today.space.parameters.items() if p.name.is_signal}
    space = Space(known | signals, fixed=Space(known).known)  # today's signal entries decide which samples count
    job = job.with_encoders(fit["structure"]["encoder"])
    unweighed = {"total_mass": None}  # the robot may have gained weight since
    settings = job.settings.model_copy(
        update={"plugins": _plugins_of(fit), "conditions": _spelt_out(today, space.known)} | unweighed
    )
    models = job.models | {job.settings.model: source}
    return experiment_of(
        replace(job, settings=settings, models=models), today.aligned, space, structure=Structure.of(fit)
    )


def _spelt_out(today: Experiment, values: Mapping[str, float]) -> dict[str, Condition]:
    """Today's conditions by log, with the followers of ties, and with what they fit at these values."""
    conditions = today.conditions
    by_log = {
        log: stated | {name: values[own_name] for name, own_name in conditions.fitted[log].items()}
        for log, stated in conditions.stated.items()
    }
    return {
        log: Condition().model_copy(
            update={"values": stated, "weight": conditions.weights[log], "model": conditions.model_files[log]}
        )
        for log, stated in by_log.items()
    }


def _plugins_of(fit: Manifest) -> Plugins:
    return Plugins(**fit["provenance"]["settings"].get("plugins", {}))


def _fixed_parameters(fit: Manifest, catalogue: Catalogue, today: Space) -> dict[str, Resolved]:
    """The fit's values for its own model's `catalogue` and for today's custom parameters, none of them free."""
    properties = {name: catalogue.entries[name].about for name in fit.parameters if name in catalogue.entries}
    for name, parameter in today.parameters.items():
        if ParameterName(name).is_custom:
            properties[name] = parameter.about
    fixed = {}
    for name, about in properties.items():
        value = fit.parameters[name]["value"] if name in fit.parameters else about.nominal
        fixed[name] = Resolved(name, "", Parameter(fixed=value), about)
    for name, parameter in today.parameters.items():  # a late signal's first samples are skipped alike for every fit
        if ParameterName(name).is_a("signal", "delay", "lag"):
            fixed.setdefault(name, Resolved(name, "", Parameter(fixed=0.0), parameter.about))
    return fixed
