"""The velocity and the height of an unseen base at each window's start, from how the legs then move.

Leg odometry is off by half a metre a second when feet slide, and always the same way, which would bias every value. So
these four numbers are fitted to the window's first moments, which no cost scores. Sliding feet chatter, so the slopes
are secants over steps that stand out from that.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack
from simtrue.problem.predictors.rollout.floating_base import FloatingBase
from simtrue.problem.predictors.rollout.residuals import MOST_UNSCORED, SETTLING, residuals_of

_ROUNDS = 3
_VELOCITY_STEP = 0.08
"""A Froude number: the share of √(g × the robot's size). That is 0.12 m/s on a quadruped of 12 kg."""
_HEIGHT_STEP = 0.01
"""In robot sizes."""
_LONGEST_MOVE = 4.0
"""In steps, each round."""
_GRAVITY = 9.81


def with_fitted_bases(experiment: Experiment, pack: Pack, values: Values, starts: Array) -> Array:
    """`starts` is (window, `Plant.state_fields`), and `values` are those of one candidate."""
    entries, steps = _unknowns(experiment)
    channels = experiment.outputs.channels
    angles = [column for column, channel in enumerate(channels) if channel.field == "qpos"]
    if not angles:
        return starts
    head = Pack([window.head(min(SETTLING, MOST_UNSCORED * window.duration)) for window in pack.windows], pack.ids)

    def residuals_at(moves: Array) -> Array:
        """(candidate, window, residual), for `moves` in steps, which are (candidate, window, unknown)."""
        states = np.repeat(starts[None], len(moves), axis=0)
        states[..., entries] += moves * steps
        repeated = {name: np.repeat(value, len(moves)) for name, value in values.items()}
        residuals, failed = residuals_of(experiment, head, repeated, states)
        return np.where(failed[..., None], np.nan, residuals[..., angles].reshape(*failed.shape, -1))

    size = len(entries)
    nudges = np.vstack([np.eye(size), -np.eye(size)])[:, None]
    moves = np.zeros((len(starts), size))
    [residuals] = residuals_at(moves[None])
    for _ in range(_ROUNDS):
        around = residuals_at(moves + nudges)
        jacobians = np.nan_to_num(around[:size] - around[size:]).transpose(1, 2, 0) / 2
        change = -(np.linalg.pinv(jacobians) @ np.nan_to_num(residuals)[..., None])[..., 0]
        moved = moves + np.clip(change, -_LONGEST_MOVE, _LONGEST_MOVE)
        [after] = residuals_at(moved[None])
        is_better = np.sum(after**2, axis=1) < np.sum(residuals**2, axis=1)
        moves[is_better] = moved[is_better]
        residuals[is_better] = after[is_better]
    fitted = starts.copy()
    fitted[:, entries] += moves * steps
    return fitted


def _unknowns(experiment: Experiment) -> tuple[list[int], Array]:
    """Their entries in a state, and the step of each."""
    model = experiment.plant.model
    size = experiment.source.size
    logged = {channel.state for channel in experiment.outputs.channels}
    steps = {}
    for height in experiment.unseen_heights:
        steps[height] = _HEIGHT_STEP * size
        unlogged = (dof for dof in FloatingBase(model, height, size).linear if ("qvel", dof) not in logged)
        steps |= {model.nq + dof: _VELOCITY_STEP * np.sqrt(_GRAVITY * size) for dof in unlogged}
    return list(steps), np.array(list(steps.values()))
