"""Other minima that the data cannot rule out, along a parameter in which the cost has many.

An interval rests on the curvature at the estimate. Where a gear's ringing or a joint's stiction is hardly above the
noise, the fit can lock on to a frequency or a speed that only the noise supports, and that curvature means nothing. So
a sample is fitted again from further and further out, for as long as it ends within chance of the estimate's cost.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.identify import neighbourhood
from simtrue.identify.estimate import Estimate
from simtrue.identify.refinement import SECONDS
from simtrue.identify.solvers import Effort, least_squares
from simtrue.intervals.jackknife import Z_95
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.problem import Trial

_FACTOR = 1.5
"""From one start to the next. Each takes the initial states of the last, which would not suit a longer jump."""
_MOST_STEPS = 5
_ITERATIONS = 8
_PLAINLY_WORSE = 0.03
"""Of the cost. Refits that end in one minimum differ by up to a hundredth, as a joint sticks here or there."""


def other_minima(experiment: Experiment, estimate: Estimate, identifiable: Array) -> Array:
    """(minimum, coordinate), from the estimate. Each fits the sample about as well as that does."""
    space = experiment.space
    leaders = [space.parameters[coordinate.moves[0]] for coordinate in space.coordinates]
    rugged = identifiable & np.array([leader.about.has_many_minima for leader in leaders], bool)
    if not rugged.any() or estimate.nonsmooth:
        return np.zeros((0, len(space)))

    estimate = estimate.by_shooting()
    experiment = experiment if estimate.contacts else experiment.without_contacts()
    sample = neighbourhood.sample_of_fit(experiment, estimate, SECONDS)

    def refitted(point: Array, offsets: Array | None = None) -> Trial:
        return least_squares.last_simulated(sample, sample.trial(point, offsets), Effort(_ITERATIONS))

    own = refitted(estimate.point)
    own_costs = sample.window_costs(own, estimate.noise)
    values = own.point + space.centre / space.scale
    moves = []
    for factor in (_FACTOR, 1 / _FACTOR):
        end = own
        for step in range(1, _MOST_STEPS + 1):
            further = np.where(rugged, own.point + (factor**step - 1) * values, end.point)
            end = refitted(np.clip(further, space.lower, space.upper), end.offsets)
            if _is_worse(sample.window_costs(end, estimate.noise), own_costs):
                break
            moves.append(end.point - own.point)
    return np.reshape(moves, (-1, len(space)))


def _is_worse(costs: Array, own: Array) -> bool:
    """Plainly, or by more than the windows' scatter explains. That is Vuong's test, on the costs per window."""
    excess = costs.sum() - own.sum()
    if not excess < _PLAINLY_WORSE * own.sum():
        return True
    return bool(excess > Z_95 * max(np.std(costs - own) * np.sqrt(len(own)), Z_95))
