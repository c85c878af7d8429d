"""One robot's experiment: its parameters, and for each log the plant and the conditions that it ran under."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import mujoco
import numpy as np

from simtrue import inertia, threads
from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.identify.plant import Meter, Plant
from simtrue.identify.space import Space
from simtrue.job import Job
from simtrue.logs.data import Aligned, Segment
from simtrue.model.catalogue import Catalogue
from simtrue.model.export import Export, export
from simtrue.model.parameters import Resolved, conditions_by_log, resolve
from simtrue.model.rig import rigged

T = TypeVar("T")
R = TypeVar("R")


class Setup:
    def __init__(
        self,
        job: Job,
        aligned: Aligned,
        space: Space | None = None,
        exported: Mapping[str, float] | None = None,
    ) -> None:
        """`space` replaces that of the settings. With `exported`, the plants run the XML written for those values."""
        settings = job.settings
        self.job, self.aligned, self.meter = job, aligned, Meter()
        whole = exported is not None or bool(job.editors)  # the verdict is reached on the model as the user gets it
        bundles = {file: bundle if whole else bundle.lean for file, bundle in job.models.items()}
        models = {file: rigged(bundle, settings.rig) for file, bundle in bundles.items()}
        catalogues = {file: Catalogue(source) for file, (_, source) in models.items()}
        self.catalogue = catalogues[settings.model]
        self.source = self.catalogue.source
        self.channels = [self.source.channels[name] for name in aligned.channels]
        self.space = Space(self._logged(resolve(settings, self.catalogue))) if space is None else space
        self.conditions = conditions_by_log(settings, self.catalogue, aligned.logs, job.logs)
        for _, stated in self.conditions.values():  # a follower goes with its leader
            ties = self.space.ties.items()
            stated |= {
                name: factor * stated[leader]
                for name, (leader, factor) in ties
                if leader in stated and name not in stated
            }
        self.varying = list(dict.fromkeys(name for _, values in self.conditions.values() for name in values))
        names = list(dict.fromkeys([*self.space.parameters, *self.varying]))
        self.exports: dict[str, Export] = {}
        self.plants = {}
        for file, bundle in bundles.items():
            if exported is not None:
                self.exports[file] = export(bundle, settings.rig, exported, job.editors)
            spec, written = models[file][0], self.exports.get(file)
            plant = Plant(spec, catalogues[file], settings.rig, names, job.editors, written, self.varying)
            if all(channel.field != "sensordata" for channel in self.channels):
                plant.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
            self.plants[file] = plant
            self._check_alike(file, plant)
        self.plant = self.plants[settings.model]
        plugins = settings.plugins
        self.controller = job.plugins[plugins.controller].load() if plugins.controller else None
        self.transform = job.plugins[plugins.transform].load() if plugins.transform else None
        self.spread = self.spread_of(aligned.fit)

    def holding(self, values: Mapping[str, float]) -> Setup:
        """The same plants, with nothing to fit and the parameters at these values."""
        other = copy.copy(self)
        other.space = self.space.holding(values)
        return other

    def without_contacts(self) -> Setup:
        other = copy.copy(self)
        other.plants = {file: plant.without_contacts() for file, plant in self.plants.items()}
        other.plant = other.plants[self.job.settings.model]
        return other

    @cached_property
    def unseen_heights(self) -> list[int]:
        """The `qpos` entries of floating bases that can rest on something, and whose height no channel tells."""
        model = self.plant.model
        sensors = [model.sensor_type[c.owner] for c in self.channels if c.field == "sensordata"]
        if int(mujoco.mjtSensor.mjSENS_FRAMEPOS) in sensors or not self.plant.touching():
            return []
        read = {channel.state for channel in self.channels}
        heights = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE] + 2
        return [int(z) for z in heights if ("qpos", z) not in read]

    def over(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """`map`, overlapped unless it would run a user's code on two threads."""
        return map(work, items) if self.job.plugins else threads.overlapped(work, items)

    def plant_of(self, log: str) -> Plant:
        return self.plants[self.conditions[log][0].model or self.job.settings.model]

    def weight_of(self, log: str) -> float:
        return self.conditions[log][0].weight

    def per_window(self, values: Values, logs: list[str], size: int) -> dict[str, Array]:
        """Values of shape (candidate,) or (candidate, window) as flat columns, under each log's conditions."""
        columns = {name: x.repeat(len(logs) * size // x.size) for name, x in values.items()}
        for name in self.varying:
            stated = np.tile([self.conditions[log][1].get(name, np.nan) for log in logs], size)
            usual = columns[name] if name in columns else self.catalogue.entries[name].about.nominal
            columns[name] = np.where(np.isnan(stated), usual, stated)
            for moment in (name.removesuffix("mass") + prop for prop in inertia.MOMENTS):
                if moment in columns:  # inertia scales with the mass, also where it is being fitted
                    columns[moment] = columns[moment] * (columns[name] / usual)
        return columns

    def nrmse(self, squares: Array, count: Array, spread: Array) -> float:
        """RMS error over RMS spread, pooled among channels of one unit, then averaged over the units.

        Pooling keeps a joint that hardly moves, whose spread is only noise, from counting as badly predicted.
        """
        ratios = [
            np.sqrt(np.sum(squares[own] / count[own]) / np.sum(spread[own] ** 2))
            for own in self.by_unit(count > 0)
            if spread[own].any()
        ]
        return float(np.mean(ratios)) if ratios else 1.0

    def by_unit(self, among: Array) -> list[Array]:
        """A mask of channels per unit. A sensor of an unknown unit stands alone."""
        units = np.array([channel.unit or f"sensor {channel.owner}" for channel in self.channels])
        return [(units == unit) & among for unit in sorted(set(units[among]))]

    def spread_of(self, segments: tuple[Segment, ...]) -> Array:
        """Each channel's standard deviation. A quaternion's components move half as far as its angle."""
        spreads = [_spread(np.concatenate([s.measured[:, c] for s in segments])) for c in range(len(self.channels))]
        return np.array([2 if channel.quaternion else 1 for channel in self.channels]) * spreads

    def _logged(self, parameters: dict[str, Resolved]) -> dict[str, Resolved]:
        """Leave out the signal parameters of channels that no log has."""
        signals = {name: self.catalogue.entries[name].element for name in parameters if name.startswith("signal.")}
        kept = {
            name: p for name, p in parameters.items() if name not in signals or signals[name] in self.aligned.channels
        }
        for name, channel in signals.items():
            if not any(p.pattern == parameters[name].pattern for p in kept.values()):
                raise InputError(
                    f"params.yaml, parameters, '{parameters[name].pattern}': no log has {channel}. "
                    "Map it under signals, or remove the entry."
                )
        return kept

    def _check_alike(self, file: str, plant: Plant) -> None:
        own, main = plant.source, self.source
        places = [[(c.name, c.index) for c in source.channels.values()] for source in (own, main)]
        sizes = [(m.nq, m.nv, m.na, m.opt.timestep) for m in (own.model, main.model)]
        if places[0] != places[1] or sizes[0] != sizes[1]:
            raise InputError(
                f"params.yaml, conditions: {file} must have the joints, actuators, sensors and timestep of "
                f"{self.job.settings.model}, in the same order. Let it differ only in bodies, geoms and values."
            )


def _spread(column: Array) -> float:
    sampled = column[np.isfinite(column)]
    return float(sampled.std()) if len(sampled) else 0.0
