"""A stage as pieces of work that need no disk and do not depend on each other, so that any machine can do one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import threadpool_limits

from simtrue import mujoco_warnings, progress, store
from simtrue.errors import InputError
from simtrue.fleet import pool, units
from simtrue.identify.auto.entries import applied
from simtrue.identify.stage import for_fleet
from simtrue.job import Job
from simtrue.solve.estimate import Estimate
from simtrue.stages import results
from simtrue.stages.table import Stage
from simtrue.verdict.checks import check_limits


@dataclass(frozen=True)
class Piece:
    """The call `function(job, *arguments)`, made so that it gives the same bits wherever it runs."""

    stage: str
    function: Callable[..., Any]
    job: Job
    arguments: tuple[Any, ...] = ()

    @mujoco_warnings.silenced()
    def __call__(self) -> Any:
        import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it too

        try:
            with threadpool_limits(1), progress.about(self.job.unit):  # BLAS rounds differently on each thread count
                return self.function(self.job, *self.arguments)
        except InputError as error:
            if self.job.unit:
                raise InputError(f"For {self.job.unit}: {error}") from None
            raise error from None


Spread = Callable[[Sequence[Piece]], list[Any]]
"""Does pieces of work, wherever it likes, and returns their values in order."""


def here(pieces: Sequence[Piece]) -> list[Any]:
    return [piece() for piece in pieces]


def compute(stage: Stage, job: Job, earlier: Sequence[Any], spread: Spread = here) -> Any:
    """The stage's value, from those of the stages before it. The logs are always read on this machine."""
    if not earlier:
        return _aligned(stage, job)
    job = stage.view_of(job)
    if stage.value is results.Results:
        return _results(stage, job, earlier, spread)
    if stage.name == "identify" and job.settings.fleet and job.settings.chooses:
        unit_logs = units.split(job, earlier[0])
        [selection] = spread([Piece(stage.name, for_fleet, job, (list(unit_logs.values()),))])
        earlier = [*earlier, dict.fromkeys(unit_logs, selection)]
    by_unit = _for_each_unit(stage.name, stage.function, job, earlier, spread)
    if stage.name == "ranges" and job.settings.fleet:
        [by_unit[units.TYPICAL]] = spread([Piece(stage.name, pool.typical_ranges, job, (*earlier, dict(by_unit)))])
    return {unit: store.as_if_reloaded(value) for unit, value in by_unit.items()}


def _aligned(stage: Stage, job: Job) -> Any:
    piece = Piece(stage.name, stage.function, stage.view_of(job))
    aligned = store.as_if_reloaded(piece())
    check_limits(job.settings.verdict, aligned)  # rather now than after the fit
    return aligned


def _results(stage: Stage, job: Job, earlier: Sequence[Any], spread: Spread) -> Any:
    """A fleet's units are judged each alone, and then pooled in one more piece."""
    if not job.settings.fleet:
        return _for_each_unit(stage.name, stage.function, job, earlier, spread)[units.ALONE]
    members = _for_each_unit(stage.name, results.member, job, earlier, spread)
    [pooled] = spread([Piece(stage.name, results.fleet_results, job, (*earlier, members))])
    return pooled


def _for_each_unit(
    stage_name: str, function: Callable[..., Any], job: Job, earlier: Sequence[Any], spread: Spread
) -> dict[str, Any]:
    """Call the function on each unit's share of the logs, and on its own values from the stages since `align`."""
    aligned, *values_by_unit = earlier
    unit_logs = units.split(job, aligned)
    pieces = []
    for unit, logs in unit_logs.items():
        values = [by_unit[unit] for by_unit in values_by_unit]
        selection = values[0].selection if values and isinstance(values[0], Estimate) else None
        own_job, own_logs = applied(selection, replace(job, unit=unit), logs)
        pieces.append(Piece(stage_name, function, own_job, (own_logs, *values)))
    return dict(zip(unit_logs, spread(pieces), strict=True))
