"""The training distribution: a normal about the estimate, truncated to the ranges.

Its covariance adds up four independent sources, each given as factors F that stand for F Fᵀ:

    Σ = Σ_estimation + Σ_logs + Σ_units + Σ_model

    Σ_model = Σ_absorbed + G diag(s²) Gᵀ + Σ_alternatives + b bᵀ / 1.96²,    s = max(widening × unit spread, floor)

Σ_absorbed is `Uncertainty.absorbed`, b is the simulator's bias, and G is d value / d coordinate. The second term is
independent noise on each coordinate that stands in for what the model lacks. Its one free number, the widening, is
calibrated on the fit data, and may be raised joint by joint. The alternatives are the values of a rival choice of
terms, or of a prior that the estimate lies far from.

A limit or a stiffness is drawn as -1/x, and a size as log x. A size that may be 0 has no logarithm, and those that
trade off keep their sum only as they are, so both kinds are drawn as x. `reach` has the ends of the ranges.
"""

from __future__ import annotations

from itertools import compress

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned
from simtrue.manifest.distribution import Distribution
from simtrue.model.source import Source
from simtrue.posterior.jackknife import LEAST_INFORMATION, Z_95
from simtrue.problem.space import Space
from simtrue.ranges.factors import compact, limbs_of
from simtrue.ranges.reach import REACH, Reach
from simtrue.ranges.stable_steps import with_stable_armatures
from simtrue.solve.estimate import Estimate

_SCALE_PER_TYPICAL = 1.5
"""`Space` makes a coordinate's scale this many times its typical size. A moment's coordinate has only the scale."""
_TYPICAL_PER_LEAST_SIZE = 10
"""For the floor, a magnitude counts as at least a tenth of its typical size, so one fitted at 0 still gets a range."""
_SIZE_PER_UNIT_SPREAD = 4
"""At a widening of 1, no sigma exceeds a quarter of the value, however little the value moves the signals."""
_ON_BOUND = 0.1
"""In sigmas. A value this near to an edge of its range can in effect move only one way."""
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
        source: Source,
    ) -> None:
        """`floor` is the least half-width of a fitted parameter's range, as a share of its value.

        No widening exceeds a prior to which the user gave a mean. On a walk none exceeds any stated sigma: the balance
        hardly feels an ankle's zero, which would then be widened to where no robot walks.
        """
        self._space = space
        self._uncertainty = uncertainty
        self._value_jacobian = space.value_jacobian(estimate.point)
        self._systematic = np.column_stack([uncertainty.alternatives, uncertainty.discretization / Z_95])
        information = estimate.by_shooting().posterior(space).information
        self._limbs = limbs_of(space, information)

        # From here on, every array is per coordinate and in scales.
        size = np.abs(space.magnitudes(estimate.point))
        typical = _typical_sizes(space)
        is_magnitude = _is_magnitude(space)
        size_for_floor = np.where(is_magnitude, np.maximum(size, typical / _TYPICAL_PER_LEAST_SIZE), typical)
        self._floor = floor / REACH * size_for_floor
        largest_spread = np.maximum(size * is_magnitude, typical) / _SIZE_PER_UNIT_SPREAD
        self._unit_spread = np.minimum(_spread_of_equal_effect(aligned, estimate, information), largest_spread)
        self._widest = _written_sigmas(space) if aligned.walk else space.stated_sigmas
        self._source = source
        self.reach = Reach(space, uncertainty, REACH * np.linalg.norm(self._value_jacobian * self._floor, axis=1))

    def variances(self, widening: float | Array) -> Array:
        """(source, parameter): of estimation error, variation between logs and between units, and model error."""
        uncertainty = self._uncertainty
        estimation = np.hstack([uncertainty.estimation, uncertainty.measurement])
        model_error = np.hstack([self._independent(widening), uncertainty.absorbed, self._systematic])
        sources = estimation, uncertainty.between_logs, uncertainty.between_units, model_error
        return np.array([np.sum(factors**2, axis=1) for factors in sources])

    def floored(self, widening: float | Array) -> Array:
        """(parameter,): whether its model error is only the floor that the settings ask for."""
        above_floor = self._spread(widening) > self._floor
        other = np.linalg.norm(np.hstack([self._uncertainty.absorbed, self._systematic]), axis=1)
        floor = np.linalg.norm(self._value_jacobian * self._floor, axis=1)
        return np.asarray(~self._value_jacobian[:, above_floor].any(axis=1) & (other <= floor))

    def distribution(self, widening: float | Array, with_assumed: bool = True) -> Distribution:
        """`with_assumed` adds the ranges that the user gave, under `randomize` and `adapt`."""
        uncertainty = self._uncertainty
        names = uncertainty.names
        values = uncertainty.values
        by_limb = np.hstack([uncertainty.estimation, uncertainty.absorbed, self._independent(widening)])
        across = uncertainty.measurement, uncertainty.between_logs, uncertainty.between_units, self._systematic
        factors = np.hstack([compact(by_limb, self._limbs), *across])
        sigma = np.linalg.norm(factors, axis=1)
        low, high = self.reach.ends(sigma)
        factors = self._decoupled(factors, sigma, np.minimum(values - low, high - values) < _ON_BOUND * sigma)
        factors[np.abs(factors) < _NEGLIGIBLE_LOADING * sigma[:, None]] = 0.0

        assumed = _assumed_ranges(self._space)
        can_curve = (low > 0) & (sigma > 0) & ~np.isin(names, list(assumed))
        is_log = self._for_whole_coordinates(self.reach.is_size & can_curve & uncertainty.determined)
        is_reciprocal = self._for_whole_coordinates(self.reach.is_limit & can_curve)
        for name, (assumed_low, assumed_high) in assumed.items() if with_assumed else ():
            i = names.index(name)
            low[i] = min(low[i], assumed_low)
            high[i] = max(high[i], assumed_high)
            factors[i] = 0.0

        factors[is_log] /= values[is_log, None]
        factors[is_reciprocal] /= values[is_reciprocal, None] ** 2
        uniform = _uniform_draws(self._space, list(assumed)) if with_assumed else ()
        log, reciprocal = (tuple(map(str, compress(names, mask))) for mask in (is_log, is_reciprocal))
        law = Distribution(names, values, low, high, factors[:, factors.any(axis=0)], uniform, log, reciprocal)
        return with_stable_armatures(law, self._source, assumed)

    def _spread(self, widening: float | Array) -> Array:
        return np.asarray(np.minimum(widening * self._unit_spread, self._widest))

    def _independent(self, widening: float | Array) -> Array:
        return np.asarray(self._value_jacobian * np.maximum(self._spread(widening), self._floor))

    def _for_whole_coordinates(self, mask: Array) -> Array:
        """What one coordinate moves stays in proportion only on one scale."""
        whole = np.zeros(len(mask), bool)
        for moved in self._value_jacobian.T != 0:
            whole[moved] = mask[moved].all()
        return whole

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


def _is_magnitude(space: Space) -> Array:
    """(coordinate,): whether its value cannot be negative, as a mass cannot. A share of such a value has a meaning."""
    leaders = [space.parameters[coordinate.moves[0]] for coordinate in space.coordinates]
    return np.array([leader.about.limits[0] >= 0 and not leader.is_moment for leader in leaders], bool)


def _written_sigmas(space: Space) -> Array:
    """(coordinate,): those of the priors in the settings, with a mean or without, in scales; infinite elsewhere."""
    priors = (space.parameters[coordinate.moves[0]].entry.prior for coordinate in space.coordinates)
    sigmas = np.array([prior.sigma if prior else np.inf for prior in priors])
    return np.asarray(sigmas / [coordinate.scale for coordinate in space.coordinates])


def _typical_sizes(space: Space) -> Array:
    """(coordinate,): in scales, and at most one."""
    sizes = []
    for coordinate in space.coordinates:
        leader = space.parameters[coordinate.moves[0]]
        sizes.append(coordinate.scale / _SCALE_PER_TYPICAL if leader.is_moment else leader.about.typical)
    return np.asarray(np.minimum(np.array(sizes) / space.scale, 1.0))


def _spread_of_equal_effect(aligned: Aligned, estimate: Estimate, information: Array) -> Array:
    """(coordinate,): the sigmas at which all move the signals alike, and together as far as the residuals are large.

    The weighted residuals of N independent samples cost about N. Noise of the size sⱼ on coordinate j adds Hⱼⱼ sⱼ², so
    each of n coordinates has an equal share at sⱼ = √(N / (n Hⱼⱼ)).
    """
    independent_samples = float(np.sum(aligned.samples * aligned.weights / estimate.noise.inflation))
    independent_samples /= estimate.structure.dispersion
    diagonal = np.maximum(np.diag(information), LEAST_INFORMATION)
    return np.asarray(np.sqrt(independent_samples / (len(diagonal) * diagonal)))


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
