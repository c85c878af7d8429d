"""How hard each actuator pushed in the logs. That tells what size of friction or armature could matter."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source

_SAMPLES = 2000
"""Of one segment. Only an order of magnitude is wanted."""


def implied_forces(source: Source, channels: Sequence[str], segments: Sequence[Segment]) -> dict[str, float]:
    """By actuator, the RMS of its force before the gear. One whose force the logs do not tell is left out."""
    forces = {}
    for i in range(source.model.nactuator):
        samples = np.concatenate([[], *(_forces(source, i, channels, segment) for segment in segments)])
        samples = np.minimum(np.abs(samples[np.isfinite(samples)]), source.force_limit(i))
        if samples.any():
            forces[actuator_name(source.model, i)] = float(np.sqrt(np.mean(samples**2)))
    return forces


def _forces(source: Source, i: int, channels: Sequence[str], segment: Segment) -> Array:
    """The logged force; or a motor's gain × command; or a position servo's kp × (target - position)."""
    model = source.model
    name = actuator_name(model, i)
    rows = slice(None, None, 1 + len(segment.time) // _SAMPLES)
    if f"force.{name}" in channels:
        return segment.measured[rows, channels.index(f"force.{name}")]

    command = segment.commands.get(f"ctrl.{name}")
    if command is None:
        return np.empty(0)
    sent = command.held_at(segment.time[rows])
    gain = model.actuator_gainprm[i, 0]
    if i not in source.pd and source.is_motor(i):
        return np.asarray(gain * sent)

    joint = source.servo_joint(i)
    position = "" if joint is None else f"qpos.{model.joint(joint).name}"
    if position not in channels:
        return np.empty(0)
    positions = segment.measured[rows, channels.index(position)]
    if i in source.pd:
        logged_kp = segment.commands.get(f"ctrl.{name}.kp")
        kp = source.pd[i][0] if logged_kp is None else logged_kp.held_at(segment.time[rows])
        return np.asarray(kp * (sent - positions) / source.gear(i))
    if model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_DCMOTOR:
        return np.empty(0)
    return np.asarray(-model.actuator_biasprm[i, 1] * (sent - source.gear(i) * positions))
