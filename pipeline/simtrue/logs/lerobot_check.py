"""Whether `signals` reads a LeRobot arm's columns in the units that they have."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from simtrue.errors import InputError, listed
from simtrue.findings import Finding
from simtrue.logs import joints
from simtrue.logs.lerobot_units import motor_of, units_of
from simtrue.logs.signals import Feed
from simtrue.logs.tables import Table
from simtrue.model.source import Source
from simtrue.settings import Signal
from simtrue.settings.units import SIGNAL_UNITS

_CURE = "Remove params.yaml and run `simtrue init`, which works out each joint's map; see docs/lerobot.md."
_MOST_RADIANS = 4 * np.pi


def misread_units(source: Source, tables: Mapping[str, Table], feeds: Mapping[str, Feed]) -> list[Finding]:
    """A map or a scale of the user's own is taken on trust. Values that cannot be radians are refused."""
    channels = {
        motor: name
        for name, feed in feeds.items()
        if (motor := motor_of(feed.column)) and name.startswith("qpos.") and _is_plain(feed.signal)
    }
    readings = {motor: _as_logged(tables, name, feeds[name].signal) for motor, name in channels.items()}
    units = units_of(readings, {motor: joints.travel_of(source, name) for motor, name in channels.items()})

    unitless = [channels[motor] for motor in units if not feeds[channels[motor]].signal.unit]
    if any(np.nanmax(np.abs(readings[motor])) > _MOST_RADIANS for motor in units if channels[motor] in unitless):
        raise InputError(
            f"params.yaml, signals: {listed(unitless)} would be read as radians. LeRobot gives degrees or normalized "
            f"values, and the gripper from 0 to 100. {_CURE}"
        )
    misread = tuple(channels[motor] for motor, own in units.items() if own.kind != "degrees")
    if not misread:
        return []
    message = (
        f"LeRobot gives {listed(misread)} as normalized values, which are no angles, and need 'from' and 'to'. {_CURE}"
    )
    return [Finding("normalized_values", misread, message)]


def _is_plain(signal: Signal) -> bool:
    return signal.span is None and abs(signal.scale) == 1


def _as_logged(tables: Mapping[str, Table], channel: str, signal: Signal) -> np.ndarray:
    values = np.concatenate([[], *(table.values[channel] for table in tables.values() if channel in table.values)])
    return np.asarray((values - signal.offset) / signal.scale / (SIGNAL_UNITS[signal.unit] if signal.unit else 1.0))
