"""Questions about channels and their joints that several checks of a log ask."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.model.channels import Channel
from simtrue.model.source import Source

_COARSEST_ANGLE_COUNT = 0.01
"""Radians. The coarsest encoders of servos have 10 bits to a turn, which is 0.006 rad."""
_COARSEST_LENGTH_COUNT = 0.001
"""Metres."""


def is_main_command(channel: Channel) -> bool:
    """Whether it is a command that must be logged, unlike a feed-forward input or a gain."""
    return channel.field == "ctrl" and not channel.optional


def coarsest_count(channel: Channel) -> float:
    """The largest step that the position sensor behind a position or a velocity may have, in rad or m."""
    return _COARSEST_ANGLE_COUNT if channel.unit.startswith("rad") else _COARSEST_LENGTH_COUNT


def joint_at(model: mujoco.MjModel, qpos_address: int) -> int:
    """The joint that an entry of `qpos` belongs to."""
    return int(np.searchsorted(model.jnt_qposadr, qpos_address, side="right")) - 1


def is_hinge(model: mujoco.MjModel, joint: int) -> bool:
    return bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE)


def travel_of(source: Source, joint: int) -> float:
    """Between its stops; infinite if it has none."""
    return float(np.ptp(source.model.jnt_range[joint])) if source.model.jnt_limited[joint] else np.inf
