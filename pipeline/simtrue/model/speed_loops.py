"""Motors that ran under a speed loop, as velocity servos. A URDF cannot say that of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import mujoco
import numpy as np

from simtrue import patterns
from simtrue.errors import InputError, listed
from simtrue.findings import Finding
from simtrue.model.bundle import Bundle
from simtrue.model.channels import actuator_name
from simtrue.model.rig import check_all_match, is_plain_joint_motor
from simtrue.model.source import Source
from simtrue.settings.schema import SpeedLoop

_BANDWIDTH = 100.0
"""Rad/s, with the model's inertia alone. It is high, since a fit can slow a loop by armature but cannot speed it up."""


def with_speed_loops(bundle: Bundle, loops: Mapping[str, SpeedLoop]) -> Bundle:
    """The joint's torque is kd (u − v), within the motor's limits. A velocity servo only takes the new kd."""
    if not loops:
        return bundle
    spec = bundle.spec()
    source = Source(spec.compile())
    model = source.model
    names = [actuator_name(model, i) for i in range(model.nactuator)]
    check_all_match(list(loops), names, "speed_loops", "actuator")
    for i, (name, actuator) in enumerate(zip(names, spec.actuators, strict=True)):
        pattern = patterns.winner(loops, name, "params.yaml, speed_loops")
        if pattern is None:
            continue
        if source.is_speed_servo(i) and loops[pattern].kd is None:
            continue
        if not source.is_speed_servo(i) and not is_plain_joint_motor(model, i):
            raise InputError(
                f"params.yaml, speed_loops: '{name}' is not a plain motor on a hinge or slide joint. "
                "Name only the torque motors; a servo has its own law."
            )
        inertia = model.dof_M0[model.jnt_dofadr[source.driven_joint(i)]]
        kd = loops[pattern].kd or float(f"{inertia * _BANDWIDTH:.2g}")
        if np.isfinite(limit := source.force_limit(i)):
            actuator.forcelimited, actuator.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, [-limit, limit]
        actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        actuator.gainprm[0] = kd / source.gear(i)
        actuator.biasprm[2] = -kd / source.gear(i) ** 2
    if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:  # which is unstable under a stiff loop
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.compile()
    return replace(bundle, xml=spec.to_xml())


def guessed_gains(loops: Mapping[str, SpeedLoop]) -> list[Finding]:
    unknown = tuple(pattern for pattern, loop in loops.items() if loop.kd is None)
    message = (
        f"The commands of {listed(unknown)} are speed targets, for a loop whose gain is guessed. The motion tells "
        "armature, damping and friction only in proportion to it, so they may all be off by one factor, and so may "
        "the answer to a load. Give each its kd under speed_loops in params.yaml, in N m s/rad at the joint."
    )
    return [Finding("speed_gain_guessed", unknown, message)] if unknown else []
