"""Cleaning the measured channels of a run, by what the model says that each one is."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from simtrue.errors import Contradicted, InDegrees, InputError
from simtrue.logs import joints, repair, turns
from simtrue.logs.context import LogContext
from simtrue.logs.data import Series
from simtrue.logs.overflow import without_overflow
from simtrue.logs.repair import FULL_TURN
from simtrue.logs.runs import Run
from simtrue.model.source import Source

_FAR_OUTSIDE_RANGES = 1.5
"""A position this many ranges from its range's middle is a whole range past a stop. No soft stop allows that."""
_MAX_SHARE_FAR_OUTSIDE = 0.05
"""More samples than this far outside are a wrong unit, and not a few outliers."""
_UNIT_LENGTH_TOLERANCE = 0.1
"""Rounding changes a quaternion's length by far less. One that is further off is no orientation."""


def clean_readings(log: LogContext, run: Run, measured: Container[str]) -> Run:
    """The run without overflows, stale repeats, wraps and spikes in its measured channels."""
    return {name: _clean(log, name, run) if name in measured else series for name, series in run.items()}


def _clean(log: LogContext, name: str, run: Run) -> Series:
    channel = log.source.channels[name]
    series = run[name]
    if channel.quaternion:  # its four components are cleaned together
        return series
    series = without_overflow(log, name, run)
    if log.settings.remove_repeats:
        series = _without_repeats(log, name, series)
    if channel.state is None:  # a force or an acceleration may really leap
        return series

    field, address = channel.state
    if field != "qpos":
        return _without_spikes(log, name, series, is_position=False)
    joint = joints.joint_at(log.source.model, address)
    is_hinge = joints.is_hinge(log.source.model, joint)
    if is_hinge:
        series = _unwrapped(log, name, series, joint, run)
    series = _without_spikes(log, name, series, is_position=True)
    if not log.source.model.jnt_limited[joint]:
        return _on_targets_turn(log, name, series, joint, run) if is_hinge else series
    if is_hinge:
        log.turns.append(turns.turns_off(log, name, series, joint, run))
        if log.turns[-1].number:  # it is refused once all logs are read, since the cure depends on the others
            return series
    _require_near_range(log, name, series, joint)
    return series


def _without_repeats(log: LogContext, name: str, series: Series) -> Series:
    is_stale = repair.stale_repeats(series.values)
    if not is_stale.any():
        return series
    wording = "dropped {count} of {channels}, logged faster than the sensor is read"
    log.report_repair(wording, int(is_stale.sum()), "repeat", name)
    return series.select(~is_stale)


def _without_spikes(log: LogContext, name: str, series: Series, is_position: bool) -> Series:
    if not log.settings.remove_spikes:
        return series
    count = joints.coarsest_count(log.source.channels[name])
    is_spike = repair.spikes(series.values, is_position, count if is_position else count / repair.period(series.time))
    if not is_spike.any():
        return series
    log.report_repair("dropped {count} of {channels}", int(is_spike.sum()), "spike", name)
    return series.select(~is_spike)


def _unwrapped(log: LogContext, name: str, series: Series, joint: int, run: Run) -> Series:
    """Unwrapping leaves the number of whole turns open. It is chosen to put the joint nearest its expected angle."""
    angles, wraps = repair.unwrapped(series.values, is_limited=bool(log.source.model.jnt_limited[joint]))
    if wraps:
        expected = _expected_angle(log.source, joint, run)
        if expected is not None:
            whole_turns = round((expected - angles.mean()) / FULL_TURN)
            angles = angles + FULL_TURN * whole_turns
        log.report_repair("unwrapped {channels} at {count} of a full turn", wraps, "jump", name)
    return Series(series.time, angles)


def _expected_angle(source: Source, joint: int, run: Run) -> float | None:
    """Where a joint should be, give or take half a turn: at its servo's target, or else inside its range."""
    if servo := turns.servo_target(source, joint, run):
        _, target = servo
        return float(target.values.mean())
    if source.model.jnt_limited[joint]:
        return float(source.model.jnt_range[joint].mean())
    return None


def _on_targets_turn(log: LogContext, name: str, series: Series, joint: int, run: Run) -> Series:
    """A hinge without stops is in the same pose a turn on, but its simulated servo would wind it back."""
    servo = turns.servo_target(log.source, joint, run)
    whole_turns = turns.turns_from_target(series, servo[1]) if servo else 0
    if not whole_turns:
        return series
    wording = "moved {count} of {channels} by full turns, to the turn of the servo's target"
    log.report_repair(wording, len(series.time), "sample", name)
    return Series(series.time, series.values - FULL_TURN * whole_turns)


def _require_near_range(log: LogContext, name: str, series: Series, joint: int) -> None:
    model = log.source.model
    positions = series.values
    low, high = model.jnt_range[joint]
    middle = (low + high) / 2
    is_far_outside = np.abs(positions - middle) > _FAR_OUTSIDE_RANGES * (high - low)
    if np.mean(is_far_outside) > _MAX_SHARE_FAR_OUTSIDE:
        si_unit = log.source.channels[name].unit
        likely_unit = "deg" if joints.is_hinge(model, joint) else "mm"
        swings_too_far = likely_unit == "deg" and np.ptp(positions) > high - low + FULL_TURN  # no zero would cure that
        raise (InDegrees if swings_too_far else Contradicted)(
            f"{log.label}: {name} runs from {positions.min():.4g} to {positions.max():.4g}, far outside its joint's "
            f"range of {low:.4g} to {high:.4g} {si_unit}. If the column is in {likely_unit}, say so under "
            f"signals in params.yaml, as {name}: {{unit: {likely_unit}}}, and likewise for its command."
        )


def clean_quaternions(log: LogContext, readings: Run) -> Run:
    """The readings, with each orientation's four components at common stamps, of unit length and without sign flips."""
    orientations = dict.fromkeys(log.source.channels[name].quaternion for name in readings)
    cleaned = dict(readings)
    for orientation in filter(None, orientations):
        cleaned |= _clean_quaternion(log, orientation, readings)
    return cleaned


def _clean_quaternion(log: LogContext, orientation: str, readings: Run) -> Run:
    names = [name for name, channel in log.source.channels.items() if channel.quaternion == orientation]
    for name in names:
        if name not in readings:
            raise InputError(f"{log.label} lacks {name}. Map all four components of {orientation}, or none.")
    components = [readings[name] for name in names]

    time = components[0].time
    for component in components[1:]:
        time = np.intersect1d(time, component.time)
    quats = np.column_stack([component.values[np.searchsorted(component.time, time)] for component in components])

    is_unit = np.abs(np.linalg.norm(quats, axis=1) - 1) < _UNIT_LENGTH_TOLERANCE
    if is_unit.sum() <= len(time) / 2:
        raise InputError(f"{log.label}: {orientation} is not a unit quaternion. Map its w, x, y and z under signals.")
    if not is_unit.all():
        log.report_repair("dropped {count} of {channels} not of unit length", int((~is_unit).sum()), "sample", *names)
    columns = repair.one_hemisphere(quats[is_unit]).T
    return {name: Series(time[is_unit], column) for name, column in zip(names, columns, strict=True)}
