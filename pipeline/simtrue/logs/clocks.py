"""The offset between two clocks, from signals on each that show the same motion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue.logs.data import Series
from simtrue.logs.repair import period
from simtrue.model.source import Source

_MAX_POINTS = 200_000
_SLOWEST_SERVO = 0.3
"""Seconds. A position that trails the model's by more, or leads it by a third of it, is put down to the clocks."""


@dataclass(frozen=True)
class Offset:
    channel: str
    reference: str
    seconds: float
    """To add to the channel's stamps."""
    matters: bool


def lag(reference: Series, other: Series) -> tuple[float, float]:
    """How much later `other` shows what `reference` does, and their correlation at that lag."""
    span = max(np.ptp(reference.time), np.ptp(other.time))
    step = max(min(period(reference.time), period(other.time)), span / _MAX_POINTS)
    a, b = (
        np.interp(np.arange(s.time[0], s.time[-1], step), s.time, s.values - s.values.mean())
        for s in (reference, other)
    )
    size = len(a) + len(b)

    def slid(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.roll(np.fft.irfft(np.conj(np.fft.rfft(x, size)) * np.fft.rfft(y, size), size), len(a))

    overlap = slid(np.ones(len(a)), np.ones(len(b)))
    power = np.sqrt(np.maximum(slid(a**2, np.ones(len(b))) * slid(np.ones(len(a)), b**2), 1e-300))
    match = np.where(overlap > 0.5 * min(len(a), len(b)), slid(a, b) / power, -1.0)
    lags = (np.arange(size) - len(a)) * step + other.time[0] - reference.time[0]
    peaks = np.flatnonzero((match > match.max() - 0.01) & (match >= np.roll(match, 1)) & (match >= np.roll(match, -1)))
    best = peaks[np.argmin(np.abs(lags[peaks]))]  # a periodic motion matches once per period
    left, top, right = match[best - 1], match[best], match[(best + 1) % size]
    return float(lags[best] + step * (left - right) / min(2 * (left - 2 * top + right), -1e-300)), float(top)


def _followed(source: Source, actuator: int, joint: int, command: Series) -> Series:
    """Roughly the position that the command would give, so that the servo's own lag is not taken for the clock's."""
    grid = np.linspace(command.time[0], command.time[-1], min(2 * len(command.time), _MAX_POINTS))
    values = np.interp(grid, command.time, command.values - command.values.mean())
    response = source.servo_response(actuator, joint, np.fft.rfftfreq(2 * len(grid), grid[1] - grid[0]))
    return Series(grid, np.fft.irfft(np.fft.rfft(values, 2 * len(grid)) * response)[: len(grid)])


def offsets(source: Source, series: Mapping[str, Series], wanted: set[str]) -> dict[str, Offset]:
    """For each velocity and servo command, against its joint's position: if `wanted`, or if their stamps differ."""
    model, found = source.model, {}
    positions = {c.state[1]: n for n in series if (c := source.channels.get(n)) and c.state and c.state[0] == "qpos"}
    for name, own in series.items():
        channel = source.channels.get(name)
        if channel and channel.state and channel.state[0] == "qvel":
            joint: int | None = int(model.dof_jntid[channel.state[1]])
        else:
            joint = (
                source.servo_joint(channel.owner)
                if channel and channel.field == "ctrl" and not channel.optional
                else None
            )
        if channel is None or joint is None or not source.is_scalar(joint) or model.jnt_qposadr[joint] not in positions:
            continue
        reference = positions[model.jnt_qposadr[joint]]
        position = series[reference]
        if min(len(own.time), len(position.time)) < 50 or (
            name not in wanted and np.array_equal(own.time, position.time)
        ):
            continue
        usual = max(period(own.time), period(position.time))
        if channel.is_command:
            late, match = lag(position, _followed(source, channel.owner, joint, own))
            seconds, matters = -late, not -_SLOWEST_SERVO < late < max(_SLOWEST_SERVO / 3, 2 * usual)
        else:
            k = max(1, round(0.01 / period(position.time)))
            t, x = position.time, position.values
            late, match = lag(
                Series((t[2 * k :] + t[: -2 * k]) / 2, (x[2 * k :] - x[: -2 * k]) / (t[2 * k :] - t[: -2 * k])), own
            )
            seconds, matters = -late, abs(late) > 2 * usual
        if match > (0.6 if channel.is_command else 0.8):
            found[name] = Offset(name, reference, seconds, matters)
    return found
