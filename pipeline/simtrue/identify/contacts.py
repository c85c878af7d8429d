"""Leaving out contacts that never occur. They cost time, and couple limbs that could share a column colour."""

from __future__ import annotations

from collections.abc import Iterator

from simtrue.shooting.experiment import Experiment
from simtrue.shooting.packs import Pack, simulate
from simtrue.shooting.problem import Problem, Trial, problem_of
from simtrue.shooting.windows import cut, evenly_spaced, whole

_SAMPLE_WINDOWS = 12
_SAMPLE_SECONDS = 0.25
"""The first look need not be thorough: the finished fit is checked on all its windows."""


def simplest_first(full: Experiment) -> Iterator[Experiment]:
    """The experiments to try in turn. The one without contacts comes first if a sample of the data meets none."""
    if full.plant.contact_pairs and not full.unseen_heights:
        bare = full.without_contacts()
        windows = evenly_spaced(cut(whole(full.aligned.fit), _SAMPLE_SECONDS), _SAMPLE_WINDOWS)
        sample = problem_of(bare, windows, full.space.start)
        if meets_no_contact(full, sample, sample.trial(full.space.start)):
            yield bare
    yield full


def meets_no_contact(full: Experiment, problem: Problem, trial: Trial) -> bool:
    """The proof: simulated with contacts, no window of the problem has a single one."""
    values = problem.space.values(trial.point[None])

    def touches(pack: Pack) -> bool:
        starts = problem.starts(trial.offsets[pack.ids], pack.ids)[None]
        own = full.conditions.per_window(values, pack.logs, 1)
        trajectory = simulate(full, pack, own, starts, ("ncon",), pack.steps(full.plant.dt))
        return bool(trajectory.fields["ncon"].any())

    return not any(full.plants.map(touches, problem.packs))
