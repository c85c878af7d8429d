"""Measured signals: reading = gain × low-pass(value at t - delay) + bias. `sim.sensors` applies them."""

from __future__ import annotations

import math

from simtrue.model.catalogue.base import Kind, Property, duration, signed
from simtrue.model.source import Source

MEASURED = ("noise", "noise_time", "quantum", "jitter", "dropout")
"""Taken from the logs and the residuals. They are never fitted, but the settings may state them."""

_TYPICAL_GAIN_ERROR = 0.3
_GAIN_BOUNDS = (0.2, 5.0)
"""A gain further off is a wrong unit, which belongs under `signals`."""
_TYPICAL_POSITION_BIAS = 0.1
"""rad or m. Speeds and forces take 1 in their own unit."""


class Signal(Kind):
    name = "signal"
    in_mjcf = False

    def elements(self, source: Source) -> dict[str, int]:
        return {name: i for i, (name, channel) in enumerate(source.channels.items()) if not channel.is_command}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        channel = list(source.channels.values())[i]
        properties = {"delay": duration(0.0, suspect=not channel.quaternion), "lag": duration(0.0)}
        if not channel.quaternion:
            suspect = channel.field != "qpos"  # for a joint's position, the encoder's bias says it better
            typical_bias = _TYPICAL_POSITION_BIAS if channel.unit in ("rad", "m") else 1.0
            properties["gain"] = Property("", 1.0, _TYPICAL_GAIN_ERROR, _GAIN_BOUNDS, suspect=suspect)
            properties["bias"] = signed(channel.unit, 0.0, typical_bias, suspect=suspect)
        units = {"noise": channel.unit, "noise_time": "s", "quantum": channel.unit, "jitter": "s", "dropout": ""}
        for prop in MEASURED:
            largest = 1.0 if prop == "dropout" else math.inf
            properties[prop] = Property(units[prop], 0.0, 1.0, (0.0, 1.0), limits=(0.0, largest))
        return properties

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        return "an orientation has no gain or bias" if prop in ("gain", "bias") else None

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        return {prop: "MJCF has no place for a signal's effects" for prop in given if prop not in MEASURED}
