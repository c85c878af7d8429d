"""The scale that changes no motion: a robot moves the same when its masses, frictions and motors are all scaled."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.inertia import MOMENTS
from simtrue.intervals.local import LocalCost
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.owners import joint_of

_FORCES = ("mass", "armature", "damping", "frictionloss", "stiffness", "stiction", "quadratic_damping", "offset")
_GAINS = ("strength", "kp")


def is_measured(experiment: Experiment) -> bool:
    """Whether anything but the model's own values sets it."""
    parameters = experiment.space.parameters.values()
    by_hand = any(p.entry.measured is not None and p.prop in ("mass", *_GAINS) for p in parameters)
    is_logged = any(name.startswith("force.") for name in experiment.aligned.columns)
    return bool(experiment.job.settings.total_mass or by_hand or is_logged)


def is_open(experiment: Experiment) -> bool:
    """Whether walks are fitted with every motor's gain free, and nothing measured."""
    if is_measured(experiment) or not any(kind.walk for kind in experiment.aligned.kinds):
        return False
    fitted = [name for name, p in experiment.space.parameters.items() if p.entry.fitted and p.prop in _GAINS]
    return {joint_of(experiment, name) for name in fitted} >= experiment.source.sole_actuators.keys()


def at_one_scale(cost: LocalCost, factors: Array) -> Array:
    """(parameter, factor), less the part along the scale: F - s aᵀF / aᵀs, with the direction s and a = A s."""
    names = [ParameterName(name) for name in cost.names]
    is_fitted = np.asarray(cost.value_jacobian.any(axis=1))
    has_strength = {
        name.element for name, fitted in zip(names, is_fitted, strict=True) if fitted and name.prop == "strength"
    }
    scaled = [
        name.prop in (*_FORCES, *MOMENTS, "strength")
        or (name.prop in ("kp", "kd") and name.element not in has_strength)
        for name in names
    ]
    to_coordinates = np.linalg.pinv(cost.value_jacobian)
    direction = to_coordinates @ (cost.values * scaled)
    dual = cost.by_group.hessian @ direction
    along = dual @ to_coordinates @ factors / (dual @ direction)
    return np.asarray(factors - np.outer(cost.value_jacobian @ direction, along))


def findings(experiment: Experiment) -> list[Finding]:
    if is_measured(experiment) or not any(kind.walk for kind in experiment.aligned.kinds):
        return []
    message = (
        "A robot moves the same when its masses, frictions and motors are all scaled, so the logs tell only their "
        "ratios. The model's own values set the scale here, and no draw moves along it. That is enough to train on. "
        "For the values in true units, weigh the robot and write `total_mass: {measured: KG, sigma: KG}`."
    )
    return [Finding("scale_by_convention", (), message)]
