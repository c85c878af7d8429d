"""A model that is ready to be stepped with many parameter sets at once."""

from __future__ import annotations

import copy
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS, Batch, SimulationError

from simtrue import threads
from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.actuator import FILTERS
from simtrue.model.catalogue.fields import Fields
from simtrue.model.channels import actuator_name
from simtrue.model.export import Export
from simtrue.model.plugins import Plugin
from simtrue.model.rig import close_loops, rigged
from simtrue.settings import Rig


@dataclass
class Meter:
    """Counts the physics steps simulated."""

    steps: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, steps: int) -> None:
        with self._lock:
            self.steps += steps


class Plant:
    """Compiled once, as it was recorded, and able to hold the parameters `names`.

    With `exported`, it runs that XML instead, and writes over it only the elements of the parameters `varying`.
    """

    def __init__(
        self,
        spec: mujoco.MjSpec,
        catalogue: Catalogue,
        rig: Rig,
        names: Collection[str],
        editors: Mapping[str, Plugin],
        exported: Export | None = None,
        varying: Collection[str] = (),
    ) -> None:
        self.spec, self.catalogue, self.source = spec, catalogue, catalogue.source
        self.baked: set[str] = set()
        if exported:
            self.spec, _ = rigged(exported.bundle, Rig(fix=rig.fix))
            self.baked = set(exported.saved) - set(varying)
            for kind, i, props in self.catalogue.by_element(names):
                if set(props.values()) & set(varying) or (kind.name == "actuator" and i in self.source.pd):
                    self.baked -= set(props.values())
        self.catalogue.prepare(self.spec, [name for name in names if name not in self.baked])
        close_loops(self.spec, self.source)
        self.delays = np.array([actuator.delay for actuator in self.spec.actuators])
        for actuator in self.spec.actuators:  # commands are delayed before they reach MuJoCo
            actuator.delay, actuator.nsample = 0.0, 0
        self._editors = {name: plugin.load() for name, plugin in editors.items() if name not in self.baked}
        self.model = self.spec.compile()
        self.model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        self._shapes = mujoco.MjData(self.model)
        self.actuators = [actuator_name(self.source.model, i) for i in range(self.model.nactuator)]
        self.filters = [i for i, dynamics in enumerate(self.model.actuator_dyntype) if int(dynamics) in FILTERS]
        self._edits: dict[tuple[float, ...], dict[str, Array]] = {}

    @property
    def dt(self) -> float:
        return float(self.model.opt.timestep)

    def value(self, values: Values, actuator: int, prop: str, default: float) -> Array:
        name = f"actuator.{self.actuators[actuator]}.{prop}"
        return values[name] if name in values and name not in self.baked else np.array([default])

    def batch(self, values: Values, size: int) -> tuple[Batch, Array]:
        """A batch with one simulation per entry of the values, and which of them MuJoCo refused."""
        batch = Batch(self.model, size, min(threads.count(), size))
        batch._data = self._shapes  # it only tells the fields' shapes, and making one costs more than the batch
        written: set[str] = set()

        def fields(name: str) -> Array:
            written.add(name)
            return batch.expand(name)

        if self._editors:
            rows, which = np.unique(np.column_stack([values[n] for n in self._editors]), axis=0, return_inverse=True)
            for k, row in enumerate(rows):
                for name, array in self._edited(tuple(row)).items():
                    fields(name)[which == k] = array
        self._write(fields, values, size)
        failed = np.zeros(size, bool)
        if written.intersection(mujoco.MjModel._setconst_inputs):
            try:
                batch.set_const()
            except SimulationError as error:
                failed[error.ids] = True
        return batch, failed

    def model_at(self, values: Mapping[str, float]) -> mujoco.MjModel:
        """A copy of the model with these values, but for those of plug-ins."""
        model = copy.copy(self.model)
        self._write(lambda name: getattr(model, name)[None], {name: np.array([x]) for name, x in values.items()}, 1)
        mujoco.mj_setConst(model, mujoco.MjData(model))
        return model

    def _write(self, fields: Fields, values: Values, size: int) -> None:
        own = {name: column for name, column in values.items() if name not in self.baked}
        for i in self.source.pd:
            own.setdefault(f"actuator.{self.actuators[i]}.kd", np.full(size, self.source.pd[i][1]))
        self.catalogue.write(fields, own)

    def _edited(self, row: tuple[float, ...]) -> dict[str, Array]:
        """The fields that the plug-ins change at these values. Only this needs a compile per candidate."""
        if row not in self._edits:
            spec = self.spec.copy()
            for edit, value in zip(self._editors.values(), row, strict=True):
                edit(spec, float(value))
            try:
                model = spec.compile()
            except ValueError as error:
                raise InputError(
                    f"A plug-in made a model that does not compile, at {row}: {error}. Narrow its bounds."
                ) from None
            changed = {}
            for name in sorted(MODEL_FIELDS):
                new, old = (
                    getattr(m.opt, name[4:]) if name.startswith("opt.") else getattr(m, name)
                    for m in (model, self.model)
                )
                if np.shape(new) != np.shape(old):
                    raise InputError(f"A plug-in changed the size of the model's {name}. It may only change values.")
                if not np.array_equal(new, old) and not name.startswith("bvh_") and not name.endswith("ableflags"):
                    changed[name] = np.array(new)
            self._edits[row] = changed
        return self._edits[row]

    def without_contacts(self) -> Plant:
        other = copy.copy(self)
        other.model = copy.copy(self.model)
        other.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        return other

    def touching(self) -> set[tuple[int, int]]:
        """The pairs of bodies that may come into contact."""
        model = self.model
        if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CONTACT):
            return set()
        geoms = [(g, h) for g in range(model.ngeom) for h in self.source.can_touch(g)]
        geoms += zip(model.pair_geom1, model.pair_geom2, strict=True)
        return {(int(model.geom_bodyid[g]), int(model.geom_bodyid[h])) for g, h in geoms}
