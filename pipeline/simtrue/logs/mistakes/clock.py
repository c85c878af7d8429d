"""Velocities that are a multiple of their positions' rates. If all are the same multiple, the stamps are wrong."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes import frames
from simtrue.logs.mistakes.cures import quoted, scaled, with_cure
from simtrue.logs.mistakes.grid import STEP, Grid, known, rate, smoothed
from simtrue.names import ParameterName

_REACH = 7
"""Points to each side. It keeps motion under 3 Hz, which a sensor's own filter passes whole."""
_FEWEST_POINTS = 50
"""A second: a few independent values after smoothing."""
_MOST_UNEXPLAINED = 0.05
"""Of the rate's power. Noise in the velocity lowers the ratio by up to this share, so more would hide a clock."""
_TOLERANCE = 0.04
"""Real velocities are calibrated better than this. A clock that is further off changes an inertia by 8%."""
_MOST_CLOCK_RATIO = 5
"""No loop runs this much off its nominal rate, while a velocity in rev/s or rpm is further off."""


@dataclass(frozen=True)
class _Ratio:
    """The rate of a position over its logged velocity."""

    channels: list[str]
    """The velocity's."""
    value: float
    tolerance: float

    def agrees_with(self, value: float) -> bool:
        return bool(abs(np.log(self.value / value)) < self.tolerance)


def check(grid: Grid, parameters: Container[str]) -> Iterator[Finding]:
    """A velocity whose gain is among the `parameters` says nothing of the clock."""

    def has_gain(names: list[str]) -> bool:
        return any(ParameterName.of("signal", name, "gain") in parameters for name in names)

    ratios = [ratio for names, rates in _rates(grid) if not has_gain(names) and (ratio := _ratio(grid, names, rates))]
    wrong = [ratio for ratio in ratios if not ratio.agrees_with(1.0)]
    if not wrong:
        return
    names = tuple(name for ratio in wrong for name in ratio.channels)
    common = float(np.median([ratio.value for ratio in wrong]))
    scales = scaled(grid, {name: float(f"{ratio.value:.3g}") for ratio in wrong for name in ratio.channels})
    is_shared = all(ratio.agrees_with(common) for ratio in ratios) and 2 * len(wrong) > len(ratios)
    if is_shared and 1 / _MOST_CLOCK_RATIO < common < _MOST_CLOCK_RATIO:
        message = (
            f"By the stamps, the positions change {common:.3g} times as fast as {listed(names)} can explain. The log's "
            f"clock seems to run {'slow' if common > 1 else 'fast'}, as when stamps are the frame's number over a "
            f"nominal rate. Log the real time, or multiply the stamps by {common:.3g}. If the clock is right, the "
            "velocities need these settings:"
        )
        yield Finding("clock_rate", names, f"{message} {quoted(scales)}")
    else:
        message = (
            f"The size of {listed(names)} does not match the rate of the position. Check the unit, and the side of "
            "the gear that is read. If the position is right, use these settings:"
        )
        yield with_cure("velocity_scale", names, message, scales)


def _rates(grid: Grid) -> Iterator[tuple[list[str], Array]]:
    """The channels of each logged velocity, and what the positions make it: (point, component)."""
    for joint in grid.moving_joints:
        if joint.velocity:
            yield [joint.velocity], rate(grid.table([joint.position]))
    for position, _, velocity in frames.translations(grid):
        yield velocity, rate(grid.table(position))
    for orientation in frames.orientations(grid):
        if orientation.spin:
            yield orientation.spin, frames.spin_of(grid.table(orientation.channels), orientation.mount)


def _ratio(grid: Grid, names: list[str], rates: Array) -> _Ratio | None:
    """r from q̇ = r v + τ v̇ + bias, where τ takes up a late or filtered velocity.

    A filter that lags by the phase φ = τ ‖v̇‖ / (r ‖v‖) also moves r, by about φ²/2. The tolerance allows twice that.
    """
    velocities = smoothed(grid.table(names), _REACH)
    table = np.stack([velocities, rate(velocities), smoothed(rates, _REACH)], axis=-1)
    table = table[np.isfinite(table).all(axis=(1, 2))]
    if len(table) < _FEWEST_POINTS:
        return None
    table = (table - table.mean(axis=0)).reshape(-1, 3)
    terms, wanted = table[:, :2], table[:, 2]
    solution = np.linalg.lstsq(terms, wanted, rcond=None)[0]
    if not solution[0] > 0:
        return None
    unexplained = np.sum((terms @ solution - wanted) ** 2) / (wanted @ wanted)
    if unexplained > _MOST_UNEXPLAINED:
        return None
    in_phase, lagging = np.abs(solution) * np.linalg.norm(terms, axis=0)
    aliasing = _aliasing(rates, grid.aligned.sampling[names[0]].period)
    return _Ratio(names, float(solution[0]), float(_TOLERANCE + unexplained + (lagging / in_phase) ** 2 + aliasing))


def _aliasing(rates: Array, period: float) -> float:
    """How far samples at the period T may misstate a velocity's mean, as a share of it: T² ‖v̈‖ / (2 ‖v‖).

    It is large for a trot that is logged at 50 Hz, in step with the commands.
    """
    curvature = known(np.diff(rates, 2, axis=0)) / STEP**2
    return float(period**2 * np.sqrt(np.mean(curvature**2) / np.mean(known(rates) ** 2)) / 2)
