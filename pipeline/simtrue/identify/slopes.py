"""One pack's part of the Jacobian, and a shelf that keeps such parts for the next step of a fit."""

from __future__ import annotations

import shutil
import tempfile
import threading
import weakref
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from simtrue import threads
from simtrue.arrays import Array

IN_MEMORY = 64_000_000
"""Bytes of slopes that stay in memory. The rest go to a temporary file."""
_SPARE = 2_000_000_000
"""Bytes of the disk that are left to others."""


@dataclass(frozen=True)
class Slopes:
    """Of one group of channels in one pack."""

    channels: Array | slice
    places: Array
    """The unknowns that they belong to: coordinates, then states."""
    by_parameter: Array
    """(window, unknown, row, channel)."""
    by_state: Array
    """Likewise, for the first rows only."""

    def add_to(self, hessians: Array, gradients: Array, windows: Array, factors: Array, errors: Array) -> None:
        n, rows = self.by_parameter.shape[1], self.by_state.shape[2]
        products = np.empty((len(windows), len(self.places) + 1, len(self.places) + 1))
        room = max(1, 100_000 // (self.by_parameter[0].size + self.by_state[0].size + 1))

        def multiply(first: int) -> None:
            own = slice(first, first + room)
            scale = np.ascontiguousarray(factors[own, :, self.channels])
            a = np.empty((len(scale), n + 1, *scale.shape[1:]))  # the error rides along as one more row
            np.multiply(self.by_parameter[own], scale[:, None], out=a[:, :n])
            np.multiply(errors[own, :, self.channels], scale, out=a[:, n])
            a = a.reshape(len(scale), n + 1, scale[0].size)
            b = (self.by_state[own] * scale[:, None, :rows]).reshape(
                len(scale), self.by_state.shape[1], scale[0, :rows].size
            )
            products[own, : n + 1, : n + 1] = a @ np.swapaxes(a, 1, 2)
            products[own, n + 1 :, : n + 1] = b @ np.swapaxes(a[..., : b.shape[2]], 1, 2)
            products[own, : n + 1, n + 1 :] = np.swapaxes(products[own, n + 1 :, : n + 1], 1, 2)
            products[own, n + 1 :, n + 1 :] = b @ np.swapaxes(b, 1, 2)

        threads.each(multiply, range(0, len(windows), room), room * self.by_parameter[0].size)
        unknowns = np.delete(np.arange(len(self.places) + 1), n)
        hessians[np.ix_(windows, self.places, self.places)] += products[:, unknowns][:, :, unknowns]
        gradients[np.ix_(windows, self.places)] += products[:, unknowns, n]


class Shelf:
    """What it has no room for is computed again, with the same result."""

    def __init__(self) -> None:
        self._held: dict[int, list[Slopes]] = {}
        self._filed: dict[int, int] = {}
        self._room = IN_MEMORY
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __contains__(self, p: int) -> bool:
        return p in self._held

    def put(self, p: int, parts: list[Slopes]) -> None:
        with self._lock:
            self._put(p, parts)

    def _put(self, p: int, parts: list[Slopes]) -> None:
        size = sum(part.by_parameter.nbytes + part.by_state.nbytes for part in parts)
        if size <= self._room:
            self._held[p], self._room = parts, self._room - size
            return
        try:
            if shutil.disk_usage(tempfile.gettempdir()).free < size + _SPARE:
                return
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            place = self._file.seek(0, 2)
            for part in parts:
                np.save(self._file, part.by_parameter)
                np.save(self._file, part.by_state)
        except OSError:
            return
        self._filed[p] = place
        self._held[p] = [replace(part, by_parameter=np.empty(0), by_state=np.empty(0)) for part in parts]

    def get(self, p: int) -> list[Slopes] | None:
        with self._lock:
            if (file := self._file) is None or p not in self._filed:
                return self._held.get(p)
            file.seek(self._filed[p])
            return [replace(part, by_parameter=np.load(file), by_state=np.load(file)) for part in self._held[p]]
