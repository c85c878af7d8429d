"""Leaving out contacts that never occur. They cost time, and couple limbs that could share a column colour."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.touches import NEAR, near_contact
from simtrue.model.source import Source
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack, simulate
from simtrue.problem.setup import Setup, Trial, setup_of
from simtrue.problem.windows import Window, cut, evenly_spaced, whole

_SAMPLE_WINDOWS = 12
_SAMPLE_SECONDS = 0.25
"""The first look need not be thorough: the finished fit is checked on all its windows."""
_CLEAR_GAIN = 0.01
"""Of the cost. Compiled steps and MuJoCo's differ by far less, and a contact that the robot had by far more."""


def simplest_first(full: Experiment) -> Iterator[Experiment]:
    """The experiments to try in turn. The one without contacts comes first if the data seems to meet none."""
    if full.plant.contact_pairs and not full.unseen_heights:
        bare = full.without_contacts()
        if stays_clear(full) or _sample_meets_no_contact(full, bare):
            yield bare
    yield full


def stays_clear(full: Experiment) -> bool:
    """Whether the logged poses touch nothing. A poor model may flail into contacts that the robot never had."""
    return full.aligned.is_free or not _touching(full, whole(full.aligned.fit), 0.0).any()


def as_needed(full: Experiment, had_contacts: bool, windows: Sequence[Window]) -> Experiment:
    """Without contacts, if a fit had none and the logged poses of these windows touch nothing either."""
    return full if needed_in(full, had_contacts, windows).any() else full.without_contacts()


def needed_in(full: Experiment, had_contacts: bool, windows: Sequence[Window]) -> Array:
    """(window,)"""
    if had_contacts or not full.plant.contact_pairs:
        return np.ones(len(windows), bool)
    return _touching(full, windows, 0.0)


def may_mostly_touch(setup: Setup) -> bool:
    """Whether the logged poses come near a contact in half of the windows, or more."""
    experiment = setup.experiment
    return bool(np.mean(_touching(experiment, setup.windows, NEAR * experiment.source.size)) >= 0.5)


def _touching(experiment: Experiment, windows: Sequence[Window], margin: float) -> Array:
    """(window,): whether a logged pose may be within `margin` of a contact."""
    touching = np.zeros(len(windows), bool)
    for plant in experiment.plants.by_file.values():
        own = [w for w, window in enumerate(windows) if experiment.plant_of(window.segment.log) is plant]
        parts = [replace(windows[w].segment, time=windows[w].time, measured=windows[w].measured) for w in own]
        rows = near_contact(Source(plant.model), experiment.aligned.channels, parts, margin)
        touching[own] = [each.any() for each in rows]
    return touching


def _sample_meets_no_contact(full: Experiment, bare: Experiment) -> bool:
    windows = evenly_spaced(cut(whole(full.aligned.fit), _SAMPLE_SECONDS), _SAMPLE_WINDOWS)
    sample = setup_of(bare, windows, full.space.start)
    return _meets_no_contact(full, sample, sample.trial(full.space.start))


def does_without(full: Experiment, setup: Setup, trial: Trial) -> bool:
    """Whether a fit without contacts stands.

    Where the logged poses touch nothing, a simulated contact counts only if it lowers the cost. It then fell between
    the poses that were tested. Any other comes from the model's own error.
    """
    if not stays_clear(full):
        return _meets_no_contact(full, setup, trial)
    with_contacts = replace(full, plants=full.rebuilt(structure=setup.experiment.structure).plants)
    other = setup_of(with_contacts, setup.windows, trial.point, setup.starts(trial.offsets))
    noise = setup.noise(trial)
    without = setup.window_costs(replace(trial, offsets=0 * trial.offsets), noise).sum()
    return bool(other.window_costs(other.trial(trial.point), noise).sum() > (1 - _CLEAR_GAIN) * without)


def _meets_no_contact(full: Experiment, setup: Setup, trial: Trial) -> bool:
    """Simulated with contacts, no window of the setup has a single one."""
    values = setup.space.values(trial.point[None])

    def touches(pack: Pack) -> bool:
        starts = setup.starts(trial.offsets[pack.ids], pack.ids)[None]
        own = full.conditions.per_window(values, pack.logs, 1)
        trajectory = simulate(full, pack, own, starts, ("ncon",), pack.steps(full.plant.dt))
        return bool(trajectory.fields["ncon"].any())

    return not any(full.plants.map(touches, setup.packs))
