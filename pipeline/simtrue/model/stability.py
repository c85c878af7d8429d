"""The lightest joint that the model can step.

Euler's method takes a servo's kd explicitly, and models made for a GPU take the joints' damping so too. A joint with
such a damping b and the inertia I diverges unless I > b dt / 2. An armature that slow logs hardly tell could otherwise
go down to 0.
"""

from __future__ import annotations

from collections.abc import Mapping

import mujoco
import numpy as np

from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.model.structure import damps_implicitly
from simtrue.names import ParameterName

_MARGIN = 1.25
"""For other poses and masses, and for neighbouring joints that are near their limit too."""


def least_armature(source: Source, joint_name: str, values: Mapping[str, float]) -> float:
    """`values` replace the model's damping, and its motor's kd and strength."""
    model = source.model
    joint = model.joint(joint_name).id
    dof = model.jnt_dofadr[joint]
    damping = 0.0
    if not damps_implicitly(model.opt):
        damping += values.get(ParameterName.of("joint", joint_name, "damping"), model.dof_damping[dof])
    motor = source.sole_actuators.get(joint)
    if motor is not None and model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        name = ParameterName.of("actuator", actuator_name(model, motor), "kd")
        kd = values.get(name, source.pd[motor][1] if motor in source.pd else -model.actuator_biasprm[motor, 2])
        gear = 1.0 if motor in source.pd else source.gear(motor)
        damping += values.get(name.sibling("strength"), 1.0) * np.nan_to_num(kd) * gear**2
    of_links = 1 / model.dof_invweight0[dof] - model.dof_armature[dof]
    return float(_MARGIN * damping * model.opt.timestep / 2 - of_links)
