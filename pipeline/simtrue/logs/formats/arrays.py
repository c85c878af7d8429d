"""Named arrays: NPZ, MATLAB and HDF5 files, and Eden's layout in any of them."""

from __future__ import annotations

import collections
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from simtrue.logs.formats.chunks import CHUNK_VALUES, Chunks, Source
from simtrue.logs.naming import time_column

MAX_MAT_BYTES = 500_000_000
"""Files before version 7.3 can only be read whole."""
MAX_UNPACKED_BYTES = 50_000_000_000
_PER_JOINT = {"action": "ctrl", "dofs_pos": "qpos", "dofs_vel": "qvel", "dofs_torque": "effort"}
_AXES = {"base_quat": "wxyz", "base_ang_vel": "xyz", "base_lin_acc": "xyz"}


def read_npz(source: Source) -> Chunks:
    """Members are unpacked and mapped, so that none is held whole. Nothing is ever unpickled."""
    found = {}
    with zipfile.ZipFile(source.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise source.refuse(f"it unpacks to more than {MAX_UNPACKED_BYTES / 1e9:g} GB. Split it.")
        for number, member in enumerate(archive.infolist()):
            name, copy = member.filename.removesuffix(".npy"), source.scratch / f"member_{number}.npy"
            with archive.open(member) as packed, copy.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            try:
                found[name] = _OnDisk(copy)
            except ValueError:
                source.note(
                    f"'{name}' was left out: it holds pickled objects, which could run code. Save plain arrays."
                )
    yield from chunks(source, found)


class _OnDisk:
    """An array that is mapped only while it is sliced, since mapped pages count as the process's memory."""

    def __init__(self, path: Path) -> None:
        self._path, mapped = path, np.load(path, mmap_mode="r", allow_pickle=False)
        self.shape, self.dtype = mapped.shape, mapped.dtype

    def __getitem__(self, index: Any) -> Any:
        return np.array(np.load(self._path, mmap_mode="r", allow_pickle=False)[index])


def read_hdf5(source: Source, transposed: bool = False) -> Chunks:
    h5py, found = source.library("h5py"), dict[str, Any]()
    with h5py.File(source.path, "r") as file:
        file.visititems(lambda name, item: found.update({name: item}) if isinstance(item, h5py.Dataset) else None)
        own = {
            name: item
            for name, item in found.items()
            if not name.startswith("#") and not (item.external or item.is_virtual)
        }
        yield from chunks(source, own, transposed)


def read_mat(source: Source) -> Chunks:
    from scipy.io import matlab

    try:
        if matlab.matfile_version(source.path)[0] == 2:
            yield from read_hdf5(source, transposed=True)
            return
        if source.path.stat().st_size > MAX_MAT_BYTES:
            raise source.refuse(
                f"it is larger than {MAX_MAT_BYTES / 1e6:g} MB. Save it with -v7.3, which can be streamed."
            )
        variables = matlab.loadmat(source.path, simplify_cells=True)
    except matlab.MatReadError as error:
        raise source.refuse(f"it is no whole MATLAB file ({error}). Copy it again.") from None
    yield from chunks(source, _leaves({name: value for name, value in variables.items() if not name.startswith("__")}))


def _leaves(struct: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in struct.items():
        if isinstance(value, dict):
            found |= _leaves(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray):
            found[prefix + name] = value
    return found


def chunks(source: Source, arrays: Mapping[str, Any], transposed: bool = False) -> Chunks:
    """`demo_N/` marks an episode. In Eden's layout, a middle axis counts environments, and each becomes a log."""
    episodes: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        found = re.fullmatch(r"(?:.*/)?(demo_\d+)/(?:sysid/)?(.+)", key)
        episodes.setdefault(found[1] if found else "", {})[(found[2] if found else key).replace("/", ".")] = array
    common = episodes.pop("", {}) if len(episodes) > 1 else {}
    for episode, own in episodes.items():
        names = next(
            (a for k, a in (own | common if "dof_names" not in own else own).items() if k.endswith("dof_names")), None
        )
        joints = (
            []
            if names is None
            else [n.decode() if isinstance(n, bytes) else str(n).strip() for n in np.ravel(names[...])]
        )
        numeric = {key: array for key, array in own.items() if array.dtype.kind in "biuf" and array.shape}
        shape: tuple[int, ...] = numeric["dofs_pos"].shape if "dofs_pos" in numeric else ()
        for world in range(shape[1]) if len(shape) == 3 else [None]:
            name = episode if world is None or shape[1] == 1 else f"{episode}_env_{world}".lstrip("_")
            yield from ((name, table) for table in _tables(source, numeric, joints, world, transposed))


def _tables(
    source: Source, arrays: dict[str, Any], joints: list[str], world: int | None, transposed: bool
) -> Iterator[pa.Table]:
    if not arrays:
        raise source.refuse("it holds no array of numbers. Save one array per signal, with a row per sample.")
    clock = time_column(list(arrays))
    longest = collections.Counter(max(array.shape) for array in arrays.values()).most_common(1)[0][0]
    rows = longest if clock is None else arrays[clock].shape[0] if world is not None else max(arrays[clock].shape)
    timed = {key: array for key, array in arrays.items() if rows in (array.shape[0], array.shape[-1])}
    if others := [key for key in arrays if key not in timed]:
        source.note(f"Left out, as they do not have {rows} samples: {', '.join(others[:12])}.")
    width = sum(int(np.prod(array.shape)) // max(rows, 1) for array in timed.values())
    source.check_width(width if world is None else width // arrays["dofs_pos"].shape[1])
    step = max(CHUNK_VALUES // max(width, 1), 1)
    for first in range(0, rows, step):
        columns: dict[str, Any] = {}
        for key, array in timed.items():
            by_row = array.shape[0] == rows and not (transposed and array.shape[-1] == rows)
            block = array[first : first + step] if by_row else np.transpose(array[..., first : first + step])
            if world is not None and block.ndim > 1 and block.shape[1] == arrays["dofs_pos"].shape[1]:
                block = block[:, world] if block.ndim == 3 or key == clock else block
            block = block.reshape(len(block), -1)
            block = block.astype(np.int64 if block.dtype.kind in "iu" else np.float64)
            columns |= dict(zip(_column_names(key, block.shape[1], joints), block.T, strict=True))
        yield pa.table(columns)


def _column_names(key: str, width: int, joints: list[str]) -> list[str]:
    if len(joints) == width and key in _PER_JOINT:
        return [f"{_PER_JOINT[key]}.{joint}" for joint in joints]
    if len(_AXES.get(key, "")) == width:
        return [f"{key}.{axis}" for axis in _AXES[key]]
    return [key] if width == 1 else [f"{key}.{k}" for k in range(width)]
