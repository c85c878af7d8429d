"""The statistics of a changed parameter, from each window's gradient g and curvature h of the cost.

Moved alone, a parameter would take the Newton step d = -Σg / Σh. On the fit's own data that is about 0, but each part
of the data asks for a step of its own, because the model is wrong in a way that depends on the motion. That scatter
does not average out over a new log, so it is a variance τ² of its own:

    var(d) = φ / Σh + τ² + the variance of the step on the fit's data

φ is the dispersion of single windows in the fit's data, and τ² is DerSimonian and Laird's (1986) estimate over parts.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior.jackknife import Z_95, student

PARTS = 12
"""Of the fit's data. Each is long enough to be one kind of motion, and Student's t has some degrees of freedom."""
_PRIOR = 1.0
"""The weak prior's precision, in scales. It keeps the step of a parameter that the motion does not show near 0."""


@dataclass(frozen=True)
class Slopes:
    """Both are (window, parameter), with the windows in the order of time."""

    gradients: Array
    curvatures: Array

    def __len__(self) -> int:
        return len(self.gradients)

    def since(self, first: int) -> Slopes:
        return Slopes(self.gradients[first:], self.curvatures[first:])

    @property
    def information(self) -> Array:
        return np.asarray(self.curvatures.sum(axis=0) + _PRIOR)

    @property
    def step(self) -> Array:
        return np.asarray(-self.gradients.sum(axis=0) / self.information)

    def in_parts(self, parts: int) -> Slopes:
        firsts = np.unique(np.arange(parts) * len(self) // parts)
        return Slopes(np.add.reduceat(self.gradients, firsts), np.add.reduceat(self.curvatures, firsts))

    @property
    def jackknife_variance(self) -> Array:
        without = (self.gradients - self.gradients.sum(axis=0)) / (self.information - self.curvatures)
        return np.asarray((len(self) - 1) * without.var(axis=0))

    @property
    def heterogeneity(self) -> Array:
        """Cochran's Q = Σ h (dₖ - d)². By chance it is one less than the number of windows."""
        return np.asarray(np.sum((self.gradients + self.curvatures * self.step) ** 2 / (self.curvatures + _PRIOR), 0))


class Baseline:
    """What the fit's own data says of each parameter's step."""

    def __init__(self, reference: Slopes) -> None:
        parts = reference.in_parts(PARTS)
        self._parts = len(parts)
        self._step = reference.step
        self._dispersion = np.maximum(reference.heterogeneity / max(len(reference) - 1, 1), 1.0)
        weight = parts.information - np.sum(parts.curvatures**2, axis=0) / parts.information
        self._between = np.maximum(parts.heterogeneity - (len(parts) - 1), 0.0) / weight
        self._variance = self._between + np.maximum(parts.jackknife_variance, 1 / parts.information)

    def determines(self, information: Array, sizes: Array) -> Array:
        """(parameter,): whether this Σh gives a 95% interval within ± its size: 1.96 √(φ / Σh) < size."""
        return np.asarray(information * sizes**2 > Z_95**2 * self._dispersion)

    def borrowing(self, unseen: Array, seen: Array, families: Sequence[str]) -> Baseline:
        """The baseline for a log that shows `unseen` parameters, as of a joint that rested in the fit.

        The fit's data tells neither their step nor its scatter. They are held against the fit's values themselves,
        with the median scatter of those `seen` in their family, such as the other joints' damping.
        """
        other = copy.deepcopy(self)
        for j in map(int, np.flatnonzero(unseen)):
            other._step[j] = 0.0
            other._variance[j] = self._between[j]
            peers = seen & (np.array(families) == families[j])
            if peers.any():
                other._dispersion[j] = np.median(self._dispersion[peers])
                other._variance[j] = np.median(self._variance[peers])
        return other

    def change(self, new: Slopes, chance: float) -> tuple[Array, Array]:
        """Per parameter: how far it has moved, and the margin that an unchanged one exceeds with this `chance`.

        The margin is at least the new log's own 95% interval, so that one knock does not pass for a change.
        """
        margin = student(self._parts, 1 - chance) * np.sqrt(self._dispersion / new.information + self._variance)
        return new.step - self._step, np.maximum(margin, Z_95 * np.sqrt(new.in_parts(PARTS).jackknife_variance))

    def onset(self, new: Slopes, parameter: int) -> int:
        """The window from which on a step lowers the cost most: the k that maximises (Σ g)² / Σ h from k on.

        It is 0 unless the windows before k ask for less than half of that step.
        """
        curvatures = new.curvatures[:, parameter]
        gradients = new.gradients[:, parameter] + curvatures * self._step[parameter]
        pulls = np.cumsum(gradients[::-1])[::-1]
        informations = np.cumsum(curvatures[::-1])[::-1] + _PRIOR
        first = int(np.argmax(pulls**2 / informations))
        before = gradients[:first].sum() / (curvatures[:first].sum() + _PRIOR)
        is_told = curvatures[:first].sum() * (pulls[first] / informations[first]) ** 2 > self._dispersion[parameter]
        return first if is_told and abs(before) < abs(pulls[first] / informations[first]) / 2 else 0
