"""Where a log's motion goes beyond what was recorded: in angle, speed or load. The fit says nothing of it there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from simtrue.logs.data import Segment
from simtrue.logs.forces import implied_forces
from simtrue.logs.motions import motions_of
from simtrue.model.source import Motion
from simtrue.problem.experiment import Experiment
from simtrue.problem.windows import Window

_MARGIN = 0.2
"""Of the recorded span. Two recordings of one kind of motion differ by less in their extremes."""
_MOST_FASTER = 2.0
"""The most that speed excuses. An error that grows with the speed is an extrapolation, trusted for one recorded span
more. Without a bound, a robot that runs away would earn the allowance that hides it."""

Quantity = Literal["position", "speed", "load"]


@dataclass(frozen=True)
class Excess:
    element: str
    """A joint; for a load, an actuator."""
    quantity: Quantity
    unit: str
    value: float
    recorded: tuple[float, float]
    log: str
    time: float

    @property
    def size(self) -> float:
        """How far it lies outside, in recorded spans."""
        low, high = self.recorded
        return max(low - self.value, self.value - high) / max(high - low, 1e-12)


class Envelope:
    def __init__(self, experiment: Experiment, recorded: Sequence[Window]) -> None:
        self._experiment = experiment
        self._spans: dict[tuple[str, Quantity], tuple[float, float]] = {}
        for window in recorded:
            for element, quantity, value in self._extremes(window):
                low, high = self._spans.get((element, quantity), (value if quantity == "position" else 0.0, value))
                self._spans[element, quantity] = (min(low, value), max(high, value))

    def exceeded_by(self, windows: Sequence[Window]) -> list[Excess]:
        """The greatest of each element and quantity, and the greatest of all first."""
        found = [
            Excess(element, quantity, self._unit(element, quantity), value, span, window.segment.log, window.start)
            for window in windows
            for element, quantity, value in self._extremes(window)
            if (span := self._spans.get((element, quantity)))
        ]
        greatest = {(excess.element, excess.quantity): excess for excess in sorted(found, key=lambda e: e.size)}
        return sorted((excess for excess in greatest.values() if excess.size > _MARGIN), key=lambda e: -e.size)

    def speed_factors(self, windows: Sequence[Window], rested: Set[str]) -> dict[str, float]:
        """By joint, how many times as fast as was recorded it goes: the RMS over the windows, each from 1 to a bound.

        A joint counts as recorded at least as fast as the median of those that had not `rested` in the fit.
        """
        ratios: dict[str, list[float]] = {}
        recorded = self._recorded_speeds(rested)
        for window in windows:
            for joint, motion in self._motions(window).items():
                if recorded.get(joint):
                    ratios.setdefault(joint, []).append(motion.speed / recorded[joint])
        factors = {}
        for joint, own in ratios.items():
            factors[joint] = float(np.sqrt(np.mean(np.clip(own, 1.0, _MOST_FASTER) ** 2)))
        return factors

    def _recorded_speeds(self, rested: Set[str]) -> dict[str, float]:
        speeds = {joint: span[1] for (joint, quantity), span in self._spans.items() if quantity == "speed"}
        recorded = {}
        for joint, speed in speeds.items():
            unit = self._unit(joint, "speed")
            moving = [speeds[other] for other in speeds.keys() - rested if self._unit(other, "speed") == unit]
            recorded[joint] = max(speed, float(np.median(moving or [speed])))
        return recorded

    def _motions(self, window: Window) -> dict[str, Motion]:
        return motions_of(self._experiment.source, self._experiment.aligned.channels, [_segment_of(window)])

    def _extremes(self, window: Window) -> Iterator[tuple[str, Quantity, float]]:
        """A load is the window's RMS, since a step in a command makes a peak that says little."""
        source, channels = self._experiment.source, self._experiment.aligned.channels
        for joint, motion in self._motions(window).items():
            yield joint, "position", float(motion.low)
            yield joint, "position", float(motion.high)
            yield joint, "speed", motion.speed
        for actuator, force in implied_forces(source, channels, [_segment_of(window)]).items():
            yield actuator, "load", force

    def _unit(self, element: str, quantity: Quantity) -> str:
        prefix = {"position": "qpos", "speed": "qvel", "load": "force"}[quantity]
        return self._experiment.source.channels[f"{prefix}.{element}"].unit


def _segment_of(window: Window) -> Segment:
    return replace(window.segment, time=window.time, measured=window.measured)
