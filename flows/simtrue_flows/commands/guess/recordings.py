"""A log's numbers, read before there are settings to read them by."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs import naming
from simtrue.logs.read import ColumnKey, LogFile, holds_lists, longest_list
from simtrue.settings import Time
from simtrue.settings.units import TIME_UNITS

LOGS_READ = 10
"""Enough to see how the values are scaled, also if a joint rests in some."""
_USUAL_STEP = 0.005
"""Seconds between rows, where only the user can tell how to read the clock. No guess is sensitive to it."""


class Samples(NamedTuple):
    values: Array
    """(sample, column)."""
    step: float
    """The usual time between two samples, s."""


class Recording:
    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.file = LogFile(path, path.name)
        self._path = path

    def samples(self, keys: Sequence[ColumnKey]) -> Samples | None:
        """At the rows in which the first column is sampled. None if a column is absent, empty, or not of numbers."""
        columns = [self._numbers(key) for key in keys]
        sampled = [np.flatnonzero(np.isfinite(column)) for column in columns]
        if min(map(len, sampled)) < 2:
            return None
        rows = sampled[0]
        values = [np.interp(rows, own, column[own]) for column, own in zip(columns, sampled, strict=True)]
        steps = np.diff(self._seconds[rows])
        steps = steps[steps > 0]
        return Samples(np.column_stack(values), float(np.median(steps)) if len(steps) else _USUAL_STEP)

    def list_length(self, column: str) -> int:
        """0 unless the column holds lists."""
        if self.file.columns.count(column) != 1:
            return 0
        with pq.ParquetFile(self._path) as file:
            values = file.read(columns=[column])[column]
        return longest_list(values) if holds_lists(values) else 0

    def _numbers(self, key: ColumnKey) -> Array:
        if key[0] not in self.file.columns:
            return np.empty(0)
        try:
            return self.file.numbers(*key)
        except InputError:
            return np.empty(0)

    @cached_property
    def _seconds(self) -> Array:
        try:
            seconds, _ = self.file.read(time_of(self.file.columns), [])
        except InputError:
            return np.arange(self.file.rows) * _USUAL_STEP
        return seconds


def time_of(columns: list[str]) -> Time:
    """The likeliest clock, with the unit that its name gives."""
    column = naming.time_column(columns) or columns[0]
    _, unit = naming.split_unit(column)
    return Time(column=column, unit=unit) if unit in TIME_UNITS else Time(column=column)


def columns_in(recordings: Iterable[Recording]) -> list[str]:
    """Of any of them, each once."""
    return list(dict.fromkeys(column for recording in recordings for column in recording.file.columns))


def samples_in(recordings: Sequence[Recording], keys: Sequence[ColumnKey]) -> list[Samples]:
    """Of a few logs that have these columns, spread over all, since logs of one kind tend to have like names."""
    wanted = {column for column, _ in keys}
    having = [recording for recording in recordings if wanted <= set(recording.file.columns)]
    stride = max(1, math.ceil(len(having) / LOGS_READ))
    found = (recording.samples(keys) for recording in having[::stride])
    return [samples for samples in found if samples]


def entries_of(recordings: Iterable[Recording], column: str) -> list[ColumnKey]:
    """One for each entry of a column of lists; none for any other column."""
    first = next(recording for recording in recordings if column in recording.file.columns)
    return [(column, index) for index in range(first.list_length(column))]
