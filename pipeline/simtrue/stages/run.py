"""Running stages: all in a row in memory, or one at a time through files."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from simtrue import manifest, store
from simtrue.errors import InputError
from simtrue.files import json_bytes, sweep, write_file
from simtrue.job import Job, load_job
from simtrue.report import notice
from simtrue.settings import Project
from simtrue.stages import provenance
from simtrue.stages.pieces import Spread, compute, here
from simtrue.stages.results import Results
from simtrue.stages.table import STAGES, before
from simtrue.trainers.evaluate.walks import check_policy


def fit_robot(project: Project, robot: str) -> manifest.Manifest:
    """Every stage in a row, in memory. Only the last one's files are written."""
    job = load_job(project, robot)
    check_policy(job)
    values: list[Any] = []
    with exclusive(job):
        for stage in STAGES.values():
            values.append(compute(stage, job, values))
        _write_results(job, values[-1])
        return manifest.load(job.results)


@contextmanager
def exclusive(job: Job) -> Iterator[None]:
    """Wait until no other process works on the robot's results."""
    with FileLock(job.root / ".simtrue" / "locks" / job.name):
        sweep(job.results)
        yield


def write_inputs(job: Job) -> None:
    """Record what each stage depends on. DVC sees neither includes and meshes, nor which settings a stage reads."""
    check_policy(job)
    for stage in STAGES.values():
        write_file(job.results / stage.inputs_file, json_bytes(stage.inputs(job)))


def run_stage(job: Job, name: str, spread: Spread = here) -> None:
    """One stage, from the files of those before it to its own."""
    stage = STAGES[name]
    earlier_values = [stored(job, earlier.name) for earlier in before(name)]
    value = compute(stage, job, earlier_values, spread)
    inputs = stage.inputs(job)
    write_file(job.results / stage.inputs_file, json_bytes(inputs))  # they may be newer than `write_inputs` saw
    if isinstance(value, Results):
        _write_results(job, value)
    else:
        store.save(job.results / stage.outputs[0], value, label=provenance.digest(inputs))


def _write_results(job: Job, results: Results) -> None:
    results.write(job.results)
    notice.withdraw(job.root, job.name)


def stored(job: Job, name: str) -> Any:
    """The value that a stage left for exactly these inputs."""
    stage = STAGES[name]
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
