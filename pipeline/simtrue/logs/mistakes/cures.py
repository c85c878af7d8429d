"""Settings to paste, that read channels anew from the channels as they are read now."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simtrue.findings import Finding
from simtrue.logs.mistakes.grid import Grid
from simtrue.logs.signals import Feed
from simtrue.settings import Signal
from simtrue.settings.document import as_yaml
from simtrue.settings.units import SIGNAL_UNITS

_KEPT = {"unit", "weight", "time_offset"}
"""The keys of an entry that a new mix leaves as they are."""


@dataclass(frozen=True)
class Mix:
    """Σ factor × channel + offset."""

    factors: dict[str, float]
    offset: float = 0.0


def with_cure(code: str, subjects: tuple[str, ...], message: str, settings: Mapping[str, Any]) -> Finding:
    """The message ends in the settings."""
    return Finding(code, subjects, f"{message} {quoted(settings)}", as_yaml(settings))


def quoted(settings: Mapping[str, Any]) -> str:
    return f"`{as_yaml(settings, in_one_line=True)[1:-1]}`"


def scaled(grid: Grid, factors: Mapping[str, float]) -> dict[str, Any]:
    return remixed(grid, {name: Mix({name: factor}) for name, factor in factors.items()})


def amended(grid: Grid, changes: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Whole entries: each channel's present one, with these keys."""
    return {"signals": {name: entry_of(grid, name) | dict(keys) for name, keys in changes.items()}}


def entry_of(grid: Grid, name: str) -> dict[str, Any]:
    stated = _feed(grid, name).signal.model_dump(mode="json", exclude_defaults=True, by_alias=True)
    return stated | {"column": grid.aligned.columns[name]}


def remixed(grid: Grid, mixes: Mapping[str, Mix]) -> dict[str, Any]:
    """Whole entries, which allow for the unit, scale and offset that each channel has already."""
    return {"signals": {name: _entry(grid, name, mix) for name, mix in mixes.items()}}


def _feed(grid: Grid, name: str) -> Feed:
    return Feed(grid.aligned.columns[name], Signal.model_validate(json.loads(grid.aligned.entries.get(name, "{}"))))


def _entry(grid: Grid, name: str, mix: Mix) -> dict[str, Any]:
    own = _feed(grid, name).signal
    unit = SIGNAL_UNITS[own.unit] if own.unit else 1.0
    scales: dict[tuple[str, int | None], float] = {}
    offset = mix.offset
    for other, factor in mix.factors.items():
        for term in _feed(grid, other).terms:
            zero, one = term.to_si(np.array([0.0, 1.0]), grid.source, other)
            scales[term.key] = scales.get(term.key, 0.0) + factor * (one - zero) / unit
            offset += factor * zero
    first, *rest = (
        {"column": column, **({} if index is None else {"index": index}), "scale": float(f"{scale:.6g}")}
        for (column, index), scale in scales.items()
    )
    entry = first | own.model_dump(mode="json", include=_KEPT, exclude_defaults=True)
    if offset or own.offset:
        entry["offset"] = float(f"{offset:.6g}")
    return entry | {"plus": rest} if rest else entry
