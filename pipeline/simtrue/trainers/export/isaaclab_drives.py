"""The effects in Isaac Lab: one explicit actuator, which computes its joints' whole torque and their dry friction."""

from __future__ import annotations

from typing import NamedTuple

from simtrue.errors import listed
from simtrue.model.catalogue.actuator import has_plain_law
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.sim.drives import Wiring
from simtrue.sim.effects.chain import Setting
from simtrue.sim.effects.explicit_friction import ExplicitFriction
from simtrue.sim.layout import command_per_position
from simtrue.sim.wiring import wire
from simtrue.trainers import Dynamics


class DriveTables(NamedTuple):
    """Each list has an entry per joint of the wiring."""

    joints: list[str]
    wiring: Wiring
    commands: dict[str, list[Setting]]
    """`delay`; `is_loop`; and the command per unit of Isaac Lab's position target, and of its effort target."""
    longest_delay: float


def obstacle(dynamics: Dynamics) -> str:
    """Why Isaac Lab cannot run this robot's effects; empty if it can."""
    wiring = dynamics.effects
    if dynamics.layout.off_joint:
        on_joints = {name for link in wiring.links for row in link.settings.values() for name in row} if wiring else ()
        others = listed(name for name in dynamics.effect_names if name not in on_joints)
        return f"an actuator of Isaac Lab acts only on joints, and cannot run {others}"
    if wiring is None:
        return ""
    if wiring.geared:
        return "a gear changes its joint's armature at every step, which an actuator of Isaac Lab cannot"
    source = dynamics.drive_catalogue.source
    driven = {source.driven_joint(i) for i in range(source.model.nactuator)}
    opaque = [joint for joint in wiring.joints if joint in driven and not _is_servo_or_motor(source, joint)]
    if opaque:
        return f"{listed(source.model.joint(joint).name for joint in opaque)} has no single position servo or motor"
    return ""


def _is_servo_or_motor(source: Source, joint: int) -> bool:
    i = source.sole_actuators.get(joint)
    if i is None or not has_plain_law(source, i):
        return False
    return source.servo_joint(i) is not None or not source.model.actuator_biasprm[i, 1:3].any()


def drive_tables(dynamics: Dynamics) -> DriveTables | None:
    if dynamics.effects is None:
        return None
    catalogue = dynamics.drive_catalogue
    source = catalogue.source
    model = source.model
    names = list(dynamics.manifest.parameters)
    wiring = wire(catalogue, names, dynamics.structure.residuals, dynamics.effects.joints, last=ExplicitFriction())
    assert wiring is not None

    commands: dict[str, list[Setting]] = {"delay": [], "is_loop": [], "per_position": [], "per_effort": []}
    for i in map(source.sole_actuators.get, wiring.joints):
        row: list[Setting] = [0.0] * len(commands)
        if i is not None:
            delay = str(ParameterName.of("actuator", actuator_name(model, i), "delay"))
            per_position = command_per_position(source, i)
            per_effort = 0.0 if per_position else 1 / (source.gear(i) * float(model.actuator_gainprm[i, 0]))
            row = [
                delay if delay in names else float(model.actuator_delay[i]),
                i in source.pd,
                per_position,
                per_effort,
            ]
        for column, setting in zip(commands.values(), row, strict=True):
            column.append(setting)
    joints = [model.joint(joint).name for joint in wiring.joints]
    return DriveTables(joints, wiring, commands, dynamics.layout.longest_delay)


def applied_by(tables: DriveTables) -> set[str]:
    """The parameters that the actuator draws and applies. The armature is the simulator's, so a term draws that."""
    wiring = tables.wiring
    of_motors = (row for prop, row in wiring.motors.items() if prop != "armature")
    of_effects = (link.settings[prop] for link in wiring.links for prop in link.effect.parameters)
    rows = [*of_motors, *of_effects, tables.commands["delay"]]
    return {setting for row in rows for setting in row if isinstance(setting, str)}
