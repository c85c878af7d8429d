"""A robot's results as a trainer uses them: draws of its dynamics, and their way into a model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from simtrue import manifest
from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.model.bundle import MODEL_FILE, SOURCE_FILE, load_bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.actuator import FILTERS
from simtrue.model.catalogue.body import principal_axes
from simtrue.model.channels import actuator_name
from simtrue.model.rig import pd_gains
from simtrue.model.source import Source, editable
from simtrue.settings import Rig
from simtrue.trainers import writes
from simtrue.trainers.regions import Regions, Samples

PD_PROPERTIES = ("kp", "kd", "delay", "lag")


class Dynamics:
    """Read `results/<robot>`, or the `manifest.json` in it. A rejected fit raises `InputError`."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.folder = Path(path) if Path(path).is_dir() else Path(path).parent
        self.manifest = manifest.load(path)
        self._law = self.manifest.law
        self.names = tuple(
            name for name, wide in zip(self._law.names, self._law.high > self._law.low, strict=True) if wide
        )
        """The parameters that vary, in the order of `normalize`."""
        if not (self.folder / "model" / SOURCE_FILE).exists():
            raise InputError(
                f"{self.folder} lacks model/{SOURCE_FILE}. Copy the whole folder, or run `simtrue fit` again."
            )
        spec = editable(load_bundle(self.folder / "model", SOURCE_FILE))
        self.catalogue = Catalogue(Source(spec.compile()))
        model, rig = self.catalogue.source.model, Rig(**self.manifest["provenance"]["settings"].get("rig", {}))
        self.pd = {actuator_name(model, i): gains for i, gains in pd_gains(model, rig).items()}
        """kp and kd of the motors that ran under an on-board PD loop, which the model does not hold."""
        in_loop = {f"actuator.{name}.{prop}" for name in self.pd for prop in PD_PROPERTIES}
        own = [name for name in self._law.names if name in self.catalogue.entries and name not in in_loop]
        self.catalogue.prepare(spec, own)
        self.writes = writes.trace(self.catalogue, spec.compile(), own)
        self.delays = {
            name: self._element(name) for name in own if name.startswith("actuator.") and name.endswith(".delay")
        }
        self._elements = {w.element for w in (*self.writes.structure, *self.writes.values)} | set(self.delays.values())

    def model(self) -> mujoco.MjModel:
        """The identified model, with room in its delay buffers for twice the longest in the ranges."""
        spec = self.spec()
        for name, element in self.delays.items():
            steps = math.ceil(self.manifest.parameters[name]["range"][1] / spec.option.timestep)
            spec.actuators[element.id].nsample, spec.actuators[element.id].interp = 2 * steps + 2, 1
        return spec.compile()

    def spec(self) -> mujoco.MjSpec:
        """`model.xml`, to build a scene around. Every element that a parameter sets has a name to be found by."""
        spec = load_bundle(self.folder / "model", MODEL_FILE).spec()
        spec.compile()
        for element in self._elements:
            own = spec.bodies if element.kind == "body" else getattr(spec, f"{element.kind}s")
            next(one for one in own if one.id == element.id).name = element.label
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
        spans = [self.manifest.parameters[name]["range"] for name in self.names]
        columns = [(2 * np.asarray(samples[n]) - a - b) / (b - a) for n, (a, b) in zip(self.names, spans, strict=True)]
        return np.stack(columns, axis=-1) if columns else np.zeros((*np.shape(next(iter(samples.values()))), 0))

    def apply(
        self, target: mujoco.MjModel | Batch, samples: Mapping[str, Any], ids: Any = None, prefix: str = ""
    ) -> list[str]:
        """Set the values, whatever the target held before, and return the names of those that it cannot hold.

        A model takes one sample. A batch takes one for each simulation, or for each of `ids`. The target may be the
        source model, the identified one, or a scene with either in it, whose names may begin with `prefix`.
        """
        is_batch = isinstance(target, Batch)
        model = target.model if is_batch else target
        rows = np.arange(target.nsim if is_batch else 1)[slice(None) if ids is None else ids].reshape(-1)
        values, left = self._columns(samples, len(rows)), set(self._law.names) - self.writes.names

        def field(name: str) -> Array:
            return target.expand(name) if is_batch else getattr(model, name)[None]

        places = {element: self.locate(model, element, prefix) for element in self._elements}
        bodies = {name: self.locate(model, self._element(six[0]), prefix) for name, six in self.writes.inertias.items()}
        shifted = [places[w.element] for w in self.writes.values if w.field == "body_ipos"]
        if simple := [
            model.body(b).name for b in (*shifted, *bodies.values()) if model.body_simple[b] and model.body_dofnum[b]
        ]:
            raise InputError(f'MuJoCo would ignore the inertia of {listed(set(simple))}. Set simple="false" on it.')
        for write in (*self.writes.structure, *self.writes.values):
            i, firsts = places[write.element], writes.first_rows(model, write.field)
            if any(n.endswith(".lag") for n in write.value.names) and int(model.actuator_dyntype[i]) not in FILTERS:
                left |= write.value.names
                continue
            row = (i if firsts is None else firsts[i]) + write.index[0]
            if write.field == "qpos0" and model.nkey:  # keyframes keep their physical place
                field("key_qpos")[rows, :, row] += (write.value(values) - field("qpos0")[rows, row])[:, None]
            field(write.field)[(rows, row, *write.index[1:])] = write.value(values)
        for name, six in self.writes.inertias.items():
            moments = np.column_stack([values[n] for n in six])
            field("body_inertia")[rows, bodies[name]], field("body_iquat")[rows, bodies[name]] = principal_axes(moments)
        for name, element in self.delays.items():
            longest = max(self.manifest.parameters[name]["range"][1], values[name].max())
            if longest <= (model.actuator_history[places[element], 0] - 1) * model.opt.timestep:
                field("actuator_delay")[rows, places[element]] = values[name] * (values[name] >= model.opt.timestep / 2)
                left.discard(name)
        target.set_const(rows) if is_batch else mujoco.mj_setConst(model, mujoco.MjData(model))
        return [name for name in self._law.names if name in left]

    def locate(self, model: mujoco.MjModel, element: writes.Element, prefix: str = "") -> int:
        """The element's id in another model."""
        kind, count = writes.KINDS[element.kind]
        for name in (prefix + element.label, element.label):
            if (i := mujoco.mj_name2id(model, kind, name)) >= 0:
                return int(i)
        if element.name:
            raise InputError(
                f"The model has no {element.kind} '{element.name}'. Pass its prefix, or use the robot's model.xml."
            )
        if getattr(model, count) != getattr(self.catalogue.source.model, count):
            raise InputError(
                f"The robot's {element.kind} {element.id} has no name, so a larger scene hides it. "
                "Build the scene around spec()."
            )
        return element.id

    def _element(self, name: str) -> writes.Element:
        entry = self.catalogue.entries[name]
        own = mujoco.mj_id2name(self.catalogue.source.model, entry.kind.object_type, entry.id)
        return writes.Element(entry.kind.name, entry.id, own or "")

    def _columns(self, samples: Mapping[str, Any], count: int) -> Samples:
        """A name that is left out takes its identified value."""
        if unknown := [name for name in samples if name not in self.manifest.parameters]:
            raise InputError(
                f"The manifest of {self.manifest.robot} has no {listed(unknown)}. Pass what `sample` gave."
            )
        columns = {
            name: np.ravel(samples.get(name, x)).astype(float)
            for name, x in zip(self._law.names, self._law.values, strict=True)
        }
        if wrong := {len(column) for column in columns.values()} - {1, count}:
            raise InputError(f"There are {wrong.pop()} samples for {count} simulations. Draw as many as there are.")
        return {name: np.broadcast_to(column, count) for name, column in columns.items()}

    @cached_property
    def _regions(self) -> Regions:
        entries = self.catalogue.entries
        limits = {name: entries[name].about.limits for name in self.names if name in entries}
        never_negative = (
            name for name in self.names if name not in limits and self.manifest.parameters[name]["range"][0] >= 0
        )
        return Regions(self._law, limits | dict.fromkeys(never_negative, (0.0, math.inf)))
