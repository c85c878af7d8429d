"""Reading back what was published."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from simtrue import manifest
from simtrue.errors import InputError
from simtrue_flows.tracking import store as tracking

FINGERPRINT, EVALUATED, PARENT = "simtrue.fingerprint", "simtrue.evaluated", "mlflow.parentRunId"
"""Tags: a fit's inputs, those of the fit that a policy was evaluated on, and MLflow's link between runs."""


def fits(client: MlflowClient, condition: str = "", most: int = 1000) -> list[Run]:
    """The finished fits, the newest first."""
    if (experiment := client.get_experiment_by_name(tracking.destination()[1])) is None:
        return []
    wanted = f"attributes.status = 'FINISHED' and tags.`{FINGERPRINT}` != ''" + f" and {condition}" * bool(condition)
    return list(client.search_runs([experiment.experiment_id], wanted, max_results=most))


def of_robot(client: MlflowClient, robot: str, most: int) -> list[Run]:
    return fits(client, f"tags.robot = '{robot}'", most) if re.fullmatch(r"[\w-]+", robot) else []


def named(client: MlflowClient, name: str) -> Run:
    """By the name that the MLflow UI shows, or by its id."""
    key = "run_id" if re.fullmatch(r"[0-9a-f]{32}", name) else "run_name"
    if re.fullmatch(r"[\w-]+", name) and (found := fits(client, f"attributes.{key} = '{name}'", 1)):
        return found[0]
    raise InputError(
        f"MLflow has no finished fit named '{name}' in the experiment '{tracking.destination()[1]}'. "
        "Give a run's name or id, as `simtrue ui` shows them."
    )


def has(client: MlflowClient, run: str, name: str) -> bool:
    return any(file.path == name for file in client.list_artifacts(run))


def manifest_of(client: MlflowClient, run: str) -> manifest.Manifest:
    with tempfile.TemporaryDirectory() as folder:
        return manifest.load(download(client, run, "manifest.json", Path(folder)))


def download(client: MlflowClient, run: str, name: str, folder: Path) -> Path:
    return Path(client.download_artifacts(run, name, str(folder)))
