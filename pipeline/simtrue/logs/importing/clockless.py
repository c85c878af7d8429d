"""Giving a time column to logs that have none, from the sample rate. Files of one length belong side by side."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from simtrue.logs.importing.imported import ROW_GROUP_CELLS, Imported
from simtrue.logs.importing.options import Options

NO_CLOCK = "it has no time column. Name one with --time, or give the sample rate with --rate HZ."
_JOINED_CELLS = ROW_GROUP_CELLS // 8
"""Cells that are joined at once. Fewer than in a row group, since each of the logs also holds a part of its own."""
_BEFORE_SEPARATOR = re.compile(r"(?=[_. /-])")


def with_clock(logs: list[Imported], scratch: Path, options: Options) -> list[Imported]:
    """The logs, which all lack a clock, with the time k / rate in row k."""
    if not logs:
        return []
    if not options.rate:
        raise logs[0].refuse(NO_CLOCK)
    may_join = len(logs) > 1 and not options.separate
    if may_join and _belong_side_by_side(logs):
        joined = _side_by_side(logs, options.rate, scratch)
        joined.note(
            "The files have no clock and one length, so they were put side by side; --separate keeps them apart."
        )
        return [joined]

    timed = [_side_by_side([log], options.rate, scratch) for log in logs]
    if may_join:
        for log in timed:
            log.note("The files differ in length, so each became a log of its own.")
    return timed


def _belong_side_by_side(logs: list[Imported]) -> bool:
    """Episodes of one file never do, whatever their lengths."""
    one_log_per_source = len({id(log.sources[0]) for log in logs}) == len(logs)
    equally_long = len({log.rows for log in logs}) == 1
    return one_log_per_source and equally_long


def _side_by_side(logs: list[Imported], rate: float, scratch: Path) -> Imported:
    joined = Imported(_shared_name(logs), [log.sources[0] for log in logs])
    prefixes = _column_prefixes(logs, joined.name)
    width = sum(len(log.schema) for log in logs)
    rows_at_once = _JOINED_CELLS // width + 1
    for pieces in zip(*(log.tables(rows_at_once) for log in logs), strict=True):
        row_numbers = joined.rows + np.arange(len(pieces[0]))
        columns = {"time": row_numbers / rate}
        for prefix, piece in zip(prefixes, pieces, strict=True):
            columns |= {prefix + name: piece[name] for name in piece.column_names}
        joined.add(pa.table(columns), scratch)
    return joined


def _column_prefixes(logs: list[Imported], shared_name: str) -> list[str]:
    """If any two columns have one name, all get what sets their log's name apart: `pos.` for arm_pos beside arm_tau."""
    columns = [name for log in logs for name in log.schema.names]
    if len(set(columns)) == len(columns):
        return [""] * len(logs)
    labels = [log.name.removeprefix(shared_name).strip("_-. /") or log.name for log in logs]
    return [f"{label}." for label in labels]


def _shared_name(logs: list[Imported]) -> str:
    """The leading words that all of the names have: `arm` for arm_pos and arm_tau."""
    if len(logs) == 1:
        return logs[0].name
    words_by_log = [_BEFORE_SEPARATOR.split(log.name) for log in logs]
    shared = ""
    for words in zip(*words_by_log, strict=False):
        if len(set(words)) > 1:
            break
        shared += words[0]
    return shared or "log"
