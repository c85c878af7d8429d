"""Parquet files as columns of floats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.settings import Time
from simtrue.settings.units import TIME_UNITS

ColumnKey = tuple[str, int | None]
"""A column's name and, for a column of lists, the index of the entry to take."""

SUFFIXES = (".parquet", ".pq")
MAX_VALUES = 500_000_000
"""Rows times used columns, per file: 4 GB as floats."""
MAX_COLUMNS = 5000
"""More than a robot has signals. Such a table is probably transposed, or holds images."""
MAX_EPISODES = 10_000
"""Per file. With more, `time.split_by` probably names a signal."""

_EARLIEST_EPOCH_TIME = 0.9e9
_LATEST_EPOCH_TIME = 4.2e9
"""Seconds since 1970: the years 1998 to 2103. Units are a factor of 1000 apart, so only one puts a stamp in there."""
_RISES_PER_FALL = 3
"""Of a clock, at least. Noise has one, and reaches three in fewer than 1 of 10,000 logs of 30 rows."""
_LONGEST_LIST = 100
"""Entries, if a list is to have one for each joint. A longer one is a scan or an image."""
_SHOWN_CAUSE = 160
"""Characters of Arrow's own error that a message quotes."""


def find_logs(root: Path, logs: str) -> dict[str, Path]:
    """Each log's file by the log's name: its path under `logs`, without the suffix."""
    place = root / logs
    if place.is_file():
        return {place.stem: place}
    if not place.is_dir():
        raise InputError(f"The logs {logs} do not exist. Correct 'logs' in params.yaml, or fetch them with `dvc pull`.")
    paths: dict[str, Path] = {}
    for file in _parquet_files(place):
        name = file.with_suffix("").as_posix()
        if name in paths:
            first = paths[name].relative_to(place)
            raise InputError(f"In {logs}, {first} and {file} would both be the log '{name}'. Rename or remove one.")
        paths[name] = place / file
    if not paths:
        raise InputError(f"The folder {logs} holds no .parquet file. Convert your recordings with `simtrue import`.")
    return paths


def has_logs(root: Path, logs: str) -> bool:
    place = root / logs
    return place.is_file() or bool(_parquet_files(place))


def _parquet_files(folder: Path) -> list[Path]:
    """Sorted, and relative to the folder. Hidden files and folders are skipped."""
    files = []
    for path in folder.rglob("*"):
        if path.suffix.lower() not in SUFFIXES:
            continue
        file = path.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in file.parts)
        if not is_hidden and not path.is_dir():
            files.append(file)
    return sorted(files)


def holds_lists(column: pa.ChunkedArray) -> bool:
    """True for any of Arrow's list types."""
    return hasattr(column.type, "value_field")


def holds_text(column: pa.ChunkedArray) -> bool:
    """True for any of Arrow's string types, also as a dictionary."""
    return not pa.types.is_nested(column.type) and "string" in str(column.type)


def holds_numbers(column: pa.ChunkedArray) -> bool:
    return _is_number(column.type)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def longest_list(lists: pa.ChunkedArray) -> int:
    return pc.max(pc.list_value_length(lists)).as_py() or 0


def list_entry(lists: pa.ChunkedArray, index: int) -> pa.ChunkedArray:
    """One entry of each list; null where a list is missing or too short."""
    plain_lists = lists.cast(pa.list_(lists.type.value_type))
    is_long_enough = pc.greater(pc.list_value_length(plain_lists), index)
    return pc.list_element(pc.if_else(is_long_enough, plain_lists, None), index)


class LogFile:
    """A Parquet log. `label` is how messages name it."""

    def __init__(self, path: Path, label: str) -> None:
        self.label = label
        self._path = path
        try:
            metadata = pq.read_metadata(path)
            self.columns: list[str] = metadata.schema.to_arrow_schema().names
        except (pa.ArrowException, OSError) as error:
            raise self._unreadable(error) from None
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(f"{label} has more than {MAX_COLUMNS:,} columns. Save only the signals that you need.")
        self.rows: int = metadata.num_rows

    def read(self, time: Time, keys: list[ColumnKey]) -> tuple[Array, dict[ColumnKey, Array]]:
        """Seconds since the earliest stamp, and the columns that are asked for. A null is NaN."""
        columns_with_time = len(set(keys)) + 1
        if self.rows * columns_with_time > MAX_VALUES:
            raise InputError(f"{self.label} holds more than {MAX_VALUES:,} values. Split it, or thin it out.")
        seconds = self._seconds(time)
        columns = {(name, index): self._floats(self._column(name), name, index) for name, index in keys}
        pa.default_memory_pool().release_unused()
        return seconds, columns

    def numbers(self, column: str, index: int | None = None) -> Array:
        """One column, or one entry of its lists, without the clock. A null is NaN."""
        return self._floats(self._column(column), column, index)

    def all_numbers(self, columns: Container[str]) -> Iterator[tuple[ColumnKey, Array]]:
        """Those of the columns that can be read as numbers, with each entry of short lists. The file is opened once."""
        times_named = Counter(self.columns)
        with pq.ParquetFile(self._path) as file:
            for field in file.schema_arrow:
                entry_type = getattr(field.type, "value_type", field.type)
                is_readable = _is_number(entry_type) or pa.types.is_boolean(entry_type)
                if field.name not in columns or times_named[field.name] > 1 or not is_readable:
                    continue
                try:
                    column = file.read(columns=[field.name])[field.name]
                except (pa.ArrowException, OSError):
                    continue  # no setting names it, so the log is of use without it
                if not holds_lists(column):
                    yield (field.name, None), self._floats(column, field.name)
                elif (entries := longest_list(column)) <= _LONGEST_LIST:
                    for index in range(entries):
                        yield (field.name, index), self._floats(column, field.name, index)

    def labels(self, column: str) -> list[str]:
        """The different values of a column, as text."""
        return [str(value) for value in self._column(column).unique().drop_null().to_pylist()]

    def episodes(self, column: str) -> dict[str, Array]:
        """The rows of each value of a column, in the order of their first appearance."""
        values = self._column(column, setting="time: {split_by: …}").combine_chunks()
        if pa.types.is_nested(values.type) or values.null_count:
            raise InputError(f"{self.label}: '{column}' cannot tell episodes apart. Give every row one value in it.")
        if pa.types.is_floating(values.type):
            values = pa.array(values.to_numpy() + 0.0)  # turns −0 into 0, which Arrow would tell apart
        encoded = values.dictionary_encode()
        if len(encoded.dictionary) > MAX_EPISODES:
            raise InputError(
                f"{self.label}: '{column}' makes more than {MAX_EPISODES:,} episodes. Check time.split_by."
            )
        episode_of_row = np.array(encoded.indices)
        episode_ends = np.cumsum(np.bincount(episode_of_row))
        rows_by_episode = np.split(np.argsort(episode_of_row, kind="stable"), episode_ends[:-1])
        labels = map(_episode_label, encoded.dictionary.to_pylist())
        return {label: rows for label, rows in zip(labels, rows_by_episode, strict=False) if len(rows)}

    def _column(self, name: str, setting: str = "signals") -> pa.ChunkedArray:
        """One at a time, so that the file is never held twice. `setting` is where params.yaml names the column."""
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
        cause = str(error).replace(str(self._path), self.label)
        cause = " ".join(cause.split())[:_SHOWN_CAUSE]
        return InputError(f"{self.label} is not a whole Parquet file ({cause}). Copy it again, or remove it.")

    def _floats(self, column: pa.ChunkedArray, name: str, index: int | None = None) -> Array:
        if index is not None:
            column = self._list_entry(column, name, index)
        elif holds_lists(column):
            raise InputError(
                f"{self.label}: the column '{name}' holds lists. "
                "Pick an entry with 'index' under signals in params.yaml."
            )
        try:
            floats = column.cast(pa.float64(), safe=False)
        except pa.ArrowException:
            raise InputError(
                f"{self.label}: the column '{name}' holds {column.type}, not numbers. Save one number per row."
            ) from None
        if floats.null_count:
            return np.array(floats)  # a null becomes NaN
        return np.array(np.from_dlpack(floats.combine_chunks()))  # the line above would import pandas, which is slow

    def _list_entry(self, column: pa.ChunkedArray, name: str, index: int) -> pa.ChunkedArray:
        if not holds_lists(column):
            raise InputError(
                f"{self.label}: the column '{name}' holds no lists. Remove 'index' under signals in params.yaml."
            )
        longest = longest_list(column)
        if index >= longest:
            raise InputError(f"{self.label}: the lists in '{name}' have {longest} entries. 'index' counts from 0.")
        return list_entry(column, index)

    def _seconds(self, time: Time) -> Array:
        """The time column, in seconds since its earliest stamp; NaN where a row has none."""
        column = self._column(time.column, setting="time: {column: …}")
        unit = time.unit
        if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
            unit = column.type.unit
            column = column.cast(pa.int64())
        stamps = self._floats(column, time.column)
        is_stamped = np.isfinite(stamps)
        if not is_stamped.any():
            raise InputError(f"{self.label} has no row with a time. Record it again, or remove it.")
        unit = unit or epoch_unit(float(np.median(stamps[is_stamped])))

        if pa.types.is_integer(column.type):
            if unit is None:
                raise InputError(
                    f"{self.label}: the times in '{time.column}' are integers of an unknown unit. "
                    f"Say which in params.yaml, as time: {{column: {time.column}, unit: ms}}; or s, us, ns."
                )
            ticks = np.array(column.cast(pa.int64(), safe=False).fill_null(0))  # floats would lose nanoseconds
            stamps = np.where(is_stamped, ticks - ticks[is_stamped].min(), np.nan)
        return np.asarray((stamps - stamps[is_stamped].min()) * TIME_UNITS[unit or "s"])


def numbers_in(files: Iterable[LogFile], column: str) -> Array:
    """Of all the files that have the column, end to end."""
    return np.concatenate([[], *(file.numbers(column) for file in files if column in file.columns)])


def runs_forward(times: Array) -> bool:
    """A clock steps back only now and then. A duration, such as a `solve_time`, falls as often as it rises."""
    known = times[np.isfinite(times)]
    return bool(np.sum(known[1:] > known[:-1]) > _RISES_PER_FALL * np.sum(known[1:] < known[:-1]))


def _episode_label(value: object) -> str:
    """A whole number is written without '.0', even in a column of floats."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def epoch_unit(stamp: float) -> str | None:
    """The unit in which the stamp is a plausible time since 1970, if there is one."""
    for unit, seconds in TIME_UNITS.items():
        if _EARLIEST_EPOCH_TIME < stamp * seconds < _LATEST_EPOCH_TIME:
            return unit
    return None
