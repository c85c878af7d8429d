"""Arms that are not MuJoCo's, each with one effect. The plant is that of tests/support/own_plant.py."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.random import Generator

import own_plant
from fresh.case import Case, constant
from planar_arm import STEP, Arm, Joint, simulate

SECONDS = 6.0
MODES = ("unlisted", "listed", "auto")


class Plant(own_plant.Case):
    def readings(self, arm: Arm, step: float) -> np.ndarray:
        """The positions of all joints without noise, and then their speeds if those are logged."""
        motion = simulate(arm, self.commands, self.period, step)
        if self.logs_speed:
            return np.hstack([motion.qpos, motion.qvel])
        return motion.qpos


class SmallServo(Plant):
    """A light arm under position control, of the size that hobby servos move."""

    def _link(self, scale: float) -> Joint:
        return super()._link(0.3 * scale)

    def _fit_drive(self, j: int) -> None:
        self.servo = True
        super()._fit_drive(j)


def _geared_servo(plant: Plant) -> set[str]:
    """Load friction and back-EMF together. The latter differs from damping only in the load that it takes away."""
    cause = own_plant.FAULTS["load_friction"](plant)
    own_plant.FAULTS["back_emf"](plant)
    return cause


def _two_stops(plant: Plant) -> set[str]:
    """Rubber bumpers on both sides. The model has its stops well beyond the motion."""
    positions = plant.sound_motion.qpos[:, plant.index]
    low = float(positions.min()) * plant.size("share of the lowest", 0.5, 0.8)
    high = float(positions.max()) * plant.size("share of the highest", 0.5, 0.8)
    inertia = plant.joint.armature + plant.joint.inertia_at_hinge
    rate = 500.0

    def load(q: float, v: float) -> float:
        if q > high:
            return min(0.0, -inertia * rate * (rate * (q - high) + v))
        if q < low:
            return max(0.0, -inertia * rate * (rate * (q - low) + v))
        return 0.0

    plant.joint.load = load
    plant.stops = {plant.name: 2 * float(np.abs(positions).max())}
    return plant.has("joint", range_low=low, range_high=high)


def _wrong_mass(plant: Plant) -> set[str]:
    cause = own_plant.FAULTS["wrong_mass"](plant)
    plant.effect[f"body.{plant.body}.mass"] = plant.joint.mass
    return cause


_SHARED = ("backlash_motor", "backlash_link", "elastic_motor", "elastic_link", "dead_band", "torque_speed_limit")
_SHARED += ("load_friction", "stribeck", "hard_stop", "slew_limit")
EFFECTS: dict[str, Callable[[Plant], set[str]]] = {name: own_plant.FAULTS[name] for name in _SHARED}
EFFECTS |= {"two_stops": _two_stops, "geared_servo": _geared_servo, "wrong_mass": _wrong_mass}


def hidden_effect(random: Generator, effect: str, mode: str) -> Case:
    """`mode` is one of `MODES`. The effect `own_plant.CONTROL` hides nothing."""
    plant, cause, log = _drawn(effect, int(random.integers(2**32)))
    model = own_plant.mjcf(plant.guess, plant.timestep, plant.integrator, plant.stops)
    case = Case(model, {"run": log}, {"parameters": plant.parameters}, constant(plant.truth | plant.effect))

    if mode == "listed":
        case.settings = {"parameters": {name: {} for name in case.truth}, "rig": plant.rig}
        return case
    case.equivalent = plant.equivalent
    if effect == "wrong_mass":
        case.rescaling = _same_as_a_mass(plant)
    case.cause = cause | case.rescaling
    if mode == "auto":
        case.settings = {"auto": True}
        case.must_name_cause = bool(cause)
    else:
        case.is_expressible = False
    return case


@lru_cache(maxsize=1)
def _drawn(effect: str, seed: int) -> tuple[Plant, set[str], pd.DataFrame]:
    """The first plant from this seed on whose effect shows in its log, with the cause and that log."""
    plant_type = SmallServo if effect == "geared_servo" else Plant
    while True:
        plant = plant_type(effect, seed, SECONDS)
        if effect == own_plant.CONTROL:
            return plant, set(), plant.log()
        sound_arm = copy.deepcopy(plant.arm)
        cause = EFFECTS[effect](plant)
        if _shows_in_log(plant, sound_arm):
            return plant, cause, plant.log()
        seed += 1


def _same_as_a_mass(plant: Plant) -> set[str]:
    """One joint shows only weight and inertia over drive. On two, the same holds of the upper link's share in them."""
    if plant.index > 0:
        return set()
    same = plant.of("body", "com_z", "gravcomp")
    if len(plant.names) == 1:
        same |= plant.of("actuator", "strength", "kp")
    return same


def _shows_in_log(plant: Plant, sound_arm: Arm) -> bool:
    """Whether the effect changes some channel by more than its noise, and by more than 0.3% of its spread.

    What the joint's armature, damping, friction and delay can imitate is taken off first, by linear least squares.
    This uses the plant alone, so every version of simtrue is asked the same.
    """
    step = 5 * STEP
    sound = plant.readings(sound_arm, step)
    joints = len(plant.names)
    noise = np.repeat([np.hypot(plant.noise, plant.quantum / np.sqrt(12)), plant.speed_noise], joints)
    threshold = np.maximum(noise[: sound.shape[1]], 0.003 * sound.std(axis=0))

    sensitivities = []
    for prop in ("armature", "damping", "frictionloss", "delay"):
        arm = copy.deepcopy(sound_arm)
        joint = arm.joints[plant.index]
        value = getattr(joint, prop)
        setattr(joint, prop, value + (2 * step if prop == "delay" else 0.1 * value))
        sensitivities.append(((plant.readings(arm, step) - sound) / threshold).ravel())
    jacobian = np.column_stack(sensitivities)

    change = ((plant.readings(plant.arm, STEP) - sound) / threshold).ravel()
    left = change - jacobian @ np.linalg.lstsq(jacobian, change)[0]
    mean_squares = np.mean(left.reshape(sound.shape) ** 2, axis=0)
    return bool(mean_squares.max() > 1)
