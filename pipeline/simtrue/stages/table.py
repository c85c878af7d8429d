"""The stages, in order. Each is a pure function of the job and of the earlier stages' values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtrue.files import file_name
from simtrue.identify.estimate import Estimate
from simtrue.identify.search import identify
from simtrue.intervals.uncertainty import Uncertainty, intervals
from simtrue.job import Job
from simtrue.logs.align import align
from simtrue.logs.data import Aligned
from simtrue.ranges.calibrate import Ranges, ranges
from simtrue.stages import provenance
from simtrue.stages.results import Results, results

_ALIGN = ("logs", "time", "signals", "holdout", "rig", "align", "plugins")
_IDENTIFY = (*_ALIGN, "model", "parameters", "conditions", "fleet", "identify")


@dataclass(frozen=True)
class Stage:
    name: str
    function: Callable[..., Any]
    value: Any
    """The type that is stored. Between `align` and `manifest`, there is a value for each unit."""
    sections: tuple[str, ...] | None
    """The settings that it reads; None for all."""
    outputs: tuple[str, ...]
    """Relative to `results/<robot>/`."""

    @property
    def inputs_file(self) -> str:
        return f"work/inputs/{self.name}.json"

    def inputs(self, job: Job) -> dict[str, Any]:
        """All that can change the stage's value. When this stays the same, the stage need not run again."""
        settings = provenance.settings_of(job)
        if self.sections is not None:
            for entry in settings["parameters"].values():
                entry.pop("reason", None)
            horizon = {"horizon": job.settings.verdict.horizon} if "ranges" in self.sections else {}
            settings = {key: settings[key] for key in self.sections if key in settings} | horizon
        return {"settings": settings, **provenance.sources(job)}


def checkpoints(job: Job) -> Path:
    """Outside the stages' outputs, which DVC deletes before it runs one."""
    return job.root / ".simtrue" / "checkpoints" / job.name / (file_name(job.unit) if job.unit else "")


def _align(job: Job) -> Aligned:
    try:
        return align(job)
    finally:  # also after an error: a file that is being written is no bad file
        job.check_logs()


def _identify(job: Job, aligned: Aligned) -> Estimate:
    return identify(job, aligned, checkpoints(job), provenance.digest(STAGES["identify"].inputs(job))[:16])


STAGES = {
    stage.name: stage
    for stage in (
        Stage("align", _align, Aligned, _ALIGN, ("work/align.npz",)),
        Stage("identify", _identify, dict[str, Estimate], _IDENTIFY, ("work/identify.npz",)),
        Stage("intervals", intervals, dict[str, Uncertainty], (*_IDENTIFY, "intervals"), ("work/intervals.npz",)),
        Stage("ranges", ranges, dict[str, Ranges], (*_IDENTIFY, "intervals", "ranges"), ("work/ranges.npz",)),
        Stage(
            "manifest",
            results,
            Results,
            None,
            ("manifest.json", "metrics.json", "report.html", "model", "plots/cost.csv", "plots/horizon.csv"),
        ),
    )
}


def before(name: str) -> list[Stage]:
    return list(STAGES.values())[: list(STAGES).index(name)]
