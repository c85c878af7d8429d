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
from simtrue.model.catalogue.actuator import FILTERS
from simtrue.model.channels import actuator_name, channels_of
from simtrue.model.source import Source
from simtrue.trainers import Dynamics
from simtrue.trainers.imperfections import Commands, Sensors, gather, usual_jitter
from simtrue.trainers.regions import Samples

__all__ = ["RandomizeDynamics"]
_BLOCK = 256


class RandomizeDynamics(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Draws new dynamics at each reset. `env.unwrapped` needs `model` and `dt`, as a `MujocoEnv` has.

    `observations` names the channel behind each entry of the observation, such as `qpos.knee`, or None to leave one
    alone; by default it must be the end of `qpos` and then `qvel`. `actions` names the actuator behind each entry of
    the action, by default the model's in order. `action_jitter` is in seconds, by default that of the logs' stamps.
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
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, results=results, region=region, observations=observations, actions=actions,
            action_jitter=action_jitter, prefix=prefix,
        )  # fmt: skip
        gymnasium.Wrapper.__init__(self, env)
        self.dynamics, self._region, self._prefix = Dynamics(results), region, prefix
        self._inner = cast(Any, env.unwrapped)
        model, source = self._inner.model, self.dynamics.catalogue.source
        own = [channel.owner for channel in channels_of(model).values() if channel.field == "ctrl"]
        motors = [actuator_name(source.model, i) for i in range(source.model.nactuator)]
        actuators = [actuator_name(model, i).removeprefix(prefix) for i in own]
        self._actions = _checked("actions", actions, motors, env.action_space) or actuators
        self._channels = _checked("observations", observations, list(source.channels), env.observation_space)
        self._is_guess = observations is None
        if len(self._actions) != np.prod(env.action_space.shape or ()):
            raise InputError("The action has not one entry per actuator. Name each entry's actuator in `actions`.")
        self._jitter = usual_jitter(self.dynamics.manifest.parameters) if action_jitter is None else action_jitter
        self._random, self._drawn, self._next, self._warned = np.random.default_rng(), Samples(), _BLOCK, False
        self._commands: Commands | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._random, self._next = np.random.default_rng([seed, 1]), _BLOCK
        if self._next == _BLOCK:  # drawing many costs little more than drawing one
            self._drawn, self._next = self.dynamics.sample(_BLOCK, self._random, self._region), 0
        sample = {name: column[self._next : self._next + 1] for name, column in self._drawn.items()}
        self._next += 1
        left = self.dynamics.apply(self._inner.model, sample, prefix=self._prefix)
        observation, info = self.env.reset(seed=seed, options=options)
        if np.shape(observation) != self.observation_space.shape:
            raise InputError(
                f"The observation has the shape {np.shape(observation)}, and its space {self.observation_space.shape}. "
                "Use an environment that fits the model."
            )
        self._channels = self._channels or self._usual_layout()
        self._check_layout(observation)
        known = self.dynamics.catalogue.source.channels
        channels = [known.get(name or "") for name in self._channels]
        self._sensors = Sensors(channels, np.reshape(observation, (1, -1)), self._inner.dt)
        self._sensors.tune(sample)
        self._outside, self._commands = {name: sample[name] for name in left}, None
        self._take_over_delays()
        self._hold_pose()
        self._warn_of(left)
        drawn = {name: float(column[0]) for name, column in sample.items()}
        return self._read(), info | {"parameters": drawn, "privileged": self.dynamics.normalize(sample)[0]}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        command = np.reshape(action, (1, -1))
        if self._commands is None:  # nothing is known of earlier commands, and a servo's 0 would be a jolt
            self._commands = Commands(command, self._inner.dt)
            delay, lag = (gather(self._outside, "actuator", self._actions, prop) for prop in ("delay", "lag"))
            self._commands.tune(delay, lag, self._jitter)
        arrived = self._commands.steps(command, 1, self._random).reshape(np.shape(action))
        observation, reward, terminated, truncated, info = self.env.step(arrived.astype(self.action_space.dtype))
        self._check_layout(observation)
        self._sensors.feed(np.reshape(observation, (1, -1)))
        return self._read(), reward, terminated, truncated, info

    def _take_over_delays(self) -> None:
        """A delay whose range the model cannot hold is put on the action, and must then not count twice."""
        for name, element in self.dynamics.delays.items():
            if name in self._outside:
                self._inner.model.actuator_delay[self.dynamics.locate(self._inner.model, element, self._prefix)] = 0

    def _hold_pose(self) -> None:
        """MuJoCo starts delay buffers and filters at 0, which would jerk each servo towards that target."""
        model, data = self._inner.model, self._inner.data
        for i in (i for i in range(model.nactuator) if Source(model).servo_joint(i) is not None):
            still = data.actuator_length[model.actuator_outadr[i]]
            if model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED:
                still *= -model.actuator_biasprm[i, 1] / model.actuator_gainprm[i, 0]
            if count := model.actuator_history[i, 0]:
                inputs = np.eye(1, model.actuator_ctrlnum[i]) * still  # the position comes first
                mujoco.mj_initCtrlHistory(model, data, i, None, np.repeat(inputs, count, axis=0))
            if int(model.actuator_dyntype[i]) in FILTERS:
                data.act[model.actuator_actadr[i] + model.actuator_actnum[i] - 1] = still

    def _warn_of(self, left: list[str]) -> None:
        handled = {f"actuator.{name}.{prop}" for name in self._actions for prop in ("delay", "lag")}
        rest = [n for n in left if n in self.dynamics.names and n not in handled and not n.startswith("signal.")]
        if rest and not self._warned:
            warnings.warn(f"The model cannot hold {listed(rest)}. Apply info['parameters'] yourself.", stacklevel=3)
        self._warned = True

    def _read(self) -> Array:
        space: Any = self.observation_space
        reading = self._sensors.read(self._inner.dt, self._random).reshape(space.shape)
        return np.asarray(np.clip(reading, space.low, space.high).astype(space.dtype))

    def _usual_layout(self) -> list[str | None]:
        model, size = self._inner.model, int(np.prod(self.observation_space.shape or ()))
        names = {(c.field, c.index): c.name.replace(f".{self._prefix}", ".", 1) for c in channels_of(model).values()}
        every = [names.get((field, k)) for field, n in (("qpos", model.nq), ("qvel", model.nv)) for k in range(n)]
        return every[-size:]

    def _check_layout(self, observation: Array) -> None:
        """Any order looks right while the state is all zeros, so this goes on until its entries differ."""
        if self._is_guess:
            state = np.concatenate([self._inner.data.qpos, self._inner.data.qvel])[-np.size(observation) :]
            fits = self._inner.model.nv <= len(state) == np.size(observation)
            if not fits or not np.allclose(observation, state, rtol=1e-5, atol=1e-7):
                raise InputError("The observation is not qpos and qvel. Name each entry's channel in `observations`.")
            self._is_guess = len(np.unique(state[state != 0].round(5))) < len(state) // 2 + 1


def _checked(
    key: str, names: Sequence[str | None] | None, valid: list[str], space: gymnasium.Space
) -> list[str | None]:
    if not isinstance(space, gymnasium.spaces.Box):
        raise InputError(f"The space of {key} must be a Box. Wrap the environment before it is made anything else.")
    if names is not None and len(names) != np.prod(space.shape):
        raise InputError(f"`{key}` has {len(names)} names, for {np.prod(space.shape)} entries. Give one each, or None.")
    for name in names or ():
        if name is not None and name not in valid:
            raise InputError(f"`{key}` names '{name}', which the robot lacks. {suggest(name, valid)}")
    return list(names or ())
