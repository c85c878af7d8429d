"""The experiment, and the runs that were published in it."""

from __future__ import annotations

import re
import tempfile
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.exceptions import MlflowException

from simtrue import manifest
from simtrue.errors import InputError
from simtrue_flows.tracking import appearance, store

FINGERPRINT_TAG = "simtrue.fingerprint"
"""On a fit: the hash of its inputs."""
EVALUATED_TAG = "simtrue.evaluated"
"""On a policy's evaluation or a log's validation: the fingerprint of the fit that it ran on."""
PARENT_TAG = "mlflow.parentRunId"
"""MLflow's link from those to their fit."""

_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development", appearance.VIEW_TAG: appearance.view()}
"""The first opens the UI on runs, not on traces."""
_MAX_NAME_LENGTH = 240
"""MLflow's column for a run's name holds 250 characters."""
_RUN_ID = re.compile(r"[0-9a-f]{32}")
_PLAIN_NAME = re.compile(r"[\w-]+")
"""What a robot or a run can be called. Nothing else goes into a query."""


def ensure_experiment(client: MlflowClient, root: Path) -> str:
    """Return the experiment's id, after creating or restoring it if need be."""
    name = store.experiment_name()
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        try:
            return str(client.create_experiment(name, store.artifact_root(root), _EXPERIMENT_TAGS))
        except MlflowException:  # another machine may have made it first
            experiment = client.get_experiment_by_name(name)
            if experiment is None:
                raise
    if experiment.lifecycle_stage == "deleted":  # its name cannot be used again
        client.restore_experiment(experiment.experiment_id)
    ensure_view(client, experiment)
    return str(experiment.experiment_id)


def ensure_view(client: MlflowClient, experiment: Experiment) -> None:
    """An experiment of an earlier release lacks it."""
    if appearance.VIEW_TAG not in experiment.tags:
        with suppress(MlflowException):  # a user may add runs, and yet not edit the experiment
            client.set_experiment_tag(experiment.experiment_id, appearance.VIEW_TAG, appearance.view())


def name_of_fit(robot: str, fingerprint: str) -> str:
    """With a short hash, as git shows a commit."""
    return f"{robot}-{fingerprint[:7]}"


def name_under_fit(robot: str, fingerprint: str, subject: str) -> str:
    """What tells it from its siblings comes first, since the table of runs cuts a long name short."""
    return f"{subject[-_MAX_NAME_LENGTH // 2 :]} on {name_of_fit(robot, fingerprint)}"[:_MAX_NAME_LENGTH]


def under_fit(client: MlflowClient, fingerprint: str) -> tuple[dict[str, str], str]:
    """The tags that nest a run under that fit's, and a phrase that tells the user where it is."""
    tags = {EVALUATED_TAG: fingerprint}
    fits = finished_fits(client, tag_is(FINGERPRINT_TAG, fingerprint), limit=1)
    if not fits:
        return tags, "and joins the fit's run once `simtrue run` has published that"
    return tags | {PARENT_TAG: fits[0].info.run_id}, f"under {fits[0].info.run_name}"


def tag_is(tag: str, value: str) -> str:
    """A condition for a search of runs."""
    return f"tags.`{tag}` = '{value}'"


def finished_fits(client: MlflowClient, condition: str, limit: int) -> list[Run]:
    """The newest first."""
    experiment = client.get_experiment_by_name(store.experiment_name())
    if experiment is None:
        return []
    query = f"attributes.status = 'FINISHED' and tags.`{FINGERPRINT_TAG}` != '' and {condition}"
    return list(client.search_runs([experiment.experiment_id], query, max_results=limit))


def fits_of_robot(client: MlflowClient, robot: str, limit: int) -> list[Run]:
    if not _PLAIN_NAME.fullmatch(robot):
        return []
    return finished_fits(client, tag_is("robot", robot), limit)


def fit_named(client: MlflowClient, name: str) -> Run:
    """By the name that the MLflow UI shows, or by its id."""
    if _PLAIN_NAME.fullmatch(name):
        attribute = "run_id" if _RUN_ID.fullmatch(name) else "run_name"
        matches = finished_fits(client, f"attributes.{attribute} = '{name}'", limit=1)
        if matches:
            return matches[0]
    raise InputError(
        f"MLflow has no finished fit named '{name}' in the experiment '{store.experiment_name()}'. "
        "Give a run's name or id, as `simtrue ui` shows them."
    )


def has_artifact(client: MlflowClient, run_id: str, name: str) -> bool:
    return any(file.path == name for file in client.list_artifacts(run_id))


def download(client: MlflowClient, run_id: str, name: str, folder: Path) -> Path:
    return Path(client.download_artifacts(run_id, name, str(folder)))


def manifest_of(client: MlflowClient, run_id: str) -> manifest.Manifest:
    with tempfile.TemporaryDirectory() as folder:
        return manifest.load(download(client, run_id, "manifest.json", Path(folder)))
