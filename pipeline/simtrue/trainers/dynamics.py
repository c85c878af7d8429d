"""A robot's results as a trainer uses them: draws of its dynamics, and their way into a model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from simtrue import manifest
from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.model.bundle import MODEL_FILE, SOURCE_FILE, load_bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.actuator import FILTERS, LINEAR_INTERPOLATION, PD_PROPERTIES, history_length, is_rounded
from simtrue.model.catalogue.fields import OBJECT_TYPES, ModelTarget, count_of, element_of
from simtrue.model.catalogue.writing import Element
from simtrue.model.channels import actuator_name
from simtrue.model.rig import source_of
from simtrue.model.source import Source, editable
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.settings import Rig
from simtrue.sim.actuation import Layout
from simtrue.sim.backend import Batch, models_in
from simtrue.sim.drives import Wiring
from simtrue.sim.effect_kinds import catalogue_of, is_effect
from simtrue.sim.layout import layout_of
from simtrue.trainers.regions import Regions, Samples
from simtrue.trainers.robots import Robots
from simtrue.trainers.staleness import refuse_if_out_of_date
from simtrue.trainers.writes import writes_of


def rig_of(fit: manifest.Manifest) -> Rig:
    rig = fit["provenance"]["settings"].get("rig", {})
    return Rig(**rig | {"encoder": rig.get("encoder", {}) | fit["structure"]["encoder"]})


def fault_of_plain(fit: manifest.Manifest) -> str:
    """Why nothing may be trained on the plain fit; empty if it is sound."""
    for finding in fit.findings:
        if finding["code"] == "poor_plain_fit":
            return f"The plain fit of {fit.robot} is not fit to train on. {finding['message']}"
    return ""


class Dynamics:
    """Read `results/<robot>`, or the `manifest.json` in it. A rejected fit raises `InputError`.

    With `plain`, it is the best fit without the effects that MJCF cannot hold, for a trainer that does not run them.
    Results that are older than their project raise `InputError` too, unless `stale` allows them.
    """

    def __init__(self, path: str | PathLike[str], plain: bool = False, stale: bool = False) -> None:
        self.folder = Path(path) if Path(path).is_dir() else Path(path).parent
        self._path = path
        whole = manifest.load(path)
        if plain and fault_of_plain(whole):
            raise InputError(fault_of_plain(whole))
        self.manifest = whole.plain if plain else whole
        self.why_plain = ""
        """If the plain fit was forced on it: why, and what that costs."""
        self._law = law = self.manifest.law
        self.names = tuple(name for name, varies in zip(law.names, law.high > law.low, strict=True) if varies)
        """The parameters that vary, in the order of `normalize`."""
        if not (self.folder / "model" / SOURCE_FILE).exists():
            raise InputError(
                f"{self.folder} lacks model/{SOURCE_FILE}. Copy the whole folder, or run `simtrue fit` again."
            )
        if not stale:
            refuse_if_out_of_date(self.folder, whole)

        spec = editable(load_bundle(self.folder / "model", SOURCE_FILE))
        source = spec.compile()
        self.catalogue = catalogue_of(Source(source))
        self._on_board = source_of(source, rig_of(self.manifest))
        self.pd = {actuator_name(source, i): gains for i, gains in self._on_board.pd.items()}
        """kp and kd of the motors that ran under an on-board PD loop, which the model does not hold."""
        self.open_loops = [
            motor
            for motor, (kp, _) in self.pd.items()
            if math.isnan(kp) and ParameterName.of("actuator", motor, "kp") not in self.manifest.parameters
        ]
        """Those among them whose kp came from the logs alone. They are left as motors."""
        with_loops = catalogue_of(self._on_board) if self.pd else self.catalogue
        self.effect_names = [name for name in law.names if is_effect(with_loops, name)]
        self.structure = Structure.of(self.manifest)

        in_loop = {ParameterName.of("actuator", motor, prop) for motor in self.pd for prop in PD_PROPERTIES}
        in_model = [name for name in law.names if name in self.catalogue.entries and name not in in_loop]
        self.structure.write_into(spec)
        self.catalogue.prepare(spec, in_model)
        self.writes = writes_of(self.catalogue, spec.compile(), in_model)
        self.delays = self._actuators_with("delay", in_model)
        """The actuator of each delay that a model can hold."""
        self._lags = self._actuators_with("lag", in_model)
        self._elements = {
            *(element for _, element, _ in self.writes.structure),
            *(place.element for place in self.writes.places),
            *self.delays.values(),
        }

    @cached_property
    def drive_catalogue(self) -> Catalogue:
        """With the PD loops that can be run."""
        model = self._on_board.model
        loops = {i: gains for i, gains in self._on_board.pd.items() if actuator_name(model, i) not in self.open_loops}
        return catalogue_of(replace(self._on_board, pd=loops))

    @cached_property
    def layout(self) -> Layout:
        """What lies between a command and the joints."""
        highest = dict(zip(self._law.names, self._law.high.tolist(), strict=True))
        has_editors = self.manifest["provenance"]["settings"].get("plugins", {}).get("parameters")
        edited = load_bundle(self.folder / "model", MODEL_FILE).spec().compile() if has_editors else None
        return layout_of(self.drive_catalogue, highest, self.structure.residuals, edited)

    @property
    def has_effects(self) -> bool:
        """Whether it has any that no model holds."""
        return bool(self.effect_names or self.structure.residuals)

    @property
    def effects(self) -> Wiring | None:
        """Those that act on joints, if it has any. `layout.off_joint` has the others."""
        wiring = self.layout.wiring
        return wiring if wiring and wiring.links else None

    @cached_property
    def actuated(self) -> frozenset[str]:
        """The parameters that the `layout` applies, and no model need hold."""
        named = (setting for row in self.layout.settings.values() for setting in row if isinstance(setting, str))
        return frozenset([*named, *self.effect_names])

    @property
    def obstacle(self) -> str:
        """Why no trainer can run the effects; empty if they can."""
        lost = [name for name in self.effect_names if name not in self.drive_catalogue.entries]
        return f"{listed(lost)} needs a PD loop whose kp rig.pd states" if lost else ""

    @property
    def cost_of_plain(self) -> str:
        """A sentence on what the plain fit loses on the held-out data."""
        if fault := fault_of_plain(self.manifest):
            return fault
        evidence = self.manifest["evidence"]
        if evidence["feedback"]:
            return "The plain fit has no random forces, and its ranges do not make up for them. Push the robot as hard."
        if evidence["nrmse_plain"] is None:
            return "The plain fit has no held-out error to compare."
        return f"The plain fit's held-out error is {evidence['nrmse_plain']:.1%}, against {evidence['nrmse']:.1%}."

    def plain_because(self, obstacle: str) -> Dynamics:
        """The plain fit, for a trainer that cannot run the effects. A poor one raises `InputError`."""
        if fault := fault_of_plain(self.manifest):
            raise InputError(f"The effects cannot be run, since {obstacle}. {fault}")
        plain = Dynamics(self._path, plain=True, stale=True)  # these results were compared already
        plain.why_plain = f"This is the plain fit, without any effect, since {obstacle}. {self.cost_of_plain}"
        return plain

    def robots(self, target: mujoco.MjModel | Batch, data: mujoco.MjData | None = None, prefix: str = "") -> Robots:
        """The whole robot in a batch, or in a model with its `data`. They start with the identified values."""
        if self.obstacle:
            raise InputError(f"{self.obstacle}. Give that and refit, or pass plain=True.")
        model = models_in(target).model

        def write(samples: Mapping[str, Any], simulations: Array) -> Samples:
            self._write(target, samples, simulations, prefix)
            return self._columns(samples, len(simulations))

        wiring = self.layout.wiring
        geared = [self.layout.joints[column] for column in wiring.geared] if wiring else []
        _refuse_if_simple(model, {int(model.jnt_bodyid[self.locate(model, joint, prefix)]) for joint in geared})
        return Robots(self.layout, target, data, lambda element: self.locate(model, element, prefix), write)

    def model(self) -> mujoco.MjModel:
        """The identified model, with room in its delay buffers for twice the longest in the ranges."""
        spec = self.spec()
        for name, element in self.delays.items():
            actuator = spec.actuators[element.id]
            actuator.nsample = history_length(self._range(name)[1], spec.option.timestep)
            actuator.interp = LINEAR_INTERPOLATION
        return spec.compile()

    def spec(self) -> mujoco.MjSpec:
        """`model.xml`, to build a scene around. Every element that a parameter acts on has a name to be found by."""
        spec = load_bundle(self.folder / "model", MODEL_FILE).spec()
        spec.compile()
        free_bodies = self.layout.off_joint.bodies if self.layout.off_joint else []
        for element in (*self._elements, *free_bodies, *(actuator for actuator, _ in self.layout.controls)):
            candidates = spec.bodies if element.kind == "body" else getattr(spec, f"{element.kind}s")
            match = next(candidate for candidate in candidates if candidate.id == element.id)
            match.name = element.label
        return spec

    def sample(self, n: int, seed: int | np.random.Generator | None = None, region: str = "training") -> Samples:
        """`n` parameter sets, as an array per name.

        `region` is `training`, its `boundary`, `outside` it, the corner of it that is `held_out`, or the rest of it,
        `without_held_out`.
        """
        return self._regions.sample(region, n, np.random.default_rng(seed))

    @property
    def held_out(self) -> dict[str, float]:
        """The held-out corner lies above all of these."""
        return self._regions.held_out

    def normalize(self, samples: Mapping[str, Any]) -> Array:
        """(sample, name), where -1 and 1 are the ends of each range: what a privileged teacher policy sees."""
        if not self.names:
            any_column = next(iter(samples.values()))
            return np.zeros((*np.shape(any_column), 0))
        columns = []
        for name in self.names:
            low, high = self._range(name)
            columns.append((2 * np.asarray(samples[name]) - low - high) / (high - low))
        return np.stack(columns, axis=-1)

    def apply(
        self, target: mujoco.MjModel | Batch, samples: Mapping[str, Any], ids: Any = None, prefix: str = ""
    ) -> list[str]:
        """Set the values, whatever the target held before, and return the names of those that it cannot hold.

        A model takes one sample. A batch takes one for each simulation, or for each of `ids`. The target may be the
        source model, the identified one, or a scene with either in it, whose names may begin with `prefix`.

        MuJoCo holds no delay between 0 and one step. Such a delay is rounded to the nearer of the two, and its name is
        returned. To apply it exactly yourself, first set that actuator's `actuator_delay` to 0.
        """
        if self.manifest.has_effects:
            raise InputError(
                f"{self.manifest.robot} has effects that no model holds, and its other values are wrong without them. "
                f"Use `robots`, which runs them, or Dynamics(path, plain=True). {self.cost_of_plain}"
            )
        return self._write(target, samples, ids, prefix)

    def _write(self, target: mujoco.MjModel | Batch, samples: Mapping[str, Any], ids: Any, prefix: str) -> list[str]:
        models = models_in(target)
        model = models.model
        every = np.arange(models.size)
        simulations = every if ids is None else every[ids].reshape(-1)
        values = self._columns(samples, len(simulations))
        id_of = {element: self.locate(model, element, prefix) for element in self._elements}
        reshaped = (place.element for place in self.writes.places if place.field in ("body_ipos", "body_iquat"))
        _refuse_if_simple(model, {id_of[body] for body in reshaped})
        writable = ModelTarget(models.fields, model, id_of.__getitem__, simulations)

        held = self._write_fields(writable, model, id_of, values)
        held |= self._write_delays(writable, model, id_of, values)
        models.update_constants(simulations)
        return [name for name in self._law.names if name not in held]

    def locate(self, model: mujoco.MjModel, element: Element, prefix: str = "") -> int:
        """The element's id in another model."""
        for name in (prefix + element.label, element.label):
            i = mujoco.mj_name2id(model, OBJECT_TYPES[element.kind], name)
            if i >= 0:
                return int(i)
        if element.name:
            raise InputError(
                f"The model has no {element.kind} '{element.name}'. Pass its prefix, or use the robot's model.xml."
            )
        if count_of(model, element.kind) != count_of(self.catalogue.source.model, element.kind):
            raise InputError(
                f"The robot's {element.kind} {element.id} has no name, so a larger scene hides it. "
                "Build the scene around spec()."
            )
        return element.id

    def _write_fields(
        self, target: ModelTarget, model: mujoco.MjModel, id_of: Mapping[Element, int], values: Samples
    ) -> set[str]:
        """Set all but the delays, and return the names of what was set."""
        lacks_filter = {
            name for name, actuator in self._lags.items() if int(model.actuator_dyntype[id_of[actuator]]) not in FILTERS
        }
        assigned = self.writes.of(values, without=lacks_filter)
        for entry, constant in self.writes.structure.items():
            target.set(*entry, constant)
        for entry, column in assigned.values.items():
            target.set(*entry, column)
        for body, moments in assigned.inertias.items():
            target.set_inertia(body, moments)
        return set(self.writes.names - lacks_filter)

    def _write_delays(
        self, target: ModelTarget, model: mujoco.MjModel, id_of: Mapping[Element, int], values: Samples
    ) -> set[str]:
        """Set the delays for which the model's buffers have room, and return the names of those that are exact."""
        timestep = model.opt.timestep
        held = set()
        for name, actuator in self.delays.items():
            longest = max(self._range(name)[1], values[name].max())
            buffered_steps = model.actuator_history[id_of[actuator], 0] - 1
            if longest > buffered_steps * timestep:
                continue
            delay = values[name]
            nearest = np.where(delay < timestep / 2, 0.0, np.maximum(delay, timestep))
            target.set("actuator_delay", actuator, (0,), nearest)
            target.set("actuator_history", actuator, (0, 1), LINEAR_INTERPOLATION)  # or MuJoCo rounds up to whole steps
            if not is_rounded(delay, timestep).any():
                held.add(name)
        return held

    def _actuators_with(self, prop: str, names: list[str]) -> dict[str, Element]:
        entries = (self.catalogue.entries[name] for name in names)
        source = self.catalogue.source.model
        return {e.name: element_of(source, "actuator", e.id) for e in entries if e.name.is_a("actuator", prop)}

    def _range(self, name: str) -> tuple[float, float]:
        low, high = self.manifest.parameters[name]["range"]
        return low, high

    def _columns(self, samples: Mapping[str, Any], count: int) -> Samples:
        """Every parameter as an array of `count`. One that is left out takes its identified value."""
        unknown = [name for name in samples if name not in self.manifest.parameters]
        if unknown:
            raise InputError(
                f"The manifest of {self.manifest.robot} has no {listed(unknown)}. Pass what `sample` gave."
            )
        columns = {}
        for name, identified in zip(self._law.names, self._law.values, strict=True):
            column = np.ravel(samples.get(name, identified)).astype(float)
            if len(column) not in (1, count):
                raise InputError(f"There are {len(column)} samples for {count} simulations. Draw as many as there are.")
            columns[name] = np.broadcast_to(column, count)
        return columns

    @cached_property
    def _regions(self) -> Regions:
        return Regions(self._law, self.limits)

    @cached_property
    def limits(self) -> dict[str, tuple[float, float]]:
        """What is physically possible, of those `names` for which that is known."""
        limits = {}
        for name in self.names:
            if entry := self.catalogue.entries.get(name) or self.drive_catalogue.entries.get(name):
                about = entry.about
                # A limit of 0 would stop the robot, so it counts as positive.
                limits[name] = (np.finfo(float).tiny, math.inf) if about.is_limit else about.limits
            elif self._range(name)[0] >= 0:  # nothing else is known of it, so take it never to be negative
                limits[name] = (0.0, math.inf)
        return limits


def _refuse_if_simple(model: mujoco.MjModel, bodies: set[int]) -> None:
    simple = [model.body(b).name for b in sorted(bodies) if model.body_simple[b] and model.body_dofnum[b]]
    if simple:
        raise InputError(f'MuJoCo would ignore the inertia of {listed(simple)}. Set simple="false" on it.')
