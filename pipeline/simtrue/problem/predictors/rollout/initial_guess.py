"""A guess of each window's initial state, from the log."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack, plant_of, simulate
from simtrue.problem.predictors.rollout import unmeasured
from simtrue.problem.predictors.rollout.base_shooting import with_fitted_bases
from simtrue.problem.predictors.rollout.states import StateSpace

LEAD_IN = 0.5
"""Seconds simulated before a window, to find the part of its state that no sensor shows."""
_SEARCHED_ROWS = 400
"""To each side of a time. That holds enough samples of a channel that is logged a hundred times slower than others."""
_PARABOLA_SAMPLES = 5
_PARABOLA_REACH = 0.012
"""A velocity comes from the nearest few samples, or from all within so many seconds if those are more."""
_INSTANT = 1e-4
"""Seconds over which a quaternion's rate is turned into an angular velocity."""


def guess_starts(experiment: Experiment, pack: Pack, points: Array) -> Array:
    """(candidate, window, `Plant.state_fields`), for `points`, which is (candidate, coordinate)."""
    logged = np.array([logged_state(experiment, window.segment, window.start) for window in pack.windows])
    starts = np.tile(logged, (len(points), 1, 1))
    unseen = StateSpace(experiment.plant).unseen
    linkage = experiment.linkage
    if len(unseen) or linkage:
        ends, failed = _after_lead_in(experiment, pack, points)
        if linkage:
            for k, w in np.argwhere(~failed):
                starts[k, w] = linkage.carried(ends[k, w], logged[w])
        starts[..., unseen] = np.where(failed[..., None], starts[..., unseen], ends[..., unseen])
    if experiment.unseen_heights:
        for k, point in enumerate(points):
            starts[k] = with_fitted_bases(experiment, pack, experiment.space.values(point[None]), starts[k])
    return starts


def _after_lead_in(experiment: Experiment, pack: Pack, points: Array) -> tuple[Array, Array]:
    """Where a simulation from earlier is at the windows' starts, and the (candidate, window) that diverged."""
    plant = plant_of(experiment, pack)
    links = plant.effects.links if plant.effects else []
    steps = round(max([LEAD_IN, *(link.effect.settling_time for link in links)]) / plant.dt)
    earlier = []
    for window in pack.windows:
        time = max(window.start - steps * plant.dt, window.segment.time[0])
        earlier.append(logged_state(experiment, window.segment, time))
    own = experiment.conditions.per_window(experiment.space.values(points), pack.logs, len(points))
    before = np.tile(earlier, (len(points), 1, 1))
    lead = simulate(experiment, pack, own, before, list(plant.state_fields), steps + 1, lead_in=steps)
    ends = np.concatenate([lead.fields[name][:, -1] for name in plant.state_fields], axis=1)
    return ends.reshape(before.shape), lead.failed.reshape(len(points), -1)


def logged_state(experiment: Experiment, segment: Segment, time: float) -> Array:
    """The state, as far as the log tells. A velocity that is not logged is the positions' slope."""
    model = experiment.plant_of(segment.log).model
    readings, slopes = _readings_at(segment, time)
    columns = {
        column: channel.state
        for column, channel in enumerate(experiment.outputs.channels)
        if channel.state and np.isfinite(readings[column])
    }

    qpos = np.array(model.key_qpos[0] if model.nkey else model.qpos0)
    rate = np.zeros(model.nq)
    seen = np.zeros(model.nq, bool)
    for column, (field, index) in columns.items():
        if field == "qpos":
            qpos[index] = readings[column]
            rate[index] = slopes[column]
            seen[index] = True
    mujoco.mj_normalizeQuat(model, qpos)

    later = qpos + _INSTANT * rate
    mujoco.mj_normalizeQuat(model, later)
    qvel = np.zeros(model.nv)
    mujoco.mj_differentiatePos(model, qvel, _INSTANT, qpos, later)
    for column, (field, index) in columns.items():
        if field == "qvel":
            qvel[index] = readings[column]

    if not seen.all():
        unmeasured.complete(experiment, model, qpos, qvel, seen, readings)
    state = np.concatenate([qpos, qvel, np.zeros(experiment.plant.state_size - model.nq - model.nv)])
    if experiment.linkage is None:
        return state
    at_rest = np.concatenate([model.key_qpos[0] if model.nkey else model.qpos0, np.zeros(model.nv)])
    return experiment.linkage.carried(at_rest, state)


def _readings_at(segment: Segment, time: float) -> tuple[Array, Array]:
    """Each channel's value at a time, or NaN, and its slope from a parabola through the samples around."""
    row = int(np.searchsorted(segment.time, time))
    rows = slice(max(row - _SEARCHED_ROWS, 0), row + _SEARCHED_ROWS)
    offsets = segment.time[rows] - time
    table = segment.measured[rows]
    sampled = np.isfinite(table)
    sampled_alike: dict[bytes, list[int]] = {}
    for column, mask in enumerate(np.ascontiguousarray(sampled.T)):
        sampled_alike.setdefault(mask.tobytes(), []).append(column)

    readings = np.full(table.shape[1], np.nan)
    slopes = np.zeros(table.shape[1])
    for columns in sampled_alike.values():
        own = np.flatnonzero(sampled[:, columns[0]])
        if len(own) >= 3:
            readings[columns], slopes[columns] = _value_and_slope(offsets[own], table[own][:, columns])
    return readings, slopes


def _value_and_slope(times: Array, samples: Array) -> tuple[Array, Array]:
    """At the time 0. `samples` is (time, channel)."""
    distance = np.abs(times)
    last_needed = np.sort(distance)[min(_PARABOLA_SAMPLES, len(times)) - 1]
    near = distance <= max(_PARABOLA_REACH, last_needed)
    times = times[near]
    samples = samples[near]

    reach = np.abs(times).max()
    _, slope, _ = np.linalg.lstsq(np.vander(times / reach, 3), samples, rcond=None)[0]
    below, share = divmod(float(np.interp(0.0, times, np.arange(len(times)))), 1)
    above = min(int(below) + 1, len(times) - 1)
    return (1 - share) * samples[int(below)] + share * samples[above], slope / reach
