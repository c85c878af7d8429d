"""What lies between a policy and its robot: late commands, and readings that are late, noisy, coarse or missing.

Arrays are (simulation, channel).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.model.channels import Channel


def gather(
    samples: Mapping[str, Array], kind: str, elements: Sequence[str | None], prop: str, default: Array | float = 0.0
) -> Array:
    count, usual = len(next(iter(samples.values()), [0])), np.broadcast_to(default, len(elements))
    columns = [samples.get(f"{kind}.{e}.{prop}", np.full(count, x)) for e, x in zip(elements, usual, strict=True)]
    return np.array(columns, float).reshape(len(elements), count).T


def usual_jitter(parameters: Mapping[str, Mapping[str, Any]]) -> float:
    """Commands are taken to be as punctual as the readings were."""
    jitters = [e["value"] for name, e in parameters.items() if name.startswith("signal.") and name.endswith(".jitter")]
    return float(np.median(jitters)) if jitters else 0.0


class DelayLine:
    """A delay of any length, not only of whole steps. For a held command, it gives the mean over each step."""

    def __init__(self, first: Array, dt: float) -> None:
        self._past, self._dt, self._now = np.array(first, float)[None], dt, 0
        self._rows, self._columns = np.arange(len(first))[:, None], np.arange(first.shape[1])

    def reserve(self, seconds: float) -> None:
        if (more := int(seconds / self._dt) + 2 - len(self._past)) > 0:
            ordered = np.roll(self._past, -self._now - 1, axis=0)
            self._past = np.concatenate([np.repeat(ordered[:1], more, axis=0), ordered])
            self._now = len(self._past) - 1

    def push(self, value: Array) -> None:
        self._now = (self._now + 1) % len(self._past)
        self._past[self._now] = value

    def read(self, delay: Array) -> Array:
        steps = np.clip(delay / self._dt, 0, len(self._past) - 1)
        whole = steps.astype(int)
        newer, older = (
            self._past[(self._now - whole - k) % len(self._past), self._rows, self._columns] for k in (0, 1)
        )
        return np.asarray(newer + (steps - whole) * (older - newer))


class Commands:
    """Call `tune` before the first step, and again whenever the dynamics change."""

    def __init__(self, first: Array, dt: float) -> None:
        self._line, self._dt, self._filtered = DelayLine(first, dt), dt, np.array(first, float)

    def tune(self, delay: Array, lag: Array | float, jitter: Array | float) -> None:
        self._delay, self._jitter = delay, jitter
        self._keep = np.exp(-self._dt / np.maximum(lag, 1e-12))
        self._line.reserve(float(np.max(delay + 4 * jitter, initial=0)))

    def steps(self, command: Array, count: int, random: np.random.Generator) -> Array:
        """What arrives of a command that is held for `count` steps, as (simulation, step, channel)."""
        delay = self._delay + self._jitter * random.standard_normal((len(command), 1))  # they travel in one packet
        arrived = np.empty((len(command), count, command.shape[1]))
        for k in range(count):
            self._line.push(command)
            arrived[:, k] = self._filtered = self._keep * self._filtered + (1 - self._keep) * self._line.read(delay)
        return arrived


class Sensors:
    """reading = gain × low-pass(value at t - delay) + bias + noise, rounded. A dropout repeats the last."""

    def __init__(self, channels: Sequence[Channel | None], first: Array, dt: float) -> None:
        self._channels, self._dt, self._line = [c.name if c else None for c in channels], dt, DelayLine(first, dt)
        turns: dict[str, list[tuple[int, int]]] = {}
        for column, channel in enumerate(channels):
            if channel and channel.quaternion:
                turns.setdefault(channel.quaternion, []).append((channel.index, column))
        self._turns = [[column for _, column in sorted(parts)] for parts in turns.values() if len(parts) == 4]
        self._true, self._shortfall = np.array(first, float), np.zeros(first.shape)
        self._noise: Array | None = None
        self._last: Array | None = None

    def tune(self, samples: Mapping[str, Array]) -> None:
        props = ("delay", "lag", "bias", "noise", "noise_time", "quantum", "jitter", "dropout")
        self._of = own = {prop: gather(samples, "signal", self._channels, prop) for prop in props}
        own["gain"] = gather(samples, "signal", self._channels, "gain", 1.0)
        own["noise"] = np.sqrt(np.maximum(own["noise"] ** 2 - own["quantum"] ** 2 / 12, 0))  # it included the rounding
        self._keep = np.exp(-self._dt / np.maximum(own["lag"], 1e-12))
        self._line.reserve(float(np.max(own["delay"] + 4 * own["jitter"], initial=0)))

    def feed(self, true: Array) -> None:
        """The value one step on. The filter is exact where the signal is linear between steps."""
        self._shortfall = self._keep * self._shortfall + self._of["lag"] / self._dt * (1 - self._keep) * (
            true - self._true
        )
        self._true = np.array(true, float)
        self._line.push(true - self._shortfall)

    def read(self, elapsed: float, random: np.random.Generator) -> Array:
        """`elapsed` is the time since the last reading."""
        own, shape = self._of, self._true.shape
        fresh, keep = random.standard_normal(shape), np.exp(-elapsed / np.maximum(own["noise_time"], 1e-12))
        self._noise = fresh if self._noise is None else keep * self._noise + np.sqrt(1 - keep**2) * fresh
        late = self._line.read(own["delay"] + own["jitter"] * random.standard_normal((shape[0], 1)))
        noise, dropped = own["noise"] * self._noise, random.random(shape) < own["dropout"]
        reading = own["gain"] * late + own["bias"] + noise
        for columns in self._turns:  # an orientation's noise is an angle about each axis
            turned = rotations.multiply(late[:, columns], rotations.exp(noise[:, columns[1:]]))
            reading[:, columns] = turned / np.maximum(np.linalg.norm(turned, axis=1, keepdims=True), 1e-12)
            dropped[:, columns] = dropped[:, columns[1:2]]
        steps = np.round(reading / np.maximum(own["quantum"], 1e-100))
        reading = np.where(own["quantum"] > 0, steps * own["quantum"], reading)
        self._last = reading if self._last is None else np.where(dropped, self._last, reading)
        return self._last.copy()
