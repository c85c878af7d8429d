"""A ULog file as tables: which fields are signals, and what their columns are named.

A flight has thousands of columns, of which a message fills a few. A table per topic spares holding all the others.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.logs.formats.chunks import CHUNK_VALUES, LONGEST_ARRAY, Chunks, Source, one_recording
from simtrue.logs.formats.ulog import stamps
from simtrue.logs.formats.ulog.parsing import parsed_topics

_PADDING = re.compile(r"(^|\.)_padding")
_INDEX = re.compile(r"\[(\d+)\]")
_MOTOR_COMMAND = re.compile(r"actuator_motors(\.\d+)?\.control\.\d+")
"""PX4 stops a motor with NaN. In a log that means "not sampled", and the thrust before it would be held."""


def read(source: Source) -> Chunks:
    if source.time not in (None, "time", stamps.PUBLISHED):
        raise source.refuse(f"a ULog has no clock '{source.time}'. Give --time {stamps.PUBLISHED}, or leave it out.")
    reading = _Reading(source)
    topics = [(topic, reading.signals(topic)) for topic in parsed_topics(source)]
    source.check_width(len({name for _, signals in topics for name in signals}))
    for topic, signals in topics:
        if signals:
            yield from one_recording(reading.tables(topic, signals))
    reading.conclude()


class _Reading:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._left_out: dict[str, dict[str, None]] = {}
        """The names for each reason."""
        self._by_sample: dict[str, None] = {}
        self._has_signals = False

    def signals(self, topic: Any) -> dict[str, Array]:
        """By column: `esc[2].rpm` gives `<topic>.esc.2.rpm`, and in instance 1 `<topic>.1.esc.2.rpm`."""
        prefix = topic.name.replace("/", ".")
        if topic.multi_id:
            prefix += f".{topic.multi_id}"
        if stamps.PUBLISHED not in topic.data:
            self._leave_out(prefix, "have no timestamp")
            return {}

        signals = {}
        for field, (name, values) in zip(topic.field_data, topic.data.items(), strict=True):
            column = prefix + "." + _INDEX.sub(r".\1", name)
            is_content = name not in (stamps.PUBLISHED, stamps.SAMPLED) and not _PADDING.search(name)
            if not is_content or not self._source.wants(column, or_a_clock=False):
                continue
            array = name.rpartition("[")[0] or name
            if field.type_str == "char" or f"{array}[{LONGEST_ARRAY}]" in topic.data:
                self._leave_out(prefix + "." + _INDEX.sub(r".\1", array), "are text or too long to be signals")
            elif np.isnan(values).all():
                self._leave_out(column, "are always NaN")
            else:
                signals[column] = self._with_stops(column, values)
        self._has_signals |= bool(signals)
        return signals

    def tables(self, topic: Any, signals: dict[str, Array]) -> Iterator[pa.Table]:
        by_sample = self._source.time != stamps.PUBLISHED and stamps.has_sample_times(topic.name, topic.data)
        if by_sample:
            self._by_sample[topic.name] = None
        times = stamps.seconds(topic.data, by_sample)
        columns = {self._source.time or "time": times} | signals
        rows = CHUNK_VALUES // len(columns) + 1
        for first in range(0, len(times), rows):
            yield pa.table({name: _with_nulls(values[first : first + rows]) for name, values in columns.items()})

    def conclude(self) -> None:
        source = self._source
        for reason, names in self._left_out.items():
            source.note(f"Left out, as they {reason}: {listed(names)}.")
        if self._by_sample:
            source.note(
                f"These are at their {stamps.SAMPLED}, when they were measured: {listed(self._by_sample)}. "
                f"With --time {stamps.PUBLISHED}, all are at the time when they were published."
            )
        if self._has_signals:
            source.note("PX4's z axes point down, and nothing was converted. `simtrue init` writes signals for z up.")
        elif source.only or source.skip:
            source.note("--only and --skip leave none of its signals. Import it without them, to see their names.")
        elif source.notes:
            source.note("Copy it again, or leave it out.")

    def _leave_out(self, name: str, reason: str) -> None:
        self._left_out.setdefault(reason, {})[name] = None

    def _with_stops(self, column: str, values: Array) -> Array:
        if not _MOTOR_COMMAND.fullmatch(column) or not np.isnan(values).any():
            return values
        self._source.note("Where actuator_motors stops a motor with NaN, its command became 0.")
        return np.where(np.isnan(values), 0, values)


def _with_nulls(values: Array) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), mask=np.isnan(values))
