"""A signal's file: `time` in seconds and a column per command, as Parquet or CSV.

A Parquet file's metadata also holds the `Envelope` that the signal was checked for.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.excite.envelope import Envelope
from simtrue.files import write_file

_ENVELOPE_KEY = b"simtrue.envelope"


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"{path} must end in .parquet or .csv.")


def read(path: Path) -> dict[str, Array]:
    """The time and the commands, with NaN for an empty cell. Other columns are ignored."""
    check_suffix(path)
    try:
        table = pyarrow.csv.read_csv(path) if _is_csv(path) else pyarrow.parquet.read_table(path)
        commands = [name for name in table.column_names if name.startswith("ctrl.")]
        columns = {name: _as_floats(table[name]) for name in ["time", *commands]}
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError(
            f"{path} is no signal ({error}). It needs 'time' in seconds, and ctrl.<actuator> columns."
        ) from None
    time_rises = len(table) > 1 and np.isfinite(columns["time"]).all() and (np.diff(columns["time"]) > 0).all()
    if not commands or not time_rises:
        raise InputError(f"{path} is no signal. It needs a 'time' that rises, and ctrl.<actuator> columns.")
    return columns


def read_envelope(path: Path) -> Envelope | None:
    """Of a file that `read` takes. None for CSV, and for commands that `simtrue excite` did not write."""
    if _is_csv(path):
        return None
    metadata = pyarrow.parquet.read_schema(path).metadata or {}
    if _ENVELOPE_KEY not in metadata:
        return None
    return Envelope(**json.loads(metadata[_ENVELOPE_KEY]))


def write(path: Path, columns: Mapping[str, object], envelope: Envelope | None = None) -> None:
    check_suffix(path)
    write_table = pyarrow.csv.write_csv if _is_csv(path) else pyarrow.parquet.write_table
    metadata = {_ENVELOPE_KEY: json.dumps(asdict(envelope))} if envelope else None
    buffer = pa.BufferOutputStream()
    write_table(pa.table(dict(columns), metadata=metadata), buffer)
    write_file(path, buffer.getvalue().to_pybytes())


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _as_floats(column: pa.ChunkedArray) -> Array:
    return np.array(column.cast(pa.float64()).fill_null(np.nan))
