"""What a column's name says about it."""

from __future__ import annotations

import re

from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS

_TIMES = ("time", "timestamp", "times", "t", "stamp", "timestamps", "datetime", "seconds", "elapsed", "zeit")
_SPELLINGS = {"°": "deg", "degrees": "deg", "°/s": "deg/s", "sec": "s", "seconds": "s", "µs": "us", "N·m": "Nm"}
_ROLES = {
    "target": {"des", "desired", "cmd", "command", "commands", "ctrl", "target", "goal", "ref", "reference", "action"}
    | {"setpoint", "u", "con"},
    "force": {"tau", "torque", "effort", "force"},
    "qvel": {"dq", "qd", "qvel", "vel", "velocity", "velocities", "speed", "omega"},
    "qpos": {"q", "qpos", "pos", "position", "positions", "angle", "theta", "enc", "encoder", "observation"},
}
ROLE_WORDS = set().union(*_ROLES.values())


def words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", name.lower()))


def roles(name: str) -> list[str]:
    """Of `target`, `force`, `qvel` and `qpos`, those that the name speaks of, in that order."""
    return [role for role, own in _ROLES.items() if words(name) & own]


def split_unit(name: str) -> tuple[str, str | None]:
    """'angle (deg)', 'angle [deg]' and 'angle_deg' all give ('angle', 'deg')."""
    if found := re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]|(.+)[_ ](deg|rpm|mm|s|ms|us|ns|sec)", name):
        unit = (found[2] or found[4]).strip()
        if (unit := _SPELLINGS.get(unit, unit)) in SIGNAL_UNITS or unit in TIME_UNITS:
            return found[1] or found[3], unit
    return name, None


def time_column(columns: list[str]) -> str | None:
    stems = {column: split_unit(column)[0].lower() for column in columns}
    exact = [column for name in _TIMES for column, stem in stems.items() if stem == name]
    ends = {column: stem.rpartition(".")[2] for column, stem in stems.items()}
    loose = [column for column, end in ends.items() if end == "t" or words(end) & {"time", "timestamp", "stamp"}]
    loose += [column for column in columns if re.match(r"(?i)time\s*[(\[]", column)]
    return next(iter(exact + loose), None)
