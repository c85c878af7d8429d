"""The model's floating base."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.model.source import Source


def floating_base(source: Source) -> int | None:
    """The free body whose joints the actuators drive. A loose object is none, nor is a drone."""
    model = source.model
    bodies = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    bodies = bodies[np.isin(bodies, model.body_rootid[model.jnt_bodyid[list(source.sole_actuators)]])]
    return int(bodies[0]) if len(bodies) else None


def free_channels(source: Source, body: int | None) -> list[str]:
    """Those of the body's free joint, as x y z, qw qx qy qz, vx vy vz, wx wy wz. A joint without a name has none."""
    model = source.model
    joints = np.flatnonzero((model.jnt_bodyid == body) & (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE))
    of_state = (channel for channel in source.channels.values() if channel.field in ("qpos", "qvel"))
    return [channel.name for channel in of_state if channel.owner in joints]


def site_sensors(source: Source, kind: str) -> dict[int, list[str]]:
    """By site, the channels of its sensor of this kind, such as `gyro`. One that reads in a moving frame is none."""
    model = source.model
    is_wanted = model.sensor_type == getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}")
    is_wanted &= (model.sensor_objtype == mujoco.mjtObj.mjOBJ_SITE) & (model.sensor_refid < 0)
    found: dict[int, list[str]] = {}
    for sensor in np.flatnonzero(is_wanted):
        channels = [name for name, c in source.channels.items() if c.field == "sensordata" and c.owner == sensor]
        if channels:
            found.setdefault(int(model.sensor_objid[sensor]), channels)
    return found
