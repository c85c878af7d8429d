"""What happens to a signal between the robot and the log: lag, delay, gain, bias, and a user's own transform."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.identify.setup import Setup


def apply(setup: Setup, predicted: Array, series: Array, elapsed: Array, values: Values, dt: float) -> None:
    for column, channel in enumerate(setup.channels):
        effects = {p: values.get(f"signal.{channel.name}.{p}") for p in ("delay", "lag", "gain", "bias")}
        if any(x is not None for x in effects.values()):
            _apply_to_channel(
                predicted[..., column], series[..., column].reshape(-1, series.shape[2]), elapsed, effects, dt
            )


def _apply_to_channel(
    predicted: Array, series: Array, elapsed: Array, effects: dict[str, Array | None], dt: float
) -> None:
    """Change one channel's (candidate, window, row) in place. `series` is (simulation, step)."""
    size, count, _ = predicted.shape
    zero = np.zeros(size * count)
    delay, lag, bias = (zero if (x := effects[prop]) is None else x for prop in ("delay", "lag", "bias"))
    if len(late := np.flatnonzero((delay != 0) | (lag > 0))):
        filtered = low_pass(series[late], lag[late] / dt)
        at = (elapsed[late % count] - delay[late, None]) / dt
        below = np.clip(np.floor(at).astype(int), 0, series.shape[1] - 2)  # before the start, this extrapolates
        left, right = (np.take_along_axis(filtered, below + k, axis=1) for k in (0, 1))
        predicted[late // count, late % count] = left + (at - below) * (right - left)
    if effects["gain"] is not None:
        predicted *= effects["gain"].reshape(size, count, 1)
    predicted += bias.reshape(size, count, 1)


def low_pass(series: Array, lags: Array) -> Array:
    """A first-order lag on each row, with time constants in steps. It is exact where the row is piecewise linear.

    The filter's shortfall e = x - y obeys e' = a e + τ (1 - a) Δx with a = exp(-1/τ), and starts as on a steady ramp.
    """
    if not (lags > 0).any():
        return series
    from scipy.signal import lfilter  # slow to import, and few robots need it

    filtered = series.copy()
    for lag in np.unique(lags[lags > 0]):
        rows, keep = lags == lag, np.exp(-1 / lag)
        rise = np.diff(series[rows], axis=1)
        shortfall, _ = lfilter([lag * (1 - keep)], [1, -keep], rise, axis=1, zi=keep * lag * rise[:, :1])
        filtered[rows] -= np.concatenate([lag * rise[:, :1], shortfall], axis=1)
    return filtered


def transformed(setup: Setup, series: Array, values: Values, dt: float) -> Array:
    assert setup.transform
    names = setup.aligned.channels
    changed = setup.transform({name: series[..., c] for c, name in enumerate(names)}, values, dt) or {}
    series = series.copy()
    for name, array in changed.items():
        if name not in names or np.shape(array) != series.shape[:2]:
            raise InputError(
                f"The plug-in {setup.job.settings.plugins.transform} returned '{name}' with the shape "
                f"{np.shape(array)}. "
                "Return logged channels only, each in the shape that it came in."
            )
        series[..., names.index(name)] = array
    return series
