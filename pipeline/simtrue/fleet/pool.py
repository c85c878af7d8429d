"""The units' fits as one: the typical unit, with the scatter between units among the sources of its ranges."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.fleet import scatter
from simtrue.identify.estimate import Blocks, Estimate, Iteration
from simtrue.identify.normal import Reduced
from simtrue.identify.setup import Setup
from simtrue.identify.space import Space
from simtrue.identify.weights import Noise
from simtrue.intervals import jackknife
from simtrue.intervals.uncertainty import Uncertainty, root
from simtrue.ranges.calibrate import Ranges, assemble
from simtrue.ranges.law import Law


def pool(
    setup: Setup,
    estimates: Mapping[str, Estimate],
    uncertainties: Mapping[str, Uncertainty],
    ranges: Mapping[str, Ranges],
) -> tuple[Estimate, Uncertainty, Ranges]:
    units = _Units(setup.space, estimates, uncertainties)
    estimate = replace(as_one(estimates), point=units.typical)
    uncertainty, each = units.uncertainty(estimate.blur), ranges.values()
    coverages = [own.coverage for own in each if own.coverage is not None]
    pooled = assemble(
        Law(setup, estimate, uncertainty),
        float(np.median([own.widening for own in each])),
        float(np.mean(coverages)) if coverages else None,
        np.sqrt(np.mean([own.noise**2 for own in each], axis=0)),
        np.median([own.noise_time for own in each], axis=0),
    )
    return estimate, uncertainty, pooled


def as_one(estimates: Mapping[str, Estimate]) -> Estimate:
    """What forecasts of all units need to know. Its point and initial states are only the first unit's."""
    each = list(estimates.values())
    blocks = [own.blocks for own in each]
    if len(each) == 1:
        return each[0]
    return replace(
        each[0],
        converged=all(own.converged for own in each),
        rough=any(own.rough for own in each),
        blur=np.median([own.blur for own in each], axis=0),
        stable=all(own.stable for own in each),
        window=float(np.median([own.window for own in each])),
        noise=Noise(*np.median([(own.noise.sigma, own.noise.inflation) for own in each], axis=0)),
        blocks=Blocks(
            tuple(log for own in blocks for log in own.logs),
            np.concatenate([own.start for own in blocks]),
            np.concatenate([own.end for own in blocks]),
            Reduced(
                np.concatenate([own.curvature.hessians for own in blocks]),
                np.concatenate([own.curvature.gradients for own in blocks]),
            ),
        ),
        history=tuple(Iteration(unit, step.nrmse) for unit, own in estimates.items() for step in own.history),
        steps=sum(own.steps for own in each),
        seconds=sum(own.seconds for own in each),
    )


class _Units:
    """Arrays are (unit, parameter), or (unit, coordinate) where they are indexed by `leads`."""

    def __init__(self, space: Space, estimates: Mapping[str, Estimate], found: Mapping[str, Uncertainty]) -> None:
        self.space, self.units, self.each = space, list(found), list(found.values())
        self.names = self.each[0].names
        self.leads = np.array([self.names.index(c.moves[0]) for c in space.coordinates], int)
        self.values = np.array([own.values for own in self.each])
        self.errors = np.array([np.linalg.norm(own.estimation, axis=1) for own in self.each])
        determined = np.array([own.determined for own in self.each])
        self.firm = determined.sum(axis=0) >= max(2, len(self.units) / 2)
        self.known = determined | ~self.firm
        self.odd = np.zeros_like(determined)
        for i in np.flatnonzero(self.firm):
            own = determined[:, i]
            self.odd[own, i] = scatter.odd_ones(
                self.values[own, i], self.errors[own, i], int(self.firm[self.leads].sum()) or 1
            )
        self.points = np.array([own.point for own in estimates.values()])
        self.typical = np.mean(self.points, axis=0, where=(self.known & ~self.odd)[:, self.leads])

    def uncertainty(self, blur: Array) -> Uncertainty:
        known, first = self.known[:, self.leads], self.each[0]
        between = scatter.next_unit((self.points - self.typical) * known, known.sum(axis=0), self.firm[self.leads])
        measurement = np.mean([own.measurement for own in self.each], axis=0)
        common = np.hstack([1.96 * measurement, self.space.slopes(self.typical) * blur])  # no mean lessens these
        reach = np.hypot(self._half_widths(), np.linalg.norm(common, axis=1))
        fitted = np.flatnonzero(self.space.slopes(self.typical).any(axis=1))
        return replace(
            first,
            values=np.array(list(self.space.at(self.typical).values())),
            determined=self.firm,
            below=reach,
            above=reach,
            estimation=_usual([own.estimation for own in self.each]),
            measurement=measurement,
            between_logs=_usual([own.between_logs for own in self.each]),
            between_units=self.space.slopes(self.typical) @ between,
            blocks=sum(own.blocks for own in self.each),
            enough=all(own.enough for own in self.each),
            singular_values=np.median([own.singular_values for own in self.each], axis=0),
            combinations=(),
            per_log={},
            per_unit={self.names[i]: dict(zip(self.units, self.values[:, i].tolist(), strict=True)) for i in fitted},
            drifting=tuple(dict.fromkeys(name for own in self.each for name in own.drifting)),
            findings=tuple(self._findings()),
            steps=sum(own.steps for own in self.each),
            seconds=sum(own.seconds for own in self.each),
        )

    def _half_widths(self) -> Array:
        """Of the 95% interval on the mean of the design, of which these units are a sample."""
        usual = self.known & ~self.odd
        counts = usual.sum(axis=0)
        variance = np.maximum(
            np.var(self.values, axis=0, ddof=1, where=usual), np.mean(self.errors**2, axis=0, where=usual)
        )
        return np.asarray([jackknife.student(int(count)) for count in counts] * np.sqrt(variance / counts))

    def _findings(self) -> list[Finding]:
        found = []
        for k in np.flatnonzero(self.odd.any(axis=1)):
            rows, parts = np.flatnonzero(self.odd[k]), []
            for i in rows[:4]:
                others = self.values[self.known[:, i] & ~self.odd[:, i], i]
                parts.append(
                    f"{self.names[i]} is {self.values[k, i]:.3g}, against {others.min():.3g} to {others.max():.3g}"
                )
            message = (
                f"{self.units[k]} differs from its siblings: {'; '.join(parts)}. The ranges hold it. "
                "If it needs repair, take it out of the fleet, and they will narrow."
            )
            found.append(Finding("odd_unit", (self.units[k], *(self.names[i] for i in rows)), message))
        return found


def _usual(factors: list[Array]) -> Array:
    """Factors of the mean of the units' covariances."""
    return root(np.mean([own @ own.T for own in factors], axis=0))
