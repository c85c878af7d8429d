"""Quaternions in the wrong order, and a free joint's velocities in the wrong frame.

The logged pose gives each velocity. Every likely misreading is tried, and one is named if it explains the logged
velocity, and the plain reading does not.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes.cures import entry_of, with_cure
from simtrue.logs.mistakes.grid import STEP, Grid, delayed, known, rate, smoothed

_REACH = 3
"""Points to each side that velocities are smoothed over, against the noise of a differenced pose."""
FEWEST_POINTS = 25
"""Half a second. Less agrees by chance."""
_LEAST_MISMATCH = 0.02
"""As a share of the velocity's power. Delay and noise leave this much, so nothing is sought below it."""
_MOST_MISMATCH = 0.25
"""A misreading that leaves more explains nothing."""
_LEAST_GAIN = 4
"""A misreading must halve the RMS mismatch of each simpler reading."""
_UPRIGHT = np.cos(np.radians(30))
_TOPPLED = np.cos(np.radians(60))
"""Cosines of the tilt. A robot that stands keeps under the first angle, and is on its side beyond the second."""
_TOPPLED_SHARE = 0.25
"""Of the time."""
_FREE_DOFS = 6
_IDENTITY = np.array([1.0, 0.0, 0.0, 0.0])


@dataclass(frozen=True)
class Orientation:
    """A logged quaternion, with the angular velocity that is logged of the same rigid body."""

    channels: list[str]
    spin: list[str]
    """Three channels, or none."""
    mount: Array
    """The rotation from the frame of `spin` to that of the quaternion."""
    free_joint: int | None = None
    """Its id, if `spin` is its `qvel`."""
    stands: bool = False
    """Whether it is the floating base of a jointed robot under gravity, and upright in the model."""


def check(grid: Grid) -> Iterator[Finding]:
    misordered = []
    misframed: dict[str, list[str]] = {}
    for orientation in orientations(grid):
        is_xyzw, is_in_world = _misreading(grid, orientation)
        if is_xyzw:
            misordered.append(orientation.channels)
        if is_in_world:
            misframed.setdefault("angular", []).extend(orientation.spin)
    for position, quaternion, velocity in translations(grid):
        if quaternion and _is_in_body_frame(grid, position, quaternion, velocity, is_xyzw=quaternion in misordered):
            misframed.setdefault("linear", []).extend(velocity)
    if misordered:
        yield _quaternion_order(grid, misordered)
    for kind, names in misframed.items():
        yield _velocity_frame(kind, names)


def translations(grid: Grid) -> Iterator[tuple[list[str], list[str], list[str]]]:
    """The channels of each free joint whose position and linear velocity are logged, with its quaternion's between."""
    model = grid.source.model
    for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
        position = grid.state_channels("qpos", model.jnt_qposadr[joint], 3)
        velocity = grid.state_channels("qvel", model.jnt_dofadr[joint], 3)
        if position and velocity:
            yield position, grid.state_channels("qpos", model.jnt_qposadr[joint] + 3, 4), velocity


def orientations(grid: Grid) -> Iterator[Orientation]:
    """Those of ball joints, of free joints and of `framequat` sensors. The last two may go with a gyro."""
    model = grid.source.model
    for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_BALL):
        if channels := grid.state_channels("qpos", model.jnt_qposadr[joint], 4):
            yield Orientation(channels, grid.state_channels("qvel", model.jnt_dofadr[joint], 3), _IDENTITY)
    spins = list(frames_of(grid, "qvel", mujoco.mjtSensor.mjSENS_GYRO))
    for frame in frames_of(grid, "qpos", mujoco.mjtSensor.mjSENS_FRAMEQUAT):
        spin = next((spin for spin in spins if spin.rigid_body == frame.rigid_body), None)
        if spin is None:
            is_base = model.body_dofnum[frame.rigid_body] == _FREE_DOFS < model.nv
            stands = is_base and model.opt.gravity.any() and _uprightness(frame.at_rest) > _UPRIGHT
            yield Orientation(frame.channels, [], _IDENTITY, stands=bool(stands))
        else:
            mount = rotations.multiply(rotations.inverse(frame.at_rest), spin.at_rest)
            yield Orientation(frame.channels, spin.channels, mount, spin.free_joint)


def spin_of(quaternions: Array, mount: Array) -> Array:
    """The angular velocity in the mounted frame: log(q[k − 1]⁻¹ q[k + 1]) / 2h, turned by the mount's inverse."""
    turn = rotations.difference(delayed(quaternions, -1), delayed(quaternions, 1))
    return rotations.rotate(rotations.inverse(mount), turn / (2 * STEP))


@dataclass(frozen=True)
class Frame:
    channels: list[str]
    rigid_body: int
    at_rest: Array
    """Its orientation at `qpos0`."""
    free_joint: int | None = None
    site: int | None = None


def frames_of(grid: Grid, field: str, sensor_type: int) -> Iterator[Frame]:
    """Where rotation is logged: in the free joints' `qpos` or `qvel`, and by sensors of this type."""
    model = grid.source.model
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    addresses, count = (model.jnt_qposadr, 4) if field == "qpos" else (model.jnt_dofadr, 3)
    for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
        if channels := grid.state_channels(field, addresses[joint] + 3, count):
            body = model.jnt_bodyid[joint]
            yield Frame(channels, model.body_weldid[body], data.xquat[body].copy(), int(joint))

    bodies = np.arange(model.nbody)
    placements = {
        int(mujoco.mjtObj.mjOBJ_SITE): (model.site_bodyid, model.site_quat),
        int(mujoco.mjtObj.mjOBJ_GEOM): (model.geom_bodyid, model.geom_quat),
        int(mujoco.mjtObj.mjOBJ_BODY): (bodies, model.body_iquat),
        int(mujoco.mjtObj.mjOBJ_XBODY): (bodies, np.tile(_IDENTITY, (model.nbody, 1))),
    }
    for sensor in np.flatnonzero((model.sensor_type == sensor_type) & (model.sensor_refid < 0)):
        channels = [f"sensor.{model.sensor(sensor).name}.{k}" for k in range(count)]
        if model.sensor_objtype[sensor] in placements and all(name in grid.signals for name in channels):
            body, local = (array[model.sensor_objid[sensor]] for array in placements[model.sensor_objtype[sensor]])
            at_rest = rotations.multiply(data.xquat[body], local)
            site = int(model.sensor_objid[sensor]) if model.sensor_objtype[sensor] == mujoco.mjtObj.mjOBJ_SITE else None
            yield Frame(channels, model.body_weldid[body], at_rest, site=site)


def quaternions_of(grid: Grid, channels: list[str], is_xyzw: bool) -> Array:
    quaternions = np.roll(grid.table(channels), int(is_xyzw), axis=1)
    return np.asarray(quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True))


def _misreading(grid: Grid, orientation: Orientation) -> tuple[bool, bool]:
    """Whether the quaternion is xyzw, and whether the angular velocity is in the world's frame."""
    if not orientation.spin:
        return orientation.stands and _stands_only_as_xyzw(grid, orientation.channels), False
    spins = {}
    for is_in_world in (False, True) if orientation.free_joint is not None else (False,):
        for is_xyzw in (False, True):
            quaternions = quaternions_of(grid, orientation.channels, is_xyzw)
            if is_in_world:
                spins[is_xyzw, True] = rotations.rotate(quaternions, spin_of(quaternions, _IDENTITY))
            else:
                spins[is_xyzw, False] = spin_of(quaternions, orientation.mount)
    return list(spins)[best_reading(grid.table(orientation.spin), list(spins.values()))]


def _is_in_body_frame(
    grid: Grid, position: list[str], quaternion: list[str], velocity: list[str], is_xyzw: bool
) -> bool:
    in_world = rate(grid.table(position))
    in_body = rotations.rotate(rotations.inverse(quaternions_of(grid, quaternion, is_xyzw)), in_world)
    return bool(best_reading(grid.table(velocity), [in_world, in_body]))


def best_reading(logged: Array, readings: Sequence[Array]) -> int:
    """The index of the reading r, the simplest first, whose mismatch ‖r − v‖² / ‖v‖² is clearly the least."""
    logged = smoothed(logged, _REACH)
    errors = np.array([np.sum((smoothed(reading, _REACH) - logged) ** 2, axis=1) for reading in readings])
    usable = np.isfinite(errors).all(axis=0)
    power = np.sum(logged[usable] ** 2)
    if usable.sum() < FEWEST_POINTS or not power:
        return 0
    mismatches = errors[:, usable].sum(axis=1) / power
    best = 0
    for index, mismatch in enumerate(mismatches):
        if mismatches[best] > _LEAST_MISMATCH and mismatch < min(_MOST_MISMATCH, mismatches[best] / _LEAST_GAIN):
            best = index
    return best


def _stands_only_as_xyzw(grid: Grid, channels: list[str]) -> bool:
    """For a legged or wheeled base without a gyro. Misread, its heading becomes a roll, and it seems to topple."""
    as_named = known(_uprightness(quaternions_of(grid, channels, is_xyzw=False)))
    as_xyzw = known(_uprightness(quaternions_of(grid, channels, is_xyzw=True)))
    if len(as_named) < FEWEST_POINTS:
        return False
    return bool(as_xyzw.min() > _UPRIGHT and np.mean(as_named < _TOPPLED) > _TOPPLED_SHARE)


def _uprightness(quaternions: Array) -> Array:
    """The cosine of the tilt from the vertical: 1 − 2 (x² + y²)."""
    return np.asarray(1 - 2 * (quaternions[..., 1] ** 2 + quaternions[..., 2] ** 2))


def _quaternion_order(grid: Grid, misordered: list[list[str]]) -> Finding:
    entries = {}
    for channels in misordered:
        for name, logged_as in zip(channels, (3, 0, 1, 2), strict=True):
            entries[name] = entry_of(grid, channels[logged_as])
            if len({grid.aligned.columns[name] for name in channels}) == 1:
                entries[name].setdefault("index", logged_as)
    names = (channels[0].rpartition(".")[0] for channels in misordered)
    message = (
        f"The quaternion of {listed(names)} makes sense only in the order xyzw, as ROS and SciPy write it, but is read "
        "as MuJoCo's wxyz. Use these settings:"
    )
    return with_cure("quaternion_order", tuple(entries), message, {"signals": entries})


def _velocity_frame(kind: str, names: list[str]) -> Finding:
    logged, wanted, sensor = ("world", "body", "frameangvel") if kind == "angular" else ("body", "world", "velocimeter")
    message = (
        f"{listed(names)} are in the {logged}'s frame, but MuJoCo has a free joint's {kind} velocity in the "
        f"{wanted}'s. Rotate them in the log, or give the model a <{sensor}> sensor and log them as its channels."
    )
    return Finding("velocity_frame", tuple(names), message)
