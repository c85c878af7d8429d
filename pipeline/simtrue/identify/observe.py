"""What the sensors would have logged: the simulation, sampled at the measurements' own stamps."""

from __future__ import annotations

import numpy as np

from simtrue import rotations
from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.identify.rollout import roll
from simtrue.identify.setup import Setup
from simtrue.identify.windows import Pack

SETTLING = 0.3
"""Seconds for the contacts of a standing robot to settle. No guess of its height is good to the micrometre."""
CHUNK = 2_000_000
"""Recorded numbers in one call to MuJoCo. It does not depend on the core count, so neither do results."""


def errors(setup: Setup, pack: Pack, values: Values, starts: Array, stride: int = 1) -> tuple[Array, Array]:
    """Predicted minus measured as (candidate, window, row, channel), and the (candidate, window) that diverged.

    An orientation's error is a rotation vector, in the columns of its x, y and z. Where nothing was sampled it is 0.
    `stride` multiplies the timestep.
    """
    size, dt = len(starts), pack.plant.dt * stride
    steps = pack.steps(dt)
    found = np.empty((size, *pack.measured.shape))
    failed = np.empty((size, len(pack.windows)), bool)
    room = max(1, CHUNK // (len(pack.windows) * steps * (len(setup.channels) + pack.plant.model.nu)))
    for first in range(0, size, room):
        part = slice(first, min(first + room, size))
        own = setup.per_window({name: x[part] for name, x in values.items()}, pack.logs, part.stop - first)
        predicted, failed[part] = _predict(setup, pack, own, starts[part], dt, steps)
        np.subtract(predicted, pack.measured, out=found[part])
        for w, x, y, z in quaternion_columns(setup):
            turn = rotations.difference(predicted[..., [w, x, y, z]], pack.measured[..., [w, x, y, z]])
            found[part, ..., w], found[part, ..., x : z + 1] = 0.0, turn
        found[part] *= pack.sampled
    return found, failed


def quaternion_columns(setup: Setup) -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for column, channel in enumerate(setup.channels):
        if channel.quaternion:
            groups.setdefault(channel.quaternion, []).append(column)
    return list(groups.values())


def scored(setup: Setup, pack: Pack) -> Array:
    """The entries of `errors` that count. A late or low-passed signal starts with a past that was not simulated."""
    counts = pack.sampled & (setup.aligned.weights > 0)
    counts[..., [columns[0] for columns in quaternion_columns(setup)]] = False
    model, parameters = pack.plant.model, setup.space.parameters
    for column, channel in enumerate(setup.channels):
        settling = float(model.sensor_delay[channel.owner]) if channel.field == "sensordata" else 0.0
        settling += SETTLING * bool(setup.unseen_heights)
        for prop, factor in (("delay", 1), ("lag", 3)):
            if (p := parameters.get(f"signal.{channel.name}.{prop}")) and p.pattern:  # not one that is only tried
                settling += factor * (min(p.bounds[1], 2 * p.about.typical) if p.entry.fitted else p.known_value)
        if settling:
            counts[..., column] &= pack.elapsed >= np.minimum(settling, 0.4 * pack.elapsed.max(axis=1, keepdims=True))
    return np.asarray(counts)


def _predict(setup: Setup, pack: Pack, values: Values, starts: Array, dt: float, steps: int) -> tuple[Array, Array]:
    size, count = starts.shape[:2]
    fields = list(dict.fromkeys(channel.field for channel in setup.channels))
    trajectory = roll(setup, pack, values, starts, fields, dt, steps)
    parts = []
    for field in fields:  # channels of one field need not be neighbours, so they are put in order below
        indices = [channel.index for channel in setup.channels if channel.field == field]
        array = trajectory.fields[field]
        parts.append(array if indices == list(range(array.shape[2])) else array[..., indices])
    order = np.argsort(np.argsort([fields.index(channel.field) for channel in setup.channels], kind="stable"))
    series = np.concatenate(parts, axis=2) if len(parts) > 1 else parts[0]
    if (order != np.arange(len(order))).any():
        series = series[..., order]
    for columns in quaternion_columns(setup):
        flips = np.sum(series[:, 1:, columns] * series[:, :-1, columns], axis=2) < 0
        series[:, 1:, columns] *= np.cumprod(np.where(flips, -1.0, 1.0), axis=1)[..., None]
    if setup.transform:
        series = _transformed(setup, series, values, dt)
    predicted = _at_stamps(series.reshape(size, count, steps, -1), pack.elapsed / dt)
    for column, channel in enumerate(setup.channels):
        effects = {p: values.get(f"signal.{channel.name}.{p}") for p in ("delay", "lag", "gain", "bias")}
        if any(x is not None for x in effects.values()):
            _apply_effects(predicted[..., column], series[..., column], pack.elapsed, effects, dt)
    return predicted, trajectory.failed.reshape(size, count)


def _at_stamps(series: Array, at: Array) -> Array:
    """Linear interpolation of (candidate, window, step, channel) at the fractional steps (window, row)."""
    size, count, steps, width = series.shape
    below = np.minimum((at + 1e-6).astype(int), steps - 2)
    share = at - below
    rows = (below + steps * np.arange(count)[:, None]).ravel()
    flat = series.reshape(size, count * steps, width)
    found = flat.take(rows, axis=1)
    if np.abs(share).max() > 1e-6:
        rise = flat.take(rows + 1, axis=1)
        rise -= found
        rise *= share.reshape(-1, 1)
        found += rise
    return found.reshape(size, count, -1, width)


def _apply_effects(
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


def _transformed(setup: Setup, series: Array, values: Values, dt: float) -> Array:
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
