"""The optional effects' parameters, as kinds in the catalogue."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection

import mujoco
import numpy as np

from simtrue.model.catalogue import KINDS, Catalogue
from simtrue.model.catalogue.actuator import Actuator, affine_law, has_plain_law
from simtrue.model.catalogue.base import COEFFICIENT_REACH, Kind, Property, spelt_out
from simtrue.model.catalogue.body import Body
from simtrue.model.catalogue.joint import Joint, dry_friction_size, typical_force, typical_travel
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.model.transmissions import (
    carrier,
    drives_site,
    drives_tendon,
    full_command,
    gear_of,
    is_free,
    is_rotor,
    is_steerable,
    joint_gears,
)
from simtrue.sim.effects import optional_effects
from simtrue.sim.effects.base import MOTOR, Effect, Quantity, Sizes
from simtrue.sim.motors import torque_per_effort

_PEAK_TO_RMS = 2.5
"""Of a motor's torque. A sum of a few sines has about that."""
_USUAL_RATE = 6.0
"""1/s. Without logs, a joint is taken to cover its typical travel this fast."""
_LEAST_MOTION = 0.1
"""A joint that hardly moves in the logs is taken to move this share of what is typical."""
_USUAL_PERIOD = 1 / 30
"""Seconds between two commands, without logs. It is LeRobot's."""
_USUAL_ERROR = 0.2
"""Of a joint's travel: how far a servo whose gain is not stated falls behind."""
_GUST = 0.2
"""m/s². A free body's random force typically gives it this acceleration."""


class EffectKind(Kind):
    """An effect's parameters. Hinges and slides have them, or free bodies, or actuators."""

    in_mjcf = False
    opt_in = True

    def __init__(self, effect: Effect) -> None:
        self.effect = effect
        self.name = effect.kind
        self._owners: Kind = {"joint": Joint, "actuator": Actuator, "body": Body}[effect.kind]()

    def elements(self, source: Source) -> dict[str, int]:
        return {name: i for name, i in self._owners.elements(source).items() if not self._obstacle(source, i)}

    def joint_of(self, source: Source, i: int) -> int | None:
        """The joint on which the effect of this element acts; None for a body, a site or a tendon."""
        if self.name == "body":
            return None
        return source.driven_joint(i) if self.name == "actuator" else i

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        joint = self.joint_of(source, i)
        linear = joint is None or source.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
        sizes = self._sizes(source, i) if joint is None else sizes_of(source, joint)
        possible = (each for each in self.effect.parameters.items() if not _lacks_axis(source, i, each[0]))
        return {prop: _property(quantity, sizes, linear) for prop, quantity in possible}

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        if prop not in self.effect.parameters:
            return None
        if _lacks_axis(source, i, prop):
            return "that needs a motor on a site of a free body, with a torque in its gear"
        return self._obstacle(source, i)

    def bodies(self, source: Source, i: int) -> list[int] | None:
        joint = self.joint_of(source, i)
        return self._owners.bodies(source, i) if joint is None else [int(source.model.jnt_bodyid[joint])]

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        if self.effect.is_gear:  # a gear sets the armature, which MuJoCo's short cut for simple bodies would ignore
            spec.bodies[source.model.jnt_bodyid[self.joint_of(source, i)]].simple = False

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        return dict.fromkeys(given, "MJCF has no place for this effect")

    def _sizes(self, source: Source, i: int) -> Sizes:
        """Of an element whose effect acts on no joint."""
        if self.name == "body":
            return body_sizes(source, i)
        return _rotor_sizes(source, i) if self.effect.needs_rotor else _actuator_sizes(source, i)

    def _obstacle(self, source: Source, i: int) -> str | None:
        if self.name == "body":
            return None if is_free(source, i) else "that effect needs a body with a free joint"
        if self.effect.needs_rotor:
            return None if is_rotor(source, i) else "that effect needs a motor on a site"
        if self.name == "actuator" and (drives_site(source, i) or drives_tendon(source, i)):
            return self._obstacle_off_joint(source, i)
        joint = self.joint_of(source, i)
        if joint is None or not source.is_scalar(joint):
            return "that effect needs a hinge or a slide"
        if self.name == "actuator" and source.sole_actuators.get(joint) != i:
            return "that effect needs an actuator that has one command, and is alone on its joint"
        if not self.effect.needs_servo:
            is_motor = has_plain_law(source, i) and source.servo_joint(i) is None
            return None if is_motor else "that effect needs a motor that is no position servo; a servo has dead_band"
        is_of_servo = self.effect.order < MOTOR or self.effect.shapes_servo
        if is_of_servo and not (has_plain_law(source, i) and source.servo_joint(i) is not None):
            return "that effect needs a position servo or a motor under rig.pd; a pid or dcmotor has its own settings"
        return None

    def _obstacle_off_joint(self, source: Source, i: int) -> str | None:
        shapes_command = self.effect.order < MOTOR
        if self.effect.estimated or (shapes_command and self.effect.needs_servo):
            return "that effect needs a hinge or a slide"
        if not is_steerable(source, i):
            return "on a site or a tendon, that effect needs a plain motor or servo"
        if shapes_command and affine_law(source.model, i).spring:
            return "that effect needs a motor that is no position servo"
        return None


def _lacks_axis(source: Source, i: int, prop: str) -> bool:
    """Whether it is a rotor's inertia, and there is nothing for its reaction to turn, or no axis to turn it about."""
    return prop == "rotor_inertia" and (carrier(source, i) is None or not gear_of(source, i)[3:].any())


def _property(quantity: Quantity, sizes: Sizes, linear: bool) -> Property:
    typical = quantity.typical(sizes)
    reach = COEFFICIENT_REACH * typical
    return Property(
        unit=spelt_out(quantity.unit, linear),
        nominal=quantity.nominal * typical,
        typical=typical,
        bounds=quantity.bounds or (-reach if quantity.signed else 0.0, reach),
        limits=(-math.inf if quantity.signed else 0.0, math.inf),
        starts=tuple(start * typical for start in quantity.starts),
        binds_at=0.0 if quantity.is_limit else None,
        has_many_minima=quantity.has_many_minima,
        confines=quantity.confines,
    )


@functools.lru_cache(maxsize=256)
def sizes_of(source: Source, joint: int) -> Sizes:
    model = source.model
    linear = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
    force = typical_force(source, float(model.dof_M0[model.jnt_dofadr[joint]]), linear, joint)
    actuator = source.sole_actuators.get(joint)
    logged = None if actuator is None else source.forces.get(actuator_name(model, actuator))
    torque = force if actuator is None or not logged else _PEAK_TO_RMS * logged * abs(source.gear(actuator))

    _, travel = typical_travel(source, linear)
    speed = _USUAL_RATE * travel
    if motion := source.motions.get(model.joint(joint).name):
        speed = max(motion.speed, _LEAST_MOTION * speed)
        travel = max((motion.high - motion.low) / 2, _LEAST_MOTION * travel)
    gain = 0.0 if actuator is None else abs(source.gear(actuator) * float(model.actuator_gainprm[actuator, 0]))
    sizes = Sizes(dry_friction_size(max(force, torque)), torque, speed, travel, command=torque / (gain or 1.0))
    if actuator is None or not has_plain_law(source, actuator) or source.servo_joint(actuator) is None:
        return sizes
    per_kp = torque_per_effort(source, actuator)
    kp = source.pd[actuator][0] if actuator in source.pd else -affine_law(model, actuator).spring
    error = torque / (per_kp * kp) if kp > 0 else _USUAL_ERROR * travel
    period = source.command_periods.get(actuator_name(model, actuator), _USUAL_PERIOD)
    return sizes._replace(kp=torque / (per_kp * error), error=error, period=period)


def body_sizes(source: Source, body: int) -> Sizes:
    """Of a free body. `friction` and `torque` are a random force and torque, and `travel` is the robot's size."""
    mass = float(source.model.body_subtreemass[body])
    force = _GUST * mass
    return Sizes(force, force * source.size, _USUAL_RATE * source.size, source.size, mass=mass)


def _rotor_sizes(source: Source, i: int) -> Sizes:
    """`torque` is the rotor's drag torque at its full command."""
    force = abs(source.model.actuator_gainprm[i, 0]) * full_command(source, i)
    torque = float(force * np.linalg.norm(gear_of(source, i)[3:]))
    return _actuator_sizes(source, i)._replace(torque=torque, voltage=source.voltage or 1.0)


def _actuator_sizes(source: Source, i: int) -> Sizes:
    """Of one on a site or a tendon, in its own force and length."""
    gain = float(abs(source.model.actuator_gainprm[i, 0]))
    logged = source.forces.get(actuator_name(source.model, i), math.inf)
    force = min(_PEAK_TO_RMS * logged, source.force_limit(i))
    if not 0 < force < math.inf:
        force = gain
    travel = float(np.linalg.norm(gear_of(source, i))) * source.size or source.size
    speed = _USUAL_RATE * travel
    if gears := joint_gears(source, i):
        travel = max(abs(gear) * sizes_of(source, joint).travel for joint, gear in gears.items())
        speed = max(abs(gear) * sizes_of(source, joint).speed for joint, gear in gears.items())
    return Sizes(dry_friction_size(force), force, speed, travel, command=force / gain)


@functools.cache
def all_kinds() -> tuple[Kind, ...]:
    return (*KINDS, *map(EffectKind, optional_effects()))


def catalogue_of(source: Source) -> Catalogue:
    """All that can be simulated: the model's own parameters, and the effects'."""
    return Catalogue(source, all_kinds())


def is_effect(catalogue: Catalogue, name: str) -> bool:
    """Whether it is a parameter that no model can hold, and `Drives` or `OffJoint` must run."""
    return name in catalogue.entries and isinstance(catalogue.entries[name].kind, EffectKind)


def is_random(catalogue: Catalogue, name: str) -> bool:
    """Whether it is a parameter of a random effect, which no fit can see."""
    kind = catalogue.entries[name].kind if name in catalogue.entries else None
    return isinstance(kind, EffectKind) and kind.effect.is_random
