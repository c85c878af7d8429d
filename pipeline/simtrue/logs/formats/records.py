"""JSON and JSON Lines."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from simtrue.logs.formats import arrays
from simtrue.logs.formats.chunks import Chunks, Source, tables_of
from simtrue.logs.formats.delimited import encoding_of

_STREAM_ABOVE = 30_000_000
"""Bytes. Smaller files are read whole, which also accepts Python's NaN."""


def flat(record: Any, prefix: str = "") -> dict[str, Any]:
    """Nested keys joined by dots. Lists beside a list of names go by those names, which may change order."""
    if isinstance(record, list):
        record = dict(enumerate(record))
    if not isinstance(record, dict):
        return {prefix[:-1] or "value": record}
    label = next((key for key in ("name", "names", "joint_names") if isinstance(record.get(key), list)), None)
    found: dict[str, Any] = {}
    for key, value in record.items():
        if label and isinstance(value, list) and len(value) == len(record[label]):
            value = {} if key == label else dict(zip(map(str, record[label]), value, strict=True))
        found |= flat(value, f"{prefix}{key}.") if isinstance(value, dict | list) else {f"{prefix}{key}": value}
    return found


def read_lines(source: Source) -> Chunks:
    def rows() -> Iterator[dict[str, Any]]:
        with source.path.open(encoding=encoding_of(source), errors="replace") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        yield flat(json.loads(line))
                except json.JSONDecodeError as error:
                    if line.endswith("\n") or number == 1:
                        raise source.refuse(f"this is not JSON ({error.msg}). Correct the line.", number) from None
                    source.note(f"Line {number}, the last, is cut off and was left out.")

    return (("", table) for table in tables_of(source, rows()))


def read_json(source: Source) -> Chunks:
    if source.path.stat().st_size > _STREAM_ABOVE:
        yield from _streamed(source)
        return
    try:
        document = json.loads(source.path.read_text(encoding=encoding_of(source), errors="replace"))
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise source.refuse(
                f"this is not JSON ({error.msg}). Correct it, or copy it again.", error.lineno
            ) from None
        yield from read_lines(source)
        return
    lists = _record_lists(document)
    if not lists and isinstance(document, dict):  # a list per signal
        columns = {key: np.array(value, float) for key, value in document.items() if _is_numeric(value)}
        yield from arrays.chunks(source, columns)
        return
    if isinstance(document, dict) and (
        facts := [f"{k} = {v}" for k, v in document.items() if isinstance(v, str | int | float)]
    ):
        source.note(f"It also says: {', '.join(facts[:20])}.")
    for name, records in lists.items():
        yield from ((name if len(lists) > 1 else "", table) for table in tables_of(source, map(flat, records)))


def _is_numeric(value: Any) -> bool:
    try:
        return isinstance(value, list) and np.array(value, float).ndim > 0
    except (TypeError, ValueError):
        return False


def _record_lists(node: Any, path: str = "") -> dict[str, list[Any]]:
    if isinstance(node, list):
        return {path: node} if node and isinstance(node[0], dict) else {}
    children = node.items() if isinstance(node, dict) else ()
    return {
        p: found for key, child in children for p, found in _record_lists(child, f"{path}_{key}".strip("_")).items()
    }


def _streamed(source: Source) -> Chunks:
    ijson = source.library("ijson")
    with source.path.open("rb") as file:
        skip = 3 * (file.read(3) == b"\xef\xbb\xbf")
        try:
            file.seek(skip)
            first = file.readline(1_000_000)
            if first.startswith(b"{") and first.rstrip().endswith(b"}") and file.readline(2).startswith(b"{"):
                yield from read_lines(source)
                return
            file.seek(skip)
            lists = (
                prefix for prefix, event, _ in ijson.parse(file) if event == "start_map" and prefix.endswith("item")
            )
            if (prefix := next(lists, None)) is None:
                raise source.refuse("a JSON file this large must hold a list of records. Save it as one, or as NPZ.")
            file.seek(skip)
            yield from (("", t) for t in tables_of(source, map(flat, ijson.items(file, prefix, use_float=True))))
        except ijson.JSONError as error:
            raise source.refuse(
                f"this is not strict JSON ({str(error).splitlines()[0]}). Save it as JSON Lines."
            ) from None
