"""One stage for one robot, through its files. `dvc.yaml` and the Prefect tasks both call this; it needs no Prefect."""

from __future__ import annotations

import sys

from simtrue.files import digest, json_bytes, write_file
from simtrue.job import Job
from simtrue.settings import Project
from simtrue.stages import run_stage, write_inputs
from simtrue.stages.pieces import Spread, here
from simtrue_flows import addresses, environment
from simtrue_flows.tracking import store
from simtrue_flows.versioning import dvcfile


def run_step(project: Project, job: Job, name: str, spread: Spread = here, logs_digest: str | None = None) -> None:
    """The caller holds the lock on the robot's results. `logs_digest` is DVC's, by default as `dvc.lock` has it."""
    if name == "inputs":
        _write_inputs(job)
    elif name == "publish":
        _publish(project, job, logs_digest or dvcfile.logs_digest(job.root, job.name))
    else:
        run_stage(job, name, spread)


def _write_inputs(job: Job) -> None:
    write_inputs(job)
    uri = store.configured_uri()
    public_uri = uri and addresses.public(uri)  # the file is shared, and a password could be guessed from its hash
    destination = digest([public_uri, store.experiment_name()])
    write_file(job.results / dvcfile.PUBLISH_INPUTS, json_bytes({"store": destination}))


def load_mlflow() -> None:
    """It takes seconds, which the other stages are spared."""
    if "mlflow" not in sys.modules:
        with environment.importing():
            import mlflow.store.tracking.sqlalchemy_store  # noqa: F401


def _publish(project: Project, job: Job, logs_digest: str | None) -> None:
    load_mlflow()
    from simtrue_flows.tracking.publish import publish

    receipt = publish(project, job, logs_digest)
    write_file(job.results / dvcfile.RECEIPT, json_bytes(receipt))
