"""Users' own code, for what the catalogue lacks."""

from __future__ import annotations

import hashlib
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simtrue.arrays import Array, Values
from simtrue.errors import InputError, raised, suggest


@dataclass
class Step:
    """What a controller gets, once per physics step. Every array has one row per simulation."""

    dt: float
    qpos: Array
    qvel: Array
    ctrl: Array
    """Holds the logged commands. Overwrite it."""
    qfrc_applied: Array
    """Extra force on each degree of freedom; 0 unless it is set."""
    inputs: Values
    """The `input.*` channels at this step, by their full names."""
    parameters: Values
    memory: dict[str, Any] = field(default_factory=dict)
    """The controller's own; empty at the start of each window."""


@dataclass(frozen=True)
class Plugin:
    """A function with the text of its file, so that it travels with the job and is hashed with it."""

    reference: str
    code: str

    def load(self) -> Callable[..., Any]:
        file, _, name = self.reference.rpartition(":")
        key = "simtrue_plugin_" + hashlib.sha256(self.code.encode()).hexdigest()[:16]
        if key not in sys.modules:
            sys.modules[key] = module = types.ModuleType(key)
            try:
                exec(compile(self.code, file, "exec"), module.__dict__)
            except Exception as error:
                del sys.modules[key]
                raise self._failure(error) from None
        functions = {n: value for n, value in vars(sys.modules[key]).items() if callable(value)}
        if name not in functions:
            raise InputError(f"{file} has no function '{name}'. {suggest(name, functions)}")

        def guarded(*arguments: Any) -> Any:
            try:
                return functions[name](*arguments)
            except Exception as error:
                raise self._failure(error) from None

        return guarded

    def _failure(self, error: Exception) -> InputError:
        file = self.reference.rpartition(":")[0]
        return raised(error, f"the plug-in {self.reference}", file, file)


def read_plugin(root: Path, reference: str) -> Plugin:
    file, colon, _ = reference.rpartition(":")
    if not colon or not (root / file).is_file():
        raise InputError(
            f"params.yaml, plugins: '{reference}' names no file. Write file.py:function, relative to params.yaml."
        )
    return Plugin(reference, (root / file).read_text(encoding="utf-8-sig", errors="replace"))
