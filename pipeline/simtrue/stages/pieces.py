"""A stage as pieces of work that need no disk and do not depend on each other, so that any machine can do one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import threadpool_limits

from simtrue import progress, store
from simtrue.errors import InputError
from simtrue.fleet import units
from simtrue.job import Job
from simtrue.stages import results
from simtrue.stages.table import Stage
from simtrue.verdict.checks import check_limits


@dataclass(frozen=True)
class Piece:
    stage: str
    function: Callable[..., Any]
    job: Job
    arguments: tuple[Any, ...] = ()

    def __call__(self) -> Any:
        import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it too

        try:
            with threadpool_limits(1), progress.about(self.job.unit):  # BLAS rounds differently on each thread count
                return self.function(self.job, *self.arguments)
        except InputError as error:
            raise InputError(f"For {self.job.unit}: {error}") if self.job.unit else error from None


Spread = Callable[[Sequence[Piece]], list[Any]]
"""Does pieces of work, wherever it likes, and returns their values in order."""


def here(pieces: Sequence[Piece]) -> list[Any]:
    return [piece() for piece in pieces]


def compute(stage: Stage, job: Job, earlier: Sequence[Any], spread: Spread = here) -> Any:
    """The stage's value, from those of the stages before it. The logs are always read on this machine."""
    if not earlier:
        aligned = store.as_if_reloaded(Piece(stage.name, stage.function, job)())
        check_limits(job.settings.verdict, aligned)  # rather now than after the fit
        return aligned
    aligned, *fitted = earlier
    data, is_last = units.split(job, aligned), stage.value is results.Results
    function = results.member if is_last and job.settings.fleet else stage.function
    pieces = [
        Piece(stage.name, function, replace(job, unit=unit), (own, *(values[unit] for values in fitted)))
        for unit, own in data.items()
    ]
    found = dict(zip(data, spread(pieces), strict=True))
    if not is_last:
        return {unit: store.as_if_reloaded(value) for unit, value in found.items()}
    if not job.settings.fleet:
        return found[units.ALONE]
    return spread([Piece(stage.name, results.fleet_results, job, (*earlier, found))])[0]
