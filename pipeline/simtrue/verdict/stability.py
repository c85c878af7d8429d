"""Whether every robot that the ranges hold can be simulated. A trainer draws thousands, and needs them all."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.errors import listed
from simtrue.manifest.distribution import Distribution
from simtrue.manifest.schema import Check
from simtrue.predict.bands import Band, for_each_window
from simtrue.predict.forecast import Forecast
from simtrue.problem.windows import cut, evenly_spaced, whole

_DRAWS = 300
"""If 1% of the draws diverge, so many show one 19 times in 20."""
_WINDOWS = 6
_STEPS = 200
"""Of each draw. An unstable integration grows by a factor at every step, so it shows in a short simulation."""
_NAMED = 3


@dataclass(frozen=True)
class Divergence:
    count: int
    tried: int
    suspects: list[str]
    """In words: the parameters by which the draws that diverged stand out most."""


def divergence(forecast: Forecast, law: Distribution, samples: Values, band: Band | None) -> Divergence | None:
    """Among the `samples` behind the `band` of that forecast, or else among many more on short stretches of it."""
    if band and band.diverged.any():
        return _described(law, samples, band.diverged)
    spans = whole(forecast.experiment.aligned.holdout) if forecast.experiment.aligned.walk else forecast.windows
    windows = evenly_spaced(cut(spans, _STEPS * forecast.experiment.plant.dt), _WINDOWS) or forecast.windows
    short = forecast.from_logged_states(windows)
    shape = (-(-_DRAWS // len(windows)), len(windows))
    draws = law.sample(shape[0] * shape[1], np.random.default_rng(2))
    diverged = np.zeros(shape, bool)
    for pack, (_, failed) in zip(short.setup.packs, short.ensemble(for_each_window(draws, short)), strict=True):
        diverged[:, pack.ids] = failed
    return _described(law, draws, diverged) if diverged.any() else None


def _described(law: Distribution, draws: Values, diverged: Array) -> Divergence:
    """A parameter stands out by the mean of its diverged draws, in standard deviations of all its draws."""
    table = np.array([draws[name].ravel() for name in law.names])
    diverged = diverged.ravel()
    spread = np.where(law.high > law.low, table.std(axis=1), np.inf)
    shifts = (table[:, diverged].mean(axis=1) - table.mean(axis=1)) / np.maximum(spread, np.finfo(float).tiny)
    suspects = []
    for i in np.argsort(-np.abs(shifts))[:_NAMED]:
        if abs(shifts[i]) > np.abs(shifts).max() / 2:
            suspects.append(f"a {'high' if shifts[i] > 0 else 'low'} {law.names[i]}")
    return Divergence(int(diverged.sum()), len(diverged), suspects)


def check(found: Divergence | None) -> Check:
    if found is None:
        return Check(name="draws_stable", passed=True, detail="No draw from the ranges makes the simulation diverge.")
    cause = f", mostly at {listed(found.suspects)}" if found.suspects else ""
    detail = (
        f"The simulation diverges on {found.count} of {found.tried} draws from the ranges{cause}. A trainer's would "
        "too. Give the model a shorter timestep or an implicit integrator, or give narrower 'bounds' or 'randomize'."
    )
    return Check(name="draws_stable", passed=False, detail=detail)
