"""An IMU that is mounted another way round than the model's site.

The logged pose tells what its gyro and its accelerometer should read. Each of the 24 turns that take axes to axes is
tried on both together, and so is the best turn of all (Kabsch).

A walker's pose comes from the IMU itself, so its legs are asked instead. Two feet that stand stay at one height, and so
the line between them tilts against the base as the base does against the vertical. That tells nothing on a biped,
whose feet seldom stand together, and whose swinging foot rises as its body leans.
"""

from __future__ import annotations

from collections.abc import Iterator

import mujoco
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes import frames
from simtrue.logs.mistakes.cures import Mix, remixed, with_cure
from simtrue.logs.mistakes.grid import STEP, Grid, delayed, evenly, smoothed
from simtrue.logs.mistakes.legs import legs_of

_VECTOR_SENSORS = (mujoco.mjtSensor.mjSENS_GYRO, mujoco.mjtSensor.mjSENS_ACCELEROMETER)
_REACH = 3
"""Points to each side that all is smoothed over, against the noise of a twice differenced pose."""
_MOST_ROWS = 300
"""Each costs a call of MuJoCo's inverse dynamics."""
_LEAST_MISMATCH = 0.05
"""As a share of the readings' power. It is that of a tilt of about 15°; less is for the site's `tilt` parameters."""
_MOST_MISMATCH = 0.25
"""A turn that leaves more explains nothing."""
_LEAST_GAIN = 4
"""A turn must halve the RMS mismatch of each simpler one."""
_TIE = 1.2
"""Turns whose mismatches differ by less are alike to the log, as where a lone gyro only turns about one axis."""
_LEAST_SPIN = 0.05
"""Rad/s, RMS. A gyro that turns more slowly reads mostly its bias."""
_UPRIGHT = np.cos(np.radians(45))
_MOST_TILT_MISMATCH = 0.5
"""As a share of the tilt's variance. Feet sink and slip, so even the right turn leaves much."""
_FEWEST_STANCES = 50
"""Points at which two feet stand."""
_TURNS = Rotation.create_group("O")


def check(grid: Grid) -> Iterator[Finding]:
    model = grid.source.model
    by_site: dict[int | None, list[int]] = {}
    for sensor in np.flatnonzero(np.isin(model.sensor_type, _VECTOR_SENSORS)).tolist():
        if all(name in grid.signals for name in _channels(model, sensor)):
            by_site.setdefault(int(model.sensor_objid[sensor]), []).append(sensor)
    orientations = list(frames.frames_of(grid, "qpos", mujoco.mjtSensor.mjSENS_FRAMEQUAT))
    for frame in orientations:
        if (turn := _turn_by_legs(grid, frame)) is not None:
            vectors = [_channels(model, sensor) for sensor in by_site.get(frame.site, [])]
            spin = [] if frame.free_joint is None else grid.state_channels("qvel", 3, 3)
            yield _finding(grid, frame.site, [*vectors, *filter(None, [spin]), frame.channels], turn)
            return
    for site, sensors in by_site.items():
        if site is not None and _pose_is_logged(grid, site) and (turn := _turn(_compared(grid, sensors))) is not None:
            vectors = [_channels(model, sensor) for sensor in sensors]
            own = [frame.channels for frame in orientations if frame.site == site]
            alike = [channels for channels in own if _goes_with_gyro(grid, channels, sensors, turn)]
            yield _finding(grid, site if alike == own else None, [*vectors, *alike], turn)


def _channels(model: mujoco.MjModel, sensor: int) -> list[str]:
    return [f"sensor.{model.sensor(sensor).name}.{axis}" for axis in range(3)]


def _pose_is_logged(grid: Grid, site: int) -> bool:
    model = grid.source.model
    ends = np.append(model.jnt_qposadr[1:], model.nq)
    body = model.site_bodyid[site]
    while body:
        for joint in np.flatnonzero(model.jnt_bodyid == body):
            if not grid.state_channels("qpos", model.jnt_qposadr[joint], ends[joint] - model.jnt_qposadr[joint]):
                return False
        body = model.body_parentid[body]
    return True


def _compared(grid: Grid, sensors: list[int]) -> list[tuple[Array, Array]]:
    """For each sensor that shows something: its readings and what the pose makes them, each as (row, axis)."""
    model = grid.source.model
    poses = smoothed(grid.poses, _REACH)
    logged = [smoothed(grid.table(_channels(model, sensor)), _REACH) for sensor in sensors]
    is_known = np.isfinite(np.hstack([poses, *logged])).all(axis=1)
    rows = evenly(np.flatnonzero(is_known & np.roll(is_known, 1) & np.roll(is_known, -1)), _MOST_ROWS)
    if len(rows) < frames.FEWEST_POINTS:
        return []
    data = mujoco.MjData(model)
    before, after = np.zeros((2, model.nv))
    expected = np.zeros((len(rows), model.nsensordata))
    for readings, row in zip(expected, rows, strict=True):
        mujoco.mj_differentiatePos(model, before, STEP, poses[row - 1], poses[row])
        mujoco.mj_differentiatePos(model, after, STEP, poses[row], poses[row + 1])
        data.qpos, data.qvel, data.qacc = poses[row], (before + after) / 2, (after - before) / STEP
        mujoco.mj_inverse(model, data)
        readings[:] = data.sensordata
    pairs = [
        (own[rows], expected[:, model.sensor_adr[sensor] + np.arange(3)])
        for sensor, own in zip(sensors, logged, strict=True)
    ]
    return [pair for pair in pairs if min(np.mean(np.sum(side**2, axis=1)) for side in pair) > _LEAST_SPIN**2]


def _turn(pairs: list[tuple[Array, Array]]) -> Rotation | None:
    """The turn R from the IMU's axes to the site's, if the error ‖R y − ŷ‖² / ‖ŷ‖² of all sensors calls for one."""
    if not pairs:
        return None
    logged, expected = np.hstack([np.array(pair) / np.linalg.norm(pair[1]) for pair in pairs]) / np.sqrt(len(pairs))

    def mismatch(turn: Rotation) -> float:
        return float(np.sum((turn.apply(logged) - expected) ** 2))

    mismatches = np.array([mismatch(turn) for turn in _TURNS])
    best = _TURNS[int(np.argmin(np.where(mismatches <= _TIE * mismatches.min(), _TURNS.magnitude(), np.inf)))]
    left, _, right = np.linalg.svd(expected.T @ logged)
    any_way = Rotation.from_matrix(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right)
    if mismatch(best) > max(_LEAST_MISMATCH, _LEAST_GAIN * mismatch(any_way)):
        best = any_way
    as_logged = mismatch(Rotation.identity())
    return (
        best if as_logged > _LEAST_MISMATCH and mismatch(best) < min(_MOST_MISMATCH, as_logged / _LEAST_GAIN) else None
    )


def _turn_by_legs(grid: Grid, frame: frames.Frame) -> Rotation | None:
    """With r between the two lowest feet, and n the floor's normal, r · n is constant for each pair.

    The IMU gives the world's axes in the base. The floor may slope, so n = z + a x + b y, with a and b fitted.
    """
    model = grid.source.model
    legs = legs_of(grid) if frame.rigid_body == model.jnt_bodyid[0] else None
    if legs is None or len(legs.joints) <= 2:
        return None
    pairs = np.sort(np.argsort(legs.lifts, axis=1)[:, :2], axis=1)
    first, second = (legs.feet[np.arange(grid.length), foot] for foot in pairs.T)
    to_imu = rotations.inverse(frames.quaternions_of(grid, frame.channels, False))
    *level, vertical = (rotations.rotate(to_imu, axis) for axis in np.eye(3))
    is_steady = ((pairs == delayed(pairs, 1)) & (pairs == delayed(pairs, -1))).all(axis=1)
    stands = is_steady & np.isfinite(first + vertical).all(axis=1) & legs.stand(pairs)
    if stands.sum() < _FEWEST_STANCES:
        return None
    lines = (first - second)[stands]
    _, groups = np.unique(pairs[stands], axis=0, return_inverse=True)
    mount = rotations.multiply(rotations.inverse(model.qpos0[3:7]), frame.at_rest)

    def in_base(turn: Rotation, axis: Array) -> Array:
        return rotations.rotate(mount, turn.apply(axis[stands]))

    def along(axis: Array) -> Array:
        lengths = np.sum(lines * axis, axis=1)
        return np.asarray(lengths - ndimage.median(lengths, groups, np.arange(groups.max() + 1))[groups])

    def variance(turn: Rotation, up: Array) -> float:
        heights, runs = along(up), np.column_stack([along(in_base(turn, axis)) for axis in level])
        return float(np.median((heights - runs @ np.linalg.lstsq(runs, heights)[0]) ** 2))

    ups = [in_base(turn, vertical) for turn in _TURNS]
    variances = np.array(
        [
            variance(turn, up) if np.mean(up @ legs.up) > _UPRIGHT else np.inf
            for turn, up in zip(_TURNS, ups, strict=True)
        ]
    )
    best = _TURNS[int(np.argmin(variances))]
    least, as_logged = variances.min(), variances[np.argmin(_TURNS.magnitude())]
    is_clear = least < _MOST_TILT_MISMATCH * variance(best, legs.up) and _LEAST_GAIN * least < as_logged
    return best if is_clear else None


def _goes_with_gyro(grid: Grid, orientation: list[str], sensors: list[int], turn: Rotation) -> bool:
    """Whether an orientation is turned as the rest of its IMU is. A driver may have corrected it alone."""
    model = grid.source.model
    spin = frames.spin_of(frames.quaternions_of(grid, orientation, False), np.array([1.0, 0.0, 0.0, 0.0]))
    gyros = (sensor for sensor in sensors if model.sensor_type[sensor] == mujoco.mjtSensor.mjSENS_GYRO)
    readings = [spin, spin @ turn.as_matrix()]
    return not any(frames.best_reading(grid.table(_channels(model, gyro)), readings) for gyro in gyros)


def _finding(grid: Grid, site: int | None, readings: list[list[str]], turn: Rotation) -> Finding:
    """A vector v becomes R v, and a quaternion q becomes q R⁻¹. Turning the `site` does the same, if there is one."""
    model = grid.source.model
    quat = np.roll(turn.as_quat(), 1)
    matrices = {3: turn.as_matrix(), 4: rotations.multiply(np.eye(4), rotations.inverse(quat)).T}
    mixes = {}
    for names in readings:
        for name, row in zip(names, np.round(matrices[len(names)], 4).tolist(), strict=True):
            mixes[name] = Mix({other: factor for other, factor in zip(names, row, strict=True) if factor})
    cure = "Use these settings:"
    if site is not None:
        turned = rotations.multiply(model.site_quat[site], quat)
        numbers = " ".join(f"{x:g}" for x in np.round(turned * (np.sign(turned[0]) or 1), 4) + 0.0)
        cure = f'Give the site {model.site(site).name} quat="{numbers}" in the model, or use these settings:'
    message = (
        f"The IMU behind {listed(names[0].rpartition('.')[0] for names in readings)} seems to be mounted another way "
        f"round than the model says: the motion matches its axes turned by {np.degrees(turn.magnitude()):.0f}°. {cure}"
    )
    changed = {name: mix for name, mix in mixes.items() if mix != Mix({name: 1.0})}
    return with_cure("imu_turned", tuple(mixes), message, remixed(grid, changed))
