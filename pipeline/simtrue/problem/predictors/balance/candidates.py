"""Sets of parameter values, as the numbers that a walk's tables are multiplied by."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from simtrue import inertia
from simtrue.arrays import Array, Values
from simtrue.logs.walks.feet import Foot
from simtrue.logs.walks.tree import BASE, inertial_values
from simtrue.model.catalogue.contact import friction_of
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.balance.small_errors import error_of
from simtrue.sim.plant import Plant

_INERTIAL_FIELDS = ("body_mass", "body_ipos", "body_inertia", "body_iquat")


class Candidates:
    """For windows of these `logs`. Those with the same values form a group. Arrays are (candidate, group, …)."""

    def __init__(self, experiment: Experiment, plant: Plant, logs: list[str], values: Values, count: int) -> None:
        self.plant = plant
        self._logged = experiment.aligned.columns
        differs = experiment.conditions.varying or any(column.ndim > 1 for column in values.values())
        self._shape = (count, len(logs) if differs else 1)
        self.groups = np.arange(len(logs)) % self._shape[1]
        """Each window's."""
        flat = experiment.conditions.per_window(values, logs[: self._shape[1]], count)
        self.values = {name: column.reshape(self._shape) for name, column in flat.items()}

        entries = {name: plant.catalogue.entries[name] for name in flat if name in plant.catalogue.entries}
        inertial = {name: entry.id for name, entry in entries.items() if entry.prop in inertia.TEN}
        self.bodies = sorted(body for body in set(inertial.values()) if plant.model.body_weldid[body])
        changes = self._inertial_changes({name: flat[name] for name in inertial})
        self._mass = 1 + changes[..., :: len(inertia.TEN)].sum(axis=2) / plant.source.mass

        errors = {name: error for name, entry in entries.items() if (error := error_of(entry))}
        self.errors = list(errors.values())
        sizes = [self._mass * (self.values[name] - entries[name].about.nominal) for name in errors]
        self.coefficients = np.dstack([np.ones(self._shape), changes, *sizes])
        """Of the tables' columns: the nominal one, those of the `bodies`, and those of the `errors`."""

    def value(self, name: str, otherwise: float | Array) -> Array:
        return self.values[name] if name in self.values else np.broadcast_to(otherwise, self._shape)

    @cached_property
    def scales(self) -> Array:
        """What the channel of each degree of freedom is divided by."""
        plant = self.plant
        scales = np.repeat(self._mass[..., None], plant.model.nv, axis=2)
        for joint, actuator in plant.source.sole_actuators.items():
            kp = ParameterName.of("actuator", plant.actuators[actuator], "kp")
            gain = self.value(kp.sibling("strength"), 1.0)
            is_stated = kp in self.values and f"ctrl.{kp.element}.kp" not in self._logged
            if is_stated and (nominal := plant.catalogue.entries[kp].about.nominal):
                gain = gain * np.maximum(self.values[kp] / nominal, np.finfo(float).eps)
            scales[..., BASE + joint - 1] = gain
        return scales

    def friction(self, feet: tuple[Foot, ...]) -> Array:
        """The feet's mean."""
        return np.asarray(
            np.mean([friction_of(self.plant.source, foot.geom, foot.ground, self.value) for foot in feet], axis=0)
        )

    def _inertial_changes(self, flat: Values) -> Array:
        """From the source's `inertial_values`, body after body."""
        plant = self.plant
        size = self._shape[0] * self._shape[1]
        written = plant.fields_at(flat, size)
        fields = (written.get(name, np.repeat(getattr(plant.model, name)[None], size, 0)) for name in _INERTIAL_FIELDS)
        now = inertial_values(*(field[:, self.bodies] for field in fields))
        before = inertial_values(*(getattr(plant.source.model, name)[self.bodies] for name in _INERTIAL_FIELDS))
        return np.asarray(now - before).reshape(*self._shape, len(self.bodies) * len(inertia.TEN))
