"""The gains that a robot's servos were given. A policy is deployed with these; the fit tells what they came to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from simtrue.model.catalogue.actuator import affine_law, is_affine
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.names import ParameterName


class Gains(NamedTuple):
    """At the joint."""

    actuator: int
    kp: float
    kd: float
    kd_is_damping: bool
    """A servo with no kd of its own has it as its joint's damping, as in MuJoCo Playground's models."""


def commanded_gains(source: Source, parameters: Mapping[str, Mapping[str, Any]]) -> dict[str, Gains]:
    """By joint. They are those of the source model or of `rig.pd`; a kp that neither states is the fitted one."""
    model = source.model
    found = {}
    for i in range(model.nactuator):
        joint = source.servo_joint(i)
        if joint is None or not is_affine(model, i):
            continue
        law = affine_law(model, i)
        kp, kd = source.pd.get(i, (-law.spring * source.gear(i) ** 2, -law.damper * source.gear(i) ** 2))
        if math.isnan(kp):
            kp = parameters.get(ParameterName.of("actuator", actuator_name(model, i), "kp"), {}).get("value", kp)
        kd_is_damping = not kd and i not in source.pd
        if kd_is_damping:
            kd = model.dof_damping[model.jnt_dofadr[joint]]
        if not math.isnan(kp):
            found[model.joint(joint).name] = Gains(i, float(kp), float(kd), kd_is_damping)
    return found
