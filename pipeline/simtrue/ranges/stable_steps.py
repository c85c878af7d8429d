"""Keeping the ranges to robots that the model can step."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from simtrue.manifest.distribution import Distribution
from simtrue.model.source import Source
from simtrue.model.stability import least_armature
from simtrue.names import ParameterName


def with_stable_armatures(law: Distribution, source: Source, assumed: Container[str]) -> Distribution:
    """At the most damping that is drawn. No low end passes the estimate, and a range that was `assumed` stands."""
    low = law.low.copy()
    highs = dict(zip(law.names, law.high, strict=True))
    for i, name in enumerate(map(ParameterName, law.names)):
        if name.is_a("joint", "armature") and name not in assumed:
            low[i] = max(low[i], min(least_armature(source, name.element, highs), law.values[i]))
    return replace(law, low=low)
