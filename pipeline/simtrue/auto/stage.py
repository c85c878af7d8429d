"""The `identify` stage under `auto`: choose, and then fit the choice to all the fit data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from simtrue.auto.choose import choose
from simtrue.auto.entries import applied
from simtrue.auto.search import MARGIN
from simtrue.identify.estimate import Estimate
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.model.selection import Precedent, Selection
from simtrue.predict.stage import Start, identify_and_select
from simtrue.shooting.windows import evenly_spaced

_CLEARLY_BETTER = 0.1
"""What a term must gain beyond its price to join the champion's: about a tenth of the squared error."""
_UNITS_ASKED = 4
"""A design shows in a few of its units. One that is worn is named by its own verdict."""


def for_fleet(job: Job, units: Sequence[Aligned]) -> Selection:
    """One selection for all. Each unit that is asked adds what it needs to what those before it chose."""
    selection = None
    steps = 0
    seconds = 0.0
    for aligned in evenly_spaced(units, _UNITS_ASKED):
        precedent = Precedent(selection.terms, selection.values, selection.sticks) if selection else job.precedent
        own = choose(job, aligned, precedent, margin=_margin(job))
        selection = own.after(selection) if selection else own
        steps += own.steps
        seconds += own.seconds
    assert selection is not None
    return replace(selection, steps=steps // len(units), seconds=seconds / len(units))


def chosen_and_fitted(job: Job, aligned: Aligned, of_fleet: Selection | None, checkpoints: Path, key: str) -> Estimate:
    """A fleet's unit chooses no term. It finds only where its fit starts, and its own disturbed stretches."""
    if of_fleet is None:
        selection = choose(job, aligned, job.precedent, margin=_margin(job))
    else:
        own = choose(job, aligned, Precedent(of_fleet.terms, of_fleet.values, of_fleet.sticks), rounds=0)
        selection = of_fleet.for_unit(own)
    start = Start(selection.values, selection.plain_values, selection.pools) if selection.values else None
    estimate = identify_and_select(*applied(selection, job, aligned), checkpoints, key, start)
    steps = estimate.steps + selection.steps
    return replace(estimate, selection=selection, steps=steps, seconds=estimate.seconds + selection.seconds)


def _margin(job: Job) -> float:
    return _CLEARLY_BETTER if job.precedent else MARGIN
