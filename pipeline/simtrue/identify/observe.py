"""What the sensors would have logged: the simulation, sampled at the measurements' own stamps."""

from __future__ import annotations

import numpy as np

from simtrue import rotations, threads
from simtrue.arrays import Array, Values
from simtrue.identify import effects
from simtrue.identify.rollout import roll
from simtrue.identify.setup import Setup
from simtrue.identify.windows import Pack

SETTLING = 0.3
"""Seconds for the contacts of a standing robot to settle. No guess of its height is good to the micrometre."""
CHUNK = 2_000_000
"""Recorded numbers in one call to MuJoCo. It does not depend on the core count, so neither do results."""


def errors(
    setup: Setup, pack: Pack, values: Values, starts: Array, stride: int = 1, against_last: bool = False
) -> tuple[Array, Array]:
    """Predicted minus measured as (candidate, window, row, channel), and the (candidate, window) that diverged.

    An orientation's error is a rotation vector, in the columns of its x, y and z. Where nothing was sampled it is 0.
    `stride` multiplies the timestep. With `against_last`, the last candidate takes the place of the measurements,
    and the differences from it are returned in single precision.
    """
    size, dt = len(starts), pack.plant.dt * stride
    steps, turns = pack.steps(dt), quaternion_columns(setup)
    found = np.empty((size, *pack.measured.shape), np.float32 if against_last else float)
    failed = np.empty((size, len(pack.windows)), bool)
    room = max(2, CHUNK // (len(pack.windows) * steps * (len(setup.channels) + pack.plant.model.nu)))
    stamps, reference = _Stamps(pack, dt), pack.measured
    plain = not turns and not any(name.startswith("signal.") for name in (*values, *setup.varying))
    for end in range(size, 0, -room):
        part = slice(max(end - room, 0), end)
        own = setup.per_window({name: x[part] for name, x in values.items()}, pack.logs, end - part.start)
        series, failed[part] = _simulate(setup, pack, own, starts[part], dt, steps)
        if against_last and plain:  # sampling is linear, so the difference may be taken first, on fewer numbers
            reference = series[-1].copy() if end == size else reference
            series -= reference
            _sample_all(stamps, series.astype(np.float32), found[part], None)
        elif plain:
            _sample_all(stamps, series, found[part], reference)
        else:
            predicted = np.empty(found[part].shape)
            _sample_all(stamps, series, predicted, None)
            effects.apply(setup, predicted, series, pack.elapsed, own, dt)
            reference = predicted[-1].copy() if against_last and end == size else reference
            found[part] = predicted - reference
            for w, x, y, z in turns:
                turn = rotations.difference(predicted[..., [w, x, y, z]], reference[..., [w, x, y, z]])
                found[part, ..., w], found[part, ..., x : z + 1] = 0.0, turn
    if not pack.sampled.all():
        found[:, ~pack.sampled] = 0.0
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


def _simulate(setup: Setup, pack: Pack, values: Values, starts: Array, dt: float, steps: int) -> tuple[Array, Array]:
    """Every channel at every step, as (candidate, window, step, channel), and the windows that diverged."""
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
        series = effects.transformed(setup, series, values, dt)
    return series.reshape(size, count, steps, -1), trajectory.failed.reshape(size, count)


class _Stamps:
    """Linear interpolation from a pack's steps to its stamps."""

    def __init__(self, pack: Pack, dt: float) -> None:
        steps, at = pack.steps(dt), pack.elapsed / dt
        below = np.minimum((at + 1e-6).astype(np.intp), steps - 2)
        self.rows = (below + steps * np.arange(len(at))[:, None]).ravel()
        self.share = None if np.abs(at - below).max() < 1e-6 else (at - below).reshape(-1, 1)


def _sample_all(stamps: _Stamps, series: Array, out: Array, minus: Array | None) -> None:
    width = series.shape[-1]
    share = None if stamps.share is None else np.repeat(stamps.share.astype(series.dtype), width, axis=1)

    def sample(k: int) -> None:
        flat, target = series[k].reshape(-1, width), out[k].reshape(-1, width)
        flat.take(stamps.rows, axis=0, out=target, mode="clip")
        if share is not None:
            rise = (flat[1:] - flat[:-1]).take(stamps.rows, axis=0, mode="clip")
            rise *= share
            target += rise
        if minus is not None:
            out[k] -= minus

    threads.each(sample, range(len(series)), out[0].size)
