"""`dvc.yaml`, written from the table of stages."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from simtrue.errors import InputError
from simtrue.files import digest_of, write_file
from simtrue.stages.table import STAGES, Stage, before
from simtrue_flows.outages import one_line

FILE = "dvc.yaml"
LOCK_FILE = "dvc.lock"
BEFORE_PUBLISH = ("inputs", *STAGES)
NAMES = (*BEFORE_PUBLISH, "publish")
PUBLISH_INPUTS = "work/inputs/publish.json"
"""Identifies the MLflow store, so that another store makes `publish` stale."""
RECEIPT = "work/published.json"
"""Says which run was published. It is neither cached nor committed, so a clone publishes to its own store."""

_COMMAND = "simtrue stage"
_HEADER = """\
# The stages from `inputs` to `publish` are written by `simtrue init`; stages of your own may stand beside them.
# `inputs` always runs. It hashes what DVC cannot see (includes, meshes, the installed code) and gives each later
# stage only its own settings, so that a stage reruns only when something that it reads has changed.
"""
_METRICS = "metrics.json"
_MODEL = "model"
_PLOTS = {
    "plots/cost.csv": {"x": "iteration", "y": "nrmse"},
    "plots/horizon.csv": {"x": "seconds", "y": "rms", "template": "scatter"},
}
UNCACHED_RESULTS = (_METRICS, *_PLOTS)
"""Git holds these, and DVC the rest."""
_LINE_WIDTH = 200
"""Wide, so that the lines of the user's own stages are not folded."""


def target(stage: str, robot: str) -> str:
    """DVC's name for one robot's stage."""
    return f"{stage}@{robot}"


def stages() -> dict[str, Any]:
    """simtrue's entries under `stages`, each repeated for every robot."""
    bodies = {"inputs": _inputs_body()}
    for name, stage in STAGES.items():
        bodies[name] = _computing_body(stage)
    bodies["manifest"]["metrics"] = [_not_cached(_METRICS)]
    bodies["manifest"]["plots"] = [_not_cached(path, **axes) for path, axes in _PLOTS.items()]
    bodies["publish"] = {
        "deps": [_in_results(PUBLISH_INPUTS), _in_results("manifest.json")],
        "outs": [_not_cached(RECEIPT)],
    }
    return {name: _for_each_robot(name, body) for name, body in bodies.items()}


def _inputs_body() -> dict[str, Any]:
    files = [stage.inputs_file for stage in STAGES.values()] + [PUBLISH_INPUTS]
    return {"always_changed": True, "deps": ["${item.logs}"], "outs": [_in_results(file) for file in files]}


def _computing_body(stage: Stage) -> dict[str, Any]:
    read = [stage.inputs_file] + [earlier.outputs[0] for earlier in before(stage.name)]
    cached = [path for path in stage.outputs if path not in UNCACHED_RESULTS]
    return {"deps": [_in_results(path) for path in read], "outs": [_cached(path) for path in cached]}


def _cached(path: str) -> str | dict[str, Any]:
    """DVC deletes an output before it runs the stage, unless it persists. Users keep files of their own in `model/`."""
    return {_in_results(path): {"persist": True}} if path == _MODEL else _in_results(path)


def _for_each_robot(name: str, body: dict[str, Any]) -> dict[str, Any]:
    return {"foreach": "${robots}", "do": {"cmd": f"{_COMMAND} {name} ${{key}}", **body}}


def _in_results(path: str) -> str:
    return "results/${key}/" + path


def _not_cached(path: str, **options: str) -> dict[str, Any]:
    return {_in_results(path): {"cache": False, **options}}


def write(root: Path) -> None:
    """Create the file, or bring simtrue's stages in it up to date and keep the rest."""
    path = root / FILE
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = _LINE_WIDTH
    try:
        document = yaml.load(path) if path.exists() else None
        document = document or {}
        present = document.setdefault("stages", {})
        _check_names_are_free(present)
    except (YAMLError, AttributeError) as error:
        raise InputError(f"{FILE} cannot be read: {one_line(error)}. Correct it, or remove it.") from None

    outdated = {name: stage for name, stage in stages().items() if present.get(name) != stage}
    if not outdated:
        return
    present.update(outdated)
    text = io.StringIO()
    if not path.exists():
        text.write(_HEADER)
    yaml.dump(document, text)
    write_file(path.resolve(), text.getvalue().encode())


def _check_names_are_free(present: dict[str, Any]) -> None:
    for name, stage in present.items():
        if name in NAMES:
            command = str(stage.get("do", {}).get("cmd", ""))
            if not command.startswith(_COMMAND):
                raise InputError(f"{FILE} has a stage of its own named '{name}', which simtrue needs. Rename it.")


def deletes_model_folder(root: Path) -> bool:
    """Whether `dvc repro` would, as the project's `dvc.yaml` stands."""
    try:
        return _in_results(_MODEL) in YAML(typ="safe").load(root / FILE)["stages"]["manifest"]["do"]["outs"]
    except (OSError, KeyError, TypeError, YAMLError):
        return False


def logs_digest(root: Path, robot: str) -> str | None:
    """DVC's hash of the robot's logs, as `dvc.lock` records it."""
    try:
        locked_stages = YAML(typ="safe").load(root / LOCK_FILE)["stages"]
        return str(locked_stages[target("inputs", robot)]["deps"][0]["md5"])
    except (OSError, KeyError, TypeError, YAMLError):
        return None


def fitted_logs_digest(root: Path, robot: str) -> str | None:
    """DVC's hash of the logs behind the manifest that is here, if `dvc.lock` leads from the one to the other.

    It does not after `simtrue fit`, which records nothing, or after a run that failed once `inputs` was recorded.
    """
    manifest = f"results/{robot}/manifest.json"
    link = f"results/{robot}/{STAGES['manifest'].inputs_file}"
    try:
        locked_stages = YAML(typ="safe").load(root / LOCK_FILE)["stages"]
        first, last = (locked_stages[target(stage, robot)] for stage in ("inputs", "manifest"))
        is_this_manifest = _md5s(last["outs"])[manifest] == digest_of(root / manifest, "md5")
        is_one_run = _md5s(first["outs"])[link] == _md5s(last["deps"])[link]
        return str(first["deps"][0]["md5"]) if is_this_manifest and is_one_run else None
    except (OSError, KeyError, TypeError, YAMLError):
        return None


def _md5s(entries: list[dict[str, Any]]) -> dict[str, str]:
    return {entry["path"]: entry["md5"] for entry in entries}
