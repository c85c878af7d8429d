"""The `publish` stage, the only writer of fits to MLflow: one run per robot and set of inputs."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import RunInfo

from simtrue import manifest
from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.manifest import Manifest
from simtrue.report import notice
from simtrue.settings import Project
from simtrue.stages import provenance
from simtrue_flows.tracking import archive, contents, lease, registry, runs, store


def publish(project: Project, job: Job, logs_digest: str | None = None) -> dict[str, Any]:
    """Return the receipt. A finished run of the same inputs is reused. `logs_digest` is DVC's."""
    result = manifest.load(job.results)
    if result["provenance"]["fingerprint"] != provenance.fingerprint(job):
        raise InputError(f"results/{job.name}/manifest.json was made from other inputs. Run `simtrue run {job.name}`.")
    with store.connected(job.root) as client, _one_machine_at_a_time(client, job):
        run = _ensure_run(client, project, job, result, logs_digest)
        notes = registry.register(client, job, result, run.run_id)
    notice.post_left_ranges(job.root, job.name, result["provenance"]["fingerprint"], registry.left_ranges(notes))
    url = store.link(job.root, run.experiment_id, run.run_id)
    return {"run_id": run.run_id, "name": run.run_name, "url": url, "notes": notes}


def _one_machine_at_a_time(client: MlflowClient, job: Job) -> contextlib.AbstractContextManager[None]:
    """Two would each delete the other's run, or each challenge a champion that the other is replacing."""
    if not store.configured_uri():  # the project's own store, which connecting has locked
        return contextlib.nullcontext()
    return lease.held(client, f"{registry.model_name(job.name)} (being published)")


def _ensure_run(client: MlflowClient, project: Project, job: Job, result: Manifest, logs_digest: str | None) -> RunInfo:
    """The finished run of these inputs. Any other was left half-written by a kill."""
    experiment_id = runs.ensure_experiment(client, job.root)
    fingerprint = result["provenance"]["fingerprint"]
    run_id = None
    for run in client.search_runs([experiment_id], runs.tag_is(runs.FINGERPRINT_TAG, fingerprint)):
        if run.info.status == "FINISHED":
            run_id = run.info.run_id
        else:
            client.delete_run(run.info.run_id)
    if run_id is None:
        run_id = _write_run(client, experiment_id, project, job, result, logs_digest)
        client.set_terminated(run_id)
    fit: RunInfo = client.get_run(run_id).info
    _adopt_evaluations(client, fit, fingerprint)
    return fit


def _write_run(
    client: MlflowClient, experiment_id: str, project: Project, job: Job, result: Manifest, logs_digest: str | None
) -> str:
    """Return the id of a new run that holds everything, but is not yet marked as finished."""
    fingerprint = result["provenance"]["fingerprint"]
    name = runs.name_of_fit(job.name, fingerprint)
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch, archive.FOLDER)
        archive.write(project, job, inputs)
        run = client.create_run(experiment_id, tags={runs.FINGERPRINT_TAG: fingerprint}, run_name=name)
        run_id = str(run.info.run_id)
        client.log_artifacts(run_id, str(inputs), archive.FOLDER)
    contents.log_fit(client, run_id, job, result, logs_digest)
    return run_id


def _adopt_evaluations(client: MlflowClient, fit: RunInfo, fingerprint: str) -> None:
    """Nest under the fit any evaluations that were logged before it was published."""
    for evaluation in client.search_runs([fit.experiment_id], runs.tag_is(runs.EVALUATED_TAG, fingerprint)):
        if evaluation.data.tags.get(runs.PARENT_TAG) != fit.run_id:
            client.set_tag(evaluation.info.run_id, runs.PARENT_TAG, fit.run_id)
