"""Other minima that the data cannot rule out, along a parameter in which the cost has many.

An interval rests on the curvature at the estimate. Where a gear's ringing or a joint's stiction is hardly above the
noise, the fit can lock on to a frequency or a speed that only the noise supports, and that curvature means nothing. So
a sample is fitted again from further and further out on each side. Each fit takes over the initial states of the last:
with fresh ones, as the multistart has, the fits differ more by their states than by their minima.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior.jackknife import Z_95
from simtrue.problem.experiment import Experiment
from simtrue.solve import least_squares
from simtrue.solve.estimate import Estimate
from simtrue.solve.sample import sample_of_fit
from simtrue.solve.solution import Effort

_FACTOR = 1.5
_MOST_STEPS = 4
"""Each step out multiplies the value by that factor. Together they reach the plateau where it does nothing."""
_EFFORT = Effort(iterations=6)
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
    sample = sample_of_fit(estimate.plant_of(experiment), estimate)
    own = least_squares.fit(sample, estimate.point, _EFFORT).trial
    own_costs = sample.window_costs(own, estimate.noise)
    moves = [rugged * (own.point - estimate.point)]
    for factor in (_FACTOR, 1 / _FACTOR):
        end = own
        for step in range(1, _MOST_STEPS + 1):
            further = np.where(rugged, own.point + (factor**step - 1) * space.magnitudes(own.point), end.point)
            end = least_squares.fit(sample, space.clipped(further), _EFFORT, end.offsets).trial
            if _is_worse(sample.window_costs(end, estimate.noise), own_costs):
                break
            moves.append(end.point - own.point)
    return np.array(moves)


def _is_worse(costs: Array, own: Array) -> bool:
    """Plainly, or by more than the windows' scatter explains. That is Vuong's test, on the costs per window."""
    excess = costs.sum() - own.sum()
    if not excess < _PLAINLY_WORSE * own.sum():
        return True
    return bool(excess > Z_95 * max(np.std(costs - own) * np.sqrt(len(own)), Z_95))
