"""What the Gymnasium wrapper runs at every physics step, by taking the place of the environment's `do_simulation`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.model.catalogue.fields import element_of
from simtrue.model.channels import Channel, actuator_name
from simtrue.sim.live import JITTER_REACH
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


class WholeRobot:
    def __init__(
        self, dynamics: Dynamics, inner: Any, prefix: str, channels: Sequence[Channel | None], jitter: float
    ) -> None:
        """`channels` are those of the observation's entries."""
        self._inner = inner
        self._robots = dynamics.robots(inner.model, inner.data, prefix)
        self._jitter = jitter
        self._lateness = 0.0
        self._has_stepped = False
        self._own_simulation = getattr(type(inner), "do_simulation").__get__(inner)  # noqa: B009
        inner.do_simulation = self._do_simulation

        source = dynamics.catalogue.source
        self._size = len(channels)
        self._addresses = {}
        """For each entry of the observation that is a joint's state: its field, and its place there."""
        for entry, channel in enumerate(channels):
            if channel and channel.field in ("qpos", "qvel") and source.is_scalar(channel.owner):
                joint = dynamics.locate(inner.model, element_of(source.model, "joint", channel.owner), prefix)
                addresses = inner.model.jnt_qposadr if channel.field == "qpos" else inner.model.jnt_dofadr
                self._addresses[entry] = channel.field, addresses[joint]

    def reset(self, sample: Samples, random: np.random.Generator) -> None:
        self._robots.seed(random)
        self._robots.reset(sample, jitter_reach=JITTER_REACH * self._jitter)

    def step(self, env: gymnasium.Env, action: Any, random: np.random.Generator) -> tuple[Any, ...]:
        self._lateness = self._jitter * random.standard_normal()
        self._has_stepped = False
        outcome = env.step(action)
        if not self._has_stepped:
            raise InputError("The environment's step never called do_simulation, so no effect ran. Pass plain=True.")
        return outcome

    def misreading(self) -> Array:
        """What the encoders add to the observation: behind a gear, they may read the motor."""
        data = self._inner.data
        offsets = {"qpos": self._robots.qpos[0] - data.qpos, "qvel": self._robots.qvel[0] - data.qvel}
        added = np.zeros(self._size)
        for entry, (field, address) in self._addresses.items():
            added[entry] = offsets[field][address]
        return added

    def _do_simulation(self, ctrl: Any, n_frames: int) -> None:
        self._has_stepped = True
        data = self._inner.data
        sent = np.array(ctrl, float)
        for _ in range(n_frames):
            data.ctrl[:] = sent
            self._robots.act(sent[self._robots.controls], lateness=self._lateness)
            self._own_simulation(data.ctrl.copy(), 1)
