"""Whether dry friction holds a joint still, as a real gearbox's does, or lets it creep, as MuJoCo's default does."""

from __future__ import annotations

from dataclasses import replace

import mujoco
import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.identify.scan import Scan
from simtrue.identify.solvers import Effort, least_squares
from simtrue.names import ParameterName
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.problem import Problem, Trial

WINDOW = 2.0
"""Seconds. A joint under 80% of its friction creeps by a hundredth of a radian in about that time."""
SAMPLE = (12.0, 6)
"""Seconds in all, and the fewest windows."""
_COULD_MATTER = 0.2
"""Unless the choice changes some channel's residuals by this share, nothing is fitted."""
_ITERATIONS = 3
_WITH_EFFECTS = 6
"""Iterations. Effects are still far from their values here, and the first step often gains little."""
_BETTER = 0.02
"""The share by which the error must fall, on average over the channels. Ties stay with what the fit has."""


def is_open(experiment: Experiment) -> bool:
    """Whether there is dry friction, and the model leaves its softness at MuJoCo's default."""
    model = experiment.source.model
    default = mujoco.MjSpec().default.joint
    for solref, solimp in ((model.dof_solref, model.dof_solimp), (model.tendon_solref_fri, model.tendon_solimp_fri)):
        if (solref != default.solref_friction).any() or (solimp != default.solimp_friction).any():
            return False
    is_listed = any(name.prop == "frictionloss" for name in map(ParameterName, experiment.space.parameters))
    return bool(
        is_listed or experiment.plant.effects or model.dof_frictionloss.any() or model.tendon_frictionloss.any()
    )


def better_the_other_way(sample: Problem, point: Array) -> tuple[Experiment, Array] | None:
    """The experiment with the other kind of friction, and its values, if it fits the sample better."""
    structure = sample.experiment.structure
    experiment = sample.experiment.rebuilt(structure=replace(structure, sticks=not structure.sticks))
    other = replace(sample, experiment=experiment)
    ours = sample.trial(point)
    theirs = other.trial(point)
    change = replace(ours, residuals=[a - b for a, b in zip(ours.residuals, theirs.residuals, strict=True)])
    if theirs.failed.any() or np.all(
        change.squares(sample.scored)[0] <= _COULD_MATTER**2 * ours.squares(sample.scored)[0]
    ):
        return None

    progress.say("identify: does friction stick or creep?")
    theirs = _fitted(other, theirs)
    scan = Scan(sample)
    return (experiment, theirs.point) if scan.score(theirs) < scan.score(_fitted(sample, ours)) - _BETTER else None


def _fitted(problem: Problem, start: Trial) -> Trial:
    has_chosen_effects = problem.experiment.plant.effects and problem.experiment.job.settings.chooses
    effort = Effort(_WITH_EFFECTS) if has_chosen_effects else Effort(_ITERATIONS, loose=True)
    return least_squares.last_simulated(problem, start, effort)
