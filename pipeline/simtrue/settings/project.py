"""Reading `params.yaml`, with errors that name the line."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from simtrue.errors import InputError, suggest
from simtrue.settings.schema import Robot, UnknownKey

FILE = "params.yaml"
MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
"""After aliases are expanded."""

_CURES = {
    "no-break": "Type a plain space in its place.",
    "duplicate key": "Keep one of the two.",
    "\\t": "Indent with spaces, not tabs.",
    "alias": 'Put quotes around a pattern that starts with *, as in "*".',
}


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
            if name not in self.names:
                raise InputError(f"{FILE} has no robot '{name}'. {suggest(name, self.names)}")
        return list(dict.fromkeys(names)) or self.names

    def robot(self, name: str) -> Robot:
        self.select([name])
        if not re.fullmatch(r"\w[\w-]*", name):
            raise InputError(
                f"{self._place(('robots', name))}: a robot's name becomes a folder and a DVC stage, "
                "so it may hold only letters, digits, _ and -. Rename it."
            )
        entry = next(entry for key, entry in self.document["robots"].items() if str(key) == name)
        try:
            return Robot.model_validate(_plain(entry, [MAX_VALUES]))
        except RecursionError:
            raise InputError(f"{self._place(('robots', name))}: an alias holds itself. Write it out.") from None
        except ValidationError as error:
            first = error.errors()[0]
            path, cause = ("robots", name, *first["loc"]), first.get("ctx", {}).get("error")
            if isinstance(cause, UnknownKey):
                raise InputError(f"{self._place((*path, cause.key), shown=path)}: {cause}") from None
            raise InputError(f"{self._place(path)}: {_explain(first)}") from None

    def _place(self, path: Sequence[Any], shown: Sequence[Any] | None = None) -> str:
        node, line = self.document, 0
        for part in path:
            keys = [key for key in node if str(key) == str(part)] if isinstance(node, dict) else []
            if keys:
                line = (node.lc.data or {}).get(keys[0], [line])[0]
                node = node[keys[0]]
        return f"{FILE}, line {line + 1}, {'.'.join(map(str, shown or path))}"


def load_project(folder: str | PathLike[str]) -> Project:
    root = Path(folder).resolve()
    root = root.parent if root.name == FILE else root
    path = root / FILE
    if not path.is_file():
        raise InputError(f"There is no {FILE} in {root}. Change to the project's folder, or run `simtrue init`.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{FILE} is larger than {MAX_BYTES:,} bytes. Use patterns to shorten it.")
    try:
        document = YAML().load(path.read_bytes())
    except MarkedYAMLError as error:
        mark, problem = error.problem_mark, " ".join(f"{error.context or ''} {error.problem}".split())
        mark = error.context_mark if "simple key" in problem else mark
        line = _line(path, mark.line if mark else 0)
        problem += " in an alias" * bool(re.search(r"(^|[\s\[{,])\*", line) and "alias" not in problem)
        problem += ", and the line has a no-break space" * ("\xa0" in line + _line(path, mark.line - 1 if mark else 0))
        cure = next((cure for sign, cure in _CURES.items() if sign in problem), "Check the indents and brackets.")
        raise InputError(f"{FILE}, line {mark.line + 1 if mark else 1}: {problem[:200]}. {cure}") from None
    except (YAMLError, ValueError, OSError, RecursionError) as error:
        raise InputError(f"{FILE} cannot be read: {' '.join(str(error).split())}. Save it as UTF-8 text.") from None
    if not isinstance(document, dict) or not document:
        raise InputError(f"{FILE} must start with 'robots:' and hold one entry per robot.")
    project = Project(root, document)
    for key in document:
        if key != "robots":
            raise InputError(f"{project._place((key,))}: unknown key '{key}'. {suggest(str(key), ['robots'])}")
    if not isinstance(document["robots"], dict) or not document["robots"]:
        raise InputError(f"{FILE}: 'robots' holds no robot. Add one, with its model, logs and parameters.")
    return project


def _line(path: Path, number: int) -> str:
    return "".join(path.read_text(encoding="utf-8", errors="replace").splitlines()[number : number + 1]).partition("#")[
        0
    ]


def _plain(node: Any, budget: list[int]) -> Any:
    """Built-in types in place of the parser's, with keys sorted so that their order never matters."""
    budget[0] -= 1
    if budget[0] < 0:
        raise InputError(f"{FILE} expands to more than {MAX_VALUES:,} values. Use fewer aliases.")
    if isinstance(node, dict):
        return {str(key): _plain(node[key], budget) for key in sorted(node, key=str)}
    if isinstance(node, list):
        return [_plain(item, budget) for item in node]
    if isinstance(node, datetime.date):
        return node.isoformat()
    if isinstance(node, bool | ScalarBoolean):
        return bool(node)
    return next((kind(node) for kind in (int, float, str) if isinstance(node, kind)), node)


def _explain(error: Mapping[str, Any]) -> str:
    kind, given = error["type"], repr(error["input"])[:60]
    if kind == "missing":
        return "this is required. Add it."
    if kind == "value_error":
        message = str(error["ctx"]["error"])
        return message if message.endswith(("?", ".")) else message + "."
    if kind in ("model_type", "dict_type"):
        example = " For a known value, write {fixed: 0.5}." if "parameters" in error["loc"][-2:-1] else ""
        return f"must be a mapping of keys to values, not {given}.{example}"
    if kind == "tuple_type":
        return f"must be a list, such as [0, 1], not {given}."
    return f"{error['msg'].replace('Input', 'this').replace('Tuple', 'the list')}; found {given}."
