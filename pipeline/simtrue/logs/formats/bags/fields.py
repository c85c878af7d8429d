"""The columns that a message gives. It comes as dicts and lists, whose other leaves stand for its numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import LONGEST_ARRAY
from simtrue.logs.naming import NANOSECONDS, SECONDS

NAME_FIELDS = ("interface_names", "joint_names", "name")
"""A list under one of these names the entries of the arrays beside and below it. Their order may change."""
_NO_SIGNALS = ("header", "layout", "structure_needs_at_least_one_member")


def numbers_of(value: Any, name: str, names: Sequence[str] = ()) -> Iterator[tuple[str, Any]]:
    """Under dotted names. What is left out comes as None."""
    if isinstance(value, dict):
        names = next((value[key] for key in NAME_FIELDS if _holds(value.get(key), str)), names)
        if _holds(value.get("interface_values"), dict) and len(value["interface_values"]) == len(names):
            for joint, interfaces in zip(names, value["interface_values"], strict=True):
                yield from numbers_of(interfaces["values"], f"{name}.{joint}", interfaces["interface_names"])
            return
        for field, part in value.items():
            if field.endswith("covariance"):
                yield f"{name}.{field}", None
            elif field not in _NO_SIGNALS:
                yield from numbers_of(part, f"{name}.{field}", names)
    elif isinstance(value, list | range):
        if len(value) > LONGEST_ARRAY:
            yield name, None
            return
        goes_by_names = len(value) == len(names) and not _holds(value, dict)
        for key, item in zip(names if goes_by_names else range(len(value)), value, strict=True):
            yield from numbers_of(item, f"{name}.{key}", names)
    elif isinstance(value, str):
        if cells.kind_of(value) == "number":
            yield name, None
    elif value is not None and not isinstance(value, bytes):
        yield name, value


def stamp_of(message: Any) -> tuple[Any, Any] | None:
    """The seconds and nanoseconds of its header; or of its `timestamp`, as Foxglove's types have it."""
    header = message.get("header") if isinstance(message, dict) else {}
    stamp = header.get("stamp") if isinstance(header, dict) else message.get("timestamp")
    if not isinstance(stamp, dict):
        return None
    seconds, nanoseconds = (next((stamp[key] for key in keys if key in stamp), None) for keys in (SECONDS, NANOSECONDS))
    return None if seconds is None or nanoseconds is None else (seconds, nanoseconds)


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)
