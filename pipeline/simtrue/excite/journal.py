"""A recording that is written row by row, so that a crash or a full disk loses nothing that came before."""

from __future__ import annotations

import itertools
import json
import math
import os
import shlex
from pathlib import Path

import numpy as np

from simtrue.errors import InputError, SimtrueError
from simtrue.excite import table
from simtrue.excite.envelope import Row


class Journal:
    """Inside its `with`, rows go to a JSON Lines file beside the log. At the end the log takes that file's place."""

    def __init__(self, log: Path) -> None:
        if log.exists() or log.suffix != ".parquet":
            raise InputError(f"{log} must be a new .parquet file: a recording is never overwritten.")
        self._log = log
        self._path = log.with_suffix(".jsonl")
        self._rows: list[Row] = []
        if self._path.exists():
            raise InputError(f"{self._path} may hold a recording that was cut short. {self._cure} Or name another log.")

    @property
    def _cure(self) -> str:
        command = shlex.join(["simtrue", "import", str(self._path), "--to", str(self._log.parent)])
        return f"Make a log of it with `{command}`."

    def __enter__(self) -> Journal:
        """An unwritable folder or a full disk shows here, before the robot moves."""
        try:
            table.write(self._log, {"time": [0.0]})
            self._log.unlink()
            self._file = self._path.open("xb", buffering=0)
        except OSError as error:
            raise InputError(f"{self._log} cannot be written: {error.strerror}. Nothing was sent.") from None
        return self

    def add(self, row: Row) -> None:
        self._rows.append(row)
        numbers = {name: value for name, value in row.items() if math.isfinite(value)}
        line = json.dumps(numbers).encode() + b"\n"
        end = self._file.tell()
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            self._file.truncate(end)
            raise SimtrueError(f"{self._path} cannot be written: {error.strerror}. The robot was stopped.") from None

    def __exit__(self, *_: object) -> None:
        self._file.close()
        if self._log.exists():
            raise SimtrueError(f"Something else wrote {self._log}. The recording is in {self._path}.")
        try:
            if self._rows:
                self._write_log()
        except OSError as error:
            raise SimtrueError(
                f"{self._log} cannot be written: {error.strerror}. The recording is safe in {self._path}. {self._cure}"
            ) from None
        self._path.unlink()

    def _write_log(self) -> None:
        """A row has either readings or commands, and NaN in the other columns."""
        columns = {}
        for name in dict.fromkeys(["time", *itertools.chain.from_iterable(self._rows)]):
            columns[name] = np.array([row.get(name, np.nan) for row in self._rows])
        table.write(self._log, columns)
        with self._log.open("r+b") as file:
            os.fsync(file.fileno())
