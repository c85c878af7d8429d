"""Parquet files as columns of floats."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.settings import Time
from simtrue.settings.units import TIME_UNITS

SUFFIXES = (".parquet", ".pq")
MAX_VALUES = 500_000_000
"""Rows times used columns, per file: 4 GB as floats."""
MAX_COLUMNS, MAX_EPISODES = 5000, 10_000
_EPOCHS = (0.9e9, 4.2e9)
"""The years 1998 to 2103, in seconds."""


def find_logs(root: Path, logs: str) -> dict[str, Path]:
    """Each log's file by the log's name: its path under `logs`, without the suffix."""
    place = root / logs
    if place.is_file():
        return {place.stem: place}
    if not place.is_dir():
        raise InputError(f"The logs {logs} do not exist. Correct 'logs' in params.yaml, or fetch them with `dvc pull`.")
    files = sorted(path.relative_to(place) for path in place.rglob("*") if path.suffix.lower() in SUFFIXES)
    visible = [file for file in files if not any(part.startswith(".") for part in file.parts)]
    found = {file.with_suffix("").as_posix(): place / file for file in visible if not (place / file).is_dir()}
    if not found:
        raise InputError(f"The folder {logs} holds no .parquet file. Convert your recordings with `simtrue import`.")
    return found


def element(lists: pa.ChunkedArray, index: int) -> pa.ChunkedArray:
    """One entry of each list; null where a list is missing or too short."""
    plain = lists.cast(pa.list_(lists.type.value_type))
    return pc.list_element(pc.if_else(pc.greater(pc.list_value_length(plain), index), plain, None), index)


class LogFile:
    def __init__(self, path: Path, label: str) -> None:
        self.label, self._path = label, path
        try:
            metadata = pq.read_metadata(path)
            self.columns: list[str] = metadata.schema.to_arrow_schema().names
        except (pa.ArrowException, OSError) as error:
            raise self._unreadable(error) from None
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(f"{label} has more than {MAX_COLUMNS:,} columns. Save only the signals that you need.")
        self.rows: int = metadata.num_rows

    def read(self, time: Time, keys: list[tuple[str, int | None]]) -> tuple[Array, dict[tuple[str, int | None], Array]]:
        """Seconds since the earliest stamp, and each (column, index into its lists). A null is NaN."""
        if self.rows * (len(set(keys)) + 1) > MAX_VALUES:
            raise InputError(f"{self.label} holds more than {MAX_VALUES:,} values. Split it, or thin it out.")
        seconds = self._seconds(self._column(time.column, "time: {column: …}"), time)
        columns = {(name, index): self._floats(self._column(name), name, index) for name, index in keys}
        pa.default_memory_pool().release_unused()
        return seconds, columns

    def episodes(self, column: str) -> dict[str, Array]:
        """The rows of each value of a column, in the order of their first appearance."""
        coded = self._column(column, "time: {split_by: …}").combine_chunks()
        if pa.types.is_nested(coded.type) or coded.null_count:
            raise InputError(f"{self.label}: '{column}' cannot tell episodes apart. Give every row one value in it.")
        coded = coded.dictionary_encode()
        if len(coded.dictionary) > MAX_EPISODES:
            raise InputError(
                f"{self.label}: '{column}' makes more than {MAX_EPISODES:,} episodes. Check time.split_by."
            )
        codes = np.array(coded.indices)
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        labels = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in coded.dictionary.to_pylist()]
        return {label: rows for label, rows in zip(labels, groups, strict=False) if len(rows)}

    def _column(self, name: str, setting: str = "signals") -> pa.ChunkedArray:
        """One at a time, so that the file is never held twice."""
        if name not in self.columns:
            raise InputError(
                f"{self.label} has no column '{name}'. Name the right one in params.yaml, under {setting}. "
                + suggest(name, self.columns)
            )
        if self.columns.count(name) > 1:
            raise InputError(f"{self.label} has two columns named '{name}'. Rename one of them.")
        try:
            with pq.ParquetFile(self._path) as file:
                return file.read(columns=[name])[name]
        except (pa.ArrowException, OSError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> InputError:
        cause = " ".join(str(error).replace(str(self._path), self.label).split())[:160]
        return InputError(f"{self.label} is not a whole Parquet file ({cause}). Copy it again, or remove it.")

    def _floats(self, column: pa.ChunkedArray, name: str, index: int | None = None) -> Array:
        if hasattr(column.type, "value_field") != (index is not None):
            cure = "holds lists. Pick an entry with 'index'" if index is None else "holds no lists. Remove 'index'"
            raise InputError(f"{self.label}: the column '{name}' {cure} under signals in params.yaml.")
        if index is not None:
            if (longest := pc.max(pc.list_value_length(column)).as_py() or 0) <= index:
                raise InputError(f"{self.label}: the lists in '{name}' have {longest} entries. 'index' counts from 0.")
            column = element(column, index)
        try:
            floats = column.cast(pa.float64(), safe=False).fill_null(np.nan)
        except pa.ArrowException:
            raise InputError(
                f"{self.label}: the column '{name}' holds {column.type}, not numbers. Save one number per row."
            ) from None
        return np.array(floats)

    def _seconds(self, column: pa.ChunkedArray, time: Time) -> Array:
        unit = time.unit
        if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
            unit, column = column.type.unit, column.cast(pa.int64())
        whole = pa.types.is_integer(column.type)
        stamps = self._floats(column, time.column)
        known = np.isfinite(stamps)
        if not known.any():
            raise InputError(f"{self.label} has no row with a time. Record it again, or remove it.")
        first = np.median(stamps[known])
        unit = unit or next((u for u, size in TIME_UNITS.items() if _EPOCHS[0] < first * size < _EPOCHS[1]), None)
        if whole:
            if unit is None:
                raise InputError(
                    f"{self.label}: the times in '{time.column}' are integers of an unknown unit. "
                    f"Say which in params.yaml, as time: {{column: {time.column}, unit: ms}}; or s, us, ns."
                )
            ticks = np.array(column.cast(pa.int64(), safe=False).fill_null(0))  # floats would lose nanoseconds
            stamps = np.where(known, ticks - ticks[known].min(), np.nan)
        return np.asarray((stamps - stamps[known].min()) * TIME_UNITS[unit or "s"])
