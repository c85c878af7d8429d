"""Leaving out contacts that never occur. They cost time, and tie together limbs that could be probed at once."""

from __future__ import annotations

import copy
from collections.abc import Iterator

from simtrue.identify.problem import Problem, Trial
from simtrue.identify.rollout import roll
from simtrue.identify.setup import Setup
from simtrue.identify.windows import Pack, about, cut, whole


def candidates(full: Setup) -> Iterator[Setup]:
    """The setups to try in turn. The one without contacts comes first if a sample of the data meets none."""
    if full.plant.touching() and not full.unseen_heights:
        bare, start = full.without_contacts(), full.space.start
        problem = Problem(bare, about(cut(whole(full.aligned.fit), 0.25), 0.0, 12), start)
        if holds(full, problem, problem.trial(start)):
            yield bare
    yield full


def holds(full: Setup, problem: Problem, trial: Trial) -> bool:
    """The proof: simulated with contacts, no window of the problem has a single one."""
    values = problem.space.values(trial.point[None])

    def touches(one: Pack) -> bool:
        one = copy.copy(one)
        one.plant = full.plant_of(one.logs[0])
        starts, dt = problem.starts(trial.offsets[one.ids], one.ids)[None], one.plant.dt
        moved = roll(full, one, full.per_window(values, one.logs, 1), starts, ("ncon",), dt, one.steps(dt))
        return bool(moved.fields["ncon"].any())

    return not any(full.over(touches, problem.packs))
