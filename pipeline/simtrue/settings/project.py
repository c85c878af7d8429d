"""A project and its robots' settings, with errors that name the line."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simtrue.errors import InputError, suggest
from simtrue.settings.document import FILE, parse, place, plain
from simtrue.settings.schema import Robot
from simtrue.settings.section import UnknownKey

_ROBOT_NAME = re.compile(r"\w[\w-]*")
_SHOWN_VALUE = 60
"""Characters of a wrong value that a message quotes."""


@dataclass(frozen=True)
class Project:
    """A folder with a `params.yaml`. Robots are validated one by one, so that a mistake in one stops no other."""

    root: Path
    document: Any

    @property
    def names(self) -> list[str]:
        return [str(name) for name in self.document["robots"]]

    def select(self, names: Sequence[str]) -> list[str]:
        """The named robots, or all when none is named."""
        for name in names:
            self._require_robot(name)
        return list(dict.fromkeys(names)) or self.names

    def robot(self, name: str, without: Sequence[str] = ()) -> Robot:
        """The sections in `without` are not read, and keep their defaults."""
        self._require_robot(name)
        keys = ("robots", name)
        if not _ROBOT_NAME.fullmatch(name):
            raise InputError(
                f"{place(self.document, keys)}: a robot's name becomes a folder and a DVC stage, "
                "so it may hold only letters, digits, _ and -. Rename it."
            )
        entry = next(entry for key, entry in self.document["robots"].items() if str(key) == name)
        try:
            settings = plain(entry)
            if isinstance(settings, dict):
                settings = {key: value for key, value in settings.items() if key not in without}
            return Robot.model_validate(settings)
        except RecursionError:
            raise InputError(f"{place(self.document, keys)}: an alias holds itself. Write it out.") from None
        except ValidationError as error:
            raise self._invalid(name, error.errors()[0]) from None

    def _require_robot(self, name: str) -> None:
        if name not in self.names:
            raise InputError(f"{FILE} has no robot '{name}'. {suggest(name, self.names)}")

    def _invalid(self, robot: str, error: Mapping[str, Any]) -> InputError:
        keys = ("robots", robot, *error["loc"])
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, UnknownKey):
            return InputError(f"{place(self.document, keys, line_of=(*keys, cause.key))}: {cause}")
        return InputError(f"{place(self.document, keys)}: {explain(error)}")


def load_project(folder: str | PathLike[str]) -> Project:
    """`folder` may also be the `params.yaml` itself."""
    root = Path(folder).resolve()
    if root.name == FILE:
        root = root.parent
    path = root / FILE
    if not path.is_file():
        raise InputError(f"There is no {FILE} in {root}. Change to the project's folder, or run `simtrue init`.")
    document = parse(path)
    _require_only_robots(document)
    return Project(root, document)


def _require_only_robots(document: Any) -> None:
    if not isinstance(document, dict) or not document:
        raise InputError(f"{FILE} must start with 'robots:' and hold one entry per robot.")
    for key in document:
        if key != "robots":
            raise InputError(f"{place(document, [key])}: unknown key '{key}'. {suggest(str(key), ['robots'])}")
    if not isinstance(document["robots"], dict) or not document["robots"]:
        raise InputError(f"{FILE}: 'robots' holds no robot. Add one, with its model, logs and parameters.")


def explain(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors, in the words of someone who writes YAML."""
    kind = error["type"]
    given = repr(error["input"])[:_SHOWN_VALUE]
    if kind == "missing":
        return "this is required. Add it."
    if kind == "value_error":  # raised by the schema's own checks
        message = str(error["ctx"]["error"])
        return message if message.endswith(("?", ".")) else message + "."
    if kind in ("model_type", "dict_type"):
        is_parameter_entry = error["loc"][-2:-1] == ("parameters",)
        example = " For a known value, write {fixed: 0.5}." if is_parameter_entry else ""
        return f"must be a mapping of keys to values, not {given}.{example}"
    if kind == "tuple_type":
        return f"must be a list, such as [0, 1], not {given}."
    message = error["msg"].replace("Input", "this").replace("Tuple", "the list")
    return f"{message}; found {given}."
