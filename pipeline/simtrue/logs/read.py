"""Parquet files as columns of floats."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.settings import Time
from simtrue.settings.units import TIME_UNITS

SUFFIXES = (".parquet", ".pq")
MAX_VALUES = 500_000_000
"""Rows times used columns, per file: 4 GB as floats."""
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
        raise InputError(f"The folder {logs} holds no .parquet file. Save each recording there as one Parquet file.")
    return found


class LogFile:
    def __init__(self, path: Path, label: str) -> None:
        self.label, self._path = label, path
        try:
            metadata = pq.read_metadata(path)
            self.columns: list[str] = metadata.schema.to_arrow_schema().names
        except (pa.ArrowException, OSError) as error:
            raise self._unreadable(error) from None
        self.rows: int = metadata.num_rows

    def read(self, time: Time, columns: list[str]) -> tuple[Array, dict[str, Array]]:
        """Seconds since the earliest stamp, and the columns. A null is NaN."""
        if time.column not in self.columns:
            raise InputError(
                f"{self.label} has no time column '{time.column}'. Name it in params.yaml, as time: {{column: …}}. "
                + suggest(time.column, self.columns)
            )
        wanted = list(dict.fromkeys([time.column, *columns]))
        if self.rows * len(wanted) > MAX_VALUES:
            raise InputError(f"{self.label} holds more than {MAX_VALUES:,} values. Split it, or thin it out.")
        if repeated := [name for name in wanted if self.columns.count(name) > 1]:
            raise InputError(f"{self.label} has two columns named '{repeated[0]}'. Rename one of them.")
        try:
            with pq.ParquetFile(self._path) as file:
                table = file.read(columns=wanted)
        except (pa.ArrowException, OSError) as error:
            raise self._unreadable(error) from None
        return self._seconds(table[time.column], time), {name: self._floats(table[name], name) for name in columns}

    def _unreadable(self, error: Exception) -> InputError:
        cause = " ".join(str(error).replace(str(self._path), self.label).split())[:160]
        return InputError(f"{self.label} is not a whole Parquet file ({cause}). Copy it again, or remove it.")

    def _floats(self, column: pa.ChunkedArray, name: str) -> Array:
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
