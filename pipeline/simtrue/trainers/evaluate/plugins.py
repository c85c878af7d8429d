"""The fit's controller and transform plug-ins, in closed loop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.channels import Channel
from simtrue.model.plugins import Plugin, Step, Transform

_MEMORY = 0.5
"""Seconds of the past that a transform is given, in case it is a filter."""


class LiveController:
    """No log holds its `input.*` channels now, so the task gives them. One that it does not give is 0, and noted."""

    def __init__(self, plugin: Plugin) -> None:
        self._function = plugin.load()
        self.lacking: set[str] = set()

    def __call__(self, step: Step) -> None:
        step.inputs = _Inputs(step.inputs, len(step.qpos), self.lacking)
        self._function(step)


class _Inputs(dict[str, Array]):
    def __init__(self, given: Values, size: int, lacking: set[str]) -> None:
        super().__init__(given)
        self._size = size
        self._lacking = lacking

    def __missing__(self, name: str) -> Array:
        self._lacking.add(name)
        return np.zeros(self._size)


class LiveTransform:
    def __init__(self, plugin: Plugin, channels: Sequence[Channel | None], dt: float) -> None:
        """`channels` are those of the signals' columns."""
        self._transform = Transform(plugin.reference, plugin.load())
        self._names = [channel.name if channel else f"#{column}" for column, channel in enumerate(channels)]
        self._dt = dt
        self._past: Array | None = None

    def __call__(self, signals: Array, values: Values) -> Array:
        """Of the next steps, as (episode, step, column)."""
        series = signals if self._past is None else np.concatenate([self._past, signals], axis=1)
        self._past = series[:, -max(round(_MEMORY / self._dt), 1) :]
        return self._transform.apply(self._names, series, values, self._dt)[:, -signals.shape[1] :]
