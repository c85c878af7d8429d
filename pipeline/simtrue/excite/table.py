"""A signal's file: `time` in seconds and a column per command, as Parquet or CSV."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.files import write_file


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"{path} must end in .parquet or .csv.")


def read(path: Path) -> dict[str, Array]:
    check_suffix(path)
    try:
        table = pyarrow.csv.read_csv(path) if path.suffix.lower() == ".csv" else pyarrow.parquet.read_table(path)
        names = ["time", *(name for name in table.column_names if name.startswith("ctrl."))]
        columns = {name: np.array(table[name].cast(pa.float64()).fill_null(np.nan)) for name in names}
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError(
            f"{path} is no signal ({error}). It needs 'time' in seconds, and ctrl.<actuator> columns."
        ) from None
    if len(names) < 2 or len(table) < 2 or not (np.diff(columns["time"]) > 0).all():
        raise InputError(f"{path} is no signal. It needs a 'time' that rises, and ctrl.<actuator> columns.")
    return columns


def write(path: Path, columns: Mapping[str, object]) -> None:
    check_suffix(path)
    buffer = pa.BufferOutputStream()
    (pyarrow.csv.write_csv if path.suffix.lower() == ".csv" else pyarrow.parquet.write_table)(
        pa.table(dict(columns)), buffer
    )
    write_file(path, buffer.getvalue().to_pybytes())
