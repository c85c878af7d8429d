"""All that the stages need to know about one robot, apart from the logs' content."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from simtrue.errors import InputError, InputsChanged, listed
from simtrue.files import digest_of, json_bytes, write_file
from simtrue.logs.read import find_logs
from simtrue.model.bundle import Bundle, load_bundle
from simtrue.model.plugins import Plugin, read_plugin
from simtrue.model.policy import PolicyFiles, read_policy
from simtrue.model.selection import Precedent
from simtrue.model.speed_loops import with_speed_loops
from simtrue.names import ParameterName
from simtrue.settings import Project, Robot

CHAMPIONS = "champions"
"""The project's folder for what each robot's champion chose."""


@dataclass(frozen=True)
class Job:
    name: str
    root: Path
    settings: Robot
    models: dict[str, Bundle]
    """By file name: the robot's own, and those that `conditions` name."""
    plugins: dict[str, Plugin]
    """By reference."""
    logs: dict[str, str]
    """The SHA-256 of each log's file, by the log's name."""
    unit: str = ""
    """The one unit of a fleet that is being worked on, if any."""
    precedent: Precedent | None = None
    """Under `auto`: the champion's choice, which a scheduled refit left in `precedent_file`."""
    written: Robot | None = None
    """The user's own settings, once `settings` holds what `auto` chose."""
    policy: PolicyFiles | None = None
    """Those that `settings.policy` names."""

    @property
    def bundle(self) -> Bundle:
        return self.models[self.settings.model]

    @property
    def editors(self) -> dict[str, Plugin]:
        """The plug-ins that edit the spec, by parameter."""
        return {name: self.plugins[reference] for name, reference in self.settings.plugins.parameters.items()}

    @property
    def results(self) -> Path:
        return self.root / "results" / self.name

    def simulated(self, bundle: Bundle) -> Bundle:
        """Lean, unless a plug-in may look for any part of it."""
        return bundle if self.editors else bundle.lean

    def with_encoders(self, sides: Mapping[str, str]) -> Job:
        """With these entries added to `rig.encoder`."""
        rig = self.settings.rig.model_copy(update={"encoder": {**self.settings.rig.encoder, **sides}})
        return replace(self, settings=self.settings.model_copy(update={"rig": rig}))

    def check_logs(self) -> None:
        """Make sure that the files are still those that were hashed."""
        current = log_digests(self.root, self.settings.logs)
        if current != self.logs:
            changed = sorted(name for name in current | self.logs if current.get(name) != self.logs.get(name))
            raise InputsChanged(
                f"The log {listed(changed)} changed during the run, so nothing was recorded. "
                "Run again once it is written."
            )


def load_job(project: Project, name: str, with_logs: bool = True) -> Job:
    """Read a robot's models, plug-ins and policy, and hash its logs. Without `with_logs`, these need not exist."""
    settings = project.robot(name)
    root = project.root
    return Job(
        name=name,
        root=root,
        settings=settings,
        models={file: load_model(root, settings, file) for file in _model_files(settings)},
        plugins={reference: read_plugin(root, reference) for reference in plugin_references(settings)},
        logs=log_digests(root, settings.logs) if with_logs else {},
        precedent=_read_precedent(root, name) if settings.chooses else None,
        policy=read_policy(root, settings.policy) if settings.policy else None,
    )


def load_model(root: Path, settings: Robot, file: str) -> Bundle:
    """With the motors that the settings speak of, where the file has none, and with their speed loops."""
    commanded = (name.removeprefix("ctrl.") for name in settings.signals if name.startswith("ctrl."))
    fitted = (name.element for name in map(ParameterName, settings.parameters) if name.kind == "actuator")
    bundle = load_bundle(root, file, driven={*commanded, *fitted, *settings.rig.pd, *settings.speed_loops})
    return with_speed_loops(bundle, settings.speed_loops)


def precedent_file(root: Path, robot: str) -> Path:
    """It is an input like any other, so that every way to run makes the same choice."""
    return root / CHAMPIONS / f"{robot}.json"


def write_precedent(root: Path, robot: str, precedent: Precedent) -> None:
    write_file(precedent_file(root, robot), json_bytes(asdict(precedent)))


def _read_precedent(root: Path, robot: str) -> Precedent | None:
    file = precedent_file(root, robot)
    try:
        return TypeAdapter(Precedent).validate_python(json.loads(file.read_bytes())) if file.exists() else None
    except (OSError, ValueError):
        raise InputError(
            f"{CHAMPIONS}/{file.name} is not as `simtrue serve` wrote it. Restore it, or remove it."
        ) from None


def _model_files(settings: Robot) -> list[str]:
    """Each once, with the robot's own first."""
    of_conditions = [condition.model for condition in settings.conditions.values() if condition.model]
    return list(dict.fromkeys([settings.model, *of_conditions]))


def plugin_references(settings: Robot) -> list[str]:
    plugins = settings.plugins
    references = [*plugins.parameters.values(), plugins.transform, plugins.controller]
    return [reference for reference in references if reference]


def log_digests(root: Path, logs: str) -> dict[str, str]:
    return {log: _log_digest(path) for log, path in find_logs(root, logs).items()}


def _log_digest(path: Path) -> str:
    try:
        return digest_of(path)
    except OSError as error:
        raise InputError(f"The log {path.name} cannot be opened: {error.strerror}. Restore it, or remove it.") from None
