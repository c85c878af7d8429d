"""Episodes in closed loop, side by side, on the same plant as the fit's.

policy → delay → PD loop → controller → effects → MuJoCo → transform → sensors → policy
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.manifest import Manifest
from simtrue.model.channels import Channel
from simtrue.model.rig import rigged
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.sim import simulator
from simtrue.sim.effect_kinds import catalogue_of
from simtrue.sim.effects.base import Signals
from simtrue.sim.effects.pd_loop import PdLoop
from simtrue.sim.live import LiveCommands, gather, usual_jitter
from simtrue.sim.plant import Plant, build_plant
from simtrue.sim.sensors import LiveSensors
from simtrue.trainers.dynamics import rig_of
from simtrue.trainers.evaluate.plugins import LiveController, LiveTransform
from simtrue.trainers.evaluate.task import State, Task

_RATE_TOLERANCE = 1e-6
"""The relative error that a rate may have from being typed as a decimal."""
_SETTLING_BAND = 0.05
"""The usual band of a settling time. Here it is a share of the reward's largest distance from its final value."""
_FINAL_PART = 10
"""The last tenth of an episode gives the reward's final value. An episode that settles stays calm for that long."""


@dataclass(frozen=True)
class Episodes:
    returns: Array
    failed: Array
    settling: Array
    """Seconds; infinite for an episode that never settled."""

    def among(self, rows: Array) -> Episodes:
        return Episodes(self.returns[rows], self.failed[rows], self.settling[rows])


@dataclass(frozen=True)
class Timing:
    """Faults between the policy and the robot, beside those of the fit."""

    jitter: float = 0.0
    """Each action is late by up to so many seconds."""
    dropped: float = 0.0
    """The chance that an inference is lost."""
    longer_chunks: int = 0
    """Steps that are added between two inferences."""


PUNCTUAL = Timing()


class _Plans:
    """The policy is asked at every step, so that its history keeps its pace. Only some of its answers are taken."""

    def __init__(self, chunk: int, timing: Timing, random: np.random.Generator) -> None:
        self._every = chunk + timing.longer_chunks
        self._dropped = timing.dropped
        self._random = random

    def action(self, step: int, plan: Array) -> Array:
        """From (episode, step, control). A plan that has run out holds its last action."""
        if step == 0:
            self._plan, self._age = plan.copy(), np.zeros(len(plan), int)
        elif step % self._every == 0:
            taken = self._random.random(len(plan)) >= self._dropped
            self._plan[taken], self._age[taken] = plan[taken], 0
        action = self._plan[np.arange(len(plan)), np.minimum(self._age, plan.shape[1] - 1)]
        self._age += 1
        return np.asarray(action)


class Simulator:
    def __init__(self, job: Job, manifest: Manifest, rate: float, on_rig: bool = False) -> None:
        """The policy acts `rate` times a second. Its actions are `ctrl`; under `rig.pd`, position targets."""
        self.plant = _plant_of(job, manifest, on_rig)
        self.substeps = _substeps(rate, self.plant.dt)
        self.period = self.substeps * self.plant.dt
        self.jitter = usual_jitter(manifest.parameters)

        plugins = job.settings.plugins
        self.controller = LiveController(job.plugins[plugins.controller]) if plugins.controller else None
        self._transform = job.plugins[plugins.transform] if plugins.transform else None

        model = self.plant.model
        self._widths = {"qpos": model.nq, "qvel": model.nv, "sensordata": model.nsensordata}
        """A row of signals is these fields, end to end."""
        self._owners = np.repeat(np.arange(model.nactuator), model.actuator_ctrlnum)
        """The actuator of each control."""

    def run(
        self,
        task: Task,
        samples: Values,
        seconds: float,
        seed: int,
        later: Values | None = None,
        extra_delay: float = 0.0,
        timing: Timing = PUNCTUAL,
    ) -> Episodes:
        """One episode per sample. With `later`, the dynamics jump to those halfway."""
        count = len(next(iter(samples.values())))
        steps = max(round(seconds / self.period), 2)
        draws = [samples, _with_same_zeros(later, samples)] if later else [samples]
        jump = steps // 2 if later else None
        random = np.random.default_rng([seed, 1])
        faults = np.random.default_rng([seed, 3])
        plans = _Plans(task.chunk, timing, faults)
        transform = LiveTransform(self._transform, self._channels(), self.plant.dt) if self._transform else None

        robots = simulator.Simulator(self.plant, samples, count, controller=self.controller)
        robots.random = np.random.default_rng([seed, 2])
        true = self._start(task, robots, np.random.default_rng([seed, 0]))
        first_signals = np.hstack([true.qpos, true.qvel, true.sensordata])
        first_read = transform(first_signals[:, None], samples)[:, 0] if transform else first_signals
        sensors = LiveSensors(self._channels(), first_read, self.plant.dt, draws)
        delay = self._delays(samples) + extra_delay
        longest_delay = max(np.max(self._delays(values) + extra_delay) for values in draws) + timing.jitter
        gain = self._gains(samples)

        lost = robots.failed.copy()  # the episodes that have diverged
        failed = np.zeros(count, bool)
        rewards = np.empty((steps, count))
        diverged = np.empty((steps, count), bool)
        calm = np.empty((steps, count), bool)
        for step in range(steps):
            seen = self._state(step, sensors.read(self.period, random), true)
            action = plans.action(step, _as_plan(task.act(seen), count, self.plant.model.nu))
            lost |= ~np.isfinite(action).all(axis=1)
            action = np.where(lost[:, None], 0.0, action)

            if step == 0:
                commands = LiveCommands(action, self.plant.dt, longest_delay, self.jitter)
            if step == jump:
                earlier = robots
                robots = simulator.Simulator(self.plant, draws[1], count, controller=self.controller)
                robots.continue_from(earlier)
                sensors.change_to(draws[1])
                delay = self._delays(draws[1]) + extra_delay
                gain = self._gains(draws[1])
                samples = draws[1]
            late = delay + timing.jitter * faults.random((count, 1))
            arrived = commands.send(action, self.substeps, late, lag=0.0, random=random)  # the plant has the lags
            controls = _controls(arrived, gain, task.inputs(true) if task.inputs else {})
            if step == 0:
                self._fill_filters(robots, controls.ctrl[:, 0])

            signals = self._advance(robots, controls)
            lost |= robots.failed | ~np.isfinite(signals[:, -1]).all(axis=1)
            signals[lost] = first_signals[lost, None]  # a state that the user's functions can take
            read = transform(signals, samples) if transform else signals
            for substep in range(self.substeps):
                sensors.feed(read[:, substep])

            true = replace(self._state(step + 1, signals[:, -1].copy(), true), action=action)
            rewards[step] = _shaped(task.reward(true, action), (count,), "The reward")
            diverged[step] = lost
            if task.failed:
                failed |= _shaped(task.failed(true), (count,), "failed").astype(bool)
            if task.settled:
                calm[step] = _shaped(task.settled(true), (count,), "settled")
        return self._scored(rewards, diverged, failed, calm if task.settled else None, settling_from=jump or 0)

    def _channels(self) -> list[Channel | None]:
        """Of each column of the signals."""
        by_place = {(channel.field, channel.index): channel for channel in self.plant.source.channels.values()}
        return [by_place.get((field, index)) for field, width in self._widths.items() for index in range(width)]

    def _state(self, step: int, signals: Array, earlier: State) -> State:
        model = self.plant.model
        qpos, qvel, sensordata = np.split(signals, [model.nq, model.nq + model.nv], axis=1)
        return State(step * self.period, qpos, qvel, sensordata, earlier.memory, earlier.action)

    def _start(self, task: Task, robots: simulator.Simulator, random: np.random.Generator) -> State:
        """At the first keyframe, or where the task's `reset` puts them."""
        model = self.plant.model
        simulations = robots.simulations
        data = simulations.data_field
        sensordata = data("sensordata") if model.nsensordata else np.zeros((simulations.size, 0))
        simulations.reset(keyframe=0 if model.nkey else -1)
        state = State(0.0, data("qpos").copy(), data("qvel").copy(), sensordata.copy())
        if task.reset:
            task.reset(state, random)
            for name in ("qpos", "qvel"):
                data(name)[:] = _shaped(getattr(state, name), data(name).shape, f"After reset, {name}")
            simulations.forward()
            state.sensordata = sensordata.copy()
        return state

    def _delays(self, values: Values) -> Array:
        """(episode, control)."""
        return gather(values, "actuator", self.plant.actuators, "delay", self.plant.delays)[:, self._owners]

    def _gains(self, values: Values) -> Array:
        """What turns an action into `ctrl`, as (episode, control): kp under a PD loop, and otherwise 1."""
        loops = self.plant.source.pd
        motors = [name if i in loops else None for i, name in enumerate(self.plant.actuators)]
        stated = np.array([loops[i][0] if i in loops else 1.0 for i in range(len(motors))])
        return gather(values, "actuator", motors, "kp", stated)[:, self._owners]

    def _fill_filters(self, robots: simulator.Simulator, ctrl: Array) -> None:
        """As if the first command had stood for a long time."""
        for actuator, address in self.plant.filters.items():
            own = ctrl[:, self.plant.model.actuator_ctrladr[actuator]]
            robots.simulations.data_field("act")[:, address] = self.plant.clipped(actuator, own)

    def _advance(self, robots: simulator.Simulator, controls: simulator.Controls) -> Array:
        """The signals after each physics step, as (episode, step, column)."""
        fields = [field for field, width in self._widths.items() if width]
        recorded = robots.advance(controls, fields)
        return np.concatenate([recorded[field] for field in fields], axis=2)

    def _scored(
        self, rewards: Array, diverged: Array, failed: Array, calm: Array | None, settling_from: int
    ) -> Episodes:
        """A step that diverged earns the worst reward seen, so that diverging never pays.

        `rewards`, `diverged` and `calm` are (step, episode). If every episode diverges at once, the only rewards seen
        are those of the starts, to which they were put back.
        """
        finite = np.isfinite(rewards)
        if not finite.any():
            raise InputError("No episode gave a finite reward. Check the reward's output for NaN.")
        sound = finite & ~diverged
        seen = sound if sound.any() else finite
        rewards = np.where(sound, rewards, rewards[seen].min())
        failed = failed | ~sound.all(axis=0)
        if calm is None:
            calm = _near_final_value(rewards)

        steps = len(rewards)
        calm_steps_at_end = np.logical_and.accumulate(calm[settling_from:][::-1], axis=0).sum(axis=0)
        settles = (calm_steps_at_end >= 1 / _FINAL_PART * steps) & ~failed
        settling_time = (steps - settling_from - calm_steps_at_end) * self.period
        return Episodes(rewards.sum(axis=0), failed, np.where(settles, settling_time, np.inf))


def _plant_of(job: Job, manifest: Manifest, on_rig: bool) -> Plant:
    same_model = manifest["provenance"]["models"].get(job.settings.model) == job.bundle.digest()
    same_plugins = job.editors.keys() <= manifest.parameters.keys()
    if not (same_model and same_plugins):
        raise InputError(f"{job.settings.model} or a plug-in has changed since the fit. Run `simtrue fit {job.name}`.")

    rig = rig_of(manifest)
    bundle = job.bundle if job.editors else job.bundle.lean
    contacts_off = [(first, second) for first, second in manifest.get("structure", {}).get("contacts_off", ())]
    spec, source = rigged(bundle, rig, contacts_off) if on_rig else rigged(bundle, rig.off_stand)
    if not source.model.nu:
        raise InputError(f"{job.settings.model} has no actuator for a policy to command.")
    if any(np.isnan(kp) for kp, _ in source.pd.values()):
        raise InputError("params.yaml, rig.pd: the gains that the policy will run with are needed. Give kp, and refit.")
    names = list(manifest.parameters)
    return build_plant(spec, catalogue_of(source), names, job.editors, structure=Structure.of(manifest))


def _substeps(rate: float, dt: float) -> int:
    """Physics steps per action."""
    substeps = round(1 / rate / dt)
    if abs(substeps * dt * rate - 1) > _RATE_TOLERANCE:
        nearest_rate = 1 / dt / max(substeps, 1)
        raise InputError(f"--rate {rate:g} is no whole number of the model's steps. Try {nearest_rate:.10g}.")
    return substeps


def _with_same_zeros(later: Values, first: Values) -> Values:
    """A new encoder bias in mid-episode would move the robot."""
    biases = {name: column for name, column in first.items() if ParameterName(name).prop == "encoder_bias"}
    return {**later, **biases}


def _controls(command: Array, gain: Array, inputs: Mapping[str, Array | float]) -> simulator.Controls:
    """From the commands that arrive, as (episode, step, control). A policy sends no velocity, so kd has no part."""
    gain = np.broadcast_to(gain[:, None], command.shape)
    ctrl = PdLoop.feedforward({"kp": gain, "kd": 0.0}, Signals(command=command))
    held = {name: np.broadcast_to(np.reshape(value, (-1, 1)), command.shape[:2]) for name, value in inputs.items()}
    return simulator.Controls(ctrl, command, gain, inputs=held)


def _as_plan(answer: object, episodes: int, controls: int) -> Array:
    if isinstance(answer, np.ndarray) and answer.ndim == 3:
        return _shaped(answer, (episodes, answer.shape[1], controls), "The policy")
    return _shaped(answer, (episodes, controls), "The policy")[:, None]


def _near_final_value(rewards: Array) -> Array:
    final_steps = max(len(rewards) // _FINAL_PART, 1)
    distance = np.abs(rewards - np.median(rewards[-final_steps:], axis=0))
    return np.asarray(distance <= _SETTLING_BAND * distance.max(axis=0))


def _shaped(value: object, shape: tuple[int, ...], who: str) -> Array:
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
