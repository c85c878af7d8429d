"""A Gymnasium wrapper that makes a MuJoCo environment as varied and as imperfect as the robot."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import Any, cast

import gymnasium
import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.model.catalogue.actuator import FILTERS, is_rounded
from simtrue.model.channels import actuator_name, channels_of
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.sim.live import LiveCommands, gather, usual_jitter
from simtrue.sim.sensors import LiveSensors
from simtrue.trainers import Dynamics
from simtrue.trainers.gym_physics import WholeRobot, runnable, with_targets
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
    Those and the effects run at every physics step, inside the environment's `do_simulation`. With `plain`, or where
    the effects cannot be run, the draws are those of the best fit without them. Results that are out of date are
    refused, unless `stale` allows them.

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

        self._whole = None
        if targets or self.dynamics.effects:
            self._whole = WholeRobot(self.dynamics, self._inner, prefix, self._channels, self._jitter)
        if targets:
            self.action_space = with_targets(self.dynamics, cast(Any, env.action_space), self._actions)

        self._random = np.random.default_rng()
        self._draws: list[Samples] = []
        """Those not used yet, the next one last."""
        self._has_warned = False
        self._commands: LiveCommands | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
            self._draws = []
        sample = self._next_draw()
        left = self._apply(sample)
        observation, info = self.env.reset(seed=seed, options=options)
        if np.shape(observation) != self.observation_space.shape:
            raise InputError(
                f"The observation has the shape {np.shape(observation)}, and its space {self.observation_space.shape}. "
                "Use an environment that fits the model."
            )
        self._check_layout(observation)

        self._sensors = LiveSensors(self._channels, np.reshape(observation, (1, -1)), self._inner.dt, [sample])
        if self._whole is None:
            self._prepare_commands(sample, left)
        self._warn_of(left)

        parameters = {name: float(column[0]) for name, column in sample.items()}
        return self._read(), info | {"parameters": parameters, "privileged": self.dynamics.normalize(sample)[0]}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self._whole:
            observation, reward, terminated, truncated, info = self._whole.step(self.env, action, self._random)
        else:
            observation, reward, terminated, truncated, info = self.env.step(self._late(action))
        self._check_layout(observation)
        misreading = self._whole.misreading() if self._whole else 0.0
        self._sensors.feed(np.reshape(observation, (1, -1)) + misreading)
        return self._read(), reward, terminated, truncated, info

    def _prepare_commands(self, sample: Samples, left: list[str]) -> None:
        self._commands = None  # they start from the first action
        outside_model = {name: sample[name] for name in left}
        self._delay = gather(outside_model, "actuator", self._actions, "delay")
        self._lag = gather(outside_model, "actuator", self._actions, "lag")
        self._clear_delays(left)
        _hold_pose(self._inner.model, self._inner.data)

    def _late(self, action: Any) -> Array:
        command = np.reshape(action, (1, -1))
        if self._commands is None:
            self._commands = LiveCommands(command, self._inner.dt, self._delay.max(initial=0), self._jitter)
        arrived = self._commands.send(command, 1, self._delay, self._lag, self._random)
        return arrived.reshape(np.shape(action)).astype(self.action_space.dtype)

    def _next_draw(self) -> Samples:
        if not self._draws:
            block = self.dynamics.sample(_DRAWS_AT_ONCE, self._random, self._region)
            rows = reversed(range(_DRAWS_AT_ONCE))
            self._draws = [{name: column[row : row + 1] for name, column in block.items()} for row in rows]
        return self._draws.pop()

    def _apply(self, sample: Samples) -> list[str]:
        """Return what is left to apply. Where no action could carry a rounded delay exactly, the model's stays."""
        if self._whole:
            self._whole.reset(sample, self._random)
            return [name for name in sample if name not in self.dynamics.writes.names | self.dynamics.actuated]
        model = self._inner.model
        left = self.dynamics.apply(model, sample, prefix=self._prefix)
        without_action = (name for name in self.dynamics.delays if ParameterName(name).element not in self._actions)
        stay_rounded = {name for name in without_action if is_rounded(sample[name], model.opt.timestep).any()}
        return [name for name in left if name not in stay_rounded]

    def _clear_delays(self, left: list[str]) -> None:
        """A delay that the model cannot hold exactly is put on the action, and must then not count twice."""
        model = self._inner.model
        for name, actuator in self.dynamics.delays.items():
            if name in left:
                model.actuator_delay[self.dynamics.locate(model, actuator, self._prefix)] = 0

    def _warn_of(self, left: list[str]) -> None:
        """Once, of what neither the model nor this wrapper applies."""
        if self._has_warned:
            return
        self._has_warned = True
        missing = []
        for name in map(ParameterName, left):
            on_action = name.is_a("actuator", "delay", "lag") and name.element in self._actions
            matters = name in self.dynamics.names
            if matters and not on_action and not name.is_signal:
                missing.append(name)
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


def _hold_pose(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """MuJoCo starts delay buffers and filters at 0, which would jerk each servo towards that target."""
    source = Source(model)
    for i in range(model.nactuator):
        if source.servo_joint(i) is None:
            continue
        holding_command = data.actuator_length[model.actuator_outadr[i]]
        if model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED:
            holding_command *= -model.actuator_biasprm[i, 1] / model.actuator_gainprm[i, 0]
        buffered_steps = model.actuator_history[i, 0]
        if buffered_steps:
            history = np.zeros((buffered_steps, model.actuator_ctrlnum[i]))
            history[:, :1] = holding_command  # the position is a servo's first input
            mujoco.mj_initCtrlHistory(model, data, i, None, history)
        if int(model.actuator_dyntype[i]) in FILTERS:
            data.act[model.actuator_actadr[i] + model.actuator_actnum[i] - 1] = holding_command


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
