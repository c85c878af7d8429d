"""Which columns hold an IMU's readings, by their names.

A name is read as a kind of reading, a component, and a label that tells one IMU from another:
`torso_imu.gyro_x` is the component x of the gyro of `torso`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from simtrue.logs import naming
from simtrue.logs.read import ColumnKey
from simtrue_flows.commands.guess.recordings import Recording, entries_of
from simtrue_flows.commands.guess.text import words_of

GYRO, ACCELEROMETER, ORIENTATION = "gyro", "accelerometer", "framequat"
"""The kinds of reading, named as MJCF names their sensors."""

_NAMES = {
    GYRO: re.compile(r"\b(gyr|gyros?|gyroscope|ang(ular)? ?(vel|velocity|rate|speed)|omega|[gw](?= [xyz]$))\b"),
    ACCELEROMETER: re.compile(r"\b((lin(ear)? ?)?(acc|accl|accel|acceleration)|accelerometer|a(?= [xyz]$))\b"),
    ORIENTATION: re.compile(r"\b(quat|quaternion|orientation|ori|attitude|rotation|rot|q(?= [wxyz]$)|(?<=imu )q)\b"),
}
_AXES = {GYRO: "xyz", ACCELEROMETER: "xyz", ORIENTATION: "wxyz"}
_JOINED_AXIS = re.compile(r"\b(gyro?|acc|accel|quat|[agqw])([wxyz])\b")
_LEADING_AXIS = re.compile(r"\b([xyz])(gyro|acc)\b")
_UNITS = {
    GYRO: {"deg/s": re.compile(r" (dps|deg(rees)?( s| sec)?)\b"), "rad/s": re.compile(r" rad( ?s| sec)?\b")},
    ACCELEROMETER: {"g": re.compile(r" g\b"), "m/s^2": re.compile(r" (m ?s|mps) 2\b")},
}
_INSTRUMENTS = {"imu", "ahrs", "gyr", "gyro", "gyros", "gyroscope", "accelerometer"}
"""Without one of these, a name may speak of the motion of anything, such as a tool or an object."""
_FILLER = {
    "imu", "ahrs", "sensor", "sensors", "state", "data", "measured", "obs", "observation", "robot", "base", "body",
    "root", "link", "site", "in", "local", "wxyz", "xyzw",
}  # fmt: skip
_NO_READING = {
    "covariance", "cov", "variance", "std", "bias", "offset", "error", "integral", "delta", "world", "global",
    "joint", "joints", "motor", "angular", "ang", "free",
}  # fmt: skip


@dataclass(frozen=True)
class Reading:
    """One sensor's columns."""

    kind: str
    keys: tuple[ColumnKey, ...]
    """As x, y, z or w, x, y, z where the names tell, and else by their numbers."""
    label: frozenset[str] = frozenset()
    unit: str | None = None
    is_ordered: bool = True
    """Whether the names tell which component is which. For three numbers there is no doubt."""
    note: str = ""
    """What was told from the data."""
    objection: str = ""
    """Why the columns cannot be taken as they are."""
    is_constant: bool = False


@dataclass(frozen=True)
class _Name:
    """A column's, without its component."""

    kind: str
    words: tuple[str, ...]
    unit: str | None


def readings_in(recordings: Sequence[Recording], columns: Iterable[str], parts: set[str]) -> list[Reading]:
    """Those with all their components. `parts` are the words by which the model names where an IMU might be."""
    components: dict[_Name, dict[str, ColumnKey]] = defaultdict(dict)
    for column in columns:
        parsed = _parse(column, parts)
        if parsed is None:
            continue
        name, component = parsed
        if component:
            components[name][component] = (column, None)
        else:
            components[name] |= {str(key[1]): key for key in entries_of(recordings, column)}
    readings = (_reading(name, keys) for name, keys in components.items())
    return [reading for reading in readings if reading]


def label_of(name: str) -> frozenset[str]:
    """The words of a body's or a site's name that could tell one IMU from another."""
    return frozenset(words_of(name)) - _FILLER


def _parse(column: str, parts: set[str]) -> tuple[_Name, str] | None:
    """With the component, which is empty if the name has none."""
    stem, unit = naming.split_unit(column)
    text = _LEADING_AXIS.sub(r"\2 \1", _JOINED_AXIS.sub(r"\1 \2", " ".join(words_of(stem))))
    kind = next((kind for kind, pattern in _NAMES.items() if pattern.search(text)), None)
    if kind is None:
        return None
    is_instrument = not _INSTRUMENTS.isdisjoint(text.split())
    text = _NAMES[kind].sub("", f" {text}")
    for name, pattern in _UNITS.get(kind, {}).items():
        if pattern.search(text):
            text, unit = pattern.sub("", text), name
    words = text.split()
    axes = [word for word in words if word in set(_AXES[kind])]
    numbers = [word for word in words[-1:] if word.isdecimal()]
    component = next(iter(axes + numbers), "")
    if component:
        del words[max(place for place, word in enumerate(words) if word == component)]
    if _NO_READING.intersection(words) or "target" in naming.roles(" ".join(words)):
        return None
    if not is_instrument and not set(words) <= _FILLER | parts:
        return None
    return _Name(kind, tuple(words), "deg/s" if unit == "deg" else unit), component


def _reading(name: _Name, keys: dict[str, ColumnKey]) -> Reading | None:
    axes = _AXES[name.kind]
    for order in (axes, "0123"[: len(axes)], "1234"[: len(axes)]):
        if set(order) == keys.keys():
            ordered = tuple(keys[component] for component in order)
            is_ordered = order == axes or name.kind != ORIENTATION
            return Reading(name.kind, ordered, frozenset(name.words) - _FILLER, name.unit, is_ordered)
    return None
