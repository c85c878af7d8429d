"""Named arrays as tables, whatever file they come from.

Each array is a signal, with its samples along the first or the last axis. In Eden's layout, `demo_N/` marks an
episode, `dof_names` names the joints, and an array's shape may be (samples, environments, joints).
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from simtrue.arrays import Array
from simtrue.logs.formats.chunks import CHUNK_VALUES, Chunks, Source
from simtrue.logs.naming import time_column

Arrays = Mapping[str, Any]
"""By name. An array needs only `shape`, `dtype` and slicing, so it may stay on the disk."""

_EPISODE_KEY = re.compile(r"(?P<group>.*/)?(?P<episode>demo_\d+)/(?:sysid/)?(?P<name>.+)")
_POSITIONS = "dofs_pos"
"""Eden's array of joint positions, whose shape tells whether there are environments."""
_PER_JOINT_PREFIXES = {"action": "ctrl", _POSITIONS: "qpos", "dofs_vel": "qvel", "dofs_torque": "effort"}
_AXES = {"base_quat": "wxyz", "base_ang_vel": "xyz", "base_lin_acc": "xyz"}
_NUMERIC_KINDS = "biuf"
_INTEGER_KINDS = "iu"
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
        signals = {name: array for name, array in members.items() if array.dtype.kind in _NUMERIC_KINDS and array.shape}
        for log, environment in _logs_of(episode, signals):
            for table in _tables(source, signals, joints, environment, transposed):
                yield log, table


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
            return [name.decode() if isinstance(name, bytes) else str(name).strip() for name in np.ravel(array[...])]
    return []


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
    if not signals:
        raise source.refuse("it holds no array of numbers. Save one array per signal, with a row per sample.")
    clock = time_column(list(signals))
    samples = _sample_count(signals, clock, has_environments=environment is not None)
    sampled = _with_length(source, signals, samples)

    values_per_sample = sum(int(np.prod(array.shape)) // max(samples, 1) for array in sampled.values())
    environments = 1 if environment is None else _environment_count(signals)
    source.check_width(values_per_sample // environments)
    rows_per_chunk = max(CHUNK_VALUES // max(values_per_sample, 1), 1)

    for first in range(0, samples, rows_per_chunk):
        columns: dict[str, Array] = {}
        for name, array in sampled.items():
            block = _read_rows(array, slice(first, first + rows_per_chunk), samples, transposed)
            if environment is not None and _has_environment_axis(block, environments, is_clock=name == clock):
                block = block[:, environment]
            columns |= _columns(name, block, joints)
        yield pa.table(columns)


def _sample_count(signals: Arrays, clock: str | None, has_environments: bool) -> int:
    """The clock's length; without a clock, the most common length of an array's longest axis."""
    if clock is None:
        lengths = collections.Counter(max(array.shape) for array in signals.values())
        [(most_common, _)] = lengths.most_common(1)
        return int(most_common)
    shape = signals[clock].shape
    return int(shape[0] if has_environments else max(shape))


def _with_length(source: Source, signals: Arrays, samples: int) -> Arrays:
    sampled = {name: array for name, array in signals.items() if samples in (array.shape[0], array.shape[-1])}
    left_out = [name for name in signals if name not in sampled]
    if left_out:
        source.note(f"Left out, as they do not have {samples} samples: {', '.join(left_out[:_SHOWN_NAMES])}.")
    return sampled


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
