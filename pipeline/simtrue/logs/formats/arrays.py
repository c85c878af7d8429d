"""Named arrays as tables, whatever file they come from.

Each array is a signal, with its samples along the first or the last axis. In Eden's layout, `demo_N/` marks an
episode, `dof_names` names the joints, and an array's shape may be (samples, environments, joints).
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.logs.formats import clock_groups
from simtrue.logs.formats.chunks import CHUNK_VALUES, Chunks, Source

Arrays = Mapping[str, Any]
"""By name. An array needs only `shape`, `dtype` and slicing, so it may stay on the disk."""

_EPISODE_KEY = re.compile(r"(?P<group>.*/)?(?P<episode>demo_\d+)/(?:sysid/)?(?P<name>.+)")
_POSITIONS = "dofs_pos"
"""Eden's array of joint positions, whose shape tells whether there are environments."""
_PER_JOINT_PREFIXES = {"action": "ctrl", _POSITIONS: "qpos", "dofs_vel": "qvel", "dofs_torque": "effort"}
_AXES = {"base_quat": "wxyz", "base_ang_vel": "xyz", "base_lin_acc": "xyz"}
_NUMERIC_KINDS = "biuf"
_INTEGER_KINDS = "iu"
_TEXT_KINDS = "SU"
_SHOWN_NAMES = 12
"""Arrays that a note lists."""


def chunks(source: Source, arrays: Arrays, transposed: bool = False) -> Chunks:
    """Each episode, and each environment in it, becomes a log.

    With `transposed`, an array whose first and last axes both fit has its samples along the last.
    """
    _require_distinct_episodes(source, arrays)
    episodes = _by_episode(arrays)
    outside_episodes = episodes.pop("", {}) if len(episodes) > 1 else {}
    for episode, members in episodes.items():
        joints = _joint_names(members if "dof_names" in members else members | outside_episodes)
        signals = _signals(source, members)
        for log, environment in _logs_of(episode, signals):
            for table in _tables(source, signals, joints, environment, transposed):
                yield log, table


def _signals(source: Source, arrays: Arrays) -> Arrays:
    """A table gives an array for each of its fields."""
    wanted = {name: array for name, array in _by_field(arrays) if source.wants(name)}
    signals = {name: array for name, array in wanted.items() if array.dtype.kind in _NUMERIC_KINDS and array.shape}
    others = (name for name, array in wanted.items() if name not in signals and array.dtype.kind not in _TEXT_KINDS)
    if left_out := [name for name in others if not name.endswith("dof_names")]:
        source.note(f"Left out, as they are single values or no real numbers: {listed(left_out, _SHOWN_NAMES)}.")
    return signals


def _by_field(arrays: Arrays) -> Iterator[tuple[str, Any]]:
    for name, array in arrays.items():
        if array.dtype.names:
            table = array if len(array.shape) == 1 else np.squeeze(array[...])
            yield from _by_field({f"{name}.{field}": _Field(table, field) for field in array.dtype.names})
        else:
            yield name, array


class _Field:
    """Of a table that may stay on the disk."""

    def __init__(self, table: Any, name: str) -> None:
        self._table = table
        self._name = name
        self.shape = (*table.shape, *table.dtype[name].shape)
        self.dtype = table.dtype[name].base

    def __getitem__(self, rows: Any) -> Any:
        return self._table[rows][self._name]


def _require_distinct_episodes(source: Source, arrays: Arrays) -> None:
    """An episode's name leaves out its group, so of train/demo_0/q and test/demo_0/q only one would be kept."""
    first_matches: dict[tuple[str, str], re.Match[str]] = {}
    for match in filter(None, map(_EPISODE_KEY.fullmatch, arrays)):
        first = first_matches.setdefault((match["episode"], match["name"]), match)
        if first["group"] != match["group"]:
            raise source.refuse(
                f"'{first.string}' and '{match.string}' would both go to the log '{match['episode']}'. "
                "Number the episodes apart, or save a file per group."
            )


def _by_episode(arrays: Arrays) -> dict[str, dict[str, Any]]:
    """Arrays that belong to no episode are under ""."""
    episodes: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        match = _EPISODE_KEY.fullmatch(key)
        episode = match["episode"] if match else ""
        name = match["name"] if match else key
        episodes.setdefault(episode, {})[name.replace("/", ".")] = array
    return episodes


def _joint_names(arrays: Arrays) -> list[str]:
    for key, array in arrays.items():
        if key.endswith("dof_names"):
            return list(map(text, np.ravel(array[...])))
    return []


def text(item: Any) -> str:
    return item.decode(errors="replace") if isinstance(item, bytes) else str(item).strip()


def _logs_of(episode: str, signals: Arrays) -> list[tuple[str, int | None]]:
    """Each log's name, and its index on the axis of environments if there is one."""
    if _POSITIONS not in signals or len(signals[_POSITIONS].shape) != 3:
        return [(episode, None)]
    environments = _environment_count(signals)
    if environments == 1:
        return [(episode, 0)]
    return [(f"{episode}_env_{index}".lstrip("_"), index) for index in range(environments)]


def _environment_count(signals: Arrays) -> int:
    return int(signals[_POSITIONS].shape[1])


def _tables(
    source: Source, signals: Arrays, joints: list[str], environment: int | None, transposed: bool
) -> Iterator[pa.Table]:
    """Signals on different clocks get rows of their own, in order of time."""
    if not signals:
        raise source.lacks_samples("it holds no array of numbers. Save one array per signal, with a row per sample.")
    environments = 1 if environment is None else _environment_count(signals)
    groups = clock_groups.of(source, signals, environments, has_environments=environment is not None)
    values_per_sample = sum(group.values_per_sample for group in groups)
    source.check_width(values_per_sample // environments)
    rows_per_chunk = max(CHUNK_VALUES // max(values_per_sample, 1), 1)

    def table(group: clock_groups.Group, rows: slice) -> pa.Table:
        columns: dict[str, Array] = {}
        for name, array in group.arrays.items():
            block = _read_rows(array, rows, group.samples, transposed)
            if environment is not None and _has_environment_axis(block, environments, is_clock=name == group.clock):
                block = block[:, environment]
            columns |= _columns(name, block, joints)
        return pa.table(columns)

    if len(groups) == 1:
        for first in range(0, groups[0].samples, rows_per_chunk):
            yield table(groups[0], slice(first, first + rows_per_chunk))
        return
    for slices in clock_groups.in_step(groups, rows_per_chunk):
        parts = [
            table(group, rows).drop_columns([group.clock]).add_column(0, "time", [group.times[rows]])
            for group, rows in zip(groups, slices, strict=True)
            if rows.stop > rows.start
        ]
        yield pa.concat_tables(parts, promote_options="permissive").sort_by("time")


def _read_rows(array: Any, rows: slice, samples: int, transposed: bool) -> Array:
    """Some of an array's samples, along the first axis."""
    samples_are_last = array.shape[0] != samples or (transposed and array.shape[-1] == samples)
    return np.transpose(array[..., rows]) if samples_are_last else array[rows]


def _has_environment_axis(block: Array, environments: int, is_clock: bool) -> bool:
    """The second of two axes could as well count joints, except in the clock."""
    may_have_one = block.ndim == 3 or (is_clock and block.ndim > 1)
    return may_have_one and block.shape[1] == environments


def _columns(name: str, block: Array, joints: list[str]) -> dict[str, Array]:
    block = block.reshape(len(block), -1)
    block = block.astype(np.int64 if block.dtype.kind in _INTEGER_KINDS else np.float64)
    return dict(zip(_column_names(name, block.shape[1], joints), block.T, strict=True))


def _column_names(name: str, width: int, joints: list[str]) -> list[str]:
    if len(joints) == width and name in _PER_JOINT_PREFIXES:
        return [f"{_PER_JOINT_PREFIXES[name]}.{joint}" for joint in joints]
    if len(_AXES.get(name, "")) == width:
        return [f"{name}.{axis}" for axis in _AXES[name]]
    if width == 1:
        return [name]
    return [f"{name}.{index}" for index in range(width)]
