"""The values of a joint that never moves go back to their priors.

Each window starts from a noisy reading, so the simulated joint moves a little, and the fit has something to tune: it
finds the values that suit the noise. Only those that keep the joint where it is, as its friction may, are the robot's.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np

from simtrue.arrays import Array
from simtrue.names import ParameterName
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.problem.experiment import Experiment
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.owners import channels_of, idle_joints, own_channels
from simtrue.problem.windows import cut, spanning
from simtrue.solve import sticking
from simtrue.solve.estimate import Blocks, Estimate, ShootingFit
from simtrue.solve.sample import FEWEST_WINDOWS, SECONDS, SHORTEST_WINDOW

_AS_GOOD = 2.0
_UNNOTICED = 0.01
"""A value is not needed if the error without it is within twice the fit's, or within this share of the motion."""


def with_priors_where_unreached(experiment: Experiment, estimate: Estimate) -> Estimate:
    """With no information left on those values. On a walk or a second rig, every joint is shaken."""
    if experiment.aligned.walk or estimate.others or not estimate.converged:
        return estimate
    candidates = _of_idle_joints(experiment)
    if not candidates.any():
        return estimate

    space = experiment.space
    prior_mean = space.clipped(space.prior(estimate.point)[0])
    unreached = _not_needed(experiment, estimate, candidates, prior_mean)

    def reset(point: Array) -> Array:
        return np.where(unreached, prior_mean, point)

    shooting = estimate.shooting
    return replace(
        estimate,
        point=reset(estimate.point),
        blocks=_without(estimate.blocks, unreached),
        shooting=shooting and ShootingFit(reset(shooting.point), _without(shooting.blocks, unreached)),
        rivals=tuple(replace(rival, point=reset(rival.point)) for rival in estimate.rivals),
        unreached=tuple(name for j in np.flatnonzero(unreached) for name in space.coordinates[j].moves),
    )


def start_without_ballast(experiment: Experiment, estimate: Estimate) -> Array | None:
    """The estimate with the idle joints at their priors, if armature or damping holds one whose friction creeps.

    Neither holds a real joint still, so the fit is to be made again from there, with friction that sticks.
    """
    if experiment.aligned.walk or estimate.structure.sticks or not sticking.is_open(experiment):
        return None
    space = experiment.space
    is_idle = _of_idle_joints(experiment)
    held_by = {each.moves[0] for each in compress(space.coordinates, is_idle)} - set(estimate.unreached)
    if not any(ParameterName(name).is_a("joint", "armature", "damping") for name in held_by):
        return None
    return np.asarray(np.where(is_idle, space.clipped(space.prior(estimate.point)[0]), estimate.point))


def _of_idle_joints(experiment: Experiment) -> Array:
    """(coordinate,): whether it belongs to those alone."""
    idle = channels_of(experiment, idle_joints(experiment))
    own = own_channels(experiment)
    return np.asarray(own.any(axis=1) & ~own[:, ~idle].any(axis=1))


def _not_needed(experiment: Experiment, estimate: Estimate, candidates: Array, prior_mean: Array) -> Array:
    """(coordinate,): the candidates that can go back, one after another, without the replay getting worse."""
    space = experiment.space
    windows = cut(windows_for(experiment, estimate, experiment.aligned.fit), SHORTEST_WINDOW)
    windows = spanning(windows, SECONDS, FEWEST_WINDOWS)

    def errors(back: Array) -> Array:
        forecast = Forecast(experiment, estimate, windows, space.at(np.where(back, prior_mean, estimate.point)))
        return np.sqrt(np.nan_to_num(forecast.mean_squares())) + (np.inf if forecast.diverged else 0.0)

    back = np.zeros(len(space), bool)
    outputs = experiment.outputs
    allowed = np.maximum(_AS_GOOD * errors(back), _UNNOTICED * outputs.usual_spread(outputs.spread))
    if (errors(candidates) <= allowed).all():
        return candidates
    for j in np.flatnonzero(candidates):
        back[j] = True
        back[j] = (errors(back) <= allowed).all()
    return back


def _without(blocks: Blocks, coordinates: Array) -> Blocks:
    kept = ~coordinates
    equations = blocks.equations
    return replace(
        blocks, equations=SchurComplement(equations.hessians * np.outer(kept, kept), equations.gradients * kept)
    )
