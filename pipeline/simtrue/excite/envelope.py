"""Where a robot must be read before a signal begins, and while it plays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from simtrue.errors import InputError, SimtrueError, listed

Row = dict[str, float]
"""Values at one instant, by channel."""

HINGE_TOLERANCE = 0.1
SLIDE_TOLERANCE = 0.02
"""How far from its first pose a joint may begin, in rad or m. A hobby servo's friction leaves it nearly that far."""


@dataclass(frozen=True)
class Envelope:
    """Both map channels to (low, high). Those that are neither read nor sent are not checked."""

    start: Mapping[str, tuple[float, float]]
    limits: Mapping[str, tuple[float, float]]

    def check_start(self, readings: Row, signal: str, must_see_a_joint: bool) -> None:
        """Without `must_see_a_joint`, `start` is the user's own: it may be empty, but all of it must be read."""
        unread = [name for name in self.start if name not in readings]
        if must_see_a_joint and len(unread) == len(self.start):
            raise InputError(
                f"read() gives {listed(readings) or 'nothing'}, which does not show if the robot is where {signal} "
                "begins. Return qpos.<joint> too, or pass start={<reading>: (low, high)}. Nothing was sent."
            )
        if unread and not must_see_a_joint:
            raise InputError(f"start names {listed(unread)}, which read() does not give. Nothing was sent.")
        if far := _outside(self.start, readings, nan_counts=True):
            raise InputError(
                f"The robot is not where {signal} begins: {listed(far)}. Bring it there slowly, and record again. "
                "If it may begin elsewhere, pass start={<reading>: (low, high)}. Nothing was sent."
            )

    def check_gains(self, gains: Row, signal: str) -> None:
        if stiffer := _outside(self.limits, gains, nan_counts=True):
            raise InputError(
                f"{signal} was checked with lower gains: {listed(stiffer)}. "
                "Give rig.pd these gains, and run `simtrue excite` again. Nothing was sent."
            )


def near_commands(commands: Row, readings: Row) -> Envelope:
    """For a signal that holds no envelope. Each command is taken for the target of the joint with its name.

    A lone command goes with a lone joint. Taking a torque for a target can only refuse a sound start.
    """
    actuators = [name for name in commands if not name.endswith((".kp", ".kd", ".vel", ".ff"))]
    positions = [name for name in readings if name.startswith("qpos.")]
    joints = [name.replace("ctrl.", "qpos.", 1) for name in actuators]
    if len(actuators) == len(positions) == 1:
        joints = positions
    start = {}
    for actuator, joint in zip(actuators, joints, strict=True):
        start[joint] = (commands[actuator] - HINGE_TOLERANCE, commands[actuator] + HINGE_TOLERANCE)
    return Envelope(start, limits={})


class Watch:
    """Raises once a reading is past its limit, or a joint that was checked at the start is no longer read."""

    def __init__(self, envelope: Envelope, first_readings: Row, patience: float) -> None:
        """A joint may go `patience` seconds without a number, since sensors can be slower than the commands."""
        self._limits = envelope.limits
        self._patience = patience
        self._watched = [name for name in envelope.start if name in first_readings]
        self._missing_since: dict[str, float] = {}

    def check(self, readings: Row) -> None:
        """`readings` has its `time`."""
        if past := _outside(self._limits, readings, nan_counts=False):
            raise SimtrueError(
                f"The robot went past a limit, so it was stopped: {listed(past)}. It differs from the robots that the "
                "signal was checked on. Fit the log so far, or make a smaller signal."
            )
        now = readings["time"]
        for name in self._watched:
            if math.isfinite(readings.get(name, math.nan)):
                self._missing_since.pop(name, None)
            elif now - self._missing_since.setdefault(name, now) > self._patience:
                raise SimtrueError(f"read() gives no number for {name}, so the robot was stopped. Check that sensor.")


def _outside(spans: Mapping[str, tuple[float, float]], readings: Row, nan_counts: bool) -> list[str]:
    """A phrase for each reading that is not within its span."""
    phrases = []
    for name, (low, high) in spans.items():
        if name not in readings or low <= readings[name] <= high:
            continue
        if nan_counts or not math.isnan(readings[name]):
            phrases.append(f"{name} is {readings[name]:.3g}, outside {low:.3g} to {high:.3g}")
    return phrases
