"""One robot's experiment: what was recorded, on which plants, under which conditions, and what is to be fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import mujoco

from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.model.catalogue import Catalogue
from simtrue.model.parameters import Resolved, resolve
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.shooting.conditions import Conditions, conditions_of
from simtrue.shooting.outputs import Outputs, outputs_of
from simtrue.shooting.plants import Meter, Plants, build_plants, rigged_models
from simtrue.shooting.space import Space
from simtrue.sim.plant import Plant


@dataclass(frozen=True, eq=False)
class Experiment:
    job: Job
    aligned: Aligned
    space: Space
    plants: Plants
    conditions: Conditions
    outputs: Outputs

    @property
    def plant(self) -> Plant:
        """That of the robot's own model."""
        return self.plants.main

    @property
    def source(self) -> Source:
        return self.plant.source

    @property
    def catalogue(self) -> Catalogue:
        return self.plant.catalogue

    def plant_of(self, log: str) -> Plant:
        return self.plants.by_file[self.conditions.model_files[log]]

    def fixed_at(self, values: Mapping[str, float]) -> Experiment:
        """The same plants, with nothing to fit and the parameters at these values."""
        return replace(self, space=self.space.fixed_at(values))

    def without_contacts(self) -> Experiment:
        return replace(self, plants=self.plants.without_contacts())

    def refined(self, substeps: int) -> Experiment:
        """See `Plant.refined`."""
        return replace(self, plants=self.plants.refined(substeps))

    @cached_property
    def unseen_heights(self) -> list[int]:
        """The `qpos` entries of floating bases that can rest on something, and whose height no channel tells."""
        model = self.plant.model
        channels = self.outputs.channels
        sensors = [model.sensor_type[channel.owner] for channel in channels if channel.field == "sensordata"]
        if int(mujoco.mjtSensor.mjSENS_FRAMEPOS) in sensors or not self.plant.contact_pairs:
            return []
        measured = {channel.state for channel in channels}
        heights = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE] + 2
        return [int(height) for height in heights if ("qpos", height) not in measured]


def experiment_of(
    job: Job,
    aligned: Aligned,
    space: Space | None = None,
    exported: Mapping[str, float] | None = None,
    meter: Meter | None = None,
) -> Experiment:
    """`space` replaces that of the settings. With `exported`, the plants run the XML written for those values."""
    models = rigged_models(job, whole=exported is not None or bool(job.editors), forces=aligned.forces)
    catalogue = models[job.settings.model].catalogue
    if space is None:
        space = Space(_logged(resolve(job.settings, catalogue), aligned))
    conditions = conditions_of(job, aligned, catalogue, space.ties)
    outputs = outputs_of(job, aligned, catalogue.source)
    names = list(dict.fromkeys([*space.parameters, *conditions.varying]))
    with_sensors = any(channel.field == "sensordata" for channel in outputs.channels)
    plants = build_plants(job, models, names, conditions.varying, with_sensors, exported, meter or Meter())
    return Experiment(job, aligned, space, plants, conditions, outputs)


def _logged(parameters: dict[str, Resolved], aligned: Aligned) -> dict[str, Resolved]:
    """Leave out the signal parameters of channels that no log has. An entry must keep at least one parameter."""
    unlogged = [name for name in map(ParameterName, parameters) if name.is_signal]
    unlogged = [name for name in unlogged if name.element not in aligned.channels]
    kept = {name: parameter for name, parameter in parameters.items() if name not in unlogged}
    used_patterns = {parameter.pattern for parameter in kept.values()}
    for name in unlogged:
        if parameters[name].pattern not in used_patterns:
            raise InputError(
                f"params.yaml, parameters, '{parameters[name].pattern}': no log has {name.element}. "
                "Map it under signals, or remove the entry."
            )
    return kept
