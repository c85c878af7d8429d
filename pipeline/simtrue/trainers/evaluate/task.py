"""A user's policy and reward, and what they are given."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from simtrue.arrays import Array
from simtrue.errors import InputError, raised, suggest


@dataclass
class State:
    """Every array has one row per episode. The policy gets it as the sensors read it, and all else as it is."""

    time: float
    qpos: Array
    qvel: Array
    sensordata: Array
    memory: dict[str, Any] = field(default_factory=dict)
    """Shared by the task's functions, for goals and histories; empty when the episodes begin."""


@dataclass(frozen=True)
class Task:
    act: Callable[[State], Array]
    reward: Callable[[State, Array], Array]
    reset: Callable[[State, Any], None] | None = None
    failed: Callable[[State], Array] | None = None
    settled: Callable[[State], Array] | None = None


def load_task(root: Path, policy: str, reward: str | None) -> Task:
    """`reset`, `failed` and `settled` come from the reward's module, or else from the policy's."""
    place, act = _function(root, policy, "--policy")
    if reward is None and not hasattr(place, "reward"):
        raise InputError(
            f"{policy.rpartition(':')[0]} has no function reward(state, action). Add it, or give --reward."
        )
    rules, score = _function(root, reward or f"{policy.rpartition(':')[0]}:reward", "--reward")
    others = {
        name: _guarded(getattr(module, name), name, module)
        for module in (place, rules)
        for name in ("reset", "failed", "settled")
        if callable(getattr(module, name, None))
    }
    return Task(act, score, **others)


def _function(root: Path, reference: str, option: str) -> tuple[ModuleType, Callable[..., Any]]:
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise InputError(f"{option} '{reference}' must be module:function, or file.py:function.")
    file = root / place
    folder, dotted = (file.parent, file.stem) if place.endswith(".py") else (root, place)
    sys.path.insert(0, str(folder))
    found = _guarded(_find, f"importing {place}", place)(dotted)
    if found is None or (place.endswith(".py") and not file.is_file()):
        raise InputError(
            f"{option}: there is no module '{place}' in {root} or installed. Give its file or its dotted name."
        )
    if place.endswith(".py") and not (found.origin and Path(found.origin).resolve() == file.resolve()):
        raise InputError(f"{option}: {place} has the name of a module that is already in use. Rename the file.")
    module = _guarded(importlib.import_module, "importing it", found.origin)(dotted)
    if not callable(function := getattr(module, name, None)):
        raise InputError(
            f"{option}: {place} has no function '{name}'. "
            f"{suggest(name, [n for n, x in vars(module).items() if callable(x)])}"
        )
    return module, _guarded(function, name, module)


def _find(dotted: str) -> ModuleSpec | None:
    """This imports the packages above the module, which may fail in their own right."""
    try:
        return None if dotted.startswith(".") else importlib.util.find_spec(dotted)
    except ModuleNotFoundError as error:
        if f"{dotted}.".startswith(f"{error.name}."):
            return None
        raise


def _guarded(function: Callable[..., Any], what: str, origin: ModuleType | str | None) -> Callable[..., Any]:
    file = str(origin.__file__ if isinstance(origin, ModuleType) else origin)

    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise raised(error, what, file, Path(file).name) from None

    return call
