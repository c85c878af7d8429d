"""Adding up the sources of a range: estimation error, variation between logs and between units, and model error."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.setup import Setup
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.distribution import Distribution

REACH = 2.5
"""A range reaches this many standard deviations to either side."""


class Law:
    """The training distribution, as a function of how much is added for what the model lacks."""

    def __init__(self, setup: Setup, estimate: Estimate, uncertainty: Uncertainty) -> None:
        self.space = space = setup.space
        self.uncertainty, self.slopes = uncertainty, space.slopes(estimate.point)
        self.lower, self.upper = self._bounds()
        level = np.abs(space.centre / space.scale + estimate.point)
        amounts = [space.parameters[c.moves[0]] for c in space.coordinates]
        is_amount = np.array([p.about.limits[0] >= 0 and not p.is_moment for p in amounts], bool)
        typical = np.array(
            [c.scale / 1.5 if p.is_moment else p.about.typical for c, p in zip(space.coordinates, amounts, strict=True)]
        )
        typical = np.minimum(typical / space.scale, 1.0)
        self._floor = (
            setup.job.settings.ranges.floor / REACH * np.where(is_amount, np.maximum(level, typical / 10), typical)
        )
        counts = sum(np.isfinite(segment.measured).sum(axis=0) for segment in setup.aligned.fit)
        independent = float(np.sum(counts * setup.aligned.weights / estimate.noise.inflation))
        information = np.diag(estimate.blocks.curvature.hessians.sum(axis=0))
        equal_effect = np.sqrt(independent / (max(len(space), 1) * np.maximum(information, 1e-12)))
        self._unit = np.minimum(equal_effect, np.maximum(level * is_amount, typical) / 4)
        """At a widening of 1, the parameters share alike in a spread as large as the residuals."""

    def parts(self, widening: float) -> tuple[Array, ...]:
        """The four sources, each as factors."""
        u = self.uncertainty
        model_error = self.slopes * np.maximum(widening * self._unit, self._floor)
        return np.hstack([u.estimation, u.measurement]), u.between_logs, u.between_units, model_error

    def floored(self, widening: float) -> Array:
        """The parameters whose model error is only the floor that the settings ask for."""
        return np.asarray(~self.slopes[:, widening * self._unit > self._floor].any(axis=1))

    def distribution(self, widening: float, with_assumed: bool = True) -> Distribution:
        """`with_assumed` adds the ranges that the user gave, under `randomize` and `adapt`."""
        names, values = self.uncertainty.names, self.uncertainty.values
        factors = np.hstack(self.parts(widening))
        sigma = np.linalg.norm(factors, axis=1)
        low, high = np.maximum(values - REACH * sigma, self.lower), np.minimum(values + REACH * sigma, self.upper)
        for name, estimates in (self.uncertainty.per_log | self.uncertainty.per_unit).items():
            i = names.index(name)
            low[i], high[i] = min(low[i], *estimates.values()), max(high[i], *estimates.values())
        factors = self._off_the_bounds(factors, sigma, np.minimum(values - low, high - values) < 0.1 * sigma)
        uniform = self._assumed(low, high) if with_assumed else ()
        factors[[name in {n for members in uniform for n in members} for name in names]] = 0.0
        factors[np.abs(factors) < 1e-4 * sigma[:, None]] = 0.0
        return Distribution(
            names, values, np.minimum(low, values), np.maximum(high, values), factors[:, factors.any(axis=0)], uniform
        )

    def _bounds(self) -> tuple[Array, Array]:
        space, names = self.space, list(self.space.parameters)
        spans = {name: p.about.limits for name, p in space.parameters.items()}
        for coordinate in space.coordinates:
            if not space.parameters[coordinate.moves[0]].is_moment:
                spans |= dict.fromkeys(coordinate.moves, coordinate.bounds)
        for name, (leader, factor) in space.ties.items():
            low, high = sorted(factor * edge for edge in spans[leader])
            spans[name] = (low, high)
        lower, upper = np.array([spans[name] for name in names], float).T
        return lower, upper

    def _off_the_bounds(self, factors: Array, sigma: Array, pressed: Array) -> Array:
        """Let a value on its bound vary alone. Two of them in one factor could block it both ways."""
        alone = []
        for column in self.slopes.T:
            if (rows := column != 0).any() and pressed[rows].all():
                alone.append(np.sign(column) * sigma)
                factors[rows] = 0.0
        return np.column_stack([factors, *alone])

    def _assumed(self, low: Array, high: Array) -> tuple[dict[str, int], ...]:
        """Widen `low` and `high` in place to what the user asked for, and say which parameters share a draw."""
        space, names = self.space, list(self.space.parameters)
        draws: dict[tuple[str, str], dict[str, int]] = {}
        for i, (name, p) in enumerate(space.parameters.items()):
            leader, factor = space.ties.get(name, (name, 1.0))
            head = space.parameters[leader]
            spans = [p.entry.span] if p.entry.span else []
            if head.entry.span:
                spans.append((factor * head.entry.span[0], factor * head.entry.span[1]))
            if spans:
                edges = [max(edge, p.about.limits[0]) for span in spans for edge in span]
                low[i], high[i] = min(low[i], *edges), max(high[i], *edges)
                key = (head.pattern, head.prop) if head.entry.shared else (leader if head.entry.span else name, "")
                draws.setdefault(key, {})[names[i]] = 1 if factor > 0 else -1
        return tuple(draws.values())
