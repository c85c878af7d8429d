"""What an IMU's data tells, and its columns' names do not: the units, and the order of a numbered quaternion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy.ndimage

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.settings.units import SIGNAL_UNITS
from simtrue_flows.commands.guess.imu_columns import ACCELEROMETER, GYRO, ORIENTATION, Reading
from simtrue_flows.commands.guess.recordings import Recording, samples_in

_GRAVITY_SECONDS = 0.5
"""About a stride. Averaged over that long, an accelerometer reads little but gravity."""
_TURN_SECONDS = 0.1
"""Over this long, a turn stands out from an orientation's noise, and is still about one axis."""
_UNIT_TOLERANCE = 2.0
"""A size is taken for the expected one within this factor. The units in question are much further apart."""
_LENGTH_TOLERANCE = 0.1
"""Of a unit quaternion, and of gravity in g."""
_FASTEST_TURN = 35.0
"""Rad/s. That is 2000 deg/s, the widest range of common gyros."""
_CLEAR_LEAD = 0.2
"""Of one order's agreement over the other's. Noise alone gives less."""
_AGREES = 0.7
"""The cosine at which the gyro explains half of the orientation's turns."""
_UP = np.array([0.0, 0.0, 1.0])


def settled(readings: Mapping[str, Reading], recordings: Sequence[Recording]) -> dict[str, Reading]:
    """One IMU's readings by kind, each with its unit and in MuJoCo's order, or else with an objection."""
    checked = {kind: _checked(reading, recordings) for kind, reading in readings.items()}
    sound = {kind: reading for kind, reading in checked.items() if not reading.objection}
    if ORIENTATION in sound and not sound[ORIENTATION].is_ordered:
        sound[ORIENTATION] = _ordered(sound, recordings)
    if GYRO in sound and not sound[GYRO].unit and _is_in_degrees(sound, recordings):
        sound[GYRO] = replace(sound[GYRO], unit="deg/s", note="in deg/s, by its size")
    return checked | sound


def _checked(reading: Reading, recordings: Sequence[Recording]) -> Reading:
    """Drivers fill the fields that they do not measure with a constant."""
    logs = samples_in(recordings, reading.keys)
    if not any(np.ptp(log.values, axis=0).any() for log in logs):
        return replace(reading, objection="it never changes", is_constant=True)
    if reading.kind == ORIENTATION:
        lengths = np.concatenate([np.linalg.norm(log.values, axis=1) for log in logs])
        if abs(np.median(lengths) - 1) > _LENGTH_TOLERANCE:
            return replace(reading, objection="it is no unit quaternion")
    if reading.kind == ACCELEROMETER:
        slow = np.vstack([_moving_mean(log.values, _GRAVITY_SECONDS / log.step) for log in logs])
        return _with_gravity(reading, np.linalg.norm(slow, axis=1))
    return reading


def _with_gravity(accelerometer: Reading, lengths: Array) -> Reading:
    """`lengths` are of its slow part. Without gravity they may be near 1 m/s^2 too, but they are not steady."""
    gravity = float(np.median(lengths))
    if _is_about(gravity * SIGNAL_UNITS.get(accelerometer.unit or "", 1), SIGNAL_UNITS["g"]):
        return accelerometer
    if not accelerometer.unit and np.median(np.abs(lengths - 1)) < _LENGTH_TOLERANCE:
        return replace(accelerometer, unit="g", note=f"in g, since gravity reads {gravity:.2f}")
    objection = f"gravity reads {gravity:.3g}, so it was taken out, or the values need a scale to m/s^2"
    return replace(accelerometer, objection=objection)


def _is_about(size: float, expected: float) -> bool:
    return expected / _UNIT_TOLERANCE < size < expected * _UNIT_TOLERANCE


def _moving_mean(values: Array, samples: float) -> Array:
    return np.asarray(scipy.ndimage.uniform_filter1d(values, int(np.clip(samples, 1, len(values))), axis=0))


def _ordered(readings: Mapping[str, Reading], recordings: Sequence[Recording]) -> Reading:
    wxyz = readings[ORIENTATION]
    xyzw = replace(wxyz, keys=(wxyz.keys[3], *wxyz.keys[:3]))
    lead = _agreement(xyzw, readings, recordings) - _agreement(wxyz, readings, recordings)
    if abs(lead) < _CLEAR_LEAD:
        return replace(wxyz, note="taken as wxyz, but the data would suit xyzw too: confirm the order")
    witnesses = " and the ".join(kind for kind in (GYRO, ACCELEROMETER) if kind in readings)
    reason = f"which alone agrees with the {witnesses}" if witnesses else "in which alone the robot is upright"
    if lead > 0:
        return replace(xyzw, note=f"in the order xyzw, {reason}")
    return replace(wxyz, note=f"in the order wxyz, {reason}")


def _agreement(orientation: Reading, readings: Mapping[str, Reading], recordings: Sequence[Recording]) -> float:
    """A sum of cosines: of the orientation's turns with the gyro's, and of the accelerometer with the vertical.

    With neither sensor, the IMU's z axis is expected to point up.
    """
    agreement = 0.0
    if GYRO in readings:
        agreement += _cosine(*_turns(orientation, readings[GYRO], recordings))
    if ACCELEROMETER in readings:
        for_gravity = _rows(recordings, orientation, readings[ACCELEROMETER])
        in_world = rotations.rotate(for_gravity[:, :4], for_gravity[:, 4:])
        agreement += _cosine(in_world, np.broadcast_to(_UP, in_world.shape))
    elif GYRO not in readings:
        z_axes = rotations.rotate(_rows(recordings, orientation), _UP)
        agreement += float(np.mean(z_axes[:, 2]))
    return agreement


def _rows(recordings: Sequence[Recording], *readings: Reading) -> Array:
    """The readings side by side, and the logs end to end."""
    keys = [key for reading in readings for key in reading.keys]
    return np.vstack([np.empty((0, len(keys))), *(log.values for log in samples_in(recordings, keys))])


def _turns(orientation: Reading, gyro: Reading, recordings: Sequence[Recording]) -> tuple[Array, Array]:
    """Rotation vectors (sample, 3) over a short time T: log(q(t)⁻¹ q(t + T)), and the gyro's integral."""
    turned, integrated = [np.empty((0, 3))], [np.empty((0, 3))]
    for values, step in samples_in(recordings, [*orientation.keys, *gyro.keys]):
        lag = max(1, round(_TURN_SECONDS / step))
        integral = np.cumsum(values[:, 4:], axis=0) * step
        turned.append(rotations.difference(values[lag:, :4], values[:-lag, :4]))
        integrated.append(integral[lag:] - integral[:-lag])
    return np.vstack(turned), np.vstack(integrated)


def _cosine(a: Array, b: Array) -> float:
    """Σ a b / (‖a‖ ‖b‖), over all entries; 0 if either is 0."""
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.sum(a * b) / norms) if norms else 0.0


def _is_in_degrees(readings: Mapping[str, Reading], recordings: Sequence[Recording]) -> bool:
    """By the orientation's turns where they follow the gyro; else by rates that no gyro could read in rad/s."""
    if ORIENTATION in readings:
        turned, integrated = _turns(readings[ORIENTATION], readings[GYRO], recordings)
        if _cosine(turned, integrated) > _AGREES:
            return _is_about(float(np.linalg.norm(turned) / np.linalg.norm(integrated)), SIGNAL_UNITS["deg"])
    return bool(np.percentile(np.abs(_rows(recordings, readings[GYRO])), 99) > _FASTEST_TURN)
