"""Whether a robot's commands may be replayed, or answer to its motion. No score of a replay decides that."""

from __future__ import annotations

import numpy as np

from simtrue.logs.feedback import EVIDENT
from simtrue.problem.experiment import Experiment
from simtrue.problem.owners import idle_joints
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.setup import regression_of
from simtrue.solve import contacts, least_squares
from simtrue.solve.estimate import Estimate
from simtrue.solve.solution import Effort

_HEAVIER = 1.5
"""A replay's inertia over the regression's, which finds only the share that goes with the commands. Without a loop,
this would mean that unknown forces cause a third of a joint's acceleration."""
_COMPARED_SAMPLES = 200
_EFFORT = Effort(4, loose=True)


def is_evident(experiment: Experiment) -> bool:
    """From the logs alone, unless the settings say."""
    stated = experiment.job.settings.identify.feedback
    return max(experiment.aligned.feedback.values(), default=0.0) > EVIDENT if stated == "auto" else stated


def is_left_to_the_data(experiment: Experiment) -> bool:
    """A solver or a window that the settings name is one of replay."""
    options = experiment.job.settings.identify
    return options.feedback == "auto" and options.solver == "auto" and not options.window


def obstacle(experiment: Experiment) -> str:
    """A clause that says why the filter cannot run this robot; empty if it can."""
    plant = experiment.plant
    if experiment.aligned.walk or experiment.plants.controller:
        return "its controller is modelled in another way"
    if experiment.outputs.transform:
        return "a plug-in transforms its readings"
    if plant.model.neq or experiment.linkage:
        return "it has joints that follow others"
    if "hidden" in plant.state_fields or plant.model.na > len(plant.filters):
        return "its drives have states that no sensor shows"
    if next(contacts.simplest_first(experiment.predicted_by())).plant.contact_pairs:
        return "it touches something"
    return ""


def is_modelled(experiment: Experiment) -> bool:
    """Whether its commands are not to be replayed, as far as that is known before any fit."""
    is_stated = experiment.job.settings.identify.feedback is True
    is_needed = is_stated or (is_left_to_the_data(experiment) and is_evident(experiment))
    return bool(experiment.structure.filter) or (is_needed and not obstacle(experiment))


def has_misled(experiment: Experiment, replayed: Estimate) -> bool:
    """Whether a replay shows the bias of a loop that the log hides, as a noisy current or a slow logger does.

    Without a loop, replay and inverse dynamics agree. With one, replay makes the arm heavy.
    """
    bare = replayed.plant_of(experiment)
    if not (is_left_to_the_data(bare) and inverse_dynamics.is_arm(bare)) or obstacle(bare):
        return False
    setup = regression_of(bare, _COMPARED_SAMPLES)
    solution = least_squares.fit(setup, replayed.point, _EFFORT)
    inertias = (bare.plant.model_at(bare.space.at(at)).dof_M0 for at in (replayed.point, solution.trial.point))
    moves = ~np.isin(bare.plant.model.dof_jntid, idle_joints(bare))  # the regression takes noise for acceleration
    return bool(np.max(next(inertias) / next(inertias), where=moves, initial=0.0) > _HEAVIER)
