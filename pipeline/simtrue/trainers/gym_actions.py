"""How the Gymnasium wrapper's actions reach the motors: at each physics step, or at each step of the environment."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.model.catalogue.actuator import FILTERS, is_rounded
from simtrue.model.catalogue.fields import element_of
from simtrue.model.channels import Channel, actuator_name
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.sim.effects.base import Signals
from simtrue.sim.effects.delay import Delay
from simtrue.sim.effects.lag import Lag
from simtrue.sim.live import JITTER_REACH, gather
from simtrue.trainers import Dynamics
from simtrue.trainers.regions import Samples


def runnable(dynamics: Dynamics, inner: Any, targets: bool) -> Dynamics:
    """The same dynamics, or with a warning the plain fit's, if this environment cannot run the effects."""
    can_be_stepped = hasattr(inner, "do_simulation")
    if targets and not can_be_stepped:
        raise InputError("`targets` needs an environment that steps through do_simulation, as a MujocoEnv does.")
    if not dynamics.manifest.has_effects:
        return dynamics
    obstacle = dynamics.obstacle
    if not can_be_stepped:
        obstacle = "the environment has no do_simulation"
    elif len(dynamics.pd) > len(dynamics.open_loops) and not targets:
        obstacle = "the effects need the PD loop too, which targets=True runs"
    if not obstacle:
        return dynamics
    plain = dynamics.plain_because(obstacle)
    warnings.warn(plain.why_plain, stacklevel=3)
    return plain


def with_targets(
    dynamics: Dynamics, space: gymnasium.spaces.Box, actions: Sequence[str | None]
) -> gymnasium.spaces.Box:
    """The space of actions, in which each motor under a PD loop has its joint's range."""
    source = dynamics.drive_catalogue.source
    low = space.low.ravel().copy()
    high = space.high.ravel().copy()
    for i in source.pd:
        name = actuator_name(source.model, i)
        joint = source.model.joint(source.driven_joint(i))
        if name in actions:
            entry = actions.index(name)
            low[entry], high[entry] = joint.range if joint.limited[0] else (-np.pi, np.pi)
    return gymnasium.spaces.Box(low.reshape(space.shape), high.reshape(space.shape), dtype=low.dtype.type)


class AtPhysicsSteps:
    """It takes the place of the environment's `do_simulation`, and runs the twin's own path for a command."""

    def __init__(
        self, dynamics: Dynamics, inner: Any, prefix: str, channels: Sequence[Channel | None], jitter: float
    ) -> None:
        """`channels` are those of the observation's entries."""
        self._inner = inner
        self._applied = dynamics.writes.names | dynamics.actuated
        self._robots = dynamics.robots(inner.model, inner.data, prefix)
        self._jitter = jitter
        self._lateness = 0.0
        self.has_stepped = False
        """Whether the environment's last step called `do_simulation`."""
        self._own_simulation = getattr(type(inner), "do_simulation").__get__(inner)  # noqa: B009
        inner.do_simulation = self._do_simulation

        source = dynamics.catalogue.source
        self._size = len(channels)
        self._addresses = {}
        """For each entry of the observation that is a joint's state, if there are gears: its field, and its place."""
        for entry, channel in enumerate(channels if self._robots.has_gears else ()):
            if channel and channel.field in ("qpos", "qvel") and source.is_scalar(channel.owner):
                joint = dynamics.locate(inner.model, element_of(source.model, "joint", channel.owner), prefix)
                addresses = inner.model.jnt_qposadr if channel.field == "qpos" else inner.model.jnt_dofadr
                self._addresses[entry] = channel.field, addresses[joint]

    def reset(self, sample: Samples, random: np.random.Generator) -> list[str]:
        """Return the parameters that it does not apply."""
        self._robots.seed(random)
        self._robots.reset(sample, jitter_reach=JITTER_REACH * self._jitter)
        return [name for name in sample if name not in self._applied]

    def step(self, env: gymnasium.Env, action: Any, random: np.random.Generator) -> tuple[Any, ...]:
        self._lateness = self._jitter * random.standard_normal()
        self.has_stepped = False
        return env.step(action)

    def misreading(self) -> Array:
        """What the encoders add to the observation: behind a gear, they may read the motor."""
        added = np.zeros(self._size)
        if self._addresses:
            data = self._inner.data
            offsets = {"qpos": self._robots.qpos[0] - data.qpos, "qvel": self._robots.qvel[0] - data.qvel}
            for entry, (field, address) in self._addresses.items():
                added[entry] = offsets[field][address]
        return added

    def _do_simulation(self, ctrl: Any, n_frames: int) -> None:
        self.has_stepped = True
        data = self._inner.data
        data.ctrl[:] = ctrl
        for _ in self._robots.holding(data.ctrl[self._robots.controls], n_frames, self._lateness):
            self._own_simulation(data.ctrl.copy(), 1)


class AtEnvironmentSteps:
    """The model holds the delays and lags that it can, and the others are put on the actions."""

    def __init__(
        self, dynamics: Dynamics, inner: Any, prefix: str, actions: Sequence[str | None], jitter: float
    ) -> None:
        """`actions` names the actuator behind each entry of the action."""
        self._dynamics = dynamics
        self._inner = inner
        self._prefix = prefix
        self._actions = actions
        self._jitter = jitter

    def reset(self, sample: Samples, random: np.random.Generator) -> list[str]:
        """Return the parameters that it does not apply."""
        dynamics = self._dynamics
        model = self._inner.model
        on_actions: Samples = {}
        left = []
        for name in map(ParameterName, dynamics.apply(model, sample, prefix=self._prefix)):
            if name.is_a("actuator", "delay", "lag") and name.element in self._actions:
                on_actions[name] = sample[name]
            elif name not in dynamics.delays or not is_rounded(sample[name], model.opt.timestep).any():
                left.append(str(name))
        for delay in on_actions.keys() & dynamics.delays.keys():  # or they would count twice
            model.actuator_delay[dynamics.locate(model, dynamics.delays[delay], self._prefix)] = 0

        self._delays = gather(on_actions, "actuator", self._actions, "delay")
        self._delay = Delay(self._delays.max(initial=0) + JITTER_REACH * self._jitter)
        lags = gather(on_actions, "actuator", self._actions, "lag")
        self._lag = Lag(np, {"lag": lags, "lag_is_exact": True, "lag_is_late": False}, self._inner.dt)
        self._has_started = False
        return left

    def start(self, action: Any) -> None:
        """Which action would hold the pose is unknown, so an episode's first is taken to have stood for long."""
        self._has_started = True
        self._lagged = np.array(action, float).reshape(1, -1)
        self._history = self._delay.initial_state(np, {}, Signals(command=self._lagged), self._inner.dt)
        _hold_pose(self._inner.model, self._inner.data)

    def step(self, env: gymnasium.Env, action: Any, random: np.random.Generator) -> tuple[Any, ...]:
        if not self._has_started:
            self.start(action)
        sent = Signals(command=np.reshape(action, (1, -1)))
        delays = self._delays + self._jitter * random.standard_normal()
        self._history, arrived = self._delay.step(np, {"delay": delays}, self._history, sent, self._inner.dt)
        self._lagged, acting = self._lag.step(self._lagged, arrived.command)
        return env.step(acting.reshape(np.shape(action)).astype(env.action_space.dtype))

    def misreading(self) -> float:
        """Without effects, the encoders read the joints."""
        return 0.0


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
