"""Residuals: the simulation, read by the sensors at the measurements' own stamps, minus the measurements."""

from __future__ import annotations

import numpy as np

from simtrue import threads
from simtrue.arrays import Array, Values
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack, plant_of, simulate
from simtrue.sim.mjx import choice
from simtrue.sim.sensors import read_at

SETTLING = 0.3
"""Seconds for the contacts of a standing robot to settle. No guess of its height is good to the micrometre."""
CHUNK = 2_000_000
"""Recorded numbers in one call to MuJoCo. It does not depend on the core count, so neither do results."""
_CHUNK_IN_MJX = 100 * CHUNK
"""A GPU is faster only on thousands of simulations at once."""
_UNSIMULATED_PAST = {"delay": 1, "lag": 3}
"""How many times its value a signal's property reaches into the past. A lag has forgotten 95% by then."""
MOST_UNSCORED = 0.4
"""The share of a window that may be left unscored at its start."""
_ON_THE_GRID = 1e-6
"""Steps. A stamp this near to one needs no interpolation."""


def residuals_of(
    experiment: Experiment, pack: Pack, values: Values, starts: Array, stride: int = 1, against_last: bool = False
) -> tuple[Array, Array]:
    """Predicted minus measured as (candidate, window, row, channel), and the (candidate, window) that diverged.

    An orientation's residual is a rotation vector, in the columns of its x, y and z. Where nothing was sampled it is 0.
    `stride` multiplies the timestep. With `against_last`, the last candidate takes the place of the measurements,
    and the differences from it are returned in single precision: those are a Jacobian's finite differences.
    """
    candidates = len(starts)
    dt = experiment.plant.dt * stride
    stamps = _Stamps(pack, dt)
    names = map(ParameterName, (*values, *experiment.conditions.varying))
    is_linear = not experiment.outputs.quaternions and not any(name.is_signal for name in names)
    numbers_per_step = len(experiment.outputs.channels) + experiment.plant.model.nu
    is_cloud = candidates > 1 and not against_last  # a finite difference is below the tolerance of MJX's solver
    in_mjx = is_cloud and choice.takes(plant_of(experiment, pack), candidates * len(pack.windows), pack.steps(dt))
    chunk = max(2, (_CHUNK_IN_MJX if in_mjx else CHUNK) // (len(pack.windows) * pack.steps(dt) * numbers_per_step))

    residuals = np.empty((candidates, *pack.measured.shape), np.float32 if against_last else float)
    failed = np.empty((candidates, len(pack.windows)), bool)
    reference = pack.measured

    def fill(part: slice, own_experiment: Experiment) -> None:
        nonlocal reference
        has_reference = against_last and part.stop == candidates
        chunk_values = {name: column[part] for name, column in values.items()}
        own = experiment.conditions.per_window(chunk_values, pack.logs, part.stop - part.start)
        series, failed[part] = _simulated_channels(own_experiment, pack, own, starts[part], dt, in_mjx)
        if is_linear and against_last:  # sampling is linear, so the difference may be taken first, on fewer numbers
            reference = series[-1].copy() if has_reference else reference
            series -= reference
            stamps.sample(series.astype(np.float32), out=residuals[part])
        elif is_linear:
            stamps.sample(series, out=residuals[part], minus=reference)
        else:
            readings = _readings(experiment, pack, stamps, series, own, dt)
            reference = readings[-1].copy() if has_reference else reference
            residuals[part] = experiment.outputs.difference(readings, reference)

    parts = [slice(max(end - chunk, 0), end) for end in range(candidates, 0, -chunk)]
    random = experiment.plants.random
    experiments = map(experiment.drawing_from, random.spawn(len(parts))) if random else [experiment] * len(parts)
    chunks = list(zip(parts, experiments, strict=True))
    if against_last:  # the others need the last candidate
        fill(*chunks.pop(0))
    list(experiment.plants.map(lambda each: fill(*each), chunks))
    if not pack.sampled.all():
        residuals[:, ~pack.sampled] = 0.0
    return residuals, failed


def scored(experiment: Experiment, pack: Pack) -> Array:
    """The (window, row, channel) whose residuals count."""
    counts = pack.sampled & (experiment.aligned.weights > 0)
    counts[..., [columns[0] for columns in experiment.outputs.quaternions]] = False
    latest = MOST_UNSCORED * pack.elapsed.max(axis=1, keepdims=True)
    for column in range(len(experiment.outputs.channels)):
        if settling := _settling_time(experiment, column):
            counts[..., column] &= pack.elapsed >= np.minimum(settling, latest)
    return np.asarray(counts)


def _settling_time(experiment: Experiment, column: int) -> float:
    """For how long a channel shows a past that was not simulated, as a late or low-passed signal does."""
    channel = experiment.outputs.channels[column]
    seconds = float(experiment.plant.model.sensor_delay[channel.owner]) if channel.field == "sensordata" else 0.0
    if experiment.unseen_heights:
        seconds += SETTLING
    if experiment.linkage:
        seconds += experiment.linkage.settling_time
    for prop, reach in _UNSIMULATED_PAST.items():
        parameter = experiment.space.parameters.get(ParameterName.of("signal", channel.name, prop))
        if parameter and parameter.pattern:  # one that is only being tried has none, and must not change the cost
            likely_most = min(parameter.bounds[1], 2 * parameter.about.typical)
            seconds += reach * (likely_most if parameter.entry.fitted else parameter.known_value)
    return seconds


def _simulated_channels(
    experiment: Experiment, pack: Pack, values: Values, starts: Array, dt: float, in_mjx: bool
) -> tuple[Array, Array]:
    """Every channel at every step, as (candidate, window, step, channel), and the windows that diverged."""
    outputs = experiment.outputs
    fields = list(dict.fromkeys(channel.field for channel in outputs.channels))
    steps = pack.steps(dt)
    trajectory = simulate(experiment, pack, values, starts, fields, steps, dt, in_mjx=in_mjx)

    by_field = []
    columns = []
    for field in fields:
        own = [column for column, channel in enumerate(outputs.channels) if channel.field == field]
        indices = [outputs.channels[column].index for column in own]
        array = trajectory.fields[field]
        if field == "qvel" and experiment.plants.substeps and experiment.plant.staggers_velocity:
            array = _half_a_step_later(array)
        by_field.append(array if indices == list(range(array.shape[2])) else array[..., indices])
        columns += own
    series = np.concatenate(by_field, axis=2) if len(by_field) > 1 else by_field[0]
    if columns != sorted(columns):
        series = series[..., np.argsort(columns)]

    for columns in outputs.quaternions:  # q and -q are one orientation, and only neighbours can be interpolated
        flips = np.sum(series[:, 1:, columns] * series[:, :-1, columns], axis=2) < 0
        series[:, 1:, columns] *= np.cumprod(np.where(flips, -1.0, 1.0), axis=1)[..., None]
    if outputs.transform:
        series = outputs.transform.apply(experiment.aligned.channels, series, values, dt)
    shape = starts.shape[:2]
    return series.reshape(*shape, steps, -1), trajectory.failed.reshape(shape)


def _half_a_step_later(series: Array) -> Array:
    """Of (simulation, step, entry). The last step is extrapolated."""
    rise = np.diff(series, axis=1)
    return np.asarray(series + np.concatenate([rise, rise[:, -1:]], axis=1) / 2)


def _readings(experiment: Experiment, pack: Pack, stamps: _Stamps, series: Array, values: Values, dt: float) -> Array:
    """(candidate, window, row, channel), through each sensor's delay, lag, gain and bias."""
    candidates, windows, steps, _ = series.shape
    readings = np.empty((candidates, *pack.measured.shape))
    stamps.sample(series, out=readings)
    imperfect = {name.element for name in map(ParameterName, values) if name.is_signal}
    times = np.tile(pack.elapsed, (candidates, 1))
    for column, channel in enumerate(experiment.aligned.channels):
        if channel in imperfect:
            signal = series[..., column].reshape(-1, steps)
            perfect = readings[..., column].reshape(times.shape)
            readings[..., column] = read_at(channel, signal, times, perfect, values, dt).reshape(
                candidates, windows, -1
            )
    return readings


class _Stamps:
    """Linear interpolation from a pack's steps to its stamps."""

    def __init__(self, pack: Pack, dt: float) -> None:
        steps = pack.steps(dt)
        position = pack.elapsed / dt
        below = np.minimum((position + _ON_THE_GRID).astype(np.intp), steps - 2)
        self._rows = (below + steps * np.arange(len(position))[:, None]).ravel()
        """The step before each stamp, counted through all the windows."""
        share = position - below
        self._share = None if np.abs(share).max() < _ON_THE_GRID else share.reshape(-1, 1)

    def sample(self, series: Array, out: Array, minus: Array | None = None) -> None:
        """From (candidate, window, step, channel) to (candidate, window, row, channel)."""
        channels = series.shape[-1]
        share = None if self._share is None else np.repeat(self._share.astype(series.dtype), channels, axis=1)

        def sample_candidate(k: int) -> None:
            source = series[k].reshape(-1, channels)
            target = out[k].reshape(-1, channels)
            source.take(self._rows, axis=0, out=target, mode="clip")
            if share is not None:
                rise = (source[1:] - source[:-1]).take(self._rows, axis=0, mode="clip")
                rise *= share
                target += rise
            if minus is not None:
                out[k] -= minus

        threads.each(sample_candidate, range(len(series)), out[0].size)
