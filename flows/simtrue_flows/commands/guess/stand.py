"""Which logs were recorded with the floating base fixed to a stand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.signal

from simtrue.arrays import Array
from simtrue.logs import naming
from simtrue.logs.read import ColumnKey
from simtrue.logs.repair import one_hemisphere
from simtrue.model.source import Source
from simtrue.settings.units import SIGNAL_UNITS
from simtrue_flows.commands.guess.base import floating_base, free_channels, site_sensors
from simtrue_flows.commands.guess.columns import column_of
from simtrue_flows.commands.guess.imu import Imu
from simtrue_flows.commands.guess.recordings import Recording, Samples, columns_in

_MOST_TURN = 0.03
_MOST_SPEED = 0.05
"""What a stand allows, as RMS: rad and m/s. Leaning exceeds the first; squatting and stepping exceed the second."""
_MOST_SPIN = 0.1
"""Rad/s, where no speed is logged. A trot in place turns the base little, but faster than this. So may a weak stand."""
_ROTATIONS = {"framequat": 0, "gyro": 1, "frameangvel": 1}
_TRANSLATIONS = {"framepos": 0, "framelinvel": 1, "velocimeter": 1, "accelerometer": 2}
"""By kind of sensor: which derivative of the pose it reads."""
_OF_FREE_JOINT = {"framepos": slice(3), "framequat": slice(3, 7), "framelinvel": slice(7, 10), "gyro": slice(10, 13)}
_SLOWEST = 0.2
_FASTEST = 5.0
"""Hz. A robot's gross motion lies between these. Bias and drift lie below, and most noise and rattling above."""
_LEAST_JOINT_MOTION = 0.02
"""A standard deviation, rad. A joint that holds its position has less."""
_IMU_WORDS = {"imu", "gyro", "gyroscope", "accelerometer", "acc", "quat", "quaternion", "orientation", "rpy", "qw"}


@dataclass(frozen=True)
class _Witness:
    """Columns that show whether the base moves."""

    kind: str
    keys: Sequence[ColumnKey]
    unit: str | None = None
    is_on_base: bool = True


def stand_logs(source: Source, recordings: Sequence[Recording], imu: Imu | None, joints: Sequence[str]) -> list[str]:
    """Their names. `joints` are the columns of the joints' positions.

    A log in which nothing moves could be of either kind. It is taken to be on a stand if all the others are.
    """
    base = floating_base(source)
    if base is None or not source.model.body(base).name:
        return []
    witnesses = list(_witnesses(source, base, columns_in(recordings), imu))
    kinds = {recording.name: _kind_of(source, recording, witnesses, joints) for recording in recordings}
    on_stand = [name for name, kind in kinds.items() if kind == "stand"]
    return list(kinds) if on_stand and "ground" not in kinds.values() else on_stand


def _witnesses(source: Source, base: int, columns: list[str], imu: Imu | None) -> Iterator[_Witness]:
    model = source.model
    for kind, part in _OF_FREE_JOINT.items():
        found = [column_of(source, channel, columns) for channel in free_channels(source, base)[part]]
        if logged := [column for column in found if column]:
            yield _Witness(kind, [(column, None) for column in logged], naming.split_unit(logged[0])[1])
    for kind in _ROTATIONS | _TRANSLATIONS:
        for site, channels in site_sensors(source, kind).items():
            body = model.site_bodyid[site]
            keys = [(channel, None) for channel in channels if channel in columns]
            if keys and model.body_rootid[body] == base:
                yield _Witness(kind, keys, is_on_base=model.body_weldid[body] == base)
    if imu:
        for kind, reading in imu.readings.items():
            if not reading.objection or reading.is_constant:
                yield _Witness(kind, reading.keys, reading.unit, imu.is_on_base)


def _kind_of(
    source: Source, recording: Recording, witnesses: Sequence[_Witness], joints: Sequence[str]
) -> Literal["stand", "ground", "idle"]:
    """Sensors beyond a joint count only where the base has none, since they move on a stand too."""
    for is_on_base in (True, False):
        chosen = (witness for witness in witnesses if witness.is_on_base == is_on_base)
        logged = [(witness.kind, samples) for witness in chosen if (samples := _in_si(recording, witness))]
        if _base_moves(logged):
            return "ground"
        if logged:
            return "stand" if _joints_move(recording, joints) else "idle"
    understood = {column for witness in witnesses for column, _ in witness.keys}
    others = [column for column in recording.file.columns if column not in understood]
    return "ground" if any(_may_tell_of_base(source, column) for column in others) else "stand"


def _may_tell_of_base(source: Source, column: str) -> bool:
    channel = source.channels.get(column)
    if channel:
        return channel.field == "sensordata" and not channel.state
    return bool(naming.words(column) & _IMU_WORDS)


def _in_si(recording: Recording, witness: _Witness) -> Samples | None:
    """A quaternion is doubled, since a small turn changes it by half its angle."""
    samples = recording.samples(witness.keys)
    if samples is None:
        return None
    values = samples.values * SIGNAL_UNITS.get(witness.unit or "", 1)
    if witness.kind == "framequat":
        values = 2 * one_hemisphere(values[values.any(axis=1)]) if values.any() else values  # 0 until an IMU starts
    return Samples(values, samples.step) if len(values) > 1 else None


def _base_moves(logged: Sequence[tuple[str, Samples]]) -> bool:
    """`logged` has each sensor's kind and readings."""
    turns, spins, speeds = [0.0], [0.0], [0.0]
    for kind, (values, step) in logged:
        if kind in _ROTATIONS:
            turns.append(_band_rms(values, step, -_ROTATIONS[kind]))
            spins.append(_band_rms(values, step, 1 - _ROTATIONS[kind]))
        elif np.ptp(values, axis=0).any():
            speeds.append(_band_rms(values, step, 1 - _TRANSLATIONS[kind]))
    if max(turns) > _MOST_TURN:
        return True
    return max(speeds) > _MOST_SPEED if any(speeds) else max(spins) > _MOST_SPIN


def _band_rms(values: Array, step: float, order: int) -> float:
    """The RMS length of a vector's derivative of this order, in the band of gross motion. −1 is its integral.

    With S the sum of its components' spectra, that is √∫ S(f) (2πf)^(2 order) / (1 + (f / fastest)⁴) df.
    """
    window = int(np.clip(1 / (_SLOWEST * step), 2, len(values)))
    hertz, spectra = scipy.signal.welch(values, 1 / step, nperseg=window, axis=0)
    hertz, spectrum = hertz[1:], spectra[1:].sum(axis=1)
    gain = (2 * np.pi * hertz) ** (2 * order) / (1 + (hertz / _FASTEST) ** 4)
    return float(np.sqrt(np.sum(spectrum * gain) * hertz[0]))


def _joints_move(recording: Recording, joints: Sequence[str]) -> bool:
    for column in joints:
        samples = recording.samples([(column, None)])
        unit = SIGNAL_UNITS.get(naming.split_unit(column)[1] or "", 1)
        if samples and np.std(samples.values) * unit > _LEAST_JOINT_MOTION:
            return True
    return not joints
