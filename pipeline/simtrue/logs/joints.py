"""Questions about channels and their joints that several checks of a log ask."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.model.channels import Channel


def is_main_command(channel: Channel) -> bool:
    """Whether it is a command that must be logged, unlike a feed-forward input or a gain."""
    return channel.field == "ctrl" and not channel.optional


def joint_at(model: mujoco.MjModel, qpos_address: int) -> int:
    """The joint that an entry of `qpos` belongs to."""
    return int(np.searchsorted(model.jnt_qposadr, qpos_address, side="right")) - 1


def is_hinge(model: mujoco.MjModel, joint: int) -> bool:
    return bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE)
