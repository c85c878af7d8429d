"""MLflow's model registry: a version per accepted fit, the alias `champion`, and what has changed since it."""

from __future__ import annotations

import math
import tempfile
from dataclasses import asdict
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from simtrue.errors import InputError, listed
from simtrue.history import challenger, changes
from simtrue.job import Job
from simtrue.manifest import Manifest
from simtrue.model.bundle import Bundle, load_bundle
from simtrue.settings import load_project
from simtrue.stages.pieces import Piece
from simtrue.stages.run import stored
from simtrue_flows.tracking import archive, runs
from simtrue_flows.tracking import store as tracking

CHAMPION, TRAINED = "champion", "trained"
"""The user may put `trained` on the version that their policies come from. Otherwise the champion stands for it."""
NOTES, VERSION = "simtrue.notes", "model_version"
"""The version's tag is written last, so a run that has it is done."""


def model_name(robot: str) -> str:
    experiment = tracking.destination()[1]
    return robot if experiment == tracking.EXPERIMENT else f"{experiment.replace('/', '.').replace(':', '.')}.{robot}"


def register(client: MlflowClient, job: Job, result: Manifest, run: str) -> list[str]:
    """Return what the user should hear. Every step may be repeated, so a publish that was killed is simply redone."""
    tags = client.get_run(run).data.tags
    if VERSION in tags or not result.accepted:
        return list(tags.get(NOTES, "").splitlines())
    name = model_name(job.name)
    version = _version(client, name, run)
    aliases = {
        alias: client.get_model_version(name, v) for alias, v in client.get_registered_model(name).aliases.items()
    }
    champion = aliases.get(CHAMPION)
    if champion is None or champion.run_id == run:
        wins, notes = True, tags.get(NOTES, f"Version {version} is the champion.").splitlines()
    elif not _is_readable(client, champion):
        wins, notes = (
            False,
            [f"The champion's files are gone, so version {version} was not compared. Move the alias yourself."],
        )
    else:
        old = runs.manifest_of(client, champion.run_id)
        wins, verdict = _contest(client, job, result, run, champion, old)
        trained = aliases[TRAINED] if TRAINED in aliases and _is_readable(client, aliases[TRAINED]) else champion
        notes = [f"Version {version} {verdict}", *_changes(client, result, run, champion, old, trained)]
    client.set_tag(run, NOTES, "\n".join(notes)[:7000])
    if wins:
        client.set_registered_model_alias(name, CHAMPION, version)
    client.set_tag(run, VERSION, version)
    return notes


def _version(client: MlflowClient, name: str, run: str) -> str:
    """Another machine may be registering the same run: the lowest number stays."""
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    own = None
    if not client.search_model_versions(f"run_id = '{run}'"):
        own = client.create_model_version(name, f"runs:/{run}/model", run).version
    first = min(int(found.version) for found in client.search_model_versions(f"run_id = '{run}'"))
    if own is not None and int(own) != first:
        client.delete_model_version(name, own)
    return str(first)


def _is_readable(client: MlflowClient, version: ModelVersion) -> bool:
    try:
        return bool(version.run_id) and all(
            runs.has(client, version.run_id, n) for n in ("manifest.json", archive.FOLDER)
        )
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False


def _contest(
    client: MlflowClient, job: Job, result: Manifest, run: str, champion: ModelVersion, old: Manifest
) -> tuple[bool, str]:
    aligned, estimates = stored(job, "align"), stored(job, "identify")

    def error(source: Bundle, fit: Manifest) -> float:
        return float(Piece("publish", challenger.holdout_error, job, (aligned, estimates, source, fit))())

    if gone := old["provenance"]["plugins"].keys() - job.plugins.keys():  # code from the store is never run
        return (
            False,
            f"was not compared: the champion needs the plug-in {listed(sorted(gone))}. Move the alias yourself.",
        )
    with tempfile.TemporaryDirectory() as folder:
        inputs = runs.download(client, champion.run_id, archive.FOLDER, Path(folder))
        try:
            theirs = error(load_bundle(inputs, load_project(inputs).robot(old.robot).model), old)
        except InputError:
            theirs = math.inf
    ours = error(job.bundle, result)
    if math.isinf(theirs):
        return True, f"is the champion: version {champion.version} cannot predict the new held-out data at all."
    client.log_metric(run, "holdout_nrmse_champion", theirs)
    errors = f"on the new held-out data, its error is {ours:.3%} against {theirs:.3%} for version {champion.version}."
    return ours <= theirs, f"is {'now' if ours <= theirs else 'not'} the champion: {errors}"


def _changes(
    client: MlflowClient, result: Manifest, run: str, champion: ModelVersion, old: Manifest, trained: ModelVersion
) -> list[str]:
    moved = changes.moved(result, old)
    outside = changes.outside(result, old if trained is champion else runs.manifest_of(client, trained.run_id))
    record = {"champion": int(champion.version), "trained": int(trained.version)}
    client.log_dict(run, record | {"moved": [*map(asdict, moved)], "outside": [*map(asdict, outside)]}, "changes.json")
    client.log_metric(run, "parameters_moved", len(moved))
    client.log_metric(run, "parameters_outside_trained_range", len(outside))
    client.set_tag(run, "left_trained_range", "yes" if outside else "no")
    notes = [f"Since version {champion.version}: {_some(moved)}"] if moved else []
    if outside:
        notes.append(f"The robot has left the ranges of version {trained.version}, so retrain: {_some(outside)}")
    return notes


def _some(found: list[changes.Change]) -> str:
    return listed((" ".join(change.message.split()).removesuffix(".") for change in found), 5) + "."
