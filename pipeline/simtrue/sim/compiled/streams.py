"""The entries of NumPy arrays that a program reads into its slots, or writes from them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.sim.compiled.kernels import SLOT_BYTES


class Streams:
    def __init__(self) -> None:
        self.arrays: dict[str, int] = {}
        """By name, the last entry that is used."""
        self._streams: list[tuple[int, int, int]] = []

    def add(self, slot: int, array: str, entry: int) -> None:
        self.arrays[array] = max(self.arrays.get(array, 0), entry)
        self._streams.append((SLOT_BYTES * slot, list(self.arrays).index(array), entry))

    def operands(self, arrays: Mapping[str, Array], rows: tuple[int, ...], is_read: bool) -> Array:
        """For the driver's `read` or `write`, which check no bounds. So that is done here.

        An array is (*rows, entry). One to read may have one simulation for all, and one to write may be absent.
        """
        layouts = []  # each array's address, and its strides by simulation, step and entry
        for name, last in self.arrays.items():
            if not is_read and name not in arrays:
                layouts.append((0, 0, 0, 0))
                continue
            array = arrays[name]
            is_shared = is_read and array.shape[:-1] == (1, *rows[1:])
            if array.dtype != np.float64 or not (is_shared or array.shape[:-1] == rows) or array.shape[-1] <= last:
                raise ValueError(f"{name} has the wrong shape or type: {array.shape}, {array.dtype}")
            strides = array.strides
            to_next_step = strides[1] if len(rows) > 1 else 0
            layouts.append((array.ctypes.data, 0 if is_shared else strides[0], to_next_step, strides[-1]))

        places, owners, entries = self._table
        address, by_simulation, by_step, by_entry = np.array(layouts, np.int64).reshape(-1, 4)[owners].T
        streams = np.column_stack([places, address + by_entry * entries, by_simulation, by_step])[address != 0]
        return np.concatenate([[len(streams)], streams.ravel()])

    @cached_property
    def _table(self) -> Array:
        return np.array(self._streams, np.int64).reshape(-1, 3).T
