"""One stage for one robot, through its files. `dvc.yaml` and the Prefect tasks both call this."""

from __future__ import annotations

import contextlib
import sys

from simtrue.errors import InputError, suggest
from simtrue.files import json_bytes, write_file
from simtrue.job import Job, load_job
from simtrue.settings import Project
from simtrue.stages import run_stage, write_inputs
from simtrue.stages.pieces import Spread, here
from simtrue.stages.provenance import digest
from simtrue.stages.run import exclusive
from simtrue_flows import environment
from simtrue_flows.tracking import store as tracking
from simtrue_flows.versioning import dvcfile


def run_step(project: Project, name: str, robot: str) -> None:
    if name not in dvcfile.NAMES:
        raise InputError(f"There is no stage '{name}'. {suggest(name, dvcfile.NAMES)}")
    job = load_job(project, robot)
    with exclusive(job):
        run_loaded(project, job, name)


def run_loaded(project: Project, job: Job, name: str, spread: Spread = here) -> None:
    if name == "inputs":
        write_inputs(job)
        write_file(job.results / dvcfile.PUBLISH_INPUTS, json_bytes({"store": digest(tracking.destination())}))
    elif name == "publish":
        with contextlib.nullcontext() if "mlflow" in sys.modules else environment.importing():
            from simtrue_flows.tracking.publish import publish  # importing MLflow takes seconds

        write_file(job.results / dvcfile.RECEIPT, json_bytes(publish(project, job)))
    else:
        run_stage(job, name, spread)
