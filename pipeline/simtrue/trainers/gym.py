"""A Gymnasium wrapper that makes a MuJoCo environment as varied and as imperfect as the robot."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import Any, cast

import gymnasium
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.model.channels import actuator_name, channels_of
from simtrue.names import ParameterName
from simtrue.sim.live import usual_jitter
from simtrue.sim.sensors import LiveSensors
from simtrue.trainers import Dynamics
from simtrue.trainers.gym_actions import AtEnvironmentSteps, AtPhysicsSteps, runnable, with_targets
from simtrue.trainers.regions import Samples

__all__ = ["RandomizeDynamics"]

_DRAWS_AT_ONCE = 256
"""Drawing many costs little more than drawing one."""
_DECIMALS = 5
"""An observation may be in single precision, so it is compared with the state to this many digits."""
_NEAR_ZERO = 1e-7
"""The absolute tolerance of that comparison."""


class RandomizeDynamics(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Draws new dynamics at each reset. `env.unwrapped` needs `model` and `dt`, as a `MujocoEnv` has.

    `observations` names the channel behind each entry of the observation, such as `qpos.knee`, or None to leave one
    alone; by default it must be the end of `qpos` and then `qvel`. `actions` names the actuator behind each entry of
    the action, by default the model's in order. `action_jitter` is in seconds, by default that of the logs' stamps.
    With `targets`, the actions of motors under `rig.pd` are position targets, and the wrapper runs their loops.
    Delays, loops and effects run at every physics step, inside the environment's `do_simulation`. With `plain`, or
    where the effects cannot be run, the draws are those of the best fit without them. Results that are out of date are
    refused, unless `stale` allows them. `region` is that of `Dynamics.sample`, and `prefix` begins the robot's names
    in a larger scene.

    The `info` of a reset holds the draw as `parameters`, and normalized as `privileged`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        results: str | PathLike[str],
        region: str = "training",
        observations: Sequence[str | None] | None = None,
        actions: Sequence[str | None] | None = None,
        action_jitter: float | None = None,
        prefix: str = "",
        targets: bool = False,
        plain: bool = False,
        stale: bool = False,
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self,
            results=results,
            region=region,
            observations=observations,
            actions=actions,
            action_jitter=action_jitter,
            prefix=prefix,
            targets=targets,
            plain=plain,
            stale=stale,
        )
        gymnasium.Wrapper.__init__(self, env)
        self.dynamics = runnable(Dynamics(results, plain, stale), env.unwrapped, targets)
        self._region = region
        self._prefix = prefix
        self._inner = cast(Any, env.unwrapped)
        self._jitter = usual_jitter(self.dynamics.manifest.parameters) if action_jitter is None else action_jitter

        source = self.dynamics.catalogue.source
        actuators = [actuator_name(source.model, i) for i in range(source.model.nactuator)]
        self._actions = _checked("actions", actions, actuators, env.action_space) or self._usual_actions()
        named = _checked("observations", observations, list(source.channels), env.observation_space)
        self._channels = [source.channels.get(name or "") for name in named or self._usual_observations()]
        self._layout_is_guess = observations is None
        if len(self._actions) != _size(env.action_space):
            raise InputError("The action has not one entry per actuator. Name each entry's actuator in `actions`.")

        self._needs_physics_steps = targets or self.dynamics.has_effects
        has_own_loops = bool(self.dynamics.pd) and not targets  # the delay then belongs before those, on the actions
        self._path: AtPhysicsSteps | AtEnvironmentSteps
        if self._needs_physics_steps or (hasattr(self._inner, "do_simulation") and not has_own_loops):
            self._path = AtPhysicsSteps(self.dynamics, self._inner, prefix, self._channels, self._jitter)
        else:
            self._path = AtEnvironmentSteps(self.dynamics, self._inner, prefix, self._actions, self._jitter)
        if targets:
            self.action_space = with_targets(self.dynamics, cast(Any, env.action_space), self._actions)

        self._random = np.random.default_rng()
        self._draws: list[Samples] = []
        """Those not used yet, the next one last."""
        self._has_warned = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
            self._draws = []
        self._sample = sample = self._next_draw()
        left = self._path.reset(sample, self._random)
        observation, info = self.env.reset(seed=seed, options=options)
        if np.shape(observation) != self.observation_space.shape:
            raise InputError(
                f"The observation has the shape {np.shape(observation)}, and its space {self.observation_space.shape}. "
                "Use an environment that fits the model."
            )
        self._check_layout(observation)

        self._sensors = LiveSensors(self._channels, np.reshape(observation, (1, -1)), self._inner.dt, [sample])
        self._warn_of(left)

        parameters = {name: float(column[0]) for name, column in sample.items()}
        return self._read(), info | {"parameters": parameters, "privileged": self.dynamics.normalize(sample)[0]}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._path.step(self.env, action, self._random)
        if isinstance(self._path, AtPhysicsSteps) and not self._path.has_stepped:
            self._go_without_do_simulation(action)
        self._check_layout(observation)
        self._sensors.feed(np.reshape(observation, (1, -1)) + self._path.misreading())
        return self._read(), reward, terminated, truncated, info

    def _go_without_do_simulation(self, action: Any) -> None:
        """The environment has that method, but steps its physics in some other way."""
        if self._needs_physics_steps:
            raise InputError(
                "The environment's step never called do_simulation, so no effect or PD loop ran. "
                "Call it there, or pass plain=True and no `targets`."
            )
        del self._inner.do_simulation  # ours, which hid the environment's own
        self._path = AtEnvironmentSteps(self.dynamics, self._inner, self._prefix, self._actions, self._jitter)
        self._path.reset(self._sample, self._random)
        self._path.start(action)

    def _next_draw(self) -> Samples:
        if not self._draws:
            block = self.dynamics.sample(_DRAWS_AT_ONCE, self._random, self._region)
            rows = reversed(range(_DRAWS_AT_ONCE))
            self._draws = [{name: column[row : row + 1] for name, column in block.items()} for row in rows]
        return self._draws.pop()

    def _warn_of(self, left: list[str]) -> None:
        """Once, of what neither the model nor this wrapper applies."""
        if self._has_warned:
            return
        self._has_warned = True
        missing = [name for name in left if name in self.dynamics.names and not ParameterName(name).is_signal]
        if missing:
            warnings.warn(f"The model cannot hold {listed(missing)}. Apply info['parameters'] yourself.", stacklevel=3)

    def _read(self) -> Array:
        space: Any = self.observation_space
        reading = self._sensors.read(self._inner.dt, self._random).reshape(space.shape)
        return np.asarray(np.clip(reading, space.low, space.high).astype(space.dtype))

    def _usual_actions(self) -> list[str | None]:
        """The actuator of each entry of `ctrl`."""
        model = self._inner.model
        owners = [channel.owner for channel in channels_of(model).values() if channel.field == "ctrl"]
        return [actuator_name(model, i).removeprefix(self._prefix) for i in owners]

    def _usual_observations(self) -> list[str | None]:
        """The end of `qpos`, and then `qvel`."""
        model = self._inner.model
        names = {}
        for channel in channels_of(model).values():
            names[channel.field, channel.index] = channel.name.replace(f".{self._prefix}", ".", 1)
        qpos = [names.get(("qpos", index)) for index in range(model.nq)]
        qvel = [names.get(("qvel", index)) for index in range(model.nv)]
        return (qpos + qvel)[-_size(self.observation_space) :]

    def _check_layout(self, observation: Array) -> None:
        """Any order looks right while the state is all zeros, so this goes on until most of its entries differ."""
        if not self._layout_is_guess:
            return
        size = np.size(observation)
        state = np.concatenate([self._inner.data.qpos, self._inner.data.qvel])[-size:]
        size_fits = self._inner.model.nv <= len(state) == size
        if not size_fits or not np.allclose(observation, state, rtol=10.0**-_DECIMALS, atol=_NEAR_ZERO):
            raise InputError("The observation is not qpos and qvel. Name each entry's channel in `observations`.")
        distinct_values = len(np.unique(state[state != 0].round(_DECIMALS)))
        self._layout_is_guess = distinct_values <= size // 2


def _size(space: gymnasium.Space) -> int:
    return int(np.prod(space.shape or ()))


def _checked(
    key: str, names: Sequence[str | None] | None, valid: list[str], space: gymnasium.Space
) -> list[str | None]:
    """The user's names for the entries of a space; none if they gave none."""
    if not isinstance(space, gymnasium.spaces.Box):
        raise InputError(f"The space of {key} must be a Box. Wrap the environment before it is made anything else.")
    if names is None:
        return []
    if len(names) != _size(space):
        raise InputError(f"`{key}` has {len(names)} names, for {_size(space)} entries. Give one each, or None.")
    for name in names:
        if name is not None and name not in valid:
            raise InputError(f"`{key}` names '{name}', which the robot lacks. {suggest(name, valid)}")
    return list(names)
