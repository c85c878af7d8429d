"""Which clock each of a file's arrays is on: the nearest in its group, or else the one of its length."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.logs import naming
from simtrue.logs.formats.chunks import LONGEST_ARRAY, MOST_COLUMNS_OF_ONE, Source
from simtrue.logs.read import epoch_unit, runs_forward
from simtrue.settings.units import TIME_UNITS

_SHOWN_NAMES = 12
_SPANS_OF_TWO_UNITS = 300
"""Clocks of one recording span about the same time, and their units are a factor of 1000 apart."""


@dataclass
class Group:
    clock: str | None
    samples: int
    arrays: dict[str, Any] = field(default_factory=dict)
    """With the clock."""

    @property
    def values_per_sample(self) -> int:
        return sum(math.prod(array.shape) // max(self.samples, 1) for array in self.arrays.values())

    @cached_property
    def times(self) -> Array:
        """In seconds, if the clock's name gives a unit or it counts from 1970."""
        assert self.clock
        times = np.ravel(self.arrays[self.clock][...])
        unit = naming.split_unit(self.clock)[1] or epoch_unit(float(np.fmax.reduce(times, initial=0)))
        tick = naming.nanoseconds_per_tick(self.clock)
        if unit in TIME_UNITS or tick:
            return times * (tick / 1e9 if tick else TIME_UNITS[unit or "s"])
        return times.astype(np.promote_types(times.dtype, np.int64))


def of(source: Source, arrays: Mapping[str, Any], environments: int, has_environments: bool) -> list[Group]:
    """The first is that of the likeliest clock."""
    main = source.time if source.time in arrays else _likeliest_clock(arrays)
    groups = [Group(main, _sample_count(arrays, main, has_environments))]
    if main and not source.time and not has_environments:
        groups += [Group(name, math.prod(arrays[name].shape)) for name in _other_clocks(arrays, main)]
    for group in groups:
        group.arrays |= {group.clock: arrays[group.clock]} if group.clock else {}

    unsampled = []
    bulky = []
    for name, array in arrays.items():
        fitting = [group for group in groups if group.samples in (array.shape[0], array.shape[-1])]
        if not fitting:
            unsampled.append(name)
        elif not any(name == group.clock for group in groups):
            group = max(fitting, key=lambda group: _nearness(name, group.clock))
            size = math.prod(array.shape) // max(group.samples * environments, 1)
            is_block = len(array.shape) > 2 + has_environments
            if size > (LONGEST_ARRAY if is_block else MOST_COLUMNS_OF_ONE):
                bulky.append(name)
            else:
                group.arrays[name] = array
    if unsampled:
        lengths = " or ".join(dict.fromkeys(str(group.samples) for group in groups))
        source.note(f"Left out, as they do not have {lengths} samples: {listed(unsampled, _SHOWN_NAMES)}.")
    if bulky:
        source.note(f"Left out, as they are pictures or too large to be signals: {listed(bulky, _SHOWN_NAMES)}.")
    groups = _merged(groups, list(arrays))
    if len(groups) > 1:
        _note_other_units(source, groups)
        clocks = [f"{listed([name for name in g.arrays if name != g.clock], 2)} on {g.clock}" for g in groups]
        source.note(f"Each signal keeps its own clock: {'; '.join(clocks[:_SHOWN_NAMES])}.")
    return groups


def in_step(groups: list[Group], rows: int) -> Iterator[tuple[slice, ...]]:
    """For stretches of time in which no group has more than `rows`: each group's rows."""
    reached = [np.maximum.accumulate(np.nan_to_num(group.times, nan=-np.inf)) for group in groups]
    edges = np.unique(np.concatenate([times[rows::rows] for times in reached]))
    cuts = ([0, *np.searchsorted(times, edges).tolist(), len(times)] for times in reached)
    return zip(*(itertools.starmap(slice, itertools.pairwise(own)) for own in cuts), strict=True)


def _likeliest_clock(arrays: Mapping[str, Any]) -> str | None:
    named = naming.time_columns(list(arrays))
    running = (name for name in named if name == "time" or runs_forward(np.ravel(arrays[name][...])))
    return next(running, named[0] if named else None)


def _other_clocks(arrays: Mapping[str, Any], main: str) -> list[str]:
    named = [name for name in arrays if name != main and naming.is_clock(name)]
    vectors = [name for name in named if 1 < max(arrays[name].shape) == math.prod(arrays[name].shape)]
    return [name for name in vectors if runs_forward(np.ravel(arrays[name][...]))]


def _note_other_units(source: Source, groups: list[Group]) -> None:
    spans = {group.clock: float(np.nanmax(group.times) - np.nanmin(group.times)) for group in groups}
    shortest, *_, longest = sorted(spans, key=spans.__getitem__)
    if spans[longest] > _SPANS_OF_TWO_UNITS * spans[shortest] > 0:
        source.note(
            f"'{longest}' spans {spans[longest]:.4g} and '{shortest}' {spans[shortest]:.4g}, yet both are taken in "
            "one unit. If they differ, end each name in its unit, as in time_ms."
        )


def _nearness(name: str, clock: str | None) -> tuple[int, int]:
    """How deep the clock's group lies, if the array is inside it; and then how many words their names share."""
    group, _, own = (clock or "").rpartition(".")
    depth = len(group) if not group or name.startswith(f"{group}.") else -1
    return depth, len(naming.words(own) & naming.words(name.rpartition(".")[2]))


def _merged(groups: list[Group], order: list[str]) -> list[Group]:
    """A clock that equals another, or has no signal of its own, is one more column of a group of its length."""
    kept: list[Group] = []
    for group in sorted(groups, key=lambda group: len(group.arrays) == 1):
        alike = (other for other in kept if other.samples == group.samples)
        host = next(
            (other for other in alike if len(group.arrays) == 1 or np.array_equal(other.times, group.times)), None
        )
        if host:
            host.arrays |= group.arrays
        else:
            kept.append(group)
    for group in kept:
        group.arrays = {name: group.arrays[name] for name in order if name in group.arrays}
    return kept


def _sample_count(arrays: Mapping[str, Any], clock: str | None, has_environments: bool) -> int:
    """The clock's length; without a clock, the most common length of an array's longest axis."""
    if clock is None:
        shapes = (array.shape for array in arrays.values())
        [(most_common, _)] = collections.Counter(s[0] if len(s) > 2 else max(s) for s in shapes).most_common(1)
        return int(most_common)
    shape = arrays[clock].shape
    return int(shape[0] if has_environments else max(shape))
