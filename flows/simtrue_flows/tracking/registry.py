"""MLflow's model registry: a version per accepted fit, the alias `champion`, and what has changed since it.

Each new version is a challenger. It takes the alias if it predicts its held-out data no worse than the champion does.
"""

from __future__ import annotations

import math
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from simtrue.errors import InputError, listed
from simtrue.history import changes
from simtrue.history.challenger import holdout_error
from simtrue.job import Job, load_model
from simtrue.manifest import Manifest
from simtrue.model.bundle import Bundle
from simtrue.model.selection import Precedent
from simtrue.report import notice
from simtrue.settings import load_project
from simtrue.stages.pieces import Piece
from simtrue.stages.run import stored
from simtrue_flows.outages import one_line
from simtrue_flows.tracking import appearance, archive, runs, store

CHAMPION_ALIAS = "champion"
TRAINED_ALIAS = "trained"
"""The user may put it on the version that their policies come from. Otherwise the first version stands for it."""
NOTES_TAG = "simtrue.notes"
VERSION_TAG = "model_version"
"""It is written last, so a run that has it is done."""

_LEFT_RANGES = "The robot has left the ranges"
_MAX_NOTES_LENGTH = 7000
"""Below MLflow's limit for a tag's value."""
_CHECKS_OF_THE_FIT_DATA = ("converged", "enough_fit_data", "logs_match_model", "plausible_values", "nothing_missing")
_FITS_LOOKED_BACK = 20
_CHANGES_IN_A_NOTE = 5
"""Keeps a note to a few lines. `changes.json` has them all."""


@dataclass(frozen=True)
class _Fit:
    """A registered version, with its manifest."""

    version: int
    run_id: str
    manifest: Manifest


def register(client: MlflowClient, job: Job, result: Manifest, run_id: str) -> list[str]:
    """Return what the user should hear. Every step may be repeated, so a publish that was killed is simply redone."""
    tags = client.get_run(run_id).data.tags
    if VERSION_TAG in tags or not result.accepted:
        return list(tags.get(NOTES_TAG, "").splitlines())
    model = model_name(job.name)
    version = _ensure_version(client, model, run_id)
    aliases = _aliases(client, model)
    champion = aliases.get(CHAMPION_ALIAS)
    if champion is None or champion.run_id == run_id:
        wins = True
        notes = tags.get(NOTES_TAG, f"Version {version} is the champion.").splitlines()
    elif not _is_readable(client, champion):
        wins = False
        notes = [f"The champion's files are gone, so version {version} was not compared. Move the alias yourself."]
    else:
        challenger = _Fit(version, run_id, result)
        champion_fit = _load(client, champion)
        wins, decision = _challenge(client, job, challenger, champion_fit)
        trained_fit = _trained_fit(client, model, aliases) or champion_fit
        notes = [f"Version {version} {decision}", *_log_changes(client, challenger, champion_fit, trained_fit)]
    client.set_tag(run_id, NOTES_TAG, "\n".join(notes)[:_MAX_NOTES_LENGTH])
    client.set_tag(run_id, appearance.DESCRIPTION_TAG, appearance.tags(result, notes)[appearance.DESCRIPTION_TAG])
    if message := left_ranges(notes):
        report = (job.results / "report.html").read_text(encoding="utf-8")
        marked = notice.with_left_ranges(report, result["provenance"]["fingerprint"], message)
        client.log_text(run_id, marked, "report.html")
    if wins:
        client.set_registered_model_alias(model, CHAMPION_ALIAS, str(version))
    client.set_tag(run_id, VERSION_TAG, str(version))
    return notes


def left_ranges(notes: list[str]) -> str:
    """The note that says so; empty if the robot is inside the ranges that it was trained over."""
    return next((note for note in notes if note.startswith(_LEFT_RANGES)), "")


def champions_choice(client: MlflowClient, robot: str) -> Precedent | None:
    """The terms of the robot's latest fit that its own fit data finds sound. None if that had no `auto`.

    The champion's own would not do. It was picked on held-out data, which goes on to judge the fits that keep them.
    """
    for run in runs.fits_of_robot(client, robot, _FITS_LOOKED_BACK):
        if not runs.has_artifact(client, run.info.run_id, "manifest.json"):
            continue
        fit = runs.manifest_of(client, run.info.run_id)
        if all(check["passed"] for check in fit.verdict["checks"] if check["name"] in _CHECKS_OF_THE_FIT_DATA):
            return Precedent.of(fit)
    return None


def model_name(robot: str) -> str:
    """All experiments share one registry, whose names may hold neither a slash nor a colon."""
    experiment = store.experiment_name()
    if experiment == store.DEFAULT_EXPERIMENT:
        return robot
    prefix = experiment.replace("/", ".").replace(":", ".")
    return f"{prefix}.{robot}"


def _ensure_version(client: MlflowClient, model: str, run_id: str) -> int:
    """A publish that was killed may have left one."""
    try:
        client.create_registered_model(model)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    versions = client.search_model_versions(f"run_id = '{run_id}'")
    if versions:
        return int(versions[0].version)
    return int(client.create_model_version(model, f"runs:/{run_id}/model", run_id).version)


def _aliases(client: MlflowClient, model: str) -> dict[str, ModelVersion]:
    numbers = client.get_registered_model(model).aliases
    return {alias: client.get_model_version(model, number) for alias, number in numbers.items()}


def _is_readable(client: MlflowClient, version: ModelVersion) -> bool:
    """Whether its run still has the manifest and the inputs."""
    if not version.run_id:
        return False
    try:
        return all(runs.has_artifact(client, version.run_id, name) for name in ("manifest.json", archive.FOLDER))
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False


def _load(client: MlflowClient, version: ModelVersion) -> _Fit:
    return _Fit(int(version.version), version.run_id, runs.manifest_of(client, version.run_id))


def _trained_fit(client: MlflowClient, model: str, aliases: dict[str, ModelVersion]) -> _Fit | None:
    """The champion would not do as a default: it follows the robot, and so hides wear that comes in small steps."""
    versions = sorted(client.search_model_versions(f"name = {model!r}"), key=lambda version: int(version.version))
    if TRAINED_ALIAS in aliases:
        versions.insert(0, aliases[TRAINED_ALIAS])
    return next((_load(client, version) for version in versions if _is_readable(client, version)), None)


def _challenge(client: MlflowClient, job: Job, challenger: _Fit, champion: _Fit) -> tuple[bool, str]:
    """Whether the challenger wins, and the rest of a sentence about it that says why."""
    aligned = stored(job, "align")
    estimates = stored(job, "identify")

    def error_of(source: Bundle, fit: Manifest) -> float:
        return float(Piece("publish", holdout_error, job, (aligned, estimates, source, fit))())

    missing_plugins = champion.manifest["provenance"]["plugins"].keys() - job.plugins.keys()
    if missing_plugins:  # code from the store is never run
        names = listed(sorted(missing_plugins))
        return False, f"was not compared: the champion needs the plug-in {names}. Move the alias yourself."

    with tempfile.TemporaryDirectory() as scratch:
        inputs = runs.download(client, champion.run_id, archive.FOLDER, Path(scratch))
        try:
            champions_settings = load_project(inputs).robot(champion.manifest.robot)
            champions_error = error_of(
                load_model(inputs, champions_settings, champions_settings.model), champion.manifest
            )
        except InputError:
            champions_error = math.inf
    challengers_error = error_of(job.bundle, challenger.manifest)
    if math.isinf(champions_error):
        return True, f"is the champion: version {champion.version} cannot predict the new held-out data at all."

    key = "feedback_nrmse_champion" if challenger.manifest["evidence"]["feedback"] else "holdout_nrmse_champion"
    client.log_metric(challenger.run_id, key, champions_error)
    evidence = (
        f"on the new held-out data, its error is {challengers_error:.3%} "
        f"against {champions_error:.3%} for version {champion.version}."
    )
    if challengers_error <= champions_error:
        return True, f"is now the champion: {evidence}"
    return False, f"is not the champion: {evidence}"


def _log_changes(client: MlflowClient, challenger: _Fit, champion: _Fit, trained: _Fit) -> list[str]:
    """Record what has moved since the champion, and what has left the trained ranges. Return a note on each."""
    moved = changes.moved(challenger.manifest, champion.manifest)
    outside = changes.outside(challenger.manifest, trained.manifest)
    record = {
        "champion": champion.version,
        "trained": trained.version,
        "moved": [asdict(change) for change in moved],
        "outside": [asdict(change) for change in outside],
    }
    client.log_dict(challenger.run_id, record, "changes.json")
    client.log_metric(challenger.run_id, "parameters_moved", len(moved))
    client.log_metric(challenger.run_id, "parameters_outside_trained_range", len(outside))
    client.set_tag(challenger.run_id, "left_trained_range", "yes" if outside else "no")
    notes = []
    if moved:
        notes.append(f"Since version {champion.version}: {_sentence(moved)}")
    if outside:
        afterwards = f"Then put the alias {TRAINED_ALIAS} on the version that you trained on."
        notes.append(f"{_LEFT_RANGES} of version {trained.version}, so retrain: {_sentence(outside)} {afterwards}")
    return notes


def _sentence(changed: list[changes.Change]) -> str:
    clauses = [one_line(change.message).removesuffix(".") for change in changed]
    return listed(clauses, _CHANGES_IN_A_NOTE) + "."
