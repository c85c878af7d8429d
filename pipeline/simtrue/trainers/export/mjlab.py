"""mjlab's entity, actuators, event term and observation terms."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from simtrue.errors import InputError
from simtrue.model.catalogue.writing import Element
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.trainers import Dynamics
from simtrue.trainers.export.module import Module, late_sensors, left_out, plain_xml, render, sentence

_RECOMPUTE = {
    "set_const": {"body_mass", "body_ipos"},
    "set_const_0": {"body_inertia", "body_pos", "site_pos", "dof_armature", "tendon_armature", "qpos0"},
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
    spec, plan = dynamics.spec(), _Plan(dynamics, set(dynamics.writes.names))
    for i, actuator in enumerate(spec.actuators):
        actuator.name = Element("actuator", i, actuator.name).label
    xml, model = plain_xml(spec, "mjlab"), spec.compile()
    if (model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_FREE).any():
        raise InputError(
            "An mjlab entity has at most one free joint, which comes first. "
            "Take the loose objects out of the model and fit again, or export for standalone."
        )
    drives, readings = _drives(plan, model), _readings(plan)
    ground = np.flatnonzero((model.geom_bodyid == 0) & (model.geom_contype | model.geom_conaffinity != 0))
    plan.note(
        "The model brings its own ground, so give the scene no terrain, or move these out of its way",
        [model.geom(g).name or f"geom {g}" for g in ground],
    )
    plan.note(
        "mjlab's entities expect hinges and slides, and its default init_state fails on these ball joints",
        [model.joint(j).name or f"joint {j}" for j in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_BALL)],
    )
    fields = dynamics.writes.fields
    return render(
        "mjlab",
        dynamics,
        xml,
        left_out(dynamics, plan.applied, _reason) + plan.limits + late_sensors(dynamics),
        drives=drives,
        readings=readings,
        fields=sorted(fields),
        recompute=next((level for level, causes in _RECOMPUTE.items() if fields & causes), "none"),
    )


def _reason(name: str) -> str | None:
    if name.startswith("signal."):
        return "The observation terms have only white noise and delay, on joints and plain sensors, so they lack these"
    return None


def _drives(plan: _Plan, model: mujoco.MjModel) -> dict[tuple[str, str], dict[str, dict[str, Any]]]:
    """By transmission and kind of command, and then by target. A setting is a number, or a parameter's name."""
    source, pd = plan.dynamics.catalogue.source, plan.dynamics.pd
    groups: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
    idle, open_loop = [], []
    for i in range(model.nactuator):
        name, kind = actuator_name(source.model, i), _TRANSMISSIONS.get(int(model.actuator_trntype[i]))
        command, joint = _command(model, i), source.driven_joint(i)
        if kind is None or (kind == "site" and command != "effort") or not (joint is None or source.is_scalar(joint)):
            idle.append(name)
            continue
        settings = {"delay": float(source.model.actuator_delay[i])}
        if name in pd and math.isnan(pd[name][0]) and f"actuator.{name}.kp" not in plan.dynamics.manifest.parameters:
            open_loop.append(name)
        elif name in pd:
            command, settings = "pd", settings | {"lag": 0.0, "kp": pd[name][0], "kd": pd[name][1]}
        group = groups.setdefault((kind, command), {})
        if (target := getattr(model, kind)(model.actuator_trnid[i, 0]).name) in group:
            idle.append(name)
            continue
        group[target] = {"actuator": model.actuator(i).name} | {
            prop: f"actuator.{name}.{prop}" if name not in open_loop and plan.take(f"actuator.{name}.{prop}") else value
            for prop, value in settings.items()
        }
    plan.note("mjlab has no target for these actuators, so write their ctrl yourself", idle)
    plan.note("rig.pd states no kp for these, so they take torques and need a PD loop of yours", open_loop)
    return groups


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
    found, late = {}, []
    for term, channels in _columns(plan.dynamics.catalogue.source).items():
        noises = [plan.take(f"signal.{channel}.noise") for channel in channels]
        delays = {name: entry["range"] for c in channels if (entry := plan.take(name := f"signal.{c}.delay"))}
        plan.applied |= {f"signal.{channel}.quantum" for channel in channels}  # the noise includes the rounding
        ends = [end for span in delays.values() for end in span] or [0.0]
        if any(noises) or delays:
            noise = tuple(entry["range"][1] if entry else 0.0 for entry in noises)
            found[term] = {"noise": noise, "delay": (min(ends), max(ends))}
            late += [name for name, span in delays.items() if span[1] > 0]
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
