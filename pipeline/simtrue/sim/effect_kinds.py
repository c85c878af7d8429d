"""The optional effects' parameters, as kinds in the catalogue."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection

import mujoco

from simtrue.model.catalogue import KINDS, Catalogue
from simtrue.model.catalogue.actuator import Actuator
from simtrue.model.catalogue.base import COEFFICIENT_REACH, Kind, Property, spelt_out
from simtrue.model.catalogue.joint import Joint, dry_friction_size, typical_force, typical_travel
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.sim.effects import optional_effects
from simtrue.sim.effects.base import MOTOR, Effect, Quantity, Sizes
from simtrue.sim.motors import has_plain_law

_PEAK_TO_RMS = 2.5
"""Of a motor's torque. A sum of a few sines has about that."""
_USUAL_RATE = 6.0
"""1/s. Without logs, a joint is taken to cover its typical travel this fast."""
_LEAST_MOTION = 0.1
"""A joint that hardly moves in the logs is taken to move this share of what is typical."""


class EffectKind(Kind):
    """An effect's parameters. Hinges and slides have them, or the actuators that are alone on such a joint."""

    in_mjcf = False
    opt_in = True

    def __init__(self, effect: Effect) -> None:
        self.effect = effect
        self.name = effect.kind

    def elements(self, source: Source) -> dict[str, int]:
        owners = Actuator() if self.name == "actuator" else Joint()
        return {name: i for name, i in owners.elements(source).items() if not self._obstacle(source, i)}

    def joint_of(self, source: Source, i: int) -> int:
        """The joint on which the effect of this element acts."""
        joint = source.driven_joint(i) if self.name == "actuator" else i
        assert joint is not None
        return joint

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        joint = self.joint_of(source, i)
        linear = source.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
        sizes = sizes_of(source, joint)
        return {prop: _property(quantity, sizes, linear) for prop, quantity in self.effect.parameters.items()}

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        return self._obstacle(source, i) if prop in self.effect.parameters else None

    def bodies(self, source: Source, i: int) -> list[int]:
        return [int(source.model.jnt_bodyid[self.joint_of(source, i)])]

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        if self.effect.estimated:  # a gear sets the armature, which MuJoCo's short cut for simple bodies would ignore
            spec.bodies[self.bodies(source, i)[0]].simple = False

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        return dict.fromkeys(given, "MJCF has no place for this effect")

    def _obstacle(self, source: Source, i: int) -> str | None:
        joint = source.driven_joint(i) if self.name == "actuator" else i
        if joint is None or not source.is_scalar(joint):
            return "that effect needs a hinge or a slide"
        if self.name == "actuator" and source.sole_actuators.get(joint) != i:
            return "that effect needs an actuator that has one command, and is alone on its joint"
        if not self.effect.needs_servo:
            is_motor = has_plain_law(source, i) and source.servo_joint(i) is None
            return None if is_motor else "that effect needs a motor that is no position servo; a servo has dead_band"
        if self.effect.order < MOTOR and not (has_plain_law(source, i) and source.servo_joint(i) is not None):
            return "that effect needs a position servo or a motor under rig.pd; a pid or dcmotor has its own slewmax"
        return None


def _property(quantity: Quantity, sizes: Sizes, linear: bool) -> Property:
    typical = quantity.typical(sizes)
    reach = COEFFICIENT_REACH * typical
    return Property(
        unit=spelt_out(quantity.unit, linear),
        nominal=quantity.nominal * typical,
        typical=typical,
        bounds=(-reach if quantity.signed else 0.0, reach),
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
    return Sizes(dry_friction_size(max(force, torque)), torque, speed, travel, command=torque / (gain or 1.0))


@functools.cache
def all_kinds() -> tuple[Kind, ...]:
    return (*KINDS, *map(EffectKind, optional_effects()))


def catalogue_of(source: Source) -> Catalogue:
    """All that can be simulated: the model's own parameters, and the effects'."""
    return Catalogue(source, all_kinds())


def is_effect(catalogue: Catalogue, name: str) -> bool:
    """Whether it is a parameter that no model can hold, and `Drives` must run."""
    return name in catalogue.entries and isinstance(catalogue.entries[name].kind, EffectKind)


def is_random(catalogue: Catalogue, name: str) -> bool:
    """Whether it is a parameter of a random effect, which no fit can see."""
    kind = catalogue.entries[name].kind if name in catalogue.entries else None
    return isinstance(kind, EffectKind) and kind.effect.is_random
