"""Frozen values as NPZ files: arrays as members, all else in one JSON member. Nothing is pickled.

A value is a dataclass of arrays, numbers, text, None, tuples, dicts and other such dataclasses.
It is rebuilt from its type annotations, and equal values give equal bytes.
"""

from __future__ import annotations

import dataclasses
import io
import json
import types
import typing
import zipfile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from simtrue.arrays import Array
from simtrue.files import write_file

T = TypeVar("T")

_TREE = "value.json"
"""The member that holds all but the arrays. In an array's place, it has the number of that array's member."""


def save(path: Path, value: Any, label: str = "") -> None:
    """`label_of` reads the label back without loading the value."""
    arrays: list[Array] = []
    tree = json.dumps(_encode(value, arrays))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = label.encode()
        archive.writestr(zipfile.ZipInfo(_TREE), tree)  # a bare ZipInfo has a fixed date
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    write_file(path, buffer.getvalue())


def load(path: Path, kind: type[T]) -> T:
    with np.load(path, allow_pickle=False) as archive:
        arrays = [archive[str(number)] for number in range(len(archive.files) - 1)]
        tree = json.loads(archive[_TREE])
    return typing.cast(T, _decode(tree, kind, arrays))


def label_of(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        return archive.comment.decode()


def as_if_reloaded(value: T) -> T:
    """The value as `load` would return it. Memory layout changes rounding, so every way to run must see the same."""
    arrays: list[Array] = []
    tree = _encode(value, arrays)
    return typing.cast(T, _decode(tree, type(value), arrays))


def _encode(value: Any, arrays: list[Array]) -> Any:
    """The value as a tree of JSON's types. Its arrays are appended to `arrays`."""
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return len(arrays) - 1
    if dataclasses.is_dataclass(value):
        return {field.name: _encode(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value


def _decode(tree: Any, kind: Any, arrays: list[Array]) -> Any:
    """The value of the type `kind`. A union must be `X | None`, and a tuple's items must all be of one type."""
    if tree is None:
        return None
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _decode(tree, arguments[0], arrays)
    if origin is np.ndarray:
        return arrays[tree]
    if origin is tuple:
        return tuple(_decode(item, arguments[0], arrays) for item in tree)
    if origin is dict:
        return {key: _decode(item, arguments[1], arrays) for key, item in tree.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        fields = {name: _decode(item, hints[name], arrays) for name, item in tree.items()}
        return kind(**fields)
    return tree
