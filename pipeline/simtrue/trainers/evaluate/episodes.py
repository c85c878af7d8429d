"""Episodes in closed loop, side by side, on the same plant as the fit's."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.identify.plant import Plant
from simtrue.job import Job
from simtrue.manifest import Manifest
from simtrue.model.catalogue import Catalogue
from simtrue.model.rig import rigged
from simtrue.settings import Rig
from simtrue.trainers.evaluate.task import State, Task
from simtrue.trainers.imperfections import Commands, Sensors, gather, usual_jitter

_FIELDS = ("qpos", "qvel", "sensordata")


@dataclass(frozen=True)
class Episodes:
    returns: Array
    failed: Array
    settling: Array
    """Seconds; infinite for an episode that never settled."""


class Simulator:
    def __init__(self, job: Job, manifest: Manifest, rate: float, on_rig: bool = False) -> None:
        """The policy acts `rate` times a second. Its actions are `ctrl`; under `rig.pd`, position targets."""
        origin, rig = manifest["provenance"], Rig(**manifest["provenance"]["settings"].get("rig", {}))
        if (
            origin["models"].get(job.settings.model) != job.bundle.digest()
            or not job.editors.keys() <= manifest.parameters.keys()
        ):
            raise InputError(
                f"{job.settings.model} or a plug-in has changed since the fit. Run `simtrue fit {job.name}`."
            )
        spec, source = rigged(job.bundle if job.editors else job.bundle.lean, rig if on_rig else Rig(pd=rig.pd))
        if not source.model.nu:
            raise InputError(f"{job.settings.model} has no actuator for a policy to command.")
        if any(np.isnan(gains[0]) for gains in source.pd.values()):
            raise InputError(
                "params.yaml, rig.pd: the gains that the policy will run with are needed. Give kp, and refit."
            )
        self.plant = plant = Plant(spec, Catalogue(source), rig, list(manifest.parameters), job.editors)
        self.substeps, self.jitter = round(1 / rate / plant.dt), usual_jitter(manifest.parameters)
        if abs(self.substeps * plant.dt * rate - 1) > 1e-6:
            raise InputError(
                f"--rate {rate:g} is no whole number of the model's steps. "
                f"Try {1 / plant.dt / max(self.substeps, 1):.10g}."
            )
        self.period = self.substeps * plant.dt
        names = {(channel.field, channel.index): channel for channel in source.channels.values()}
        sizes = (plant.model.nq, plant.model.nv, plant.model.nsensordata)
        self._channels = [
            names.get((field, k)) for field, size in zip(_FIELDS, sizes, strict=True) for k in range(size)
        ]
        self._cuts = np.cumsum(sizes)[:-1]
        self._owners = np.repeat(np.arange(plant.model.nactuator), plant.model.actuator_ctrlnum)

    def run(
        self,
        task: Task,
        samples: Values,
        seconds: float,
        seed: int,
        later: Values | None = None,
        extra_delay: float = 0.0,
    ) -> Episodes:
        """One episode per sample. With `later`, the dynamics jump to those halfway."""
        count, steps = len(next(iter(samples.values()))), max(round(seconds / self.period), 2)
        random, (batch, lost) = np.random.default_rng([seed, 1]), self.plant.batch(samples, count)
        true = self._start(task, batch, np.random.default_rng([seed, 0]))
        first = np.hstack([true.qpos, true.qvel, true.sensordata])
        sensors = Sensors(self._channels, first, self.plant.dt)
        sensors.tune(samples)
        rewards, failed, calm = np.empty((steps, count)), np.zeros(count, bool), np.empty((steps, count), bool)
        for k in range(steps):
            seen = self._state(k, sensors.read(self.period, random), true)
            action = _shaped(task.act(seen), (count, self.plant.model.nu), "The policy")
            lost |= ~np.isfinite(action).all(axis=1)
            action = np.where(lost[:, None], 0.0, action)
            if k == 0:
                commands = Commands(action, self.plant.dt)
            if changes := later is not None and k == steps // 2:
                zeros = {name: x for name, x in samples.items() if name.endswith(".encoder_bias")}
                samples, state = {**(later or {}), **zeros}, batch.state  # a new zero would move the robot
                batch, refused = self.plant.batch(samples, count)
                batch.state[:], lost = state, lost | refused
                sensors.tune(samples)
            if k == 0 or changes:
                gains = self._tune(commands, samples, extra_delay)
            control = commands.steps(action, self.substeps, random) * gains[:, None]
            if k == 0:
                self._fill_filters(batch, control[:, 0])
            moved = self._advance(batch, control, lost)
            moved[lost] = first[lost, None]  # a state that the user's functions can take
            for step in np.swapaxes(moved, 0, 1):
                sensors.feed(step)
            true = self._state(k + 1, moved[:, -1].copy(), true)
            rewards[k] = np.where(lost, np.nan, _shaped(task.reward(true, action), (count,), "The reward"))
            failed |= _shaped(task.failed(true), (count,), "failed").astype(bool) if task.failed else False
            calm[k] = _shaped(task.settled(true), (count,), "settled") if task.settled else False
        return self._scored(rewards, failed, calm if task.settled else None, steps // 2 if later else 0)

    def _state(self, step: int, channels: Array, earlier: State) -> State:
        qpos, qvel, sensordata = np.split(channels, self._cuts, axis=1)
        return State(step * self.period, qpos, qvel, sensordata, earlier.memory)

    def _start(self, task: Task, batch: Batch, random: np.random.Generator) -> State:
        readings = batch.bind("sensordata") if self.plant.model.nsensordata else np.zeros((batch.nsim, 0))
        batch.reset(keyframe=0 if self.plant.model.nkey else -1)
        state = State(0.0, batch.bind("qpos").copy(), batch.bind("qvel").copy(), readings.copy())
        if task.reset:
            task.reset(state, random)
            for name in ("qpos", "qvel"):
                batch.bind(name)[:] = _shaped(getattr(state, name), batch.bind(name).shape, f"After reset, {name}")
            batch.forward()
            state.sensordata = readings.copy()
        return state

    def _tune(self, commands: Commands, samples: Values, extra_delay: float) -> Array:
        """Return what turns an action into `ctrl`: kp under a PD loop, and otherwise 1."""
        plant = self.plant
        delays = gather(samples, "actuator", plant.actuators, "delay", plant.delays)
        commands.tune(delays[:, self._owners] + extra_delay, 0.0, self.jitter)
        in_loop = [name if i in plant.source.pd else None for i, name in enumerate(plant.actuators)]
        stated = np.array([plant.source.pd.get(i, (1.0,))[0] for i in range(len(in_loop))])
        return gather(samples, "actuator", in_loop, "kp", stated)[:, self._owners]

    def _fill_filters(self, batch: Batch, control: Array) -> None:
        model = self.plant.model
        for i in self.plant.filters:
            limits = (
                model.actuator_ctrlrange[k]
                if model.actuator_ctrllimited[k := model.actuator_ctrladr[i]]
                else (-np.inf, np.inf)
            )
            batch.bind("act")[:, model.actuator_actadr[i] + model.actuator_actnum[i] - 1] = np.clip(
                control[:, k], *limits
            )

    def _advance(self, batch: Batch, control: Array, lost: Array) -> Array:
        """(episode, step, channel). Episodes that diverge are marked in `lost`."""
        sizes = dict(zip(_FIELDS, np.diff([0, *self._cuts, len(self._channels)]), strict=True))
        out = {name: np.zeros((batch.nsim, self.substeps, size)) for name, size in sizes.items() if size}
        try:
            batch.rollout(self.substeps, control, mujoco.mjtState.mjSTATE_CTRL.value, list(out), out=out)
        except SimulationError as error:
            lost[error.ids] = True
        moved = np.concatenate(list(out.values()), axis=2)
        lost |= batch.warning[..., 1].any(axis=1) | ~np.isfinite(moved[:, -1]).all(axis=1)
        return moved

    def _scored(self, rewards: Array, failed: Array, calm: Array | None, first: int) -> Episodes:
        """A step that diverged earns the worst reward seen, so that diverging never pays."""
        if not (sound := np.isfinite(rewards)).any():
            raise InputError("No episode gave a finite reward. Check the policy's and the reward's output for NaN.")
        rewards, failed = np.where(sound, rewards, rewards[sound].min()), failed | ~sound.all(axis=0)
        if calm is None:
            away = np.abs(rewards - np.median(rewards[-max(len(rewards) // 10, 1) :], axis=0))
            calm = away <= 0.05 * away.max(axis=0)
        stays = np.logical_and.accumulate(calm[first:][::-1], axis=0).sum(axis=0)
        settles = (stays >= 0.1 * len(rewards)) & ~failed
        return Episodes(
            rewards.sum(axis=0), failed, np.where(settles, (len(rewards) - first - stays) * self.period, np.inf)
        )


def _shaped(value: object, shape: tuple[int, ...], who: str) -> Array:
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape == shape or (shape[1:] == (1,) and array.shape == shape[:1]):
        return array.reshape(shape)
    raise InputError(
        f"{who} gave {type(value).__name__} of the shape {array.shape}. It must be an array of {shape}: "
        "a row per episode."
    )
