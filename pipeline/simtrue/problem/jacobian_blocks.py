"""The dense blocks of the sparse Jacobian, and a store that keeps them for the next step of a fit."""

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
"""Bytes of the Jacobian that stay in memory. The rest go to a temporary file."""
_SPARE_DISK = 2_000_000_000
"""Bytes of the disk that are left to others."""
_CACHE_SIZE = 100_000
"""Numbers that are multiplied at once. So many fit in a processor's cache."""


@dataclass(frozen=True)
class JacobianBlock:
    """Of one subsystem's channels in one pack."""

    channels: Array | slice
    unknowns: Array
    """Its columns' places among the coordinates and then the states."""
    by_parameter: Array
    """(window, coordinate, row, channel)."""
    by_state: Array
    """Likewise, for the first rows only: the initial state is forgotten after those."""

    def add_to(self, hessians: Array, gradients: Array, windows: Array, whitening: Array, residuals: Array) -> None:
        """Add JᵀWJ and JᵀWr to these windows' normal equations, where W is the square of `whitening`."""
        size = len(self.unknowns) + 1
        products = np.empty((len(windows), size, size))
        at_once = max(1, _CACHE_SIZE // (self.by_parameter[0].size + self.by_state[0].size + 1))

        def multiply(first: int) -> None:
            own = slice(first, first + at_once)
            self._gram(own, whitening[own, :, self.channels], residuals[own, :, self.channels], out=products[own])

        threads.each(multiply, range(0, len(windows), at_once), at_once * self.by_parameter[0].size)
        residual_row = self.by_parameter.shape[1]
        others = np.delete(np.arange(size), residual_row)
        hessians[np.ix_(windows, self.unknowns, self.unknowns)] += products[:, others][:, :, others]
        gradients[np.ix_(windows, self.unknowns)] += products[:, others, residual_row]

    def _gram(self, own: slice, whitening: Array, residuals: Array, out: Array) -> None:
        """Per window, all products of the whitened vectors: the parameters' columns, the residuals, and the states'."""
        whitening = np.ascontiguousarray(whitening)
        windows = len(whitening)
        n = self.by_parameter.shape[1] + 1
        long = np.empty((windows, n, *whitening.shape[1:]))
        np.multiply(self.by_parameter[own], whitening[:, None], out=long[:, :-1])
        np.multiply(residuals, whitening, out=long[:, -1])
        long = long.reshape(windows, n, whitening[0].size)

        _, states, rows, _ = self.by_state.shape
        short = self.by_state[own] * whitening[:, None, :rows]
        short = short.reshape(windows, states, whitening[0, :rows].size)

        out[:, :n, :n] = long @ np.swapaxes(long, 1, 2)
        out[:, n:, :n] = short @ np.swapaxes(long[..., : short.shape[2]], 1, 2)
        out[:, :n, n:] = np.swapaxes(out[:, n:, :n], 1, 2)
        out[:, n:, n:] = short @ np.swapaxes(short, 1, 2)


class JacobianStore:
    """By pack. What it has no room for is computed again, with the same result."""

    def __init__(self) -> None:
        self._blocks: dict[int, list[JacobianBlock]] = {}
        self._places_in_file: dict[int, int] = {}
        self._room = IN_MEMORY
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __contains__(self, pack: int) -> bool:
        return pack in self._blocks

    def put(self, pack: int, blocks: list[JacobianBlock]) -> None:
        size = sum(block.by_parameter.nbytes + block.by_state.nbytes for block in blocks)
        with self._lock:
            if size <= self._room:
                self._blocks[pack] = blocks
                self._room -= size
            else:
                self._put_in_file(pack, blocks, size)

    def get(self, pack: int) -> list[JacobianBlock] | None:
        with self._lock:
            file = self._file
            if file is None or pack not in self._places_in_file:
                return self._blocks.get(pack)
            file.seek(self._places_in_file[pack])
            return [replace(block, by_parameter=np.load(file), by_state=np.load(file)) for block in self._blocks[pack]]

    def _put_in_file(self, pack: int, blocks: list[JacobianBlock], size: int) -> None:
        try:
            if shutil.disk_usage(tempfile.gettempdir()).free < size + _SPARE_DISK:
                return
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            place = self._file.seek(0, 2)
            for block in blocks:
                np.save(self._file, block.by_parameter)
                np.save(self._file, block.by_state)
        except OSError:
            return
        self._places_in_file[pack] = place
        self._blocks[pack] = [replace(block, by_parameter=np.empty(0), by_state=np.empty(0)) for block in blocks]
