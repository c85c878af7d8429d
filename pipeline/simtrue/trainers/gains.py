"""The gains that a robot's servos were given. A policy is deployed with these; the fit tells what they came to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from simtrue.arrays import Values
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


class Retuning:
    """The parameters of the same robot under other gains. A fitted error of a gain stays the same share of it."""

    def __init__(
        self, source: Source, logged: Mapping[str, Gains], deployed: Mapping[str, tuple[float, float]]
    ) -> None:
        """Both are by joint."""
        self._source = source
        self._changes = {joint: (logged[joint], kp, kd) for joint, (kp, kd) in deployed.items()}

    def applied(self, values: Values) -> Values:
        """A parameter that `values` lacks is taken as the source model has it."""
        changed = dict(values)
        zeros = np.zeros_like(next(iter(values.values())), float)
        for joint, (old, kp, kd) in self._changes.items():
            name = ParameterName.of("actuator", actuator_name(self._source.model, old.actuator), "kp")
            gearing = 1.0 if old.actuator in self._source.pd else self._source.gear(old.actuator) ** 2
            changed[name] = zeros + values.get(name, old.kp / gearing) * kp / old.kp
            if old.kd_is_damping:
                damping = ParameterName.of("joint", joint, "damping")
                added = values.get(name.sibling("strength"), 1.0) * (kd - old.kd)
                changed[damping] = np.maximum(zeros + values.get(damping, old.kd) + added, 0.0)
            else:
                fitted = zeros + values.get(name.sibling("kd"), old.kd / gearing)
                changed[name.sibling("kd")] = fitted * kd / old.kd if old.kd else fitted + kd / gearing
        return changed
