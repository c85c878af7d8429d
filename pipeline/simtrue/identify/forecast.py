"""Predictions of logged data that the prediction has not seen.

Each window's initial state is estimated from a short lead at its start, with the parameters held. Only what
follows the lead is scored.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.identify import observe
from simtrue.identify.estimate import Estimate
from simtrue.identify.problem import Problem
from simtrue.identify.setup import Setup
from simtrue.identify.solvers.least_squares import settle
from simtrue.identify.windows import Window, cut, whole
from simtrue.logs.data import Segment

SHORTEST, LONGEST = 0.5, 10.0
"""The limits of the default horizon, s. Over less, even a poor model predicts well."""
_NOTHING = np.zeros(0)


def windows_for(setup: Setup, estimate: Estimate, segments: Sequence[Segment]) -> list[Window]:
    usual = max(estimate.window, LONGEST if estimate.stable else SHORTEST)
    return cut(whole(segments), setup.job.settings.verdict.horizon or usual)


@dataclass(frozen=True)
class Track:
    """One channel over one window, where it counts."""

    window: Window
    elapsed: Array
    measured: Array
    error: Array


class Forecast:
    def __init__(
        self,
        setup: Setup,
        estimate: Estimate,
        windows: Sequence[Window],
        values: Mapping[str, float],
        lead_in: bool = True,
    ) -> None:
        """Without `lead_in`, each window starts straight from the logged state."""
        self.setup = held = setup.holding(values)
        self.windows = list(windows)
        self.leads = np.zeros(len(windows))
        starts = None
        if lead_in and not estimate.rough:
            heads = [
                window.head(min(window.duration / 5, 0.25), least=min(5, len(window.time) // 2)) for window in windows
            ]
            lead = Problem(held, heads, _NOTHING)
            starts = lead.starts(settle(lead, lead.trial(_NOTHING), estimate.noise).offsets)
            self.leads = np.array([head.duration for head in heads])
        self.problem = Problem(held, windows, _NOTHING, starts)
        self.trial = self.problem.trial(_NOTHING)
        self.scored = [
            counts & (one.elapsed > self.leads[one.ids, None])[..., None]
            for one, counts in zip(self.problem.packs, self.problem.scored, strict=True)
        ]

    @property
    def diverged(self) -> bool:
        return bool(self.trial.failed.any())

    def tracks(self, column: int) -> list[Track]:
        return tracks(self.problem, self.trial.errors, self.scored, column)

    def mean_squares(self) -> Array:
        """Per channel; NaN for one that was never scored."""
        squares, count = self.trial.squares(self.scored)
        return np.where(count > 0, squares / np.maximum(count, 1), np.nan)

    def ensemble(self, samples: Values) -> Iterator[Array]:
        """Per pack, the errors of every sample. Values are (sample,) or (sample, window)."""
        size = len(next(iter(samples.values())))
        for one, centre in zip(self.problem.packs, self.trial.errors, strict=True):
            own = {name: x[:, one.ids] if x.ndim == 2 else x for name, x in samples.items()}
            starts = np.repeat(self.problem.guesses[None, one.ids], size, axis=0)
            errors, failed = observe.errors(self.setup, one, own, starts)
            errors[failed] = np.broadcast_to(centre, errors.shape)[failed]  # so it cannot widen the band
            yield errors


def tracks(problem: Problem, errors: Sequence[Array], scored: Sequence[Array], column: int) -> list[Track]:
    """In the order of the problem's windows."""
    found = {}
    for one, error, counts in zip(problem.packs, errors, scored, strict=True):
        for k, (w, window) in enumerate(zip(one.ids, one.windows, strict=True)):
            if (rows := counts[k, :, column]).any():
                found[w] = Track(window, one.elapsed[k, rows], one.measured[k, rows, column], error[k, rows, column])
    return [found[w] for w in sorted(found)]
