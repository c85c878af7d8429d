"""A user's policy and reward, and what they are given."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, raised, suggest

_OPTIONAL_FUNCTIONS = ("reset", "failed", "settled", "error", "inputs")


@dataclass
class State:
    """Every array has one row per episode. The policy gets it as the sensors read it, and all else as it is."""

    time: float
    qpos: Array
    qvel: Array
    sensordata: Array
    memory: dict[str, Any] = field(default_factory=dict)
    """Shared by the task's functions, for goals and histories; empty when the episodes begin."""
    action: Array | None = None
    """The one that was last sent; None at the start."""


@dataclass(frozen=True)
class Task:
    """The user's functions. Each works on all episodes at once."""

    act: Callable[[State], Array]
    reward: Callable[[State, Array], Array]
    reset: Callable[[State, Any], None] | None = None
    failed: Callable[[State], Array] | None = None
    settled: Callable[[State], Array] | None = None
    error: Callable[[State], Array] | None = None
    """How far each episode is from what it should track."""
    inputs: Callable[[State], Mapping[str, Array | float]] | None = None
    """The `input.*` channels of a controller plug-in."""
    chunk: int = 1
    """The steps from one inference to the next. `act` may give a plan of several, as (episode, step, control)."""
    judged_from: float = 0.0
    """The time from which `failed` tests all that it should, s."""
    settles: bool = True
    """Whether its reward should come to rest. A walk's swings with every step."""
    gains: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """kp and kd, of the joints that will run with others than they were logged with."""
    takes_any_rows: bool = False
    """Whether its functions keep nothing outside `memory`, so that one call may serve many conditions."""
    reads_sensors: bool = True
    """Whether any of them reads `sensordata`."""


def as_plan(answer: object, episodes: int, controls: int) -> Array:
    if isinstance(answer, np.ndarray) and answer.ndim == 3:
        return shaped(answer, (episodes, answer.shape[1], controls), "The policy")
    return shaped(answer, (episodes, controls), "The policy")[:, None]


def shaped(value: object, shape: tuple[int, ...], who: str) -> Array:
    """What a user's function gave, as an array. A single column may come without its axis."""
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        array = np.empty(0)
    is_single_column = shape[1:] == (1,) and array.shape == shape[:1]
    if array.shape == shape or is_single_column:
        return array.reshape(shape)
    raise InputError(
        f"{who} gave {type(value).__name__} of the shape {array.shape}. It must be an array of {shape}: "
        "a row per episode."
    )


def load_task(root: Path, policy: str, reward: str | None) -> Task:
    """From references `module:function` or `file.py:function`. Without `reward`, that lies beside the policy.

    The optional functions come from the reward's module, or else from the policy's.
    """
    policy_module, act = _load_function(root, policy, "--policy")
    policy_place = policy.rpartition(":")[0]
    if reward is None and not hasattr(policy_module, "reward"):
        raise InputError(f"{policy_place} has no function reward(state, action). Add it, or give --reward.")
    reward_module, reward_function = _load_function(root, reward or f"{policy_place}:reward", "--reward")
    return Task(act, reward_function, **(_optional_functions(policy_module) | _optional_functions(reward_module)))


def with_reward(task: Task, root: Path, reward: str) -> Task:
    """With the functions that lie beside it, too. Its `reset` follows the task's own, and its `failed` adds to it."""
    module, function = _load_function(root, reward, "--reward")
    optional = _optional_functions(module)
    if (first := task.reset) and (second := optional.get("reset")):

        def both(state: State, random: Any) -> None:
            first(state, random)
            second(state, random)

        optional["reset"] = both
    if (stated := task.failed) and (added := optional.get("failed")):
        optional["failed"] = lambda state: np.logical_or(stated(state), np.ravel(added(state)))
    return replace(task, reward=function, takes_any_rows=False, reads_sensors=True, **optional)


def _optional_functions(module: ModuleType) -> dict[str, Any]:
    functions: dict[str, Any] = {name: getattr(module, name, None) for name in _OPTIONAL_FUNCTIONS}
    return {
        name: _guarded(function, name, module.__file__) for name, function in functions.items() if callable(function)
    }


def _load_function(root: Path, reference: str, option: str) -> tuple[ModuleType, Callable[..., Any]]:
    """The module and the function that a command-line option names."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise InputError(f"{option} '{reference}' must be module:function, or file.py:function.")
    module = _import(root, place, option)
    function = getattr(module, name, None)
    if not callable(function):
        functions = [other for other, value in vars(module).items() if callable(value)]
        raise InputError(f"{option}: {place} has no function '{name}'. {suggest(name, functions)}")
    return module, _guarded(function, name, module.__file__)


def _import(root: Path, place: str, option: str) -> ModuleType:
    """`place` is a dotted name or a file. Its folder joins `sys.path`, so that it can import its neighbours."""
    file = root / place
    is_file = place.endswith(".py")
    folder = file.parent if is_file else root
    dotted_name = file.stem if is_file else place
    sys.path.insert(0, str(folder))
    spec = _guarded(_find_spec, f"importing {place}", place)(dotted_name)
    if spec is None or (is_file and not file.is_file()):
        raise InputError(
            f"{option}: there is no module '{place}' in {root} or installed. Give its file or its dotted name."
        )
    if is_file and not (spec.origin and Path(spec.origin).resolve() == file.resolve()):
        raise InputError(f"{option}: {place} has the name of a module that is already in use. Rename the file.")
    return _guarded(importlib.import_module, "importing it", spec.origin)(dotted_name)


def _find_spec(dotted_name: str) -> ModuleSpec | None:
    """This imports the packages above the module, which may fail in their own right."""
    if dotted_name.startswith("."):
        return None
    try:
        return importlib.util.find_spec(dotted_name)
    except ModuleNotFoundError as error:
        lacks_own_package = f"{dotted_name}.".startswith(f"{error.name}.")
        if lacks_own_package:
            return None
        raise


def _guarded(function: Callable[..., Any], what: str, origin: str | None) -> Callable[..., Any]:
    """The function, with any exception turned into an `InputError` that names its line in the file `origin`."""
    file = str(origin)

    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise raised(error, what, file, Path(file).name) from None

    return call
