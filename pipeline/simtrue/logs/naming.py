"""What a column's name says about it."""

from __future__ import annotations

import re

from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS

_WORDS_BY_ROLE = {
    "target": {
        "des", "desired", "cmd", "command", "commands", "ctrl", "target", "goal", "ref", "reference", "action",
        "setpoint", "u", "leader",
    },
    "force": {"tau", "torque", "effort", "force"},
    "qvel": {"dq", "qd", "qvel", "vel", "velocity", "velocities", "speed", "omega"},
    "qpos": {"q", "qpos", "pos", "position", "positions", "angle", "theta", "enc", "encoder", "observation"},
}  # fmt: skip
ROLE_WORDS = set().union(*_WORDS_BY_ROLE.values())

_TIME_NAMES = ("time", "timestamp", "times", "t", "stamp", "timestamps", "datetime", "seconds", "elapsed", "zeit")
"""Whole names of a time column, the likeliest first."""
_TIME_WORDS = {"time", "timestamp", "stamp"}
"""Words that mark a time column inside a longer name."""
_TIME_WITH_BRACKETS = re.compile(r"(?i)time\s*[(\[]")

SECONDS = ("sec", "secs", "seconds")
NANOSECONDS = ("nanosec", "nanosecs", "nsec", "nsecs", "nanos", "nanoseconds")
"""What ROS and protobuf call the two parts of a stamp."""
MICROSECONDS = ("microsec", "microsecs", "usec", "usecs", "micros", "microseconds")
MILLISECONDS = ("millisec", "millisecs", "msec", "msecs", "millis", "milliseconds")
_NANOSECONDS_IN = {
    **dict.fromkeys(("ns", *NANOSECONDS), 1),
    **dict.fromkeys(("us", *MICROSECONDS), 10**3),
    **dict.fromkeys(("ms", *MILLISECONDS), 10**6),
    **dict.fromkeys(("min", "mins", "minutes"), 60 * 10**9),
    **dict.fromkeys(("h", "hours"), 3600 * 10**9),
    "days": 86_400 * 10**9,
}
_LAST_WORD = re.compile(r"(?<=[(\[])\w+(?=[)\]]$)|([A-Z]?[a-z]+|[A-Z]+)$")

_WORD = re.compile(r"[^\W\d_]+|\d+")
_BEFORE_A_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_UNIT_IN_BRACKETS = re.compile(r"(?P<stem>.+?)\s*[(\[](?P<unit>.+)[)\]]")
_UNIT_AS_SUFFIX = re.compile(r"(?P<stem>.+)[_ ](?P<unit>(?i:deg|rpm)|mm|s|ms|us|ns|sec)")
_SPELLINGS = {
    r"°|deg(rees?)?": "deg",
    r"rad(ians?)?": "rad",
    r"rpm|r(ev)?/min": "rpm",
    r"(?<=/)sec(ond)?|^sec(ond)?s?": "s",
    r"^m(illi)?sec(ond)?s?": "ms",
    r"^[µμ]s": "us",
    r"²": "^2",
    r"^N[·.*-]m$": "Nm",
}
"""In any case. SI's own symbols keep theirs, since mN is no Nm."""


def numbered_name(index: int) -> str:
    """Of a column that the header gives no name."""
    return f"column_{index}"


def words(name: str) -> set[str]:
    """Its runs of letters and of digits, in lower case. A capital begins a word, as in `TorqueCur1`."""
    return set(_WORD.findall(_BEFORE_A_CAPITAL.sub(" ", name).lower()))


def roles(name: str) -> list[str]:
    """Of `target`, `force`, `qvel` and `qpos`, those that the name speaks of, in that order."""
    name_words = words(name)
    return [role for role, role_words in _WORDS_BY_ROLE.items() if name_words & role_words]


def split_unit(name: str) -> tuple[str, str | None]:
    """'angle (deg)', 'angle [deg]' and 'angle_deg' all give ('angle', 'deg')."""
    match = _UNIT_IN_BRACKETS.fullmatch(name) or _UNIT_AS_SUFFIX.fullmatch(name)
    if match:
        unit = _as_usual(match["unit"])
        if is_unit(unit):
            return match["stem"], unit
    return name, None


def is_unit(text: str) -> bool:
    return _as_usual(text) in SIGNAL_UNITS or _as_usual(text) in TIME_UNITS


def _as_usual(unit: str) -> str:
    for pattern, usual in _SPELLINGS.items():
        unit = re.sub(pattern, usual, unit.strip(), flags=re.IGNORECASE)
    return unit


def is_clock(name: str) -> bool:
    """Whether a column or an array of this name could hold times."""
    own = re.split(r"[./]", name)[-1]
    return bool(time_column([own]) or own.startswith("t_") or own.endswith("_t") or own in (*SECONDS, *NANOSECONDS))


def nanoseconds_per_tick(clock: str) -> int | None:
    """If a clock's name ends in a unit other than seconds: `time_usec`, `timeMs`, `millis`, `Time (min)`."""
    last_word = _LAST_WORD.search(clock)
    return _NANOSECONDS_IN.get(last_word[0].lower()) if last_word else None


def time_column(columns: list[str]) -> str | None:
    """The column that most likely holds the time, if any does."""
    return next(iter(time_columns(columns)), None)


def time_columns(columns: list[str]) -> list[str]:
    """Those that are named as times, the likeliest first."""
    stems = {column: split_unit(column)[0].lower() for column in columns}
    last_parts = {column: stem.rpartition(".")[2] for column, stem in stems.items()}
    by_whole_name = [column for name in _TIME_NAMES for column in columns if stems[column] == name]
    by_a_word = [column for column, part in last_parts.items() if part == "t" or words(part) & _TIME_WORDS]
    return list(dict.fromkeys([*by_whole_name, *by_a_word, *filter(_TIME_WITH_BRACKETS.match, columns)]))
