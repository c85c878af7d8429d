"""Copying our own functions and classes into a module that runs without simtrue.

What is copied may use NumPy, the standard library, and other definitions of ours, which are then copied too. It must
import those by name, as in `from simtrue.inertia import MOMENTS`, and quote the annotations that refer to each other.
"""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from simtrue.sim.effects.base import Effect

_ALLOWED = {*sys.stdlib_module_names, "numpy"}
_LINE_LENGTH = 120


@dataclass(frozen=True)
class _Import:
    module: str
    name: str | None
    """None for `import module`."""
    statement: str


@dataclass(frozen=True)
class _Definition:
    text: str
    uses: tuple[str, ...]


class Literals:
    """Writes our tables as Python, and notes the definitions that this needs."""

    def __init__(self) -> None:
        self.needs: list[Callable[..., Any]] = []

    def of(self, value: Any, indent: str = "") -> str:
        if isinstance(value, Effect):
            return f"{self._name(type(value))}()"
        if inspect.isfunction(value):
            return self._name(value)
        inner = indent + "    "
        if hasattr(value, "_fields"):
            fields = [f"{field}={self.of(item, inner)}" for field, item in value._asdict().items()]
            return _bracketed(f"{self._name(type(value))}(", fields, ")", indent)
        if isinstance(value, dict):
            return _bracketed("{", [f"{self.of(k)}: {self.of(item, inner)}" for k, item in value.items()], "}", indent)
        if isinstance(value, list):
            return _bracketed("[", [self.of(item, inner) for item in value], "]", indent)
        if isinstance(value, tuple):
            return _bracketed("(", [self.of(item, inner) for item in value], ")", indent, one_per_line=len(value) == 1)
        if isinstance(value, str) and "\n" in value:
            lines = "".join(f"{inner}{line!r}\n" for line in value.splitlines(keepends=True))
            return f"(\n{lines}{indent})"
        return repr(value.item() if isinstance(value, np.generic) else value)

    def _name(self, definition: Callable[..., Any]) -> str:
        self.needs.append(definition)
        return definition.__name__


def _bracketed(opening: str, items: list[str], closing: str, indent: str, one_per_line: bool = False) -> str:
    joined = ", ".join(items)
    if len(indent + joined) < _LINE_LENGTH and not one_per_line:
        return f"{opening}{joined}{closing}"
    return "".join([f"{opening}\n", *(f"{indent}    {item},\n" for item in items), indent + closing])


def source_of(objects: Iterable[Callable[..., Any]], also_allowed: Container[str] = ()) -> str:
    """Python that defines the objects: the imports, and then each definition after those that it uses."""
    imports: set[str] = set()
    texts: list[str] = []
    home_of: dict[str, str] = {}

    def copy(module: str, name: str) -> None:
        meaning = _top_level(module).get(name)
        if isinstance(meaning, _Import):
            package = meaning.module.partition(".")[0]
            if package in _ALLOWED or package in also_allowed:
                imports.add(meaning.statement)
            elif package == "simtrue" and meaning.name == name and name in _top_level(meaning.module):
                copy(meaning.module, name)
            else:
                raise TypeError(f"{module} is copied into exports, which cannot run `{meaning.statement}`")
        elif meaning is not None and home_of.get(name) != module:
            if name in home_of:
                raise TypeError(f"{module} and {home_of[name]} are copied into exports, and both define {name}")
            home_of[name] = module
            for used in meaning.uses:
                copy(module, used)
            texts.append(meaning.text)

    for thing in objects:
        copy(thing.__module__, thing.__name__)
    return "\n\n\n".join(["\n".join(sorted(imports)), *texts]).strip()


def refuse_clashes(code: str) -> None:
    """A copy shares its module with a template. A name with two meanings would silently lose the first."""
    meanings: dict[str, _Import | _Definition] = {}
    for name, meaning in _bindings(code):
        if meanings.setdefault(name, meaning) != meaning:
            raise TypeError(f"An export's template and the source that is copied into it both define {name}")


@functools.cache
def _top_level(module: str) -> dict[str, _Import | _Definition]:
    return dict(_bindings(inspect.getsource(importlib.import_module(module))))


def _bindings(text: str) -> Iterator[tuple[str, _Import | _Definition]]:
    """Each name at the top level of a module, with what it stands for."""
    lines = text.split("\n")
    for node in ast.parse(text).body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.asname or alias.name, _Import(alias.name, None, f"import {ast.unparse(alias)}")
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                statement = f"from {node.module} import {ast.unparse(alias)}"
                yield alias.asname or alias.name, _Import(node.module or "", alias.name, statement)
        elif name := _defined_by(node):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            uses = dict.fromkeys(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
            yield name, _Definition("\n".join(lines[first - 1 : node.end_lineno]), tuple(uses))


def _defined_by(node: ast.stmt) -> str | None:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None
