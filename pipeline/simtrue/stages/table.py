"""The stages, in order. Each is a pure function of the job and of the earlier stages' values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simtrue.files import file_name
from simtrue.identify.stage import identify
from simtrue.intervals.stage import intervals_and_diagnosis
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.align import align
from simtrue.logs.data import Aligned
from simtrue.model.selection import Selection
from simtrue.ranges.stage import Ranges, ranges
from simtrue.settings import Parameter, Robot
from simtrue.solve.estimate import Estimate
from simtrue.stages import provenance
from simtrue.stages.results import Results, results

# The settings that each stage is given, for itself or for the stages before it.
_READ = ("model", "logs", "time", "signals", "holdout", "rig", "speed_loops", "conditions", "align", "plugins")
_ALIGN = (*_READ, "identify.solver")
_IDENTIFY = (*_READ, "parameters", "auto", "total_mass", "fleet", "identify")
_INTERVALS = (*_IDENTIFY, "intervals")
_RANGES = (*_INTERVALS, "ranges", "verdict.horizon")

_RESULT_FILES = ("manifest.json", "metrics.json", "report.html", "model", "plots/cost.csv", "plots/horizon.csv")


@dataclass(frozen=True)
class Stage:
    name: str
    function: Callable[..., Any]
    value: Any
    """The type that is stored. Between `align` and `manifest`, there is a value for each unit."""
    sections: tuple[str, ...] | None
    """The settings that it is given, as `section` or `section.key`; None for all."""
    outputs: tuple[str, ...]
    """Relative to `results/<robot>/`."""

    @property
    def inputs_file(self) -> str:
        return f"work/inputs/{self.name}.json"

    def view_of(self, job: Job) -> Job:
        """The job as the stage gets it. All other settings are at their defaults, so none can change its value."""
        if self.sections is None:
            return job
        return replace(job, settings=_only(job.settings, self.sections), policy=None)

    def inputs(self, job: Job) -> dict[str, Any]:
        """All that can change the stage's value. When this stays the same, the stage need not run again."""
        view = self.view_of(job)
        return {"settings": provenance.settings_of(view), **provenance.sources(view)}


def _only(settings: Robot, sections: tuple[str, ...]) -> Robot:
    given: dict[str, Any] = {}
    for name in sections:
        section, _, key = name.partition(".")
        value = getattr(settings, section)
        given[section] = type(value).model_construct(**{key: getattr(value, key)}) if key else value
    if "parameters" in given:  # a reason is only copied to the manifest
        entries = settings.parameters.items()
        given["parameters"] = {name: entry.model_copy(update={"reason": None}) for name, entry in entries}
    else:  # `align` must know only whether contacts are to be fitted
        given["parameters"] = dict.fromkeys(settings.of_contacts, Parameter())
    return Robot.model_construct(**given)


def checkpoints(job: Job) -> Path:
    """Outside the stages' outputs, which DVC deletes before it runs one."""
    folder = job.root / ".simtrue" / "checkpoints" / job.name
    return folder / file_name(job.unit) if job.unit else folder


def _align(job: Job) -> Aligned:
    try:
        return align(job)
    finally:  # also after an error: a file that is being written is no bad file
        job.check_logs()


def _identify(job: Job, aligned: Aligned, of_fleet: Selection | None = None) -> Estimate:
    inputs_hash = provenance.digest(STAGES["identify"].inputs(job))  # a checkpoint serves only the same inputs
    key = inputs_hash[: provenance.SHORT_HASH]
    return identify(job, aligned, of_fleet, checkpoints(job), key)


STAGES = {
    stage.name: stage
    for stage in (
        Stage("align", _align, Aligned, _ALIGN, ("work/align.npz",)),
        Stage("identify", _identify, dict[str, Estimate], _IDENTIFY, ("work/identify.npz",)),
        Stage("intervals", intervals_and_diagnosis, dict[str, Uncertainty], _INTERVALS, ("work/intervals.npz",)),
        Stage("ranges", ranges, dict[str, Ranges], _RANGES, ("work/ranges.npz",)),
        Stage("manifest", results, Results, None, _RESULT_FILES),
    )
}


def before(name: str) -> list[Stage]:
    """The stages that come before this one, in order."""
    position = list(STAGES).index(name)
    return list(STAGES.values())[:position]
