"""Whether results still belong to their project: the manifest's provenance against the files as they are now.

Only what can change a fit counts. Versions do not, so that an upgrade leaves every result usable.
"""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simtrue import mujoco_warnings
from simtrue.errors import InputError, listed
from simtrue.files import digest
from simtrue.job import Job, load_model, log_digests, plugin_references
from simtrue.logs.read import has_logs
from simtrue.manifest import Manifest
from simtrue.model.bundle import SOURCE_FILE, Bundle, load_bundle
from simtrue.model.plugins import read_plugin
from simtrue.model.policy import read_policy
from simtrue.settings import FILE, Project, Robot, load_project

_NO_PART_OF_A_FIT = ("excite", "report", "metadata")
_PLACES = ("model", "logs")
"""These settings only say where files are. The files' content is compared instead, so moving them changes nothing."""
_KEY_DEPTH = 2
"""A changed setting is named down to its entry, as in `parameters.joint.*.damping`."""


@dataclass
class Differences:
    """Each is a phrase for a message."""

    changes: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    """The model, plug-in and policy files that are not on this machine."""
    absent_logs: list[str] = field(default_factory=list)
    """By name. Whether they were removed, or just not pulled, is for the caller to tell."""
    logs: str = ""
    """Where the logs belong."""
    has_logs: bool = True
    """Whether any is there."""


def differences(project: Project, robot: str, fit: Manifest) -> Differences:
    """Bad input raises nothing here: what was good enough to be fitted, and no longer is, has changed."""
    try:
        settings = project.robot(robot, without=_NO_PART_OF_A_FIT)
    except InputError as error:
        return Differences([f"the settings are no longer valid ({_clause(error)})"])
    found = Differences(logs=settings.logs)
    origin = fit["provenance"]
    if keys := list(_differing_keys(_recorded(origin["settings"]), _decisive(settings))):
        found.changes.append(f"{FILE} changed in {listed(keys)}")
    _compare_models(project.root, robot, settings, origin, found)
    _compare_plugins(project.root, settings, origin, found)
    _compare_policy(project.root, settings, origin, found)
    _compare_logs(project.root, settings, origin, found)
    return found


def refuse_if_out_of_date(results: Path, fit: Manifest) -> None:
    """Results are compared only where they lie in `results/<robot>` of a project that has this robot."""
    results = results.resolve()
    if results.parts[-2:] != ("results", fit.robot):
        return
    try:
        project = load_project(results.parents[1])
    except InputError:  # they were copied to a folder with no params.yaml, or with another program's
        return
    if fit.robot not in project.names:
        return

    found = differences(project, fit.robot, fit)
    may_await_a_pull = not found.has_logs or (project.root / f"{Path(found.logs)}.dvc").exists()
    if found.absent_logs and not may_await_a_pull:
        found.changes.append(f"{the_logs(found.absent_logs)} went missing")
    if found.changes:
        raise InputError(
            f"{results} is out of date: since the fit, {'; '.join(found.changes)}. "
            f"Run `simtrue fit {fit.robot}`. To use the results as they are, pass stale=True."
        )


def job_as_fitted(root: Path, robot: str, fit: Manifest) -> Job:
    """With the settings and the model that the results hold, and no logs. Plug-ins are the project's, as they are."""
    try:
        settings = Robot.model_validate(fit["provenance"]["settings"])
    except ValidationError:
        raise InputError(
            f"results/{robot} was made with settings that this simtrue lacks. Upgrade it, or run `simtrue fit {robot}`."
        ) from None
    models = {settings.model: _fitted_model(root, robot, settings.model)}
    plugins = {reference: read_plugin(root, reference) for reference in plugin_references(settings)}
    return Job(robot, root, settings, models, plugins, logs={})


def _decisive(settings: Robot) -> dict[str, Any]:
    """The settings that can change a fit, without those at their defaults."""
    left_out = {*_NO_PART_OF_A_FIT, *_PLACES}
    decisive = settings.model_dump(mode="json", exclude_defaults=True, by_alias=True, exclude=left_out)
    for entry in decisive.get("parameters", {}).values():
        entry.pop("reason", None)  # it is only copied to the manifest
    return decisive


def _recorded(settings: dict[str, Any]) -> dict[str, Any]:
    """A manifest's settings, written as this release writes them, if it knows them all."""
    try:
        return _decisive(Robot.model_validate(settings))
    except ValidationError:
        return {key: value for key, value in settings.items() if key not in (*_NO_PART_OF_A_FIT, *_PLACES)}


def _differing_keys(then: dict[str, Any], now: dict[str, Any], depth: int = _KEY_DEPTH) -> Iterator[str]:
    for key in sorted(then | now):
        if then.get(key) == now.get(key):
            continue
        old, new = then.get(key, {}), now.get(key, {})
        if depth > 1 and isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key}.{inner}" for inner in _differing_keys(old, new, depth - 1))
        else:
            yield key


def _compare_models(root: Path, robot: str, settings: Robot, origin: dict[str, Any], found: Differences) -> None:
    """A model that a condition has gained or lost shows in the settings."""
    recorded = origin["models"]
    of_conditions = [condition.model for condition in settings.conditions.values() if condition.model in recorded]
    digests = {file: recorded[file] for file in of_conditions if file}
    digests[settings.model] = recorded.get(origin["settings"].get("model", settings.model))
    for file, fitted_digest in digests.items():
        if file in recorded and not (root / file).exists():
            found.not_compared.append(file)
            continue
        try:
            forms = [load_model(root, settings, file)]
        except InputError as error:
            found.changes.append(f"the model no longer loads ({_clause(error)})")
            continue
        if forms[0].digest() != fitted_digest and not forms[0].repairs:
            forms.append(load_bundle(root, file, mended=False))
        is_same = any(bundle.digest() == fitted_digest for bundle in forms)
        if not is_same and not (file == settings.model and any(_is_fitted_model(root, robot, each) for each in forms)):
            found.changes.append(f"the model {file} changed")


def _is_fitted_model(root: Path, robot: str, bundle: Bundle) -> bool:
    """A digest also changes with a comment, and with how a release of MuJoCo writes XML. So write both anew."""
    try:
        fitted = _fitted_model(root, robot, bundle.origin)
    except InputError:
        return False
    return fitted.assets == bundle.assets and _canonical_xml(fitted) == _canonical_xml(bundle)


@mujoco_warnings.silenced()
def _canonical_xml(bundle: Bundle) -> str:
    spec = bundle.spec()
    spec.compile()
    return ET.canonicalize(spec.to_xml(), strip_text=True)


def _fitted_model(root: Path, robot: str, origin: str) -> Bundle:
    """The copy that the results keep, to the byte."""
    folder = root / "results" / robot / "model"
    assets = load_bundle(folder, SOURCE_FILE).assets
    return Bundle(origin, (folder / SOURCE_FILE).read_bytes().decode(), assets)


def _compare_plugins(root: Path, settings: Robot, origin: dict[str, Any], found: Differences) -> None:
    """A plug-in that was added or removed shows in the settings."""
    recorded = origin["plugins"]
    for reference in dict.fromkeys(plugin_references(settings)):
        if reference not in recorded:
            continue
        try:
            code = read_plugin(root, reference).code
        except InputError:
            found.not_compared.append(reference)
            continue
        if digest(code) != recorded[reference]:
            found.changes.append(f"the plug-in {reference} changed")


def _compare_policy(root: Path, settings: Robot, origin: dict[str, Any], found: Differences) -> None:
    """The verdict rests on it. One that was added, removed or renamed shows in the settings."""
    if not settings.policy or settings.policy != origin["settings"].get("policy"):
        return
    current = read_policy(root, settings.policy).digests()
    for file, fitted_digest in origin.get("policy", {}).items():
        if file not in current:
            found.not_compared.append(file)
        elif current[file] != fitted_digest:
            found.changes.append(f"the policy's {file} changed")


def _compare_logs(root: Path, settings: Robot, origin: dict[str, Any], found: Differences) -> None:
    recorded = origin["logs"]
    found.has_logs = has_logs(root, settings.logs)
    if not found.has_logs:
        if settings.logs == origin["settings"].get("logs"):
            found.absent_logs = list(recorded)
        else:
            found.changes.append(f"{FILE} names other logs, {settings.logs}")
        return
    try:
        current = log_digests(root, settings.logs)
    except InputError as error:
        found.changes.append(f"the logs can no longer be read ({_clause(error)})")
        return
    if changed := [name for name in current if name in recorded and current[name] != recorded[name]]:
        found.changes.append(f"{the_logs(changed)} changed")
    if added := [name for name in current if name not in recorded]:
        found.changes.append(f"{the_logs(added)} came in")
    found.absent_logs = [name for name in recorded if name not in current]


def the_logs(names: list[str]) -> str:
    return f"the log{'s' if len(names) > 1 else ''} {listed(names)}"


def _clause(error: InputError) -> str:
    return str(error).removesuffix(".")
