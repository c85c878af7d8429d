"""The training distribution: a normal about the estimate, truncated to the ranges.

Its covariance adds up four independent sources, each given as factors F that stand for F Fᵀ:

    Σ = Σ_estimation + Σ_logs + Σ_units + Σ_model

    Σ_model = Σ_absorbed + b bᵀ / 1.96² + G diag(s²) Gᵀ,    s = max(widening × unit spread, floor)

Σ_absorbed is `Uncertainty.absorbed`, b is the simulator's bias, and G is d value / d coordinate. The last term is
independent noise on each coordinate that stands in for what the model lacks. Its one free number, the widening, is
calibrated on the fit data, and may be raised joint by joint. A rival choice of terms, or a contradicted prior, adds a
factor too, but lengthens a range only on its own side.

A positive quantity whose range would reach below half of its value is drawn on a log scale. With k as the range's
half-width over the value, its low end is then value / 4k, which continues value (1 - k) smoothly and never reaches 0.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned
from simtrue.manifest.distribution import Distribution
from simtrue.posterior.jackknife import LEAST_INFORMATION, Z_95
from simtrue.problem.space import Space
from simtrue.solve.estimate import Estimate

REACH = 2.5
"""A range reaches this many standard deviations to either side, which holds about 99% of a normal."""
_SCALE_PER_TYPICAL = 1.5
"""`Space` makes a coordinate's scale this many times its typical size. A moment's coordinate has only the scale."""
_TYPICAL_PER_LEAST_SIZE = 10
"""For the floor, a magnitude counts as at least a tenth of its typical size, so one fitted at 0 still gets a range."""
_SIZE_PER_UNIT_SPREAD = 4
"""At a widening of 1, no sigma exceeds a quarter of the value, however little the value moves the signals."""
_ON_BOUND = 0.1
"""In sigmas. A value this near to an edge of its range can in effect move only one way."""
_LINEAR_REACH = 0.5
"""The k up to which a range is symmetric. The two scales differ little until then."""
_DOUBT_OF_THE_BIAS = 0.5
"""A range reaches past the interval by this share of the simulator's bias. With a gear, or a delay of a few steps, the
first-order extrapolation falls short by up to a third."""
_NEGLIGIBLE_LOADING = 1e-4
"""An entry of the factors below this share of its parameter's sigma is dropped, to keep the manifest short."""


class Law:
    """The training distribution, as a function of the widening."""

    def __init__(
        self,
        space: Space,
        aligned: Aligned,
        estimate: Estimate,
        uncertainty: Uncertainty,
        floor: float,
    ) -> None:
        """`floor` is the least half-width of a fitted parameter's range, as a share of its value.

        No widening exceeds a prior to which the user gave a mean.
        """
        self._space = space
        self._uncertainty = uncertainty
        self._pools = estimate.structure.pools
        self._value_jacobian = space.value_jacobian(estimate.point)
        self.lower, self.upper = _value_bounds(space)

        # From here on, every array is per coordinate and in scales.
        size = np.abs(space.magnitudes(estimate.point))
        typical = _typical_sizes(space)
        is_magnitude = _is_magnitude(space)
        size_for_floor = np.where(is_magnitude, np.maximum(size, typical / _TYPICAL_PER_LEAST_SIZE), typical)
        self._floor = floor / REACH * size_for_floor
        largest_spread = np.maximum(size * is_magnitude, typical) / _SIZE_PER_UNIT_SPREAD
        self._unit_spread = np.minimum(_spread_of_equal_effect(space, aligned, estimate), largest_spread)
        self._widest = space.stated_sigmas

    def sources(self, widening: float | Array) -> tuple[Array, Array, Array, Array]:
        """The factors of estimation error, variation between logs and between units, and model error."""
        uncertainty = self._uncertainty
        estimation = np.hstack([uncertainty.estimation, uncertainty.measurement])
        independent = self._value_jacobian * np.maximum(self._spread(widening), self._floor)
        model_error = np.column_stack([independent, uncertainty.absorbed, uncertainty.discretization / Z_95])
        return estimation, uncertainty.between_logs, uncertainty.between_units, model_error

    def floored(self, widening: float | Array) -> Array:
        """(parameter,): whether its model error is only the floor that the settings ask for."""
        above_floor = self._spread(widening) > self._floor
        uncertainty = self._uncertainty
        other = np.hypot(np.linalg.norm(uncertainty.absorbed, axis=1), uncertainty.discretization / Z_95)
        floor = np.linalg.norm(self._value_jacobian * self._floor, axis=1)
        return np.asarray(~self._value_jacobian[:, above_floor].any(axis=1) & (other <= floor))

    def distribution(self, widening: float | Array, with_assumed: bool = True) -> Distribution:
        """`with_assumed` adds the ranges that the user gave, under `randomize` and `adapt`."""
        names = self._uncertainty.names
        values = self._uncertainty.values
        factors = np.hstack(self.sources(widening))
        sigma = np.linalg.norm(factors, axis=1)
        downward, upward = self._by_side(sigma)
        is_log = self._takes_log_scale(downward)
        low, high = self._ranges(downward, upward, is_log)
        on_bound = np.minimum(values - low, high - values) < _ON_BOUND * sigma
        factors = self._decoupled(factors, sigma, on_bound)
        is_log &= low > 0
        factors[is_log] *= (np.log(high[is_log] / low[is_log]) / (2 * REACH * sigma[is_log]))[:, None]
        sigma = np.linalg.norm(factors, axis=1)

        uniform: tuple[dict[str, int], ...] = ()
        if with_assumed:
            assumed = _assumed_ranges(self._space)
            uniform = _uniform_draws(self._space, list(assumed))
            for name, (assumed_low, assumed_high) in assumed.items():
                i = names.index(name)
                low[i] = min(low[i], assumed_low)
                high[i] = max(high[i], assumed_high)
                factors[i] = 0.0

        factors[np.abs(factors) < _NEGLIGIBLE_LOADING * sigma[:, None]] = 0.0
        factors = factors[:, factors.any(axis=0)]
        log = tuple(str(name) for name, takes in zip(names, is_log, strict=True) if takes)
        return Distribution(names, values, np.minimum(low, values), np.maximum(high, values), factors, uniform, log)

    def _spread(self, widening: float | Array) -> Array:
        return np.asarray(np.minimum(widening * self._unit_spread, self._widest))

    def _by_side(self, sigma: Array) -> tuple[Array, Array]:
        """(parameter,), twice: the sigma below and above the value, without the one-sided shifts to the other side."""
        shifts = np.array([0 * sigma, *self._uncertainty.one_sided]) / Z_95
        only_above = np.sum(np.maximum(shifts, 0) ** 2, axis=0)
        only_below = np.sum(np.minimum(shifts, 0) ** 2, axis=0)
        return np.sqrt(np.maximum(sigma**2 - only_above, 0)), np.sqrt(np.maximum(sigma**2 - only_below, 0))

    def _takes_log_scale(self, sigma: Array) -> Array:
        """(parameter,). Not where the data itself allows 0, nor for values that trade off, whose sum it fixes.

        On a robot with unexplained error, a value that has only its pool to go by is not taken to allow 0.
        """
        uncertainty = self._uncertainty
        values = uncertainty.values
        from_data = np.linalg.norm(uncertainty.estimation, axis=1)
        is_clear = np.where(uncertainty.determined, uncertainty.below < values, 2 * from_data**2 < sigma**2)
        is_pooled = np.array([name in self._pools for name in uncertainty.names], bool)
        is_clear |= is_pooled & ~uncertainty.determined & uncertainty.unexplained.any()
        could = is_clear & (self.lower >= 0) & (values > 0) & (REACH * sigma > _LINEAR_REACH * values)
        assumed = _assumed_ranges(self._space)
        could &= [name not in assumed and not p.is_moment for name, p in self._space.parameters.items()]

        is_log = np.zeros(len(values), bool)
        for moved in self._value_jacobian.T != 0:  # what one coordinate moves stays in proportion only on one scale
            is_log[moved] = could[moved].all()
        return is_log

    def _ranges(self, downward: Array, upward: Array, is_log: Array) -> tuple[Array, Array]:
        """The value ± `REACH` sigmas, inside the bounds. It holds the interval, and every log's and unit's estimate."""
        uncertainty = self._uncertainty
        doubt = _DOUBT_OF_THE_BIAS * uncertainty.discretization
        below = (uncertainty.below + np.maximum(-doubt, 0)) * uncertainty.determined
        above = (uncertainty.above + np.maximum(doubt, 0)) * uncertainty.determined
        down = REACH * downward
        down[is_log] = uncertainty.values[is_log] - (_LINEAR_REACH * uncertainty.values[is_log]) ** 2 / down[is_log]
        down = np.maximum(down, np.minimum(REACH / Z_95 * uncertainty.could_be_lower, REACH * downward))
        low = np.maximum(uncertainty.values - np.maximum(down, below), self.lower)
        high = np.minimum(uncertainty.values + np.maximum(REACH * upward, above), self.upper)
        least = REACH * np.linalg.norm(self._value_jacobian * self._floor, axis=1)
        for i, (name, value) in enumerate(zip(uncertainty.names, uncertainty.values, strict=True)):
            parameter = self._space.parameters[name]
            if parameter.about.at_least and parameter.entry.fitted:
                low[i] = max(low[i], min(parameter.about.at_least, value - below[i], value - least[i]))
            binds_at = parameter.about.binds_at
            if binds_at is None or not parameter.entry.fitted:
                continue
            # That a stop might be further out, or not there, is no reason to draw one in the midst of the motion.
            inward = max(abs(value - binds_at), least[i])
            if not uncertainty.determined[i]:
                low[i], high[i] = _clear_of_the_motion(low[i], high[i], value, binds_at)
            elif parameter.prop == "range_low":
                high[i] = min(high[i], value + max(inward, above[i]))
            elif parameter.prop == "range_high":
                low[i] = max(low[i], value - max(inward, below[i]))
        for name, estimates in (uncertainty.per_log | uncertainty.per_unit).items():
            i = uncertainty.names.index(name)
            low[i] = min(low[i], *estimates.values())
            high[i] = max(high[i], *estimates.values())
        return low, high

    def _decoupled(self, factors: Array, sigma: Array, on_bound: Array) -> Array:
        """Give each coordinate on a bound a factor of its own. Two of them in one factor could block it both ways."""
        shared = factors.copy(order="K")
        separate = []
        for column in self._value_jacobian.T:
            moved = column != 0
            if moved.any() and on_bound[moved].all():
                separate.append(np.sign(column) * sigma)
                shared[moved] = 0.0
        return np.column_stack([shared, *separate])


def _clear_of_the_motion(low: float, high: float, value: float, binds_at: float) -> tuple[float, float]:
    """A limit that the logs never reach is undetermined, but they do rule out one that binds. So go only halfway."""
    halfway = (value + binds_at) / 2
    return (max(low, halfway), high) if binds_at < value else (low, min(high, halfway))


def _is_magnitude(space: Space) -> Array:
    """(coordinate,): whether its value cannot be negative, as a mass cannot. A share of such a value has a meaning."""
    leaders = [space.parameters[coordinate.moves[0]] for coordinate in space.coordinates]
    return np.array([leader.about.limits[0] >= 0 and not leader.is_moment for leader in leaders], bool)


def _typical_sizes(space: Space) -> Array:
    """(coordinate,): in scales, and at most one."""
    sizes = []
    for coordinate in space.coordinates:
        leader = space.parameters[coordinate.moves[0]]
        sizes.append(coordinate.scale / _SCALE_PER_TYPICAL if leader.is_moment else leader.about.typical)
    return np.asarray(np.minimum(np.array(sizes) / space.scale, 1.0))


def _spread_of_equal_effect(space: Space, aligned: Aligned, estimate: Estimate) -> Array:
    """(coordinate,): the sigmas at which all move the signals alike, and together as far as the residuals are large.

    The weighted residuals of N independent samples cost about N. Noise of the size sⱼ on coordinate j adds Hⱼⱼ sⱼ², so
    each of n coordinates has an equal share at sⱼ = √(N / (n Hⱼⱼ)).
    """
    independent_samples = float(np.sum(aligned.samples * aligned.weights / estimate.noise.inflation))
    independent_samples /= estimate.structure.dispersion
    information = np.maximum(np.diag(estimate.by_shooting().posterior(space).information), LEAST_INFORMATION)
    return np.asarray(np.sqrt(independent_samples / (len(information) * information)))


def _value_bounds(space: Space) -> tuple[Array, Array]:
    """(parameter,), twice: the fit's bounds where there are any, and otherwise what is physically possible."""
    bounds = {name: parameter.about.limits for name, parameter in space.parameters.items()}
    for coordinate in space.coordinates:
        if not space.parameters[coordinate.moves[0]].is_moment:
            bounds |= dict.fromkeys(coordinate.moves, coordinate.bounds)
    for follower, (leader, scale) in space.ties.items():
        low, high = sorted(scale * edge for edge in bounds[leader])
        bounds[follower] = (low, high)
    lower, upper = np.array(list(bounds.values()), float).T
    return lower, upper


def _assumed_ranges(space: Space) -> dict[str, tuple[float, float]]:
    """The ranges under `randomize` and `adapt`. A tied parameter takes on its leader's too, scaled."""
    ranges = {}
    for name, parameter in space.parameters.items():
        leader, scale = space.ties.get(name, (name, 1.0))
        edges = list(parameter.entry.span or ())
        edges += [scale * edge for edge in space.parameters[leader].entry.span or ()]
        if edges:
            possible = [max(edge, parameter.about.limits[0]) for edge in edges]
            ranges[name] = (min(possible), max(possible))
    return ranges


def _uniform_draws(space: Space, names: list[str]) -> tuple[dict[str, int], ...]:
    """The names grouped by the uniform draw that they share, each with -1 if a negative tie mirrors it, or else 1."""
    draws: dict[tuple[str, str], dict[str, int]] = {}
    for name in names:
        leader_name, scale = space.ties.get(name, (name, 1.0))
        leader = space.parameters[leader_name]
        if leader.entry.shared:
            key = (leader.pattern, leader.prop)
        elif leader.entry.span:
            key = (leader_name, "")
        else:
            key = (name, "")
        draws.setdefault(key, {})[name] = 1 if scale > 0 else -1
    return tuple(draws.values())
