"""Running stages: all in a row in memory, or one at a time through files."""

from __future__ import annotations

import json
import zipfile
from typing import Any

from threadpoolctl import threadpool_limits

from simtrue import manifest, store
from simtrue.errors import InputError
from simtrue.files import json_bytes, write_file
from simtrue.job import Job, load_job
from simtrue.settings import Project
from simtrue.stages import provenance
from simtrue.stages.results import Results
from simtrue.stages.table import STAGES, Stage, before
from simtrue.verdict.checks import check_limits


def fit_robot(project: Project, robot: str) -> manifest.Manifest:
    job, values = load_job(project, robot), list[Any]()
    for stage in STAGES.values():
        values.append(store.as_if_reloaded(_call(stage, job, values)))
        if stage.name == "align":  # rather now than after the fit
            check_limits(job.settings.verdict, values[0])
    values[-1].write(job.results)
    return manifest.load(job.results)


def write_inputs(job: Job) -> None:
    """Record what each stage depends on. DVC sees neither includes and meshes, nor which settings a stage reads."""
    for stage in STAGES.values():
        write_file(job.results / stage.inputs_file, json_bytes(stage.inputs(job)))


def run_stage(job: Job, name: str) -> None:
    stage = STAGES[name]
    value = _call(stage, job, [_load(job, earlier) for earlier in before(name)])
    if isinstance(value, Results):
        value.write(job.results)
    else:
        store.save(job.results / stage.outputs[0], value, label=provenance.digest(stage.inputs(job)))


def _call(stage: Stage, job: Job, earlier: list[Any]) -> Any:
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it too

    with threadpool_limits(1):  # BLAS rounds differently on each number of threads
        return stage.function(job, *earlier)


def _load(job: Job, stage: Stage) -> Any:
    path = job.results / stage.outputs[0]
    try:
        if store.label_of(path) == provenance.digest(stage.inputs(job)):
            return store.load(path, stage.value)
    except (OSError, KeyError, zipfile.BadZipFile, json.JSONDecodeError):
        pass
    raise InputError(
        f"results/{job.name}/{stage.outputs[0]} is missing, or was made from other inputs. "
        f"Run `simtrue run {job.name}`, or `simtrue stage {stage.name} {job.name}` first."
    )
