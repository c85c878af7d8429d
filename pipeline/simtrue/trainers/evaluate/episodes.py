"""Episodes in closed loop, side by side.

policy → delay → controller → lag → PD loop → effects → MuJoCo → transform → sensors → policy
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.model.channels import Channel
from simtrue.model.exclusions import BodyPair
from simtrue.model.rig import rigged
from simtrue.model.source import Source
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.settings import Rig
from simtrue.sim.actuation import Layout
from simtrue.sim.compiled.unsupported import Unsupported
from simtrue.sim.effect_kinds import catalogue_of
from simtrue.sim.layout import layout_of
from simtrue.sim.live import JITTER_REACH
from simtrue.sim.mjx import choice
from simtrue.sim.plant import Plant, build_plant
from simtrue.sim.sensors import LiveSensors
from simtrue.sim.stepper import longest_delay
from simtrue.trainers.evaluate.batch import RobotBatch, sensor_width
from simtrue.trainers.evaluate.cast import Cast
from simtrue.trainers.evaluate.plugins import LiveController, LiveTransform
from simtrue.trainers.evaluate.task import State, Task, as_plan, shaped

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
    settling: Array | None
    """Seconds; infinite for an episode that never settled. None if the task is not one that settles."""
    errors: Array | None = None
    """The RMS of the task's `error`, up to any failure."""

    def among(self, rows: Array) -> Episodes:
        return Episodes(*(None if own is None else own[rows] for own in vars(self).values()))  # type: ignore[arg-type]

    @staticmethod
    def joined(parts: Sequence[Episodes]) -> Episodes:
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return Episodes(*(None if own[0] is None else np.concatenate(own) for own in fields))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Timing:
    """Faults between the policy and the robot, beside those of the fit. Each is for all episodes, or (episode,)."""

    jitter: float | Array = 0.0
    """Each action is late by up to so many seconds."""
    dropped: float | Array = 0.0
    """The chance that an inference is lost."""
    longer_chunks: int | Array = 0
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
            self._plan = plan.copy()
            self._age = np.zeros(len(plan), int)
        else:
            taken = (step % self._every == 0) & (self._random.random((len(plan),)) >= self._dropped)
            self._plan[taken] = plan[taken]
            self._age[taken] = 0
        action = self._plan[np.arange(len(plan)), np.minimum(self._age, plan.shape[1] - 1)]
        self._age += 1
        return np.asarray(action)


class ClosedLoop:
    def __init__(self, job: Job, plant: Plant, layout: Layout, substeps: int, jitter: float = 0.0) -> None:
        """The policy acts every `substeps` physics steps. Its actions are `ctrl`; under `rig.pd`, position targets."""
        self.plant = plant
        self._layout = layout
        self.substeps = substeps
        self.period = substeps * plant.dt
        self.jitter = jitter
        self.has_used_mjx = False

        plugins = job.settings.plugins
        self.controller = LiveController(job.plugins[plugins.controller]) if plugins.controller else None
        self._transform = job.plugins[plugins.transform] if plugins.transform else None

        model = self.plant.model
        self._widths = {"qpos": model.nq, "qvel": model.nv, "sensordata": sensor_width(model)}
        """A row of signals is these fields, end to end."""

    def run(
        self,
        task: Task,
        samples: Values,
        seconds: float,
        seed: int,
        later: Values | None = None,
        extra_delay: float | Array = 0.0,
        timing: Timing = PUNCTUAL,
        cast: Cast | None = None,
    ) -> Episodes:
        """One episode per sample, by default each another. With `later`, the dynamics jump to those halfway."""
        count = len(next(iter(samples.values())))
        cast = cast or Cast(np.arange(count), count)
        task, starts = cast.task_for(task, seed)
        steps = max(round(seconds / self.period), 2)
        draws = [samples, _with_same_zeros(later, samples)] if later else [samples]
        jump = steps // 2 if later else None
        random, torques, faults = (cast.random(seed, stream) for stream in (1, 2, 3))
        plans = _Plans(task.chunk, timing, faults)
        transform = LiveTransform(self._transform, self._channels(), self.plant.dt) if self._transform else None

        steady, jitter = np.reshape(extra_delay, (-1, 1)), np.reshape(timing.jitter, (-1, 1))
        most_lateness = np.max(steady + jitter) + JITTER_REACH * self.jitter
        longest = max(longest_delay(self._layout, values) for values in draws)
        layout = self._layout._replace(longest_delay=longest + most_lateness)
        robots, *later_robots = self._robots(layout, draws, torques, steps)
        true = self._start(task, robots, starts)
        first_signals = np.hstack([true.qpos, true.qvel, true.sensordata])
        first_read = transform(first_signals[:, None], samples)[:, 0] if transform else first_signals
        sensors = LiveSensors(self._channels(), first_read, self.plant.dt, draws)

        lost = robots.simulations.failed.copy()  # the episodes that have diverged
        failed = np.zeros(count, bool)
        rewards = np.empty((steps, count))
        diverged = np.empty((steps, count), bool)
        calm = np.empty((steps, count), bool)
        squared_errors, steps_tracked = np.zeros((2, count))
        for step in range(steps):
            seen = self._state(step, sensors.read(self.period, random), true)
            action = plans.action(step, as_plan(task.act(seen), count, self.plant.model.nu))
            lost |= ~np.isfinite(action).all(axis=1)
            action = np.where(lost[:, None], 0.0, action)

            if step == jump:
                samples = draws[1]
                later_robots[0].continue_from(robots)
                [robots] = later_robots
                sensors.change_to(samples)

            lateness = steady + jitter * faults.random((count, 1))
            lateness += self.jitter * random.standard_normal((count, 1))  # the controls travel in one packet
            signals = robots.advance(action, lateness, _inputs(task, true), self.substeps)
            lost |= robots.simulations.failed | ~np.isfinite(signals[:, -1]).all(axis=1)
            signals[lost] = first_signals[lost, None]  # a state that the user's functions can take
            in_step = self._with_velocities_of_now(signals, true.qvel)
            read = transform(in_step, samples) if transform else in_step
            for substep in range(self.substeps):
                sensors.feed(read[:, substep])

            true = replace(self._state(step + 1, signals[:, -1].copy(), true), action=action)
            rewards[step] = shaped(task.reward(true, action), (count,), "The reward")
            diverged[step] = lost
            if task.error:
                counts = ~(failed | lost)
                squared_errors += np.where(counts, shaped(task.error(true), (count,), "error") ** 2, 0.0)
                steps_tracked += counts
            if task.failed:
                failed |= shaped(task.failed(true), (count,), "failed").astype(bool)
            if task.settled:
                calm[step] = shaped(task.settled(true), (count,), "settled")
        episodes = self._scored(rewards, diverged, failed, calm if task.settled else None, settling_from=jump or 0)
        errors = np.sqrt(squared_errors / np.maximum(steps_tracked, 1)) if task.error else None
        return replace(episodes, errors=errors, settling=episodes.settling if task.settles or task.settled else None)

    def _robots(
        self, layout: Layout, draws: list[Values], random: np.random.Generator, actions: int
    ) -> list[RobotBatch]:
        """For each set of draws."""
        count = len(next(iter(draws[0].values())))
        if not (self.controller or layout.off_joint) and choice.takes(self.plant, count, actions * self.substeps):
            from simtrue.trainers.evaluate.batch_mjx import MjxRobotBatch  # it imports JAX

            with contextlib.suppress(Unsupported):
                on_device: list[RobotBatch] = [MjxRobotBatch(self.plant, layout, values, random) for values in draws]
                self.has_used_mjx = True
                return on_device
        return [RobotBatch(self.plant, layout, values, self.controller, random) for values in draws]

    def _with_velocities_of_now(self, signals: Array, before: Array) -> Array:
        """A semi-implicit step's v[k] is of half a step before q[k], so a sensor reads v[k] + (v[k] - v[k-1]) / 2.

        The fit allows for that, so a policy that got v[k] would meet more delay than on the robot.
        """
        if not self.plant.staggers_velocity:
            return signals
        model = self.plant.model
        in_step = signals.copy()
        velocities = in_step[..., model.nq : model.nq + model.nv]
        velocities += np.diff(velocities, axis=1, prepend=before[:, None]) / 2
        return in_step

    def _channels(self) -> list[Channel | None]:
        """Of each column of the signals."""
        by_place = {(channel.field, channel.index): channel for channel in self.plant.source.channels.values()}
        channels = []
        for field, width in self._widths.items():
            channels += [by_place.get((field, index)) for index in range(width)]
        return channels

    def _state(self, step: int, signals: Array, earlier: State) -> State:
        model = self.plant.model
        qpos, qvel, sensordata = np.split(signals, [model.nq, model.nq + model.nv], axis=1)
        return State(step * self.period, qpos, qvel, sensordata, earlier.memory, earlier.action)

    def _start(self, task: Task, robots: RobotBatch, random: np.random.Generator) -> State:
        """At the first keyframe, or where the task's `reset` puts them."""
        model = self.plant.model
        simulations = robots.simulations
        data = simulations.data_field
        sensordata = robots.sensordata
        simulations.reset(keyframe=0 if model.nkey else -1)
        state = State(0.0, data("qpos").copy(), data("qvel").copy(), sensordata.copy())
        if task.reset:
            task.reset(state, random)
            for name in ("qpos", "qvel"):
                data(name)[:] = shaped(getattr(state, name), data(name).shape, f"After reset, {name}")
            simulations.forward()
            state.sensordata = sensordata.copy()
        return state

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


def robot_of(
    job: Job,
    rig: Rig,
    highest: Mapping[str, float],
    structure: Structure,
    contacts_off: Sequence[BodyPair] = (),
    with_sensors: bool = True,
) -> tuple[Plant, Layout]:
    """The model, with plain motors; and all that lies between a command and those.

    `highest` has the largest value that each parameter will take.
    """
    spec, source = rigged(job.simulated(job.bundle), rig, contacts_off)
    if not source.model.nu:
        raise InputError(f"{job.settings.model} has no actuator for a policy to command.")
    if any(np.isnan(kp) for kp, _ in source.pd.values()):
        raise InputError("params.yaml, rig.pd: the gains that the policy will run with are needed. Give kp, and refit.")

    in_model = [name for name in highest if not ParameterName(name).is_a("actuator", "delay", "lag")]
    with_plain_motors = catalogue_of(Source(source.model))
    plant = build_plant(spec, with_plain_motors, in_model, job.editors, with_sensors=with_sensors, structure=structure)
    return replace(plant, effects=None, off_joint=None), layout_of(catalogue_of(source), highest, structure.residuals)


def substeps_of(rate: float, dt: float, stated_in: str) -> int:
    """Physics steps per action."""
    substeps = round(1 / rate / dt)
    if abs(substeps * dt * rate - 1) > _RATE_TOLERANCE:
        nearest_rate = 1 / dt / max(substeps, 1)
        raise InputError(f"{stated_in} {rate:g} is no whole number of the model's steps. Try {nearest_rate:.10g}.")
    return substeps


def _with_same_zeros(later: Values, first: Values) -> Values:
    """A new encoder bias in mid-episode would move the robot."""
    biases = {name: column for name, column in first.items() if ParameterName(name).prop == "encoder_bias"}
    return {**later, **biases}


def _inputs(task: Task, state: State) -> Values:
    """For a controller plug-in or the rotors' supply, with an entry per episode."""
    given = task.inputs(state) if task.inputs else {}
    return {name: np.broadcast_to(np.ravel(value), len(state.qpos)) for name, value in given.items()}


def _near_final_value(rewards: Array) -> Array:
    final_steps = max(len(rewards) // _FINAL_PART, 1)
    distance = np.abs(rewards - np.median(rewards[-final_steps:], axis=0))
    return np.asarray(distance <= _SETTLING_BAND * distance.max(axis=0))
