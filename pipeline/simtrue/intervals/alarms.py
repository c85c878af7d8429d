"""What the intervals stage tells the user, beside the undetermined parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.identify.normal import Reduced
from simtrue.identify.space import Space
from simtrue.intervals import jackknife
from simtrue.intervals.variation import FALSE_ALARMS, Disagreement

_MATTERS = 0.02
"""A change below this share of a value raises no alarm, however sure it is."""


@dataclass(frozen=True)
class Alarms:
    space: Space
    point: Array
    firm: Array
    """The coordinates that are determined."""

    def at_bounds(self, curvature: Reduced, covariance: Array) -> list[Finding]:
        """A user's bound is reported whenever it is reached; a physical one, only when the data pushes past it."""
        space, found = self.space, []
        mean, precision = space.prior(self.point)
        gradient = curvature.gradients.sum(axis=0) + precision * (self.point - mean)
        wanted = -jackknife.solve(curvature.hessians.sum(axis=0) + np.diag(precision), gradient[:, None])[:, 0]
        sure = jackknife.student(len(curvature.gradients), 1 - FALSE_ALARMS) * np.sqrt(np.diag(covariance))
        for j, coordinate in enumerate(space.coordinates):
            name = coordinate.moves[0]
            for side, (word, edge, sign) in enumerate((("lower", space.lower[j], -1), ("upper", space.upper[j], 1))):
                if abs(self.point[j] - edge) > 1e-6 or space.parameters[name].is_moment:
                    continue
                bound = coordinate.bounds[side]
                if bound != space.parameters[name].about.limits[side]:
                    cure = "Widen its bounds, unless you know that the value cannot lie beyond."
                elif sign * wanted[j] > max(sure[j], _MATTERS):
                    cure = "The data asks for an impossible value, so something that is not fitted is wrong."
                else:
                    continue
                found.append(Finding("at_bound", coordinate.moves, f"{name} is at its {word} bound, {bound:g}. {cure}"))
        return found

    def per_log(self, disagreement: Disagreement) -> dict[str, dict[str, float]]:
        spread = np.linalg.norm(disagreement.factors, axis=1)
        points = np.clip(self.point + disagreement.offsets, self.space.lower, self.space.upper)
        values = self.space.values(points)
        return {
            name: dict(zip(disagreement.logs, map(float, values[name]), strict=True))
            for j in np.flatnonzero(disagreement.significant & self._matters(2 * spread))
            for name in self.space.coordinates[j].moves
        }

    def drift(self, change: Array) -> list[Finding]:
        found = []
        for j in np.flatnonzero(self._matters(change)):
            moves = self.space.coordinates[j].moves
            ends = self.space.values(self.point + np.outer([-0.5, 0.5], change * (np.arange(len(change)) == j)))[
                moves[0]
            ]
            message = (
                f"{moves[0]} drifts from about {ends[0]:.3g} to {ends[1]:.3g} along a log. "
                "The robot may be warming up, "
                "or the motion changes and the model lacks something. Warm it up first, or leave this to adaptation."
            )
            found.append(Finding("drift", moves, message))
        return found

    def _matters(self, change: Array) -> Array:
        size = np.maximum(np.abs(self.space.centre / self.space.scale + self.point), 0.1)
        return np.asarray(self.firm & (np.abs(change) > _MATTERS * size))


def disagreeing(per_log: dict[str, dict[str, float]]) -> list[Finding]:
    found = []
    for name, estimates in per_log.items():
        low, high = min(estimates, key=estimates.__getitem__), max(estimates, key=estimates.__getitem__)
        message = (
            f"The logs disagree on {name} by more than their noise: from {estimates[low]:.3g} in {low} to "
            f"{estimates[high]:.3g} in {high}. Its range allows for that. If you know what differed, "
            "say so in conditions."
        )
        found.append(Finding("logs_disagree", (name, low, high), message))
    return found


def too_little(space: Space, blocks: int) -> Finding:
    names = tuple(name for coordinate in space.coordinates for name in coordinate.moves)
    message = (
        f"The fit data makes only {blocks} independent stretches, too few for an honest interval, so none is given "
        f"for {listed(dict.fromkeys(names))}. Record for longer."
    )
    return Finding("undetermined", tuple(dict.fromkeys(names)), message)
