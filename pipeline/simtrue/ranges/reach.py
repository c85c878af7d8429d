"""How far each range reaches, and in which coordinate its law is normal.

A range reaches `REACH` standard deviations to either side. Downwards, those are taken in the coordinate in which the
quantity acts, to first order. With r as that reach over the value x, the low end is

    x (1 - r)     for a signed value, such as an offset;
    x exp(-r)     for a size, such as a mass or a friction;
    x / (1 + r)   for a limit or a stiffness.

So doubt about the model never gives a robot a servo that may not accelerate, or a gear that is not connected. The range
then grows to hold whatever the data itself allows, and is cut to the bounds.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.posterior.jackknife import Z_95
from simtrue.problem.space import Space

REACH = 2.5
"""In standard deviations. It holds about 99% of a normal."""
_DOUBT_OF_THE_BIAS = 0.5
"""A range reaches past the interval by this share of the simulator's bias. With a gear, or a delay of a few steps, the
first-order extrapolation falls short by up to a third."""


class Reach:
    """Arrays are (parameter,)."""

    def __init__(self, space: Space, uncertainty: Uncertainty, least: Array) -> None:
        """`least` is the half-width that the settings ask of every range."""
        self._space = space
        self._uncertainty = uncertainty
        self._least = least
        self.lower, self.upper = _value_bounds(space)
        parameters = space.parameters.values()
        is_positive = (self.lower >= 0) & (uncertainty.values > 0) & [not each.is_moment for each in parameters]
        self.is_limit = is_positive & [each.about.is_limit for each in parameters]
        self.is_size = is_positive & ~self.is_limit
        self.allowed = self._allowed_by_data()
        """The ends of the interval, with the values of other logs, units and models."""

    def ends(self, sigma: Array) -> tuple[Array, Array]:
        uncertainty = self._uncertainty
        values = uncertainty.values
        downward, upward = self._by_side(sigma)
        r = REACH * downward / np.where(values > 0, values, 1.0)
        low = np.select(
            [self.is_size, self.is_limit], [values * np.exp(-r), values / (1 + r)], values - REACH * downward
        )
        # The data's own doubt about a size is normal in the size itself, and may reach 0.
        of_data = np.hypot(np.linalg.norm(uncertainty.estimation, axis=1), uncertainty.could_be_lower / Z_95)
        low = np.where(self.is_size, np.minimum(low, values - REACH * np.minimum(of_data, downward)), low)
        low = np.minimum(np.maximum(low, self.lower), self.allowed[0])
        high = np.maximum(np.minimum(values + REACH * upward, self.upper), self.allowed[1])
        return self._clear_of_the_motion(low, high)

    def _by_side(self, sigma: Array) -> tuple[Array, Array]:
        """The sigma below and above the value, without the one-sided shifts to the other side."""
        shifts = np.array([0 * sigma, *self._uncertainty.one_sided]) / Z_95
        only_above = np.sum(np.maximum(shifts, 0) ** 2, axis=0)
        only_below = np.sum(np.minimum(shifts, 0) ** 2, axis=0)
        return np.sqrt(np.maximum(sigma**2 - only_above, 0)), np.sqrt(np.maximum(sigma**2 - only_below, 0))

    def _allowed_by_data(self) -> tuple[Array, Array]:
        uncertainty = self._uncertainty
        doubt = _DOUBT_OF_THE_BIAS * uncertainty.discretization
        below = (uncertainty.below + np.maximum(-doubt, 0)) * uncertainty.determined
        above = (uncertainty.above + np.maximum(doubt, 0)) * uncertainty.determined
        low = np.clip(
            uncertainty.values - np.maximum(below, uncertainty.could_be_lower), self.lower, uncertainty.values
        )
        high = np.maximum(np.minimum(uncertainty.values + above, self.upper), uncertainty.values)
        for name, estimates in (uncertainty.per_log | uncertainty.per_unit).items():
            i = uncertainty.names.index(name)
            low[i] = min(low[i], *estimates.values())
            high[i] = max(high[i], *estimates.values())
        return low, high

    def _clear_of_the_motion(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The logs rule out a stop in the midst of the motion, and feet that grip less than they were seen to."""
        uncertainty = self._uncertainty
        for i, (parameter, value) in enumerate(zip(self._space.parameters.values(), uncertainty.values, strict=True)):
            about = parameter.about
            edge = about.binds_at if about.at_least is None else about.at_least
            if edge is None or about.is_limit or not parameter.entry.fitted:
                continue
            if about.at_least is None and not uncertainty.determined[i]:  # a stop that was not reached
                edge = (value + edge) / 2
            if parameter.prop == "range_low":
                high[i] = min(high[i], max(edge, value + self._least[i], self.allowed[1][i]))
            else:
                low[i] = max(low[i], min(edge, value - self._least[i], self.allowed[0][i]))
        return low, high


def _value_bounds(space: Space) -> tuple[Array, Array]:
    """The fit's bounds where there are any, and otherwise what is physically possible."""
    bounds = {name: parameter.about.limits for name, parameter in space.parameters.items()}
    for coordinate in space.coordinates:
        if not space.parameters[coordinate.moves[0]].is_moment:
            bounds |= dict.fromkeys(coordinate.moves, coordinate.bounds)
    for follower, (leader, scale) in space.ties.items():
        low, high = sorted(scale * edge for edge in bounds[leader])
        bounds[follower] = (low, high)
    lower, upper = np.array(list(bounds.values()), float).T
    return lower, upper
