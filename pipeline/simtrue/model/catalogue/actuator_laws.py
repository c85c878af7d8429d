"""The writers of actuators: force = strength × clip(law) + offset.

MuJoCo's affine actuator computes clip(gain × ctrl + constant + spring × length + damper × speed). The strength
therefore scales all four coefficients and the limits, and the offset moves the constant and the limits.
"""

from typing import Any, NamedTuple

import numpy as np

from simtrue.arrays import Values
from simtrue.model.catalogue.writing import Element, Target

NO_LAG = 1e-9
"""Stands for a time constant of 0, which MuJoCo divides by."""


class AffineLaw(NamedTuple):
    gain: Any
    constant: Any
    spring: Any
    damper: Any


class ForceLimits(NamedTuple):
    own: list[float] | None
    """The actuator's, if it has any."""
    joint: Element | None
    """Its joint, if that limits the force too."""
    at_joint: list[float]
    gear: float


def write_servo(target: Target, given: Values, actuator: Element, law: AffineLaw, limits: ForceLimits) -> None:
    """A position servo, a velocity servo or a plain motor. A servo's gain follows its kp or kd, so it still tracks."""
    _write_lag(target, given, actuator)
    if not set(given) - {"delay", "lag"}:
        return
    kp = given.get("kp", -law.spring)
    kd = given.get("kd", -law.damper)
    if law.spring:
        gain = law.gain * (kp / -law.spring)
    elif law.damper and law.gain == -law.damper:
        gain = law.gain * (kd / -law.damper)
    else:
        gain = law.gain
    _write_affine(target, given, actuator, AffineLaw(gain, law.constant, -kp, -kd))
    write_force_limits(target, given, actuator, limits)


def write_pd_motor(
    target: Target, given: Values, actuator: Element, law: AffineLaw, limits: ForceLimits, kp: float, kd: float
) -> None:
    """A motor with its PD loop's feedback built in, which MuJoCo can integrate implicitly.

    Its `ctrl` is the rest of the loop, `PdLoop.feedforward`, at the joint. A kp of NaN comes from the logs later.
    """
    _write_lag(target, given, actuator)
    spring = -law.gain * np.nan_to_num(given.get("kp", kp)) / limits.gear**2
    damper = -law.gain * given.get("kd", kd) / limits.gear**2
    _write_affine(target, given, actuator, AffineLaw(law.gain / limits.gear, law.constant, spring, damper))
    write_force_limits(target, given, actuator, limits)


def write_force_limits(target: Target, given: Values, actuator: Element, limits: ForceLimits) -> None:
    strength = given.get("strength", 1.0)
    offset = given.get("offset", 0.0)
    for side, limit in enumerate(limits.own or ()):
        target.set("actuator_forcerange", actuator, (0, side), strength * limit + offset)
    if limits.joint is not None and ("strength" in given or "offset" in given):
        for side, limit in enumerate(limits.at_joint):
            target.set("jnt_actfrcrange", limits.joint, (0, side), strength * limit + limits.gear * offset)


def _write_lag(target: Target, given: Values, actuator: Element) -> None:
    """`delay` has no such place: it is left to whoever sends the commands, since MuJoCo's is at least one step."""
    if "lag" in given:
        target.set("actuator_dynprm", actuator, (0, 0), np.maximum(given["lag"], NO_LAG))


def _write_affine(target: Target, given: Values, actuator: Element, law: AffineLaw) -> None:
    strength = given.get("strength", 1.0)
    target.set("actuator_gainprm", actuator, (0, 0), strength * law.gain)
    target.set("actuator_biasprm", actuator, (0, 0), strength * law.constant + given.get("offset", 0.0))
    # Adding 0 turns -0 into 0, which the XML would otherwise show.
    target.set("actuator_biasprm", actuator, (0, 1), strength * law.spring + 0.0)
    target.set("actuator_biasprm", actuator, (0, 2), strength * law.damper + 0.0)
