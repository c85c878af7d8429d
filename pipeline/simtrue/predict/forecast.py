"""Predictions of logged data that the prediction has not seen.

Each window's initial state is estimated from a short lead at its start, with the parameters fixed. Only what
follows the lead is scored.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.logs.data import Segment
from simtrue.problem.experiment import Experiment
from simtrue.problem.holding import longest_hold
from simtrue.problem.noise import NoiseModel
from simtrue.problem.packs import Pack
from simtrue.problem.predictors import predictor_of
from simtrue.problem.setup import setup_of
from simtrue.problem.tracks import Track, tracks_of
from simtrue.problem.windows import Window, cut, whole
from simtrue.sim.effect_kinds import is_random
from simtrue.solve import contacts
from simtrue.solve.estimate import Estimate
from simtrue.solve.initial_states import fit_initial_states

_LEAD_PARTS = 5
_LONGEST_LEAD = 0.25
_LEAD_ROWS = 5
"""The lead is a fifth of its window, at most so many seconds, and long enough to give a velocity."""
_LEAST_NOISE = 1e-3
"""Of a signal's spread. Unknown forces take a replay further than that from it."""
_HELD_ERROR = 0.5
"""Of the residuals. Nearly all of it is the same in every sample, and is taken out."""
_NO_COORDINATES = np.zeros(0)


def windows_for(
    experiment: Experiment, estimate: Estimate, segments: Sequence[Segment], horizon: float | None = None
) -> list[Window]:
    """By default as long as the predictor likes."""
    return cut(whole(segments), horizon or predictor_of(experiment).horizon(estimate.window, estimate.stable))


class Fitted(Protocol):
    """What a forecast needs of an `Estimate`."""

    @property
    def noise(self) -> NoiseModel: ...
    @property
    def nonsmooth(self) -> bool: ...
    @property
    def contacts(self) -> bool: ...


class Forecast:
    def __init__(
        self,
        experiment: Experiment,
        estimate: Fitted,
        windows: Sequence[Window],
        values: Mapping[str, float],
        lead_in: bool = True,
    ) -> None:
        """Without `lead_in`, each window starts straight from the logged state."""
        self.experiment = experiment.fixed_at(values).predicted_by()
        noise = estimate.noise
        if filtered := experiment.structure.filter:  # whose own residuals are no errors of readings
            channels = experiment.aligned.channels
            sizes = np.array([np.hypot(filtered.sensor[name], filtered.drift.get(name, 0.0)) for name in channels])
            noise = NoiseModel(np.maximum(sizes, _LEAST_NOISE * experiment.outputs.spread), np.ones(len(sizes)))
        self.windows = list(windows)
        self._estimate = estimate
        self._for_samples: dict[tuple[tuple[str, ...], bool], Experiment] = {}
        self.leads = np.zeros(len(windows))
        """Each window's, in seconds."""
        starts = None
        if lead_in and not estimate.nonsmooth and predictor_of(self.experiment).fits_starts:
            heads = [_lead_of(window) for window in windows]
            quick = contacts.as_needed(self.experiment.compiled_if_possible(), estimate.contacts, heads)
            leads = setup_of(quick, heads, _NO_COORDINATES)
            fitted = fit_initial_states(leads, leads.trial(_NO_COORDINATES), noise)
            starts = leads.starts(fitted.offsets)
            self.leads = np.array([lead.duration for lead in leads.windows])
        self.setup = setup_of(self.experiment, windows, _NO_COORDINATES, starts)
        self.trial = self.setup.trial(_NO_COORDINATES)
        self.scored = [
            counts & (pack.elapsed > self.leads[pack.ids, None])[..., None]
            for pack, counts in zip(self.setup.packs, self.setup.scored, strict=True)
        ]

    def from_logged_states(self, windows: Sequence[Window]) -> Forecast:
        """The same robot's, on other windows, with no initial state fitted."""
        experiment = self._shaken((), bool(self._needs_contacts.any()))
        return Forecast(experiment, self._estimate, windows, self.experiment.space.known, lead_in=False)

    @property
    def diverged(self) -> bool:
        return bool(self.trial.failed.any())

    def tracks(self, column: int) -> list[Track]:
        return tracks_of(self.setup, self.trial.residuals, self.scored, column)

    def mean_squares(self) -> Array:
        """Per channel; NaN for one that was never scored."""
        squares, count = self.trial.squares(self.scored)
        return np.where(count > 0, squares / np.maximum(count, 1), np.nan)

    def nrmse(self, spread: Array) -> float:
        """Against each channel's `spread`. It is infinite if the simulation diverged."""
        mean_squares = self.mean_squares()
        return (
            np.inf if self.diverged else self.experiment.outputs.nrmse(mean_squares, np.isfinite(mean_squares), spread)
        )

    def baselines(self) -> dict[str, Array]:
        """By description, the `mean_squares` of each prediction that knows no physics; NaN where it does not apply."""
        squares: dict[str, Array] = {}
        counts: dict[str, Array] = {}
        for pack, scored in zip(self.setup.packs, self.scored, strict=True):
            for name, residuals in self.setup.predictor.baselines(pack, self.leads[pack.ids]).items():
                applies = scored & np.isfinite(residuals)
                squares[name] = squares.get(name, 0) + np.sum(np.where(applies, residuals, 0) ** 2, axis=(0, 1))
                counts[name] = counts.get(name, 0) + applies.sum(axis=(0, 1))
        return {name: squares[name] / np.where(count > 0, count, np.nan) for name, count in counts.items()}

    @cached_property
    def _needs_contacts(self) -> Array:
        """(window,)"""
        return contacts.needed_in(self.experiment, self._estimate.contacts, self.windows)

    def ensemble(self, samples: Values) -> Iterator[tuple[Array, Array]]:
        """Per pack, the residuals of every sample, and the (sample, window) that diverged.

        Values are (sample,) or (sample, window). Contacts are simulated only in the windows that need them.
        """
        size = len(next(iter(samples.values())))
        torques = tuple(name for name in samples if is_random(self.experiment.catalogue, name))
        random = np.random.default_rng(0) if torques else None

        def simulated(pack: Pack, has_contacts: bool) -> tuple[Array, Array]:
            values = {name: drawn[:, pack.ids] if drawn.ndim == 2 else drawn for name, drawn in samples.items()}
            starts = np.repeat(self.setup.guesses[None, pack.ids], size, axis=0)
            experiment = self._shaken(torques, has_contacts).holding(self._held[0]).drawing_from(random)
            return predictor_of(experiment).residuals(pack, values, starts)

        for pack, correction in zip(self.setup.packs, self._held[1], strict=True):
            needs_contacts = self._needs_contacts[pack.ids]
            if needs_contacts.all() or not needs_contacts.any():
                residuals, failed = simulated(pack, needs_contacts[0])
            else:
                residuals = np.zeros((size, *pack.measured.shape))
                failed = np.zeros((size, len(pack.ids)), bool)
                for has_contacts in (False, True):
                    own = np.flatnonzero(needs_contacts == has_contacts)
                    part = Pack([pack.windows[w] for w in own], pack.ids[own])
                    residuals[:, own, : part.elapsed.shape[1]], failed[:, own] = simulated(part, has_contacts)
            if correction is not None:
                residuals += correction
            yield residuals, failed

    @cached_property
    def _held(self) -> tuple[float, Sequence[Array | None]]:
        """The samples' hold; and per pack, what that takes from this forecast's own residuals, and so from theirs."""
        touches = self._needs_contacts & bool(self.experiment.plant.contact_pairs)
        if touches.all() or not self.experiment.is_servoed:
            return 0.0, [None] * len(self.setup.packs)
        bare = self.setup.on(self._shaken((), False))
        exact = bare.trial(_NO_COORDINATES)
        hold, held = longest_hold(bare, exact, _HELD_ERROR)
        changes = zip(self.setup.packs, exact.minus(held).residuals, strict=True)
        return hold, [change * ~touches[pack.ids, None, None] if hold else None for pack, change in changes]

    def _shaken(self, torques: tuple[str, ...], has_contacts: bool) -> Experiment:
        """Kept, since calibration draws many bands, and each plant is compiled anew."""
        if (torques, has_contacts) not in self._for_samples:
            is_as_it_is = has_contacts or not self.experiment.plant.contact_pairs
            experiment = self.experiment if is_as_it_is else self.experiment.without_contacts()
            self._for_samples[torques, has_contacts] = experiment.shaken_by(torques)
        return self._for_samples[torques, has_contacts]


def _lead_of(window: Window) -> Window:
    seconds = min(window.duration / _LEAD_PARTS, _LONGEST_LEAD)
    return window.head(seconds, least=min(_LEAD_ROWS, window.rows // 2))
