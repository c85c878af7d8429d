"""Files of named arrays: NPY, NPZ, HDF5 and MATLAB."""

from __future__ import annotations

import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simtrue.errors import listed
from simtrue.logs.formats import arrays
from simtrue.logs.formats.chunks import MOST_COLUMNS_OF_ONE, Chunks, Source
from simtrue.logs.naming import is_clock, numbered_name

MAX_MAT_BYTES = 500_000_000
"""Files before version 7.3 can only be read whole."""
MAX_UNPACKED_BYTES = 50_000_000_000
"""The limit on any source, applied to what an NPZ unpacks to on the disk."""
_MAT_VERSION_7_3 = 2
"""The major version that SciPy reports for such a file. It is HDF5, with every array transposed."""


def read_npz(source: Source) -> Chunks:
    """Members are unpacked and mapped, so that none is held whole. Nothing is ever unpickled."""
    files = {}
    with zipfile.ZipFile(source.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise source.refuse(f"it unpacks to more than {MAX_UNPACKED_BYTES / 1e9:g} GB. Split it.")
        for number, member in enumerate(archive.infolist()):
            name = member.filename.removesuffix(".npy")
            path = source.scratch / f"member_{number}.npy"
            with archive.open(member) as packed, path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            files[name] = path
    yield from arrays.chunks(source, _on_disk(source, files))


def is_npy_folder(folder: Path) -> bool:
    """Whether it is one recording, with a file for each signal and one for their times."""
    return any(is_clock(path.stem) for path in folder.glob("[!.]*.npy"))


def read_npy_folder(source: Source) -> Chunks:
    files = {path.stem: path for path in sorted(source.path.glob("[!.]*.npy"))}
    if others := listed(path.name for path in sorted(source.path.glob("[!.]*")) if path not in files.values()):
        source.note(f"Its .npy files are one recording. Not read: {others}.")
    return arrays.chunks(source, _on_disk(source, files))


def read_npy(source: Source) -> Chunks:
    """A table's columns keep their names, and those of a plain array are numbered."""
    for episode, table in arrays.chunks(source, _on_disk(source, {"array": source.path})):
        fields = (name.partition(".")[2] or "0" for name in table.column_names)
        yield episode, table.rename_columns([numbered_name(int(own)) if own.isdecimal() else own for own in fields])


def _on_disk(source: Source, files: Mapping[str, Path]) -> dict[str, Any]:
    found = {}
    for name, path in files.items():
        try:
            found[name] = _ArrayOnDisk(path)
        except ValueError as error:
            if not re.search("pickle|Python objects", str(error)):
                raise
            source.note(f"'{name}' was left out: it holds pickled objects, which could run code. Save plain arrays.")
    return found


class _ArrayOnDisk:
    """An array that is mapped only while it is sliced, since mapped pages count as the process's memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        mapped = self._map()
        self.shape = mapped.shape
        self.dtype = mapped.dtype

    def __getitem__(self, index: Any) -> Any:
        return np.array(self._map()[index])

    def _map(self) -> Any:
        return np.load(self._path, mmap_mode="r", allow_pickle=False)


def read_hdf5(source: Source, transposed: bool = False) -> Chunks:
    """MATLAB's own data sets, whose names begin with #, are reached only by its references."""
    h5py = source.library("h5py")
    datasets = {}

    def collect(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or name.startswith("#") or item.shape is None:
            return
        if item.external or item.is_virtual:
            source.note(f"'{name}' was left out: its data lies in another file. Copy it into this one.")
        elif h5py.check_ref_dtype(item.dtype) is h5py.Reference:  # a cell array, or a field of a struct array
            for index, reference in enumerate(np.ravel(item[...])[:MOST_COLUMNS_OF_ONE]):
                if reference and isinstance(target := item.file[reference], h5py.Dataset):
                    datasets[f"{name}/{index}"] = target
        elif not h5py.check_string_dtype(item.dtype) or name.endswith("dof_names"):
            datasets[name] = item

    with h5py.File(source.path, "r") as file:
        file.visititems(collect)
        source.note_units(_units(datasets))
        yield from arrays.chunks(source, datasets, transposed)


def _units(datasets: Mapping[str, Any]) -> dict[str, str]:
    keys = ((name, key) for name, each in datasets.items() for key in each.attrs if key.lower() in ("unit", "units"))
    return {name: " ".join(map(arrays.text, np.ravel(datasets[name].attrs[key]))) for name, key in keys}


def read_mat(source: Source) -> Chunks:
    from scipy.io import matlab

    try:
        major_version, _ = matlab.matfile_version(source.path)
        if major_version == _MAT_VERSION_7_3:
            yield from read_hdf5(source, transposed=True)
            return
        if source.path.stat().st_size > MAX_MAT_BYTES:
            raise source.refuse(
                f"it is larger than {MAX_MAT_BYTES / 1e6:g} MB. Save it with -v7.3, which can be streamed."
            )
        contents = matlab.loadmat(source.path, simplify_cells=True)
    except matlab.MatReadError as error:
        raise source.refuse(f"it is no whole MATLAB file ({error}). Copy it again.") from None
    variables = {name: value for name, value in contents.items() if not name.startswith("__")}
    yield from arrays.chunks(source, _arrays_in(variables))


def _arrays_in(struct: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The arrays at any depth of a MATLAB struct, under dotted names."""
    by_name: dict[str, Any] = {}
    for name, value in struct.items():
        if isinstance(value, list) or (type(value) is np.ndarray and value.dtype == object):
            value = _entries(list(np.ravel(value)) if isinstance(value, np.ndarray) else value)
        if isinstance(value, dict):
            by_name |= _arrays_in(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and type(value) is not np.ndarray:  # a table, a timeseries or such an object
            by_name[f"{prefix}{name} (a MATLAB object; save it as a struct)"] = np.empty((), object)
        else:
            by_name[f"{prefix}{name}"] = np.asarray(value)
    return by_name


def _entries(items: list[Any]) -> Any:
    """Of a cell array or a struct array. Many of one shape are samples. Others go by their labels, or by number."""
    if not all(isinstance(item, dict) for item in items):
        is_samples = items and all(np.isscalar(item) for item in items)
        return np.array(items) if is_samples else dict(enumerate(items))
    labels = [str(item.get("label")) if isinstance(item.get("label"), str) else "" for item in items]
    if all(labels) and len(set(labels)) == len(labels):
        return dict(zip(labels, items, strict=True))
    first = items[0]
    is_samples = len(items) > max(map(np.size, first.values()), default=0) and all(
        np.shape(item[field]) == np.shape(value) for item in items for field, value in first.items()
    )
    return (
        {field: np.array([item[field] for item in items]) for field in first} if is_samples else dict(enumerate(items))
    )
