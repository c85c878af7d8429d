"""mjlab's entity, actuators, event term and observation terms."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from simtrue.errors import InputError, listed
from simtrue.model.catalogue.writing import Element
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.sim.actuation import Actuation
from simtrue.sim.effects.chain import Columns, restarted
from simtrue.sim.stepper import by_name, integrates_implicitly, places_of
from simtrue.trainers import Dynamics
from simtrue.trainers.export.module import Module, late_sensors, left_out, open_loops, plain_xml, render, sentence
from simtrue.trainers.export.stock.changes import changes_of, gains_in_task
from simtrue.trainers.export.stock.transplant import Transplant

_NEEDS = (
    *(Actuation, Columns, places_of, by_name, integrates_implicitly, restarted),
    *(Transplant, changes_of, gains_in_task),
)
_RECOMPUTE = {
    "set_const": {"body_mass", "body_ipos", "body_gravcomp"},
    "set_const_0": {
        "body_inertia",
        "body_pos",
        "body_quat",
        "site_pos",
        "site_quat",
        "dof_armature",
        "tendon_armature",
        "qpos0",
    },
}
"""mjlab's levels, the most thorough first, each with the fields that call for it."""
_TRANSMISSIONS = {
    int(mujoco.mjtTrn.mjTRN_JOINT): "joint",
    int(mujoco.mjtTrn.mjTRN_JOINTINPARENT): "joint",
    int(mujoco.mjtTrn.mjTRN_TENDON): "tendon",
    int(mujoco.mjtTrn.mjTRN_SITE): "site",
}


@dataclass
class _Plan:
    """Collects the parameters that the export applies, and what it cannot express."""

    dynamics: Dynamics
    applied: set[str]
    limits: list[str] = field(default_factory=list)

    def take(self, name: str) -> dict[str, Any] | None:
        """The parameter's entry, if it has one, which then counts as applied."""
        self.applied.add(name)
        return self.dynamics.manifest.parameters.get(name)

    def note(self, why: str, names: list[str]) -> None:
        if names:
            self.limits.append(sentence(why, names))


def module(dynamics: Dynamics) -> Module:
    if dynamics.has_effects and not dynamics.layout.controls:
        dynamics = dynamics.plain_because("mjlab runs them inside an actuator, and the robot has none")
    spec = dynamics.spec()
    for i, actuator in enumerate(spec.actuators):
        actuator.name = Element("actuator", i, actuator.name).label
    shaped = dynamics.layout.off_joint.actuators if dynamics.layout.off_joint else []
    for actuator in shaped:
        spec.actuators[actuator.id].ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE  # `Actuation` clips the command
    xml = plain_xml(spec, "mjlab")
    model = spec.compile()
    if (model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_FREE).any():
        raise InputError(
            "An mjlab entity has at most one free joint, which comes first. "
            "Take the loose objects out of the model and fit again, or export for standalone."
        )

    plan = _Plan(dynamics, {*dynamics.writes.names, *dynamics.actuated})
    drives = _drives(plan, model)
    commanded = {name for group in drives.values() for name in group.values()}
    if idle := [actuator.label for actuator in shaped if actuator.label not in commanded]:
        return module(dynamics.plain_because(f"mjlab has no target for {listed(idle)}"))
    readings = _readings(plan)
    _note_misfits(plan, model)
    limits = left_out(dynamics, plan.applied, _reason) + plan.limits + open_loops(dynamics) + late_sensors(dynamics)

    fields = set(dynamics.writes.fields)
    for prop in ("friction", "solref"):  # a task may have geoms where the robot has pairs, or the reverse
        of_contacts = {f"geom_{prop}", f"pair_{prop}"}
        fields |= of_contacts if fields & of_contacts else set()
    recompute = next((level for level, causes in _RECOMPUTE.items() if fields & causes), "none")
    if dynamics.layout.wiring:  # so that each world has its own, for an effect or a PD loop to set
        fields |= {"dof_frictionloss", "dof_damping", "dof_armature"} if dynamics.effects else {"dof_damping"}
    return render(
        "mjlab",
        dynamics,
        xml,
        limits,
        needs=_NEEDS,
        runs_effects=dynamics.has_effects,
        drives=drives,
        readings=readings,
        fields=sorted(fields),
        recompute=recompute,
    )


def _reason(name: str) -> str | None:
    if ParameterName(name).is_signal:
        return "The observation terms have only white noise and delay, on joints and plain sensors, so they lack these"
    return None


def _note_misfits(plan: _Plan, model: mujoco.MjModel) -> None:
    """What a model may have, and an mjlab entity does not expect."""
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    ground = np.flatnonzero((model.geom_bodyid == 0) & collides)
    plan.note(
        "robot() brings the model's own ground, so give its scene no terrain, or move these out of its way",
        [model.geom(g).name or f"geom {g}" for g in ground],
    )
    balls = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_BALL)
    plan.note(
        "mjlab's entities expect hinges and slides, and its default init_state fails on these ball joints",
        [model.joint(j).name or f"joint {j}" for j in balls],
    )


def _drives(plan: _Plan, model: mujoco.MjModel) -> dict[tuple[str, str], dict[str, str]]:
    """The actuators' names: by transmission and kind of command, and then by target."""
    dynamics = plan.dynamics
    source = dynamics.drive_catalogue.source
    groups: dict[tuple[str, str], dict[str, str]] = {}
    idle = []
    for i in range(model.nactuator):
        transmission = _transmission(source, model, i)
        if transmission is not None:
            group = groups.setdefault((transmission, "pd" if i in source.pd else _command(model, i)), {})
            target = getattr(model, transmission)(model.actuator_trnid[i, 0]).name
            if target not in group:
                group[target] = model.actuator(i).name
                continue
        name = actuator_name(source.model, i)
        idle.append(name)
        plan.applied.discard(ParameterName.of("actuator", name, "delay"))
    plan.note("mjlab has no target for these actuators, so write their ctrl yourself", idle)
    return groups


def _transmission(source: Source, model: mujoco.MjModel, i: int) -> str | None:
    """What the actuator acts on, if mjlab can command it there."""
    transmission = _TRANSMISSIONS.get(int(model.actuator_trntype[i]))
    if transmission == "site" and _command(model, i) != "effort":
        return None
    joint = source.driven_joint(i)
    return transmission if joint is None or source.is_scalar(joint) else None


def _command(model: mujoco.MjModel, i: int) -> str:
    """Which of mjlab's three targets the actuator's ctrl is."""
    _, spring, damper = model.actuator_biasprm[i, :3]
    if model.actuator_biastype[i] != mujoco.mjtBias.mjBIAS_AFFINE:
        return "effort"
    if spring < 0:
        return "velocity" if model.actuator_dyntype[i] == mujoco.mjtDyn.mjDYN_INTEGRATOR else "position"
    return "velocity" if damper < 0 and math.isclose(model.actuator_gainprm[i, 0], -damper) else "effort"


def _readings(plan: _Plan) -> dict[str, dict[str, Any]]:
    """For each observation term of which something was measured, its noise per column and its range of delay."""
    found = {}
    late = []
    for term, channels in _columns(plan.dynamics.catalogue.source).items():
        noises = []
        delay_ends = []
        for channel in channels:
            name = ParameterName.of("signal", channel, "delay")
            noises.append(plan.take(name.sibling("noise")))
            plan.take(name.sibling("quantum"))  # the noise includes the rounding
            if delay := plan.take(name):
                delay_ends += delay["range"]
                if delay["range"][1] > 0:
                    late.append(str(name))
        if any(noises) or delay_ends:
            found[term] = {
                "noise": tuple(entry["range"][1] if entry else 0.0 for entry in noises),
                "delay": (min(delay_ends, default=0.0), max(delay_ends, default=0.0)),
            }
    plan.note("mjlab delays a whole observation term, by whole control steps, with a draw of its own", late)
    return found


def _columns(source: Source) -> dict[str, list[str]]:
    """The channels that make up each observation term."""
    model = source.model
    joints = [j for j in range(model.njnt) if model.jnt_type[j] != mujoco.mjtJoint.mjJNT_FREE]
    terms: dict[str, list[str]] = {}
    if all(source.is_scalar(j) for j in joints):
        terms = {f"joint_{kind}": [f"q{kind}.{model.joint(j).name}" for j in joints] for kind in ("pos", "vel")}
    for channel in source.channels.values():
        if channel.field == "sensordata" and not channel.quaternion:
            terms.setdefault(f"sensor.{model.sensor(channel.owner).name}", []).append(channel.name)
    return terms
