"""Where the numbers of a ROS message lie.

Messages of one topic mostly have the same layout, so NumPy can read thousands at once. That is many times as fast as
decoding each. ROS 1 packs its fields. ROS 2's CDR has a header of four bytes, and aligns each number to its size.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from rosbags.interfaces import Nodetype

from simtrue.arrays import Array
from simtrue.logs.formats.bags.definitions import Types
from simtrue.logs.formats.bags.fields import NAME_FIELDS
from simtrue.logs.formats.chunks import LONGEST_ARRAY

_NUMPY_NAMES = {"byte": "int8", "char": "uint8", "octet": "uint8", "bool": "uint8"}
_CDR_HEADER = 4
_PLACEHOLDER = "structure_needs_at_least_one_member"


class Place(NamedTuple):
    offset: int
    dtype: np.dtype

    def read(self, messages: Array) -> Array:
        """From (message, byte)."""
        return messages[:, self.offset : self.offset + self.dtype.itemsize].view(self.dtype)[:, 0]


class Layout:
    """Raises ValueError or KeyError if the types do not describe the message."""

    def __init__(self, raw: bytes, name: str, types: Types, is_cdr: bool) -> None:
        self._raw = raw
        self._types = types
        self._is_cdr = is_cdr
        self._order: Literal["<", ">"] = ">" if is_cdr and raw[1:2] == b"\0" else "<"
        self._at = _CDR_HEADER * is_cdr
        self.shape = list(range(self._at))
        """The bytes that another message must share, to have this layout and these names."""
        self.tree = self._value((Nodetype.NAME, name), "")
        """The message as dicts and lists, with a `Place` for each number."""
        if not self._at <= len(raw) <= self._at + 3 * is_cdr:
            raise ValueError(f"{len(raw)} bytes for {self._at}")

    def _value(self, node: tuple[Nodetype, Any], field: str) -> Any:
        kind, about = node
        if kind == Nodetype.NAME:
            fields = ((name, each) for name, each in self._types[about][1] if self._is_cdr or name != _PLACEHOLDER)
            return {name: self._value(each, name) for name, each in fields}
        if kind == Nodetype.BASE:
            return self._text(field) if about[0] == "string" else self._number(about[0])
        item, count = about[0], about[1] if kind == Nodetype.ARRAY else self._count()
        if count > LONGEST_ARRAY and item[0] == Nodetype.BASE and item[1][0] != "string":
            self._number(item[1][0], count)
            return range(count)
        return [self._value(item, field) for _ in range(count)]

    def _number(self, name: str, count: int = 1) -> Place:
        dtype = np.dtype(_NUMPY_NAMES.get(name, name)).newbyteorder(self._order)
        self._at += -(self._at - _CDR_HEADER) % dtype.itemsize * self._is_cdr
        self._at += count * dtype.itemsize
        return Place(self._at - count * dtype.itemsize, dtype)

    def _count(self) -> int:
        offset, dtype = self._number("uint32")
        self.shape += range(offset, self._at)
        count = int(np.frombuffer(self._raw, dtype, 1, offset)[0])
        if count > len(self._raw):
            raise ValueError(f"{count} entries in {len(self._raw)} bytes")
        return count

    def _text(self, field: str) -> str:
        length = self._count()
        self._at += length
        self.shape += range(self._at - length, self._at) if field in NAME_FIELDS else ()
        return self._raw[self._at - length : self._at].rstrip(b"\0").decode(errors="replace")


def by_layout(raws: list[bytes], name: str, types: Types, is_cdr: bool) -> Iterator[tuple[Array, Any, Array]]:
    """For each layout: which of the messages have it, its tree, and their bytes as (message, byte)."""
    lengths = np.fromiter(map(len, raws), int, len(raws))
    waiting = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
    while waiting:
        rows = waiting.pop()
        layout = Layout(raws[rows[0]], name, types, is_cdr)
        table = np.frombuffer(b"".join([raws[row] for row in rows.tolist()]), np.uint8).reshape(len(rows), -1)
        shapes = table[:, layout.shape]
        is_alike = (shapes == shapes[0]).all(axis=1)
        yield rows[is_alike], layout.tree, table[is_alike]
        others: dict[bytes, list[int]] = {}
        for row, shape in zip(rows[~is_alike], shapes[~is_alike], strict=True):
            others.setdefault(shape.tobytes(), []).append(row)
        waiting += map(np.array, others.values())
