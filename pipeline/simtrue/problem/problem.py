"""A problem: setups over one space of parameters. This is all that a solver sees.

Each setup has its own plant, channels and predictor, and gives the normal equations of its own windows. Those add. So
the problem's windows are the setups' windows in a row, and so are its packs of residuals and its channels. A setup
whose windows have fewer initial states than another's leaves the rest of their offsets at 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.noise import NoiseModel
from simtrue.problem.normal_equations import NormalEquations
from simtrue.problem.setup import Setup, Trial


@dataclass(frozen=True)
class _Part:
    """A setup, and its places in the whole."""

    setup: Setup
    windows: slice
    packs: slice
    channels: slice

    def offsets(self, whole: Array) -> Array:
        return whole[self.windows, : self.setup.states.size]

    def trial(self, whole: Trial) -> Trial:
        return Trial(whole.point, self.offsets(whole.offsets), whole.residuals[self.packs], whole.failed[self.windows])

    def noise(self, whole: NoiseModel) -> NoiseModel:
        return NoiseModel(whole.sigma[self.channels], whole.inflation[self.channels])


class Problem:
    def __init__(self, setups: Sequence[Setup]) -> None:
        self.space = setups[0].space
        self.window_count = sum(len(setup.windows) for setup in setups)
        self._state_size = max(setup.states.size for setup in setups)
        windows = _slices([len(setup.windows) for setup in setups])
        packs = _slices([len(setup.packs) for setup in setups])
        channels = _slices([len(setup.predictor.channels.units) for setup in setups])
        self._parts = list(map(_Part, setups, windows, packs, channels))

    def trial(self, point: Array, offsets: Array | None = None) -> Trial:
        if offsets is None:
            offsets = np.zeros((self.window_count, self._state_size))
        return self._joined([part.setup.trial(point, part.offsets(offsets)) for part in self._parts])

    def noise(self, trial: Trial) -> NoiseModel:
        models = [part.setup.noise(part.trial(trial)) for part in self._parts]
        sigma = np.concatenate([model.sigma for model in models])
        return NoiseModel(sigma, np.concatenate([model.inflation for model in models]))

    def window_costs(self, trial: Trial, noise: NoiseModel) -> Array:
        """Infinite where the simulation diverged."""
        return np.concatenate([part.setup.window_costs(part.trial(trial), part.noise(noise)) for part in self._parts])

    def population_costs(self, points: Array, offsets: Array, noise: NoiseModel) -> Array:
        """(candidate, window), for many candidates in one batch; without the prior on the states."""
        costs = [part.setup.population_costs(points, part.offsets(offsets), part.noise(noise)) for part in self._parts]
        return np.hstack(costs)

    def linearize(self, trial: Trial, noise: NoiseModel, jacobian_at: Trial) -> NormalEquations:
        """The normal equations at `trial`, with the Jacobian of `jacobian_at`."""
        size = len(self.space) + self._state_size
        hessians = np.tile(np.eye(size), (self.window_count, 1, 1))
        gradients = np.zeros((self.window_count, size))
        for part in self._parts:
            own = part.setup.linearize(part.trial(trial), part.noise(noise), jacobian_at=part.trial(jacobian_at))
            used = own.gradients.shape[1]
            hessians[part.windows, :used, :used] = own.hessians
            gradients[part.windows, :used] = own.gradients
        return NormalEquations(hessians, gradients, len(self.space))

    def mix(self, trial: Trial, other: Trial, take: Array) -> Trial:
        """`trial`, with the windows `take` from another trial of the same point."""
        mixed = [part.setup.mix(part.trial(trial), part.trial(other), take[part.windows]) for part in self._parts]
        return self._joined(mixed)

    def revised(
        self, revise: Callable[[Setup, Trial, NoiseModel, Array], Trial], trial: Trial, noise: NoiseModel, which: Array
    ) -> Trial:
        """What `revise` makes of each setup's trial. It is told `which` of that setup's windows are meant."""
        trials = [revise(part.setup, part.trial(trial), part.noise(noise), which[part.windows]) for part in self._parts]
        return self._joined(trials)

    def by_setup(self, trial: Trial, noise: NoiseModel) -> list[tuple[Trial, NoiseModel]]:
        return [(part.trial(trial), part.noise(noise)) for part in self._parts]

    def _joined(self, trials: list[Trial]) -> Trial:
        offsets = np.zeros((self.window_count, self._state_size))
        residuals = []
        for part, trial in zip(self._parts, trials, strict=True):
            part.offsets(offsets)[:] = trial.offsets
            residuals += trial.residuals
        return Trial(trials[0].point, offsets, residuals, np.concatenate([trial.failed for trial in trials]))


def _slices(lengths: list[int]) -> Iterator[slice]:
    for start, end in pairwise([0, *accumulate(lengths)]):
        yield slice(start, end)
