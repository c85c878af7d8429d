"""A robot's model, compiled once and ready to be stepped with many parameter sets."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.actuator import FILTERS
from simtrue.model.catalogue.fields import Fields, fields_of
from simtrue.model.channels import actuator_name
from simtrue.model.plugins import Plugin
from simtrue.model.rig import close_loops
from simtrue.model.source import Source
from simtrue.model.structure import HARD_STEPS, Structure
from simtrue.names import ParameterName
from simtrue.sim.backend import Simulations
from simtrue.sim.drives import Wiring
from simtrue.sim.effects.torque_switch import TorqueSwitch
from simtrue.sim.model_edits import ModelEdits
from simtrue.sim.off_joint import OffJointWiring
from simtrue.sim.off_joint_wiring import wire_off_joint
from simtrue.sim.wiring import wire

_NO_CONTACT = int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
_DEFAULT_OPTIONS = mujoco.MjOption()


@dataclass(frozen=True, eq=False)
class Plant:
    model: mujoco.MjModel
    """With each PD loop's feedback built in, and without delays: commands are delayed before they reach MuJoCo."""
    catalogue: Catalogue
    delays: Array
    """Each actuator's, where it is no parameter."""
    baked: frozenset[str]
    """The parameters that the model holds already. Their values are not written."""
    edits: ModelEdits
    effects: Wiring | None
    may_be_compiled: bool = True
    """Otherwise MuJoCo itself runs it, whatever it is like."""
    off_joint: OffJointWiring | None = None
    """The effects of free bodies, and of actuators on a site or a tendon. `effects` has those that act on joints."""
    logged_sensors: tuple[int, ...] = ()
    """A compiled rollout computes only these."""

    @property
    def has_effects(self) -> bool:
        """Whether the model alone is another robot. A logged switch is only an input."""
        links = self.effects.links if self.effects else []
        return bool(self.off_joint) or not all(isinstance(link.effect, TorqueSwitch) for link in links)

    @property
    def source(self) -> Source:
        return self.catalogue.source

    @property
    def dt(self) -> float:
        return float(self.model.opt.timestep)

    @cached_property
    def state_fields(self) -> dict[str, int]:
        """A state is these, end to end, each of this size. `hidden` is what effects keep, such as a gear's twist."""
        sizes = {"qpos": self.model.nq, "qvel": self.model.nv, "act": self.model.na}
        return sizes | {"hidden": len(self.effects.hidden)} if self.effects and self.effects.hidden else sizes

    @property
    def state_size(self) -> int:
        return sum(self.state_fields.values())

    def split_state(self, state: Array) -> dict[str, Array]:
        """The columns of (simulation, `state_size`), by field."""
        ends = np.cumsum(list(self.state_fields.values()))
        return dict(zip(self.state_fields, np.split(state, ends[:-1], axis=1), strict=True))

    @property
    def staggers_velocity(self) -> bool:
        """A semi-implicit step has v[k] = (q[k] - q[k-1]) / dt, which is the velocity of half a step before q[k]."""
        return bool(self.model.opt.integrator != mujoco.mjtIntegrator.mjINT_RK4)

    @cached_property
    def actuators(self) -> list[str]:
        return [actuator_name(self.source.model, i) for i in range(self.model.nactuator)]

    @cached_property
    def filters(self) -> dict[int, int]:
        """For each actuator whose command MuJoCo low-passes, the filter's address in `act`."""
        model = self.model
        filtered = (i for i, dynamics in enumerate(model.actuator_dyntype) if int(dynamics) in FILTERS)
        return {i: int(model.actuator_actadr[i] + model.actuator_actnum[i] - 1) for i in filtered}

    @cached_property
    def contact_pairs(self) -> frozenset[tuple[int, int]]:
        """The pairs of bodies that may come into contact."""
        model = self.model
        if model.opt.disableflags & _NO_CONTACT:
            return frozenset()
        geom_pairs = [(geom, other) for geom in range(model.ngeom) for other in self.source.can_touch(geom)]
        geom_pairs += zip(model.pair_geom1, model.pair_geom2, strict=True)
        return frozenset((int(model.geom_bodyid[a]), int(model.geom_bodyid[b])) for a, b in geom_pairs)

    def without_contacts(self) -> Plant:
        model = copy.copy(self.model)
        model.opt.disableflags |= _NO_CONTACT
        return replace(self, model=model)

    def refined(self, substeps: int) -> Plant:
        """Nearer to the physics that the model stands for: finer steps, a converged solver, and friction that sticks.

        An equality is rigid too, unless the model gives it a softness of its own.
        """
        model = copy.copy(self.model)
        hard_stops = model.jnt_solref[:, 0] == HARD_STEPS * self.dt
        model.jnt_solref[hard_stops, 0] /= substeps
        model.opt.timestep /= substeps
        model.opt.iterations = max(model.opt.iterations, _DEFAULT_OPTIONS.iterations)
        model.opt.ls_iterations = max(model.opt.ls_iterations, _DEFAULT_OPTIONS.ls_iterations)
        for solref, solimp in (
            (model.dof_solref, model.dof_solimp),
            (model.tendon_solref_fri, model.tendon_solimp_fri),
        ):
            solref[:] = (HARD_STEPS * model.opt.timestep, 1.0)
            solimp[:, :2] = mujoco.mjMAXIMP
        is_default = (model.eq_solref == _DEFAULT_OPTIONS.o_solref).all(axis=1)
        is_default &= (model.eq_solimp == _DEFAULT_OPTIONS.o_solimp).all(axis=1)
        model.eq_solref[is_default] = (HARD_STEPS * model.opt.timestep, 1.0)
        model.eq_solimp[is_default, :2] = mujoco.mjMAXIMP
        model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_REFSAFE)
        return replace(self, model=model)

    def actuator_value(self, values: Values, actuator: int, prop: str, default: float) -> Array:
        """(simulation,), or (1,) where it is the default."""
        name = ParameterName.of("actuator", self.actuators[actuator], prop)
        return values[name] if name in values and name not in self.baked else np.array([default])

    def clipped(self, actuator: int, ctrl: Array) -> Array:
        """The actuator's `ctrl`, within its `ctrlrange` if it has one."""
        address = self.model.actuator_ctrladr[actuator]
        if not self.model.actuator_ctrllimited[address]:
            return ctrl
        return np.asarray(np.clip(ctrl, *self.model.actuator_ctrlrange[address]))

    def simulations(self, values: Values, size: int) -> Simulations:
        """One for each entry of the values."""
        simulations = Simulations(self.model, size, self._shapes)
        self.edits.write(simulations.model_field, values)
        self._write(simulations.model_field, values, size)
        simulations.update_constants()
        return simulations

    def fields_at(self, values: Values, size: int) -> dict[str, Array]:
        """The model's fields that the values change, with a row per simulation. Nothing is derived from them."""
        written: dict[str, Array] = {}

        def field(name: str) -> Array:
            if name not in written:
                written[name] = np.repeat(getattr(self.model, name)[None], size, axis=0)
            return written[name]

        self._write(field, values, size)
        return written

    def model_at(self, values: Mapping[str, float]) -> mujoco.MjModel:
        """A copy of the model with these values, but for those of plug-ins."""
        model = copy.copy(self.model)
        self._write(fields_of(model), {name: np.array([value]) for name, value in values.items()}, 1)
        mujoco.mj_setConst(model, mujoco.MjData(model))
        return model

    @cached_property
    def _shapes(self) -> mujoco.MjData:
        return mujoco.MjData(self.model)

    def _write(self, fields: Fields, values: Values, size: int) -> None:
        written = {name: column for name, column in values.items() if name not in self.baked}
        for i, (_, kd) in self.source.pd.items():  # so that every PD loop is written, also one with no parameter
            written.setdefault(ParameterName.of("actuator", self.actuators[i], "kd"), np.full(size, kd))
        self.catalogue.write(fields, written)


def build_plant(
    spec: mujoco.MjSpec,
    catalogue: Catalogue,
    names: Collection[str],
    editors: Mapping[str, Plugin],
    baked: Collection[str] = (),
    with_sensors: bool = True,
    structure: Structure | None = None,
) -> Plant:
    """A plant that can hold the parameters `names`. This changes `spec`, which is the rigged model's.

    `editors` are the plug-ins that edit the spec, by parameter. `spec` holds the parameters `baked` already.
    """
    structure = structure or Structure()
    structure.write_into(spec)
    catalogue.prepare(spec, [name for name in names if name not in baked])
    close_loops(spec, catalogue.source)
    delays = np.array([actuator.delay for actuator in spec.actuators])
    for actuator in spec.actuators:
        actuator.delay = 0.0
        actuator.nsample = 0
    model = spec.compile()
    model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    if not with_sensors:
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    edits = ModelEdits(spec, model, {name: plugin for name, plugin in editors.items() if name not in baked})
    effects = wire(catalogue, ()) if structure.plain else wire(catalogue, names, structure.residuals)
    off_joint = None if structure.plain else wire_off_joint(catalogue, names)
    return Plant(model, catalogue, delays, frozenset(baked), edits, effects, off_joint=off_joint)
