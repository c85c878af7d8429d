"""Rollouts that keep the links' inertia, weight and Coriolis forces as they are for a few steps, at half the cost.

Servos pull such a rollout back to the exact one, so it stays near. Its derivatives are right to a percent or two. Its
residuals will do where they hardly differ from the exact ones, as they do on a real robot.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from simtrue.problem.experiment import Experiment
from simtrue.sim.compiled.rollout import compiled_of

if TYPE_CHECKING:
    from simtrue.problem.setup import Setup, Trial

HOLDS = (0.02, 0.01, 0.005)
"""Seconds. A longer one saves next to nothing more."""


def for_derivatives(experiment: Experiment) -> Experiment:
    return experiment.holding(HOLDS[0]) if experiment.is_servoed else experiment


def longest_hold(setup: Setup, exact: Trial, share: float) -> tuple[float, Trial]:
    """One that changes no channel's residuals by more than that share, in RMS; and the trial with it."""
    experiment = setup.experiment
    if not experiment.is_servoed or not compiled_of(experiment.plant) or exact.failed.any():
        return 0.0, exact
    allowed = share**2 * exact.squares(setup.scored)[0]
    for hold in (hold for hold in HOLDS if hold >= 2 * experiment.plant.dt):
        held = setup.on(experiment.holding(hold)).trial(exact.point, exact.offsets)
        if not held.failed.any() and np.all(held.minus(exact).squares(setup.scored)[0] <= allowed):
            return hold, held
    return 0.0, exact
