"""One robot's experiment: what was recorded, on which plants, under which conditions, and what is to be fitted."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import mujoco
import numpy as np

from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.logs.walks.balance import balance_of
from simtrue.model.catalogue import Catalogue
from simtrue.model.parameters import Resolved, resolve
from simtrue.model.source import Source
from simtrue.model.stability import least_armature
from simtrue.model.structure import FilterNoise, Pool, Structure
from simtrue.names import ParameterName
from simtrue.problem.conditions import Conditions, conditions_of
from simtrue.problem.coordinates import leader_of
from simtrue.problem.linkage import Linkage
from simtrue.problem.logged_inputs import with_command_periods
from simtrue.problem.outputs import Outputs, outputs_of
from simtrue.problem.plants import Meter, Plants, build_plants, rigged_models
from simtrue.problem.space import Space
from simtrue.problem.supply import with_nominal_voltages
from simtrue.settings import Parameter
from simtrue.settings.schema import Prior
from simtrue.sim.effect_kinds import is_effect, is_random
from simtrue.sim.plant import Plant

_FINE_TIMESTEP = 2.5e-4
"""Seconds: a hundredth of a fast joint's time constant."""
_SUBSTEPS = (2, 8)
"""The fewest and the most by which a timestep is divided to come near that."""

_WEIGHING_SIGMAS = 3.0


@dataclass(frozen=True, eq=False)
class Experiment:
    job: Job
    aligned: Aligned
    space: Space
    plants: Plants
    conditions: Conditions
    outputs: Outputs
    structure: Structure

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

    @property
    def substeps(self) -> int:
        """By how much its timestep is divided on a `refined` plant.

        Users' code, and a sensor's buffer of past readings, are made for the model's own timestep.
        """
        if self.plants.controller or self.outputs.transform or self.plant.model.nhistory:
            return 1
        return int(np.clip(math.ceil(self.plant.dt / _FINE_TIMESTEP), *_SUBSTEPS))

    @property
    def extrapolation(self) -> float:
        """From what a `refined` plant changes, to what a timestep of 0 would. The integrators are of first order."""
        return self.substeps / (self.substeps - 1) if self.substeps > 1 else 1.0

    def plant_of(self, log: str) -> Plant:
        return self.plants.by_file[self.conditions.model_files[log]]

    def of(self, kind: Aligned, structure: Structure | None = None) -> Experiment:
        """The same parameters, on another kind of log."""
        return experiment_of(self.job, kind, self.space, meter=self.plants.meter, structure=structure or self.structure)

    def plainly(self) -> Experiment:
        """With no effects, and friction as the user's model has it."""
        space = Space(_without_effects(self.space.parameters, self.catalogue))
        structure = Structure(plain=True, filter=self.structure.filter, span=self.structure.span)
        return experiment_of(self.job, self.aligned, space, structure=structure)

    def fixed_at(self, values: Mapping[str, float]) -> Experiment:
        """The same plants, with nothing to fit and the parameters at these values."""
        return replace(self, space=self.space.fixed_at(values))

    def predicted_by(self, noise: FilterNoise | None = None, span: float | None = None) -> Experiment:
        """By inverse dynamics over that `span`, or else by a Kalman filter. With neither, its commands are replayed."""
        return replace(self, structure=replace(self.structure, filter=noise, span=span))

    def without_contacts(self) -> Experiment:
        return replace(self, plants=self.plants.without_contacts())

    def rebuilt(
        self, space: Space | None = None, structure: Structure | None = None, encoders: Mapping[str, str] = {}
    ) -> Experiment:
        """With other parameters, another structure, or other sides of some joints' gears read.

        It keeps its meter, its refinement, its hold and its lack of contacts.
        """
        plants = self.plants
        space = self.space if space is None else space
        job = self.job.with_encoders(encoders)
        is_same_source = job.settings.rig == self.job.settings.rig and not plants.exports
        catalogues = {file: plant.catalogue for file, plant in plants.by_file.items() if is_same_source}
        other = experiment_of(job, self.aligned, space, None, plants.meter, structure or self.structure, catalogues)
        if plants.substeps:
            other = other.refined()
        other = other.holding(plants.hold)
        return other if self.plant.contact_pairs else other.without_contacts()

    def shaken_by(self, torques: Collection[str]) -> Experiment:
        """With plants that run these parameters of random torques too."""
        if not torques:
            return self
        entries = self.catalogue.entries
        extra = {name: Resolved(name, "", Parameter(fixed=0.0), entries[name].about) for name in torques}
        return replace(self, plants=self.rebuilt(Space(extra | self.space.parameters)).plants)

    def drawing_from(self, random: np.random.Generator | None) -> Experiment:
        """Without a generator, its plants have no random torque."""
        return replace(self, plants=replace(self.plants, random=random))

    def compiled_if_possible(self) -> Experiment:
        """Also if its plants run an exported model."""
        if self.plant.may_be_compiled:
            return self
        by_file = {file: replace(plant, may_be_compiled=True) for file, plant in self.plants.by_file.items()}
        return replace(self, plants=replace(self.plants, by_file=by_file))

    def holding(self, seconds: float) -> Experiment:
        """See `Plants.hold`."""
        return self if seconds == self.plants.hold else replace(self, plants=replace(self.plants, hold=seconds))

    def refined(self) -> Experiment:
        """See `Plant.refined`."""
        return replace(self, plants=self.plants.refined(self.substeps))

    @cached_property
    def is_servoed(self) -> bool:
        """Whether every joint has a servo, so that errors cannot pile up however long a window is."""
        source = self.source
        servoed = {source.servo_joint(i) for i in range(source.model.nactuator)}
        return servoed >= set(range(source.model.njnt)) and not self.plants.controller

    @cached_property
    def linkage(self) -> Linkage | None:
        """None unless some joint follows others."""
        model = self.plant.model
        measured = {channel.state for channel in self.outputs.channels}
        is_logged = np.array([("qpos", index) in measured for index in range(model.nq)])
        if is_logged.all() or not (model.neq or model.ntendon):
            return None
        linkage = Linkage(model, is_logged)
        return linkage if len(linkage.followers) else None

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
    structure: Structure | None = None,
    catalogues: Mapping[str, Catalogue] = {},
) -> Experiment:
    """`space` replaces that of the settings. With `exported`, the plants run the XML written for those values.

    `catalogues` are those of the same models and logs, by file, if they have been made already.
    """
    models = rigged_models(job, aligned)
    models |= {file: models[file]._replace(catalogue=known) for file, known in catalogues.items()}
    catalogue = models[job.settings.model].catalogue
    structure = structure or Structure(sticks=job.settings.identify.friction == "sticks")
    if space is None:
        parameters = _seen_by_a_fit(_logged(resolve(job.settings, catalogue), aligned), catalogue)
        parameters = with_command_periods(with_nominal_voltages(parameters, catalogue), catalogue)
        parameters = steppable(with_pools(parameters, structure.pools), catalogue.source)
        space = Space(_without_effects(parameters, catalogue) if structure.plain else _whole(parameters, catalogue))
        _check_weighing(job, space, catalogue.source.mass)
    space = space.weighed(job.settings.total_mass, catalogue.source.mass)
    conditions = conditions_of(job, aligned, catalogue, space.ties)
    outputs = outputs_of(job, aligned, catalogue.source)
    names = list(dict.fromkeys([*space.parameters, *conditions.varying]))
    sensors = tuple(sorted({channel.owner for channel in outputs.channels if channel.field == "sensordata"}))
    plants = build_plants(
        job,
        models,
        names,
        conditions.varying,
        sensors,
        exported,
        meter or Meter(),
        structure,
        aligned,
    )
    return Experiment(job, aligned, space, plants, conditions, outputs, structure)


def fitted_experiment(job: Job, aligned: Aligned, structure: Structure | None = None) -> Experiment:
    """On the logs as they are fitted, which for walks is in the channels of their balance."""
    return experiment_of(job, aligned.each(balance_of), structure=structure)


def _seen_by_a_fit(parameters: dict[str, Resolved], catalogue: Catalogue) -> dict[str, Resolved]:
    """Without the random torques whose size is to be found. The `ranges` stage does that."""

    def is_open(name: ParameterName) -> bool:
        return name in parameters and parameters[name].entry.fitted

    random = (parameter.name for parameter in parameters.values() if is_random(catalogue, parameter.name))
    left_out = {name for name in random if is_open(name) or is_open(name.sibling("disturbance"))}
    return {name: parameter for name, parameter in parameters.items() if name not in left_out}


def with_pools(parameters: dict[str, Resolved], pools: Mapping[str, Pool]) -> dict[str, Resolved]:
    pooled = {}
    for name, pool in pools.items():
        if name in parameters and not pool.stands_apart:
            parameter = parameters[name]
            prior = Prior(mean=pool.mean if parameter.entry.pooled else None, sigma=pool.sigma)
            entry = parameter.entry.model_copy(update={"prior": prior})
            least = -math.inf if pool.least is None or parameter.stated_bounds else pool.least
            pooled[name] = Resolved(name, parameter.pattern, entry, parameter.about, least)
    return parameters | pooled


def steppable(parameters: dict[str, Resolved], source: Source) -> dict[str, Resolved]:
    """With each armature heavy enough for the damping that is not fitted. The model's own value is always allowed."""
    values = {name: 0.0 for name, each in parameters.items() if each.entry.fitted and each.prop in ("damping", "kd")}
    values |= {name: each.known_value for name, each in parameters.items() if not each.entry.fitted}
    kept = {}
    for name, each in parameters.items():
        if each.name.is_a("joint", "armature") and not each.stated_bounds:
            least = min(least_armature(source, each.name.element, values), each.about.nominal)
            kept[name] = Resolved(name, each.pattern, each.entry, each.about, max(least, each.least))
    return parameters | kept


def _whole(parameters: dict[str, Resolved], catalogue: Catalogue) -> dict[str, Resolved]:
    """Beside effects, what is `plain_only` keeps the model's value."""
    if not any(is_effect(catalogue, name) for name in parameters):
        return parameters
    reason = "Fitted only in the plain fit, where it stands in for the effects."
    return parameters | {
        name: Resolved(
            name, parameter.pattern, Parameter(fixed=parameter.about.nominal, reason=reason), parameter.about
        )
        for name, parameter in parameters.items()
        if parameter.entry.plain_only
    }


def _without_effects(parameters: dict[str, Resolved], catalogue: Catalogue) -> dict[str, Resolved]:
    """The effects keep their names, but have nothing to fit or to draw. What is tied to one is set free."""
    plain = {}
    for name, parameter in parameters.items():
        entry = parameter.entry
        if is_effect(catalogue, name):
            entry = Parameter(fixed=parameter.about.nominal)
        elif entry.tie and is_effect(catalogue, leader_of(parameter, parameters)[0]):
            entry = entry.model_copy(update={"tie": None})
        plain[name] = Resolved(name, parameter.pattern, entry, parameter.about)
    return plain


def _check_weighing(job: Job, space: Space, nominal: float) -> None:
    total = job.settings.total_mass
    slope, excess = space.weighed(total, nominal).weighing(space.start)
    if total and not job.settings.chooses and not slope.any() and abs(excess) > _WEIGHING_SIGMAS:
        raise InputError(
            f"params.yaml, total_mass: the model weighs {total.measured + excess * total.sigma:.4g} kg, and no mass is "
            "fitted that could make up the difference. List one under parameters, as body.<name>.mass: {}."
        )


def _logged(parameters: dict[str, Resolved], aligned: Aligned) -> dict[str, Resolved]:
    """Leave out the signal parameters of channels that no log has. An entry must keep at least one parameter."""
    unlogged = [name for name in map(ParameterName, parameters) if name.is_signal]
    unlogged = [name for name in unlogged if name.element not in aligned.columns]
    kept = {name: parameter for name, parameter in parameters.items() if name not in unlogged}
    used_patterns = {parameter.pattern for parameter in kept.values()}
    for name in unlogged:
        if parameters[name].pattern not in used_patterns:
            raise InputError(
                f"params.yaml, parameters, '{parameters[name].pattern}': no log has {name.element}. "
                "Map it under signals, or remove the entry."
            )
    return kept
