"""The plants that the logs are replayed on: one per model file, on the rig that the robot was recorded on."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import mujoco
import numpy as np

from simtrue import threads
from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.logs.rigs import rig_of
from simtrue.model.catalogue import Catalogue
from simtrue.model.export import Export, export
from simtrue.model.rig import rigged
from simtrue.model.structure import Structure
from simtrue.problem.logged_inputs import with_logged_inputs
from simtrue.settings import Rig
from simtrue.sim.effect_kinds import all_kinds, catalogue_of
from simtrue.sim.plant import Plant, build_plant
from simtrue.sim.rollout import Backend
from simtrue.sim.simulator import Controller

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Meter:
    """Counts the physics steps simulated."""

    steps: int = 0
    _by_backend: Counter[Backend] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, steps: int, backend: Backend | None = None) -> None:
        with self._lock:
            self.steps += steps
            if backend:
                self._by_backend[backend] += steps

    @property
    def backend(self) -> Backend:
        """The one that ran most of them."""
        return max(self._by_backend, key=self._by_backend.__getitem__, default=Backend("mujoco"))


@dataclass(frozen=True)
class Plants:
    by_file: dict[str, Plant]
    main_file: str
    exports: dict[str, Export]
    """The XML that each plant runs, if they run exported ones."""
    controller: Controller | None
    runs_user_code: bool
    meter: Meter
    substeps: int | None = None
    """If they are `refined`: their steps to each of the model's. Velocities are then read at the positions' time."""
    random: np.random.Generator | None = None
    """It draws the random torques, which only a band has. Each chunk of its rollouts gets a stream of its own."""
    hold: float = 0.0
    """Seconds for which a compiled rollout may keep the links' inertia and weight as they are. At 0 it is exact."""

    @property
    def main(self) -> Plant:
        return self.by_file[self.main_file]

    def without_contacts(self) -> Plants:
        return replace(self, by_file={file: plant.without_contacts() for file, plant in self.by_file.items()})

    def refined(self, substeps: int) -> Plants:
        by_file = {file: plant.refined(substeps) for file, plant in self.by_file.items()}
        return replace(self, by_file=by_file, substeps=substeps)

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """The results in order. The work overlaps, unless that would run a user's code on two threads."""
        return map(work, items) if self.runs_user_code else threads.overlapped(work, items)


class RiggedModel(NamedTuple):
    spec: mujoco.MjSpec
    catalogue: Catalogue


def rigged_models(job: Job, aligned: Aligned) -> dict[str, RiggedModel]:
    """By file. The logs give their typical sizes."""
    grips = {geom: grip for kind in aligned.kinds for geom, grip in kind.grips.items()}
    models = {}
    for file, bundle in job.models.items():
        spec, source = rigged(job.simulated(bundle), rig_of(job.settings, aligned), aligned.contacts_off)
        source = replace(source, forces=aligned.forces, motions=aligned.motions, grips=grips, voltage=aligned.voltage)
        source = with_logged_inputs(source, aligned)
        models[file] = RiggedModel(spec, catalogue_of(source))
    return models


def build_plants(
    job: Job,
    models: Mapping[str, RiggedModel],
    names: Collection[str],
    varying: Collection[str],
    sensors: tuple[int, ...],
    exported: Mapping[str, float] | None,
    meter: Meter,
    structure: Structure,
    aligned: Aligned,
) -> Plants:
    """Plants that can hold the parameters `names`, of which `varying` differ from log to log.

    With `exported`, they run the XML that is written for those values, as the user will get it. That is done in MuJoCo
    itself, unless effects would have to run in Python between its steps. `sensors` are those that were logged.
    """
    settings = job.settings
    rig = rig_of(settings, aligned)
    plants = {}
    exports = {}
    for file, (spec, catalogue) in models.items():
        baked: set[str] = set()
        if exported is not None:
            exports[file] = export(job.models[file], rig, exported, job.editors, all_kinds(), structure)
            spec, _ = rigged(
                job.simulated(exports[file].bundle), Rig(fix=rig.fix, contacts=rig.contacts), aligned.contacts_off
            )
            baked = _left_to_the_xml(exports[file], catalogue, names, varying)
        plant = build_plant(spec, catalogue, names, job.editors, baked, bool(sensors), structure)
        plants[file] = replace(plant, logged_sensors=sensors, may_be_compiled=exported is None or plant.has_effects)
        if _layout(catalogue) != _layout(models[settings.model].catalogue):
            raise InputError(
                f"params.yaml, conditions: {file} must have the joints, actuators, sensors and timestep of "
                f"{settings.model}, in the same order. Let it differ only in bodies, geoms and values."
            )
    controller = job.plugins[settings.plugins.controller].load() if settings.plugins.controller else None
    return Plants(plants, settings.model, exports, controller, bool(job.plugins), meter)


def _left_to_the_xml(saved: Export, catalogue: Catalogue, names: Collection[str], varying: Collection[str]) -> set[str]:
    """An element is written whole, so all of it is written over if a part varies, or if it is a motor in a PD loop."""
    baked = set(saved.saved) - set(varying)
    for kind, i, props in catalogue.by_element(names):
        own = set(props.values())
        in_pd_loop = kind.name == "actuator" and i in catalogue.source.pd
        if in_pd_loop or not own.isdisjoint(varying):
            baked -= own
    return baked


def _layout(catalogue: Catalogue) -> tuple[object, ...]:
    model = catalogue.source.model
    channels = [(channel.name, channel.index) for channel in catalogue.source.channels.values()]
    return channels, model.nq, model.nv, model.na, model.opt.timestep
