"""`dvc.yaml`, written from the table of stages."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from simtrue.errors import InputError
from simtrue.files import write_file
from simtrue.stages.table import STAGES, before

FILE = "dvc.yaml"
PUBLISH_INPUTS, RECEIPT = "work/inputs/publish.json", "work/published.json"
NAMES = ("inputs", *STAGES, "publish")
_HEADER = """\
# The stages from `inputs` to `publish` are written by `simtrue init`; stages of your own may stand beside them.
# `inputs` always runs. It hashes what DVC cannot see (includes, meshes, the installed code) and gives each later
# stage only its own settings, so that a stage reruns only when something that it reads has changed.
"""
_PLOTS = {
    "plots/cost.csv": {"x": "iteration", "y": "nrmse"},
    "plots/horizon.csv": {"x": "seconds", "y": "rms", "template": "scatter"},
}


def _own(path: str) -> str:
    return "results/${key}/" + path


def stages() -> dict[str, Any]:
    inputs = [_own(stage.inputs_file) for stage in STAGES.values()] + [_own(PUBLISH_INPUTS)]
    found: dict[str, dict[str, Any]] = {"inputs": {"always_changed": True, "deps": ["${item.logs}"], "outs": inputs}}
    for name, stage in STAGES.items():
        found[name] = {
            "deps": [_own(stage.inputs_file), *(_own(earlier.outputs[0]) for earlier in before(name))],
            "outs": [_own(path) for path in stage.outputs if path != "metrics.json" and path not in _PLOTS],
        }
    found["manifest"]["metrics"] = [{_own("metrics.json"): {"cache": False}}]
    found["manifest"]["plots"] = [{_own(path): {"cache": False, **axes}} for path, axes in _PLOTS.items()]
    # The receipt is neither cached nor committed, so a clone publishes to its own store.
    found["publish"] = {
        "deps": [_own(PUBLISH_INPUTS), _own("manifest.json")],
        "outs": [{_own(RECEIPT): {"cache": False}}],
    }
    return {
        name: {"foreach": "${robots}", "do": {"cmd": f"simtrue stage {name} ${{key}}", **body}}
        for name, body in found.items()
    }


def write(root: Path) -> None:
    """Create the file, or bring our stages in it up to date and keep the rest."""
    path, yaml, ours = root / FILE, YAML(), stages()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 200
    try:
        document = (yaml.load(path) if path.exists() else None) or {}
        present = document.setdefault("stages", {})
        for name, stage in present.items():
            if name in ours and not str(stage.get("do", {}).get("cmd", "")).startswith("simtrue stage"):
                raise InputError(f"{FILE} has a stage of its own named '{name}', which simtrue needs. Rename it.")
    except (YAMLError, AttributeError) as error:
        raise InputError(f"{FILE} cannot be read: {' '.join(str(error).split())}. Correct it, or remove it.") from None
    if stale := {name: stage for name, stage in ours.items() if present.get(name) != stage}:
        present.update(stale)
        text = io.StringIO()
        yaml.dump(document, text)
        write_file(path, (("" if path.exists() else _HEADER) + text.getvalue()).encode())


def logs_digest(root: Path, robot: str) -> str | None:
    """DVC's hash of the robot's logs, as `dvc.lock` records it."""
    try:
        return str(YAML(typ="safe").load(root / "dvc.lock")["stages"][f"inputs@{robot}"]["deps"][0]["md5"])
    except (OSError, KeyError, TypeError, YAMLError):
        return None
