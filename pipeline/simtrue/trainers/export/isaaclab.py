"""The export for Isaac Lab: its module, and the limits that it states."""

from __future__ import annotations

import mujoco

from simtrue.errors import listed
from simtrue.model.catalogue.writing import Element
from simtrue.names import ParameterName
from simtrue.sim.drives import Drives
from simtrue.sim.effects.chain import restarted
from simtrue.sim.effects.delay import Delay
from simtrue.trainers import Dynamics
from simtrue.trainers.export import isaaclab_drives
from simtrue.trainers.export.isaaclab_plan import Correlation, Plan
from simtrue.trainers.export.module import Module, late_sensors, left_out, plain_xml, render, sentence


def module(dynamics: Dynamics) -> Module:
    if obstacle := isaaclab_drives.obstacle(dynamics):
        dynamics = dynamics.plain_because(obstacle)
    drives = isaaclab_drives.drive_tables(dynamics)
    spec = _with_every_name(dynamics.spec())
    xml = plain_xml(spec, "Isaac Lab")
    plan = Plan(dynamics, spec.compile(), drives)
    correlations = plan.lost_correlations()
    limits = _limits(dynamics, plan, correlations)
    return render(
        "isaaclab",
        dynamics,
        xml,
        limits,
        needs=[Drives, Delay, restarted] if drives else [],
        tables={"drives": drives},
        runs_effects=drives is not None,
        groups=plan.groups.values(),
        terms=plan.terms,
        pairs=correlations,
        com_shifts=plan.com_shifts,
    )


def _with_every_name(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Isaac Lab finds joints and bodies only by name, so those that have none are lent one."""
    for i, joint in enumerate(spec.joints):
        joint.name = Element("joint", i, joint.name).label
    for i, body in enumerate(spec.bodies):
        body.name = Element("body", i, body.name).label
    return spec


def _limits(dynamics: Dynamics, plan: Plan, correlations: list[Correlation]) -> list[str]:
    """What Isaac Lab cannot express, a sentence each."""
    limits = left_out(dynamics, plan.applied | plan.in_actuator, _why_left_out) + late_sensors(dynamics)
    limits += [sentence(why, names) for why, names in plan.notes.items()]
    if plan.terms:
        limits.append(
            "Isaac Lab draws each quantity evenly and on its own, so the ends of the ranges come up more often."
        )
    if correlations:
        pairs = [f"{first} with {second} ({correlation:+.2f})" for first, second, correlation in correlations]
        limits.append(f"These strong correlations are lost, and CORRELATED has them all: {listed(pairs)}.")
    return limits


def _why_left_out(name: str) -> str | None:
    """None where the reason is the same as for every trainer."""
    parameter = ParameterName(name)
    if parameter.kind == "actuator":
        return "The actuator settings have no place for these, so put them on the actions"
    if parameter.is_signal or parameter.is_custom:
        return None
    return "No term draws these, so check that their values in model.xml survive the conversion to USD"
