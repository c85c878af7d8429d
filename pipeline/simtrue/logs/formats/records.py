"""JSON and JSON Lines."""

from __future__ import annotations

import json
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from simtrue.errors import InputError, listed
from simtrue.logs.formats import arrays
from simtrue.logs.formats.cells import SHOWN_CELL
from simtrue.logs.formats.chunks import MOST_COLUMNS_OF_ONE, Chunks, Source, one_recording, tables_of
from simtrue.logs.naming import is_clock

_STREAM_ABOVE = 30_000_000
"""Bytes. Smaller files are read whole, which also accepts Python's NaN."""
_LONGEST_LINE = 1_000_000
"""Characters of a large file's first line that are looked at. The whole file may be that one line."""
_SHOWN_FACTS = 20
"""A document's single values that a note lists."""
_NAME_KEYS = ("name", "names", "joint_names")
"""A list under one of these names the entries of the lists beside it."""


def read_lines(source: Source) -> Chunks:
    """JSON Lines: a record per line."""
    return one_recording(tables_of(source, _line_records(source)))


def _line_records(source: Source) -> Iterator[dict[str, Any]]:
    with source.open_text() as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                yield _flat(source, json.loads(line))
            except json.JSONDecodeError as error:
                if line.endswith("\n") or number == 1:
                    raise _not_json(
                        source, error, number, "A whole record must stand on each line, or else name it .json"
                    ) from None
                source.note(f"Line {number}, the last, is cut off and was left out.")


def read_json(source: Source) -> Chunks:
    """Lists of records, or a list per signal; or JSON Lines under the wrong suffix."""
    if source.path.stat().st_size > _STREAM_ABOVE:
        return _streamed(source)
    try:
        with source.open_text() as file:
            document = json.load(file)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return read_lines(source)
        raise _not_json(source, error, error.lineno, "Correct it, or copy it again") from None
    return _document_chunks(source, document)


def _not_json(source: Source, error: json.JSONDecodeError, line: int, cure: str) -> InputError:
    found = error.doc[error.pos :][:SHOWN_CELL].partition("\n")[0]
    what = f"{found!r} is not JSON, which has no comment or trailing comma" if found else "its JSON ends too soon"
    return source.refuse(f"{what} ({error.msg}). {cure}.", line)


def _document_chunks(source: Source, document: Any) -> Chunks:
    """Of several lists of records, each becomes a log. Beside timed ones, one without times is a description."""
    if isinstance(document, dict):
        document = _from_pandas(document)
    record_lists = _record_lists(source, document)
    timed = {path: each for path, each in record_lists.items() if any(map(is_clock, _flat(source, each[0])))}
    if timed and not source.rate and not source.time and (untimed := [p for p in record_lists if p not in timed]):
        source.note(f"Left out, as their records have no time: {listed(untimed)}.")
        record_lists = timed
    if isinstance(document, dict):
        if not record_lists:
            yield from arrays.chunks(source, dict(_numeric_lists(document)))
            return
        if beside := [name for name, _ in _numeric_lists(document)]:
            source.note(f"Left out, as they are in no record: {listed(beside)}.")
        facts = [f"{key} = {value}" for key, value in document.items() if isinstance(value, str | int | float)]
        if facts:
            source.note(f"It also says: {', '.join(facts[:_SHOWN_FACTS])}.")
    for path, records in record_lists.items():
        episode = path if len(record_lists) > 1 else ""
        for table in tables_of(source, (_flat(source, record) for record in records)):
            yield episode, table


def _from_pandas(document: dict[str, Any]) -> Any:
    """`to_json` writes each column by its row numbers, or with `orient="split"` the rows apart from their names."""
    match document:
        case {"columns": list(names), "data": list(rows), **rest} if rest.keys() <= {"index"} and _are_lists(
            rows, rest
        ):
            return [
                {"index": index} | dict(zip(map(str, names), row, strict=True))
                for index, row in zip(rest.get("index", range(len(rows))), rows, strict=True)
            ]
    if all(isinstance(column, dict) and all(map(str.isdecimal, column)) for column in document.values()):
        rows = list(dict.fromkeys(row for column in document.values() for row in column))
        return [{"index": int(row)} | {name: column.get(row) for name, column in document.items()} for row in rows]
    return document


def _are_lists(rows: list[Any], rest: dict[Any, Any]) -> bool:
    return all(isinstance(each, list) for each in (*rows, *rest.values()))


def _numeric_lists(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """At any depth."""
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _numeric_lists(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            try:
                yield prefix + key, np.array(value, float)
            except (TypeError, ValueError):
                if any(isinstance(item, int | float | list) for item in value):
                    yield prefix + key, np.array(list(map(str, value)), object)


def _record_lists(source: Source, node: Any, path: str = "") -> dict[str, list[Any]]:
    """The lists of records at any depth, by their keys joined with underscores."""
    if isinstance(node, list) and node and isinstance(node[0], dict):
        return {path: node}
    record_lists: dict[str, list[Any]] = {}
    if isinstance(node, dict):
        for key, child in node.items():
            for name, records in _record_lists(source, child, f"{path}_{key}".strip("_")).items():
                if name in record_lists:
                    raise source.refuse(f"two of its lists of records would both be the log '{name}'. Rename one.")
                record_lists[name] = records
    return record_lists


def _streamed(source: Source) -> Chunks:
    """The first list of records in a file that is too large to read whole."""
    ijson = source.library("ijson")
    with source.open_text() as file:
        first_line = file.readline(_LONGEST_LINE).rstrip()
        if first_line.startswith("{") and first_line.endswith("}") and file.read(1) == "{":
            yield from read_lines(source)
            return
        as_utf_8 = SimpleNamespace(read=lambda size: file.read(size).encode())
        try:
            file.seek(0)
            mappings = (prefix for prefix, event, _ in ijson.parse(as_utf_8) if event == "start_map")
            prefix = next((prefix for prefix in mappings if prefix.endswith("item")), None)
            if prefix is None:
                raise source.refuse("a JSON file this large must hold a list of records. Save it as one, or as NPZ.")
            source.note(f"Of a JSON file this large, only the first list of records is read: '{prefix}'.")
            file.seek(0)
            records = ijson.items(as_utf_8, prefix, use_float=True)
            yield from one_recording(tables_of(source, (_flat(source, record) for record in records)))
        except ijson.JSONError as error:
            cause = str(error).splitlines()[0]
            raise source.refuse(f"this is not strict JSON ({cause}). Save it as JSON Lines.") from None


def _flat(source: Source, record: Any, prefix: str = "") -> dict[str, Any]:
    """Nested keys joined by dots. Lists beside a list of names go by those names, which may change order."""
    if isinstance(record, list):
        record = dict(enumerate(record))
    if not isinstance(record, dict):
        return {"value": record}
    name_key = next((key for key in _NAME_KEYS if isinstance(record.get(key), list)), None)
    fields: dict[str, Any] = {}
    for key, value in record.items():
        if key == name_key:
            continue
        if name_key and isinstance(value, list) and len(value) == len(record[name_key]):
            value = dict(zip(map(str, record[name_key]), value, strict=True))
        if isinstance(value, list) and len(value) > MOST_COLUMNS_OF_ONE:
            source.note(f"'{prefix}{key}' was left out: its lists are too long to be signals.")
        elif isinstance(value, dict | list):
            fields |= _flat(source, value, f"{prefix}{key}.")
        else:
            fields[f"{prefix}{key}"] = value
    return fields
