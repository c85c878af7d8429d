"""Measured signals: reading = gain × low-pass(value at t - delay) + bias. `identify.effects` applies them."""

from __future__ import annotations

from simtrue.model.catalogue.base import Kind, Property, duration, signed
from simtrue.model.source import Source

MEASURED = ("noise", "noise_time", "quantum", "jitter", "dropout")
"""Taken from the logs and the residuals. They are never fitted, but the settings may state them."""


class Signal(Kind):
    name = "signal"

    def elements(self, source: Source) -> dict[str, int]:
        return {name: i for i, (name, channel) in enumerate(source.channels.items()) if not channel.is_command}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        channel = list(source.channels.values())[i]
        found = {"delay": duration(0.0, suspect=not channel.quaternion), "lag": duration(0.0)}
        if not channel.quaternion:
            relative = channel.field != "qpos"  # for a joint's position, the encoder's bias says it better
            found["gain"] = Property("", 1.0, 0.3, (0.2, 5.0), suspect=relative)
            found["bias"] = signed(channel.unit, 0.0, 0.1 if channel.unit in ("rad", "m") else 1.0, suspect=relative)
        for prop, unit in zip(MEASURED, (channel.unit, "s", channel.unit, "s", ""), strict=True):
            found[prop] = Property(unit, 0.0, 1.0, (0.0, 1.0), (0.0, 1.0 if prop == "dropout" else float("inf")))
        return found

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        return "an orientation has no gain or bias" if prop in ("gain", "bias") else None

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        return {prop: "MJCF has no place for a signal's effects" for prop in given if prop not in MEASURED}
