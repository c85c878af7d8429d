"""The columns of Unitree's `LowState` and `LowCmd`, whose motors go by slot."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from simtrue.logs.read import LogFile, numbers_in

_MOTOR = re.compile(r"(?P<topic>.*)\.motor_?(?P<kind>state|cmd)\.(?P<slot>\d+)\.(?P<field>\w+)", re.IGNORECASE)


class Entry(NamedTuple):
    kind: str
    """`state` or `cmd`."""
    slot: int
    field: str


def motor_columns(columns: Iterable[str]) -> dict[Entry, str]:
    """Of the body's two topics. A hand's have fewer slots, and `arm_sdk` and `lf.lowstate` carry the same types."""
    matches = list(filter(None, map(_MOTOR.fullmatch, columns)))
    found = {}
    for kind in ("state", "cmd"):
        of_kind = [match for match in matches if match["kind"].lower() == kind]
        sizes = Counter(match["topic"] for match in of_kind)
        ranks = {topic: (size, "low" in topic.lower(), -len(topic)) for topic, size in sizes.items()}
        of_body = max(ranks, key=ranks.__getitem__, default=None)
        for match in of_kind:
            if match["topic"] == of_body:
                found[Entry(kind, int(match["slot"]), match["field"].lower())] = match.string
    return found


def live_slots(files: Sequence[LogFile], motors: dict[Entry, str]) -> list[int]:
    """Those with a motor. An empty slot's angle is exactly 0 throughout."""
    angles = {entry.slot: column for entry, column in motors.items() if (entry.kind, entry.field) == ("state", "q")}
    return sorted(slot for slot, column in angles.items() if _is_ever_set(files, column))


def drives_linkages(files: Sequence[LogFile]) -> bool:
    """Whether `mode_pr` gives the slots of a humanoid's ankles and waist to the motors A and B of their linkages."""
    modes = {column for file in files for column in file.columns if column.endswith(".mode_pr")}
    return any(_is_ever_set(files, column) for column in modes)


def _is_ever_set(files: Sequence[LogFile], column: str) -> bool:
    return any(np.nan_to_num(numbers_in([file], column)).any() for file in files)
