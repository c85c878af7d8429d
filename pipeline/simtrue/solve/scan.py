"""A coarse look at the whole range of each value, in batches and without derivatives.

Candidates are compared by the logarithm of each channel's mean absolute residual. Its mean over the channels is the
likelihood with the noise levels left free, so no candidate is judged by weights that were estimated at another.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.owners import own_channels
from simtrue.problem.setup import Setup, Trial
from simtrue.problem.space import Space
from simtrue.problem.windows import Window

_CLEARLY = 1.1
"""The factor by which one channel's error must differ for a fit to be clearly better or worse than another."""
_FACTORS = 3.0 ** np.arange(-4, 5)
"""Of a magnitude's typical size. The solver finds its way from within a factor of two."""
_DELAY_SPACING = 0.02
"""Seconds: a quarter of the period at 12 Hz, beyond which few commands have any power."""
_DELAY_RUNGS = (4, 64)
"""The fewest and the most."""
_DEEP = 1.5
"""A dip counts if the error on the way to it is this many times its own."""
_DIVERGED = 100.0
"""The logarithm of the error of a candidate that diverges. It is finite, so that it can be subtracted."""
_FLOOR = 1e-4
"""The least error, as a share of a channel's spread."""
_UNSTABLE = 1.0
"""An error above the signals' whole spread, in windows so short that standing still would do better."""
_ON_THE_WAY = np.linspace(0, 1, 7)[:, None]
_AT_ONCE = 16
"""Candidates. It bounds the memory that their residuals take."""


@dataclass(frozen=True)
class Ladder:
    """Values to try for one property, on all its elements at once."""

    coordinates: list[int]
    rungs: Array
    """(rung, coordinate), ascending."""
    prop: str


def ladders(space: Space) -> list[Ladder]:
    """Delays and custom values go evenly between their bounds, and magnitudes by factors. Offsets get none."""
    groups: dict[tuple[str, str], list[int]] = {}
    for j, coordinate in enumerate(space.coordinates):
        parameter = space.parameters[coordinate.moves[0]]
        name = parameter.name
        if name.is_custom or (coordinate.bounds[0] >= 0 and not parameter.is_moment):
            groups.setdefault((name.kind, name if name.is_custom else name.prop), []).append(j)

    found = []
    for (kind, prop), own in groups.items():
        lower, upper, centre, scale = space.lower[own], space.upper[own], space.centre[own], space.scale[own]
        if prop == "delay" or kind == "custom":  # the bounds of these are never far too wide
            needed = np.max((upper - lower) * scale) / _DELAY_SPACING + 1 if prop == "delay" else len(_FACTORS)
            rungs = np.linspace(lower, upper, int(np.clip(needed, *_DELAY_RUNGS)))
        else:
            sizes = np.where(centre > scale / 10, centre, scale)
            rungs = np.clip((_FACTORS[:, None] * sizes - centre) / scale, lower, upper)
        found.append(Ladder(own, np.unique(rungs, axis=0), prop))
    return found


class Scan:
    """Of a setup's windows, each from the initial state that the log gives."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        counts = has_a_past(setup.space, setup.windows)
        self._weights = [setup.weights(p) * counts[pack.ids, None, None] for p, pack in enumerate(setup.packs)]
        totals = np.asarray(sum(weights.sum(axis=(0, 1)) for weights in self._weights))
        self._used = totals > 0
        self._totals = totals[self._used]
        spread = setup.experiment.outputs.spread[self._used]
        self._floor = _FLOOR * np.where(spread > 0, spread, spread.max(initial=0.0) or 1.0)
        self.margin = float(np.log(_CLEARLY) / np.sqrt(max(len(spread), 1)))
        """The least difference of scores that counts. Chance averages out over the channels."""

    def score(self, trial: Trial) -> float:
        """The mean over the channels of the logarithm of their error."""
        return _DIVERGED if trial.failed.any() else float(self._log_errors(trial.residuals).mean())

    def scores(self, points: Array) -> Array:
        return np.asarray(self._errors(points).mean(axis=1))

    def sweep(self, point: Array) -> Array:
        """Move along one ladder after another, the one that gains most first, for as long as that clearly helps."""
        left = ladders(self.setup.space)
        score = self.scores(point[None])[0]
        while left:
            bests = np.array([self._best_along(ladder, point) for ladder in left])
            scores = self.scores(bests)
            best = int(scores.argmin())
            if scores[best] > score - self.margin:
                break
            point = bests[best]
            left = [ladder for k, ladder in enumerate(left) if k != best and scores[k] < score - self.margin]
            score = scores[best]
        return point

    def stable_start(self, point: Array) -> Array:
        """`point`; or, if the simulation diverges or chatters there, where a sweep leads from it."""
        trial = self.setup.trial(point)
        if not trial.failed.any() and self.setup.nrmse(trial) < _UNSTABLE:
            return point
        return self.sweep(point)

    def dips(self, point: Array, along: Sequence[Ladder]) -> list[Array]:
        """Points along the ladders that are better than `point`, or lie behind a ridge; the most promising first."""
        found = []
        for ladder in along:
            here, profiles = self._profiles(ladder, point)
            better = self._moved(point, ladder, here, profiles)
            if (better != point).any():
                found.append((-np.inf, better))
            for k, j in enumerate(ladder.coordinates):
                for rung in _behind_ridges(ladder.rungs[:, k], profiles[:, k], point[j]):
                    moved = np.where(np.arange(len(point)) == j, ladder.rungs[rung, k], point)
                    if (moved != better).any():
                        found.append((profiles[rung, k] - here[k], moved))
        return [moved for _, moved in sorted(found, key=lambda dip: dip[0])]

    def slopes_down(self, point: Array, to: Array) -> bool:
        """Whether the straight way from one point to the other leads downhill, with no ridge on it."""
        scores = self.scores(point + _ON_THE_WAY * (to - point))
        return bool(np.max(scores - np.minimum.accumulate(scores)) < self.margin)

    def has_ridge_between(self, point: Array, other: Array) -> bool:
        scores = self.scores(point + _ON_THE_WAY * (other - point))
        return bool(scores.max() > max(scores[0], scores[-1]) + self.margin)

    def _best_along(self, ladder: Ladder, point: Array) -> Array:
        return self._moved(point, ladder, *self._profiles(ladder, point))

    def _moved(self, point: Array, ladder: Ladder, here: Array, profiles: Array) -> Array:
        """With each coordinate on its best rung, if that is clearly better than where it is."""
        best = ladder.rungs[profiles.argmin(axis=0), range(len(here))]
        moved = point.copy()
        moved[ladder.coordinates] = np.where(
            profiles.min(axis=0) < here - np.log(_CLEARLY), best, point[ladder.coordinates]
        )
        return moved

    def _profiles(self, ladder: Ladder, point: Array) -> tuple[Array, Array]:
        """Each coordinate's score at `point`, and at each rung. One that belongs to a joint goes by that joint."""
        experiment = self.setup.experiment
        points = np.tile(point, (len(ladder.rungs) + 1, 1))
        points[1:, ladder.coordinates] = ladder.rungs
        own = own_channels(experiment)[ladder.coordinates][:, self._used]
        own[~own.any(axis=1)] = True
        scores = self._errors(points) @ own.T / own.sum(axis=1)
        return scores[0], scores[1:]

    def _errors(self, points: Array) -> Array:
        """(candidate, channel)."""
        setup = self.setup
        errors = []
        for batch in np.split(points, range(_AT_ONCE, len(points), _AT_ONCE)):
            values = setup.space.values(batch)
            runs = [
                setup.predictor.residuals(pack, values, self._starts(p, batch)) for p, pack in enumerate(setup.packs)
            ]
            failed = np.any([diverged.any(axis=1) for _, diverged in runs], axis=0)
            errors.append(np.where(failed[:, None], _DIVERGED, self._log_errors([own for own, _ in runs])))
        return np.concatenate(errors)

    def _starts(self, p: int, points: Array) -> Array:
        """A state that no sensor shows, such as a goal under a slew limit, depends on the candidate."""
        setup = self.setup
        pack = setup.packs[p]
        if not setup.predictor.has_hidden_states:
            return np.repeat(setup.guesses[None, pack.ids], len(points), axis=0)
        return setup.predictor.guess_starts(pack, points)

    def _log_errors(self, residuals: Sequence[Array]) -> Array:
        packs = zip(residuals, self._weights, strict=True)
        sums = np.asarray(sum(np.sum(np.abs(own) * weights, axis=(-3, -2)) for own, weights in packs))
        return np.asarray(np.log(np.maximum(sums[..., self._used] / self._totals, self._floor)))


def has_a_past(space: Space, windows: Sequence[Window]) -> Array:
    """The windows before which commands were logged for the longest delay; all, if those are less than half.

    In the others, a long delay would be blamed for commands that nobody knows.
    """
    parameters = space.parameters.values()
    longest = max((p.bounds[1] for p in parameters if p.entry.fitted and p.name.is_a("actuator", "delay")), default=0)
    known = np.array(
        [
            all(window.start - command.time[0] >= longest for command in window.segment.commands.values())
            for window in windows
        ]
    )
    return known if longest and known.mean() >= 0.5 else np.ones_like(known)


def _behind_ridges(rungs: Array, profile: Array, position: float) -> list[int]:
    """The rungs that are local minima of the profile, with a ridge between them and `position`."""
    padded = np.pad(profile, 1, constant_values=np.inf)
    minima = np.flatnonzero((profile < padded[:-2]) & (profile <= padded[2:]))
    found = []
    for rung in minima:
        between = (rungs - position) * (rungs - rungs[rung]) < 0
        if profile[between].max(initial=-np.inf) > profile[rung] + np.log(_DEEP):
            found.append(int(rung))
    return found
