"""Users' own code, for what the catalogue lacks."""

from __future__ import annotations

import hashlib
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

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
class Transform:
    """A user's plug-in between the simulated signals and the logged ones."""

    name: str
    function: Callable[..., Any]

    def apply(self, channels: Sequence[str], series: Array, values: Values, dt: float) -> Array:
        """`series` is (simulation, step, channel)."""
        by_name = {name: series[..., column] for column, name in enumerate(channels)}
        changed = self.function(by_name, values, dt) or {}
        series = series.copy()
        for name, array in changed.items():
            if name not in channels or np.shape(array) != series.shape[:2]:
                raise InputError(
                    f"The plug-in {self.name} returned '{name}' with the shape {np.shape(array)}. "
                    "Return logged channels only, each in the shape that it came in."
                )
            series[..., channels.index(name)] = array
        return series


@dataclass(frozen=True)
class Plugin:
    """A function with the text of its file, so that it travels with the job and is hashed with it."""

    reference: str
    """`file.py:function`."""
    code: str

    def load(self) -> Callable[..., Any]:
        """The function. Any exception in it becomes an `InputError` that names the user's line."""
        file, _, function_name = self.reference.rpartition(":")
        functions = {name: value for name, value in vars(self._module()).items() if callable(value)}
        if function_name not in functions:
            raise InputError(f"{file} has no function '{function_name}'. {suggest(function_name, functions)}")

        def guarded(*arguments: Any) -> Any:
            try:
                return functions[function_name](*arguments)
            except Exception as error:
                raise self._failure(error) from None

        return guarded

    @property
    def _file(self) -> str:
        return self.reference.rpartition(":")[0]

    def _module(self) -> types.ModuleType:
        """The code, run once per process. It is named by its hash, so that an edited file is run anew."""
        name = "simtrue_plugin_" + hashlib.sha256(self.code.encode()).hexdigest()[:16]
        if name not in sys.modules:
            module = types.ModuleType(name)
            sys.modules[name] = module  # before it runs, as an import does: a dataclass looks itself up there
            try:
                exec(compile(self.code, self._file, "exec"), module.__dict__)
            except Exception as error:
                del sys.modules[name]
                raise self._failure(error) from None
        return sys.modules[name]

    def _failure(self, error: Exception) -> InputError:
        return raised(error, f"the plug-in {self.reference}", self._file, shown_as=self._file)


def read_plugin(root: Path, reference: str) -> Plugin:
    file, colon, _ = reference.rpartition(":")
    if not colon or not (root / file).is_file():
        raise InputError(
            f"params.yaml, plugins: '{reference}' names no file. Write file.py:function, relative to params.yaml."
        )
    return Plugin(reference, (root / file).read_text(encoding="utf-8-sig", errors="replace"))
