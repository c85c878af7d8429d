"""Whether dry friction holds a joint still, as a real gearbox's does, or lets it creep, as MuJoCo's default does."""

from __future__ import annotations

from dataclasses import replace

import mujoco
import numpy as np

from simtrue import progress
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.setup import Setup, Trial
from simtrue.solve.comparison import ITERATIONS, SampleFit, fit_sample, gain_of
from simtrue.solve.solution import Effort

WINDOW = 2.0
"""Seconds. A joint under 80% of its friction creeps by a hundredth of a radian in about that time."""
_COULD_MATTER = 0.2
"""Unless another plant changes some channel's residuals by this share, it is not fitted."""
_TIE = 0.04
"""A smaller gain does not tell the two kinds of friction apart. It is 2% of the error."""


def is_open(experiment: Experiment) -> bool:
    """Whether there is dry friction, and the model leaves its softness at MuJoCo's default."""
    if experiment.aligned.is_balance:  # which is the same either way
        return False
    model = experiment.source.model
    default = mujoco.MjSpec().default.joint
    for solref, solimp in ((model.dof_solref, model.dof_solimp), (model.tendon_solref_fri, model.tendon_solimp_fri)):
        if (solref != default.solref_friction).any() or (solimp != default.solimp_friction).any():
            return False
    is_listed = any(name.prop == "frictionloss" for name in map(ParameterName, experiment.space.parameters))
    is_in_model = model.dof_frictionloss.any() or model.tendon_frictionloss.any()
    return bool(is_listed or is_in_model or experiment.plant.effects)


def better_the_other_way(setup: Setup, trial: Trial, fitted: SampleFit | None = None) -> SampleFit | None:
    """The fit with the other kind of friction, if that is better. `fitted` is that with this kind, if it is known."""
    structure = setup.experiment.structure
    other = setup.on(setup.experiment.rebuilt(structure=replace(structure, sticks=not structure.sticks)))
    if not could_matter(other, trial):
        return None
    progress.say("identify: does friction stick or creep?")
    effort = Effort(ITERATIONS, loose=True)
    ours = fitted or fit_sample(setup, trial.point, effort, trial.offsets)
    theirs = fit_sample(other, trial.point, effort, trial.offsets)
    return theirs if ours and theirs and gain_of(theirs, ours).size > _TIE else None


def could_matter(other: Setup, trial: Trial) -> bool:
    """Whether the same candidate has clearly other residuals on the `other` setup's plant."""
    theirs = other.trial(trial.point, trial.offsets)
    changes = trial.minus(theirs).squares(other.scored)[0]
    return not theirs.failed.any() and bool(np.any(changes > _COULD_MATTER**2 * trial.squares(other.scored)[0]))
