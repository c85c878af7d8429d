"""The `identify` stage. Under `auto` it chooses what to fit, and then fits that as if the user had listed it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from simtrue.identify.auto.choose import choose
from simtrue.identify.auto.entries import applied
from simtrue.identify.listed import fit_listed
from simtrue.identify.softness import with_softness
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.model.selection import Precedent, Selection
from simtrue.problem.experiment import Experiment, experiment_of, fitted_experiment
from simtrue.problem.windows import evenly_spaced
from simtrue.select.forward import MARGIN
from simtrue.solve.estimate import Estimate

_CLEARLY_BETTER = 0.1
"""What a term must gain beyond its penalty to join an earlier fit's: about a tenth of the squared error."""
_UNITS_ASKED = 4
"""A design shows in a few of its units. One that is worn is named by its own verdict."""


def identify(
    job: Job, aligned: Aligned, of_fleet: Selection | None = None, checkpoints: Path | None = None, key: str = ""
) -> Estimate:
    """`checkpoints` is a folder in which a run with the same `key` can resume.

    A fleet's unit chooses no term. It finds only where its fit starts, and its own disturbed stretches.
    """
    options = job.settings.identify
    if not job.settings.chooses:
        return _with_feet(job, aligned, fit_listed(fitted_experiment(job, aligned), options, checkpoints, key))
    if of_fleet is None:
        selection = _for_all_kinds(job, aligned)
    else:
        selection = of_fleet.for_unit(choose(_stated(job, aligned), options, of_fleet.as_precedent(), rounds=0))
    job, aligned = applied(selection, job, aligned)
    start = selection if selection.values else None
    estimate = fit_listed(fitted_experiment(job, aligned), job.settings.identify, checkpoints, key, start)
    estimate = _with_feet(job, aligned, estimate)
    steps = estimate.steps + selection.steps
    return replace(estimate, selection=selection, steps=steps, seconds=estimate.seconds + selection.seconds)


def for_fleet(job: Job, units: Sequence[Aligned]) -> Selection:
    """One selection for all. Each unit that is asked adds what it needs to what those before it chose."""
    selection = None
    precedent: Precedent | None = job.precedent
    steps = 0
    seconds = 0.0
    for aligned in evenly_spaced(units, _UNITS_ASKED):
        own = choose(_stated(job, aligned), job.settings.identify, precedent, margin=_margin(job))
        selection = own.after(selection) if selection else own
        precedent = selection.as_precedent()
        steps += own.steps
        seconds += own.seconds
    assert selection is not None
    return replace(selection, steps=steps // len(units), seconds=seconds / len(units))


def _for_all_kinds(job: Job, aligned: Aligned) -> Selection:
    """Each kind of log adds what it needs to what those before it chose. A stand comes first, since it shows most."""
    first, *others = aligned.kinds
    selection = choose(_stated(job, first), job.settings.identify, job.precedent, margin=_margin(job))
    for kind in others:
        own = choose(_stated(job, kind), job.settings.identify, selection.as_precedent(), margin=_margin(job))
        selection = own.beside(selection)
        if kind.walk and job.settings.total_mass:  # together they tell a gain from a load, which a stand cannot
            is_of_gain = (all(name.endswith(".kp") for name in equal.chosen) for equal in selection.equals)
            selection = replace(
                selection,
                equals=tuple(equal for equal, of_gain in zip(selection.equals, is_of_gain, strict=True) if not of_gain),
            )
    return selection


def _with_feet(job: Job, aligned: Aligned, estimate: Estimate) -> Estimate:
    walks = aligned.kinds[-1]
    if not walks.walk:
        return estimate
    logged = experiment_of(job, aligned, structure=estimate.physics).of(walks)
    return replace(with_softness(logged, estimate), plain=estimate.plain and _with_feet(job, aligned, estimate.plain))


def _stated(job: Job, aligned: Aligned) -> Experiment:
    return fitted_experiment(job, replace(aligned, holdout=()))


def _margin(job: Job) -> float:
    return _CLEARLY_BETTER if job.precedent else MARGIN
