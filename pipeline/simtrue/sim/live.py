"""What a policy's commands and its readings have in common: jitter, and tables of drawn values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.names import ParameterName

JITTER_REACH = 4
"""Standard deviations of jitter that a delay's history has room for. One draw in 30,000 goes further."""


def gather(values: Values, kind: str, elements: Sequence[str | None], prop: str, default: Array | float = 0.0) -> Array:
    """A property as (simulation, element). An element that has no such value, or is None, takes its default."""
    size = len(next(iter(values.values()))) if values else 1
    table = np.full((size, len(elements)), default, float)
    for column, element in enumerate(elements):
        if element is not None and (name := ParameterName.of(kind, element, prop)) in values:
            table[:, column] = values[name]
    return table


def usual_jitter(parameters: Mapping[str, Mapping[str, Any]]) -> float:
    """From a manifest's entries. Commands are taken to be as punctual as the readings were."""
    jitters = [entry["value"] for name, entry in parameters.items() if ParameterName(name).is_a("signal", "jitter")]
    return float(np.median(jitters)) if jitters else 0.0
