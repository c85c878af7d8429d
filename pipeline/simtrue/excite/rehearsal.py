"""Playing commands on the model: how near they come to each limit, and what they would tell about the parameters."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.auto.entries import as_chosen_in
from simtrue.errors import InputError
from simtrue.excite.limits import Limits, limits_of, rest_pose
from simtrue.identify import window_lengths
from simtrue.intervals import jackknife
from simtrue.intervals.linalg import solve
from simtrue.job import Job
from simtrue.logs.data import Aligned, Sampling, Segment, Series
from simtrue.manifest import Manifest
from simtrue.model.rig import rigged
from simtrue.model.source import Source
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.noise import NoiseModel
from simtrue.shooting.packs import simulate_one
from simtrue.shooting.problem import problem_of
from simtrue.shooting.space import Space
from simtrue.shooting.windows import Window, cut, whole

AT_LIMIT = 1 - 1e-9
"""A use of this much is on the limit. A clipped force comes to 1 only to within rounding."""
_SETTLE_SECONDS = 1.0
"""How long the robot holds the centre pose before the signal begins."""
_VELOCITY_NOISE_RATIO = 20
"""A velocity's noise over a position's, in 1/s. `excite.noise` states only the latter, and velocities are noisier."""
_Z_95 = 1.96
"""The half-width of a 95% interval, in standard deviations of a normal distribution."""
_NARROWEST_INTERVAL = 1e-9
"""As a share of a coordinate's scale. It keeps the precision finite where an interval has no width."""
_LOG = "excitation"
"""The name of the log that the signal would give."""

_Entries = Mapping[str, Mapping[str, Any]]
"""A manifest's parameters."""


@dataclass(frozen=True)
class Motion:
    time: Array
    state: Array
    """The plant's at each physics step."""
    use: dict[str, Array]
    """Per joint, the share of its `position` and `velocity` limits that it reached; per actuator, of its `force`."""
    collision_time: float | None
    """When a new contact was first made."""
    diverged: bool


class Rehearsal:
    """The model on its rig, ready to play commands that are (time, actuator)."""

    def __init__(self, job: Job, time: Array, manifest: Manifest | None) -> None:
        """With an accepted manifest, the model has its values, and its channels are taken to be the logged ones."""
        _, source = rigged(job.bundle.lean, job.settings.rig)
        self.time = time
        self.manifest = manifest
        self.limits = limits_of(source, job.settings.excite)
        self.commands = [
            channel for channel in source.channels.values() if channel.field == "ctrl" and not channel.optional
        ]
        self._check_excitable(job, source)

        known = manifest.parameters if manifest else {}
        measured = _measured_channels(job, source, self.limits, known)
        sigmas = [_noise_sigma(channel, job, known) for channel in measured]
        self.noise = NoiseModel(np.array(sigmas), np.ones(len(measured)))
        aligned = _blank_log(time, measured)
        job = dataclasses.replace(job, settings=job.settings.model_copy(update={"conditions": {}}))
        job = as_chosen_in(manifest, job, aligned)
        experiment = experiment_of(job, aligned, structure=Structure.of(manifest) if manifest else None)
        parameters = experiment.space.parameters
        around = {name: entry["value"] for name, entry in known.items()} if known.keys() >= parameters.keys() else {}
        self.experiment = dataclasses.replace(experiment, space=Space(parameters, around))

        centre = self._at_centre()
        self.hold = self._holding_commands(centre)
        """The commands that hold the centre pose."""
        self.start, self._contacts_at_rest = self._settle(centre)
        self._stride: int | None = None
        self._plain = self._without_effects(around)
        self._is_fitted = bool(around)
        self._is_quick = False

    def without_force_limit(self) -> list[str]:
        """The actuators whose force cannot be checked."""
        unlimited = np.isinf(self.limits.force).any(axis=1)
        return [self.experiment.plant.actuators[i] for i in np.flatnonzero(unlimited)]

    def shortened(self, seconds: float) -> Rehearsal:
        """A quick one, to compare designs by. Its intervals still stand for the whole signal.

        It plays only the start of a periodic signal, and without effects: they make one simulation far slower.
        """
        shorter = copy.copy(self)
        shorter.time = self.time[self.time <= seconds]
        shorter._is_quick = True
        return shorter

    def play(self, commands: Array) -> Motion:
        """An effect that has not been fitted yet may be absent, so the limits must hold without it too."""
        if self._plain is None or (self._is_fitted and not self._is_quick):
            return self._play(commands)
        plain = copy.copy(self)
        plain.experiment = self._plain
        plain.start = self.start[: self._plain.plant.state_size]
        free = plain._play(commands)
        if self._is_quick:
            hidden = len(self.start) - len(plain.start)
            return dataclasses.replace(free, state=np.pad(free.state, ((0, 0), (0, hidden))))

        motion = self._play(commands)
        use = {kind: np.maximum(own, free.use[kind]) for kind, own in motion.use.items()}
        collisions = [time for time in (motion.collision_time, free.collision_time) if time is not None]
        return Motion(motion.time, motion.state, use, min(collisions, default=None), motion.diverged or free.diverged)

    def _without_effects(self, around: Mapping[str, float]) -> Experiment | None:
        """Stops that were not fitted yet are the model's there. None if that is the same robot."""
        whole = self.experiment
        stops = {name: each.about.nominal for name, each in whole.space.parameters.items() if each.about.starts}
        if not stops and not whole.plant.effects:
            return None
        plain = experiment_of(whole.job, whole.aligned, structure=Structure(sticks=whole.structure.sticks, plain=True))
        return dataclasses.replace(plain, space=Space(plain.space.parameters, around or stops))

    def _play(self, commands: Array) -> Motion:
        model = self.experiment.plant.model
        dt = self.experiment.plant.dt
        limits = self.limits
        fields, diverged = self._simulate(commands, self.start, steps=int(self.time[-1] / dt) + 2)
        positions = fields["qpos"][:, model.jnt_qposadr[limits.joints]]
        velocities = fields["qvel"][:, model.jnt_dofadr[limits.joints]]
        use = {
            "position": _use_of_range(positions, limits.low, limits.high),
            "velocity": np.abs(velocities).max(axis=0) / limits.velocity,
            "force": self._force_use(fields["actuator_force"], commands),
        }
        colliding_steps = np.flatnonzero(fields["ncon"] > self._contacts_at_rest)
        collision_time = float(colliding_steps[0] * dt) if len(colliding_steps) else None
        state = np.hstack([fields[name] for name in self.experiment.plant.state_fields])
        return Motion(np.arange(len(state)) * dt, state, use, collision_time, diverged)

    def half_widths(self, commands: Array, motion: Motion, caution: float) -> Array:
        """Each parameter's 95% half-width, as the jackknife would report it after a fit under white sensor noise.

        Let Hₖ be the Fisher information of block k out of K, Λ the prior's precision, A = Σ Hₖ + Λ, and s a
        parameter's gradient in the coordinates. The jackknife's squared half-width is then about Σ cₖ χ²₁, with

            cₖ = t² (K - 1) / K × sᵀ (A - Hₖ)⁻¹ Hₖ (A - Hₖ)⁻¹ s

        and Student's t. To its mean Σ cₖ are added 1.96² sᵀ A⁻¹ Λ A⁻¹ s, which the data leaves to the prior, and
        `caution` times its standard deviation √(2 Σ cₖ²). Information that lies in few blocks thus counts for less.
        """
        space = self.experiment.space
        information = self._information_by_block(commands, motion)
        repeats = self.experiment.aligned.fit[0].duration / self.time[-1]  # a shortened signal stands for the whole
        blocks = repeats * len(information)
        gradients = space.value_jacobian(space.start).T  # (coordinate, parameter)
        _, prior_precision = space.prior(space.start)
        precision = prior_precision + self._manifest_precision()
        total = repeats * information.sum(axis=0) + np.diag(precision)

        without_block = solve(total - information, gradients)  # (block, coordinate, parameter)
        shift_variances = np.sum(without_block * (information @ without_block), axis=1)
        student = jackknife.student(round(blocks))
        contributions = shift_variances * (blocks - 1) / blocks * student**2

        from_data = repeats * contributions.sum(axis=0)
        from_prior = (_Z_95**2 * precision) @ solve(total, gradients) ** 2
        deviation = np.sqrt(2 * repeats * np.sum(contributions**2, axis=0))
        return np.asarray(np.sqrt(from_data + from_prior + caution * deviation))

    def _information_by_block(self, commands: Array, motion: Motion) -> Array:
        """(block, coordinate, coordinate): Jᵀ W J, with the windows' initial states eliminated."""
        experiment = self.experiment
        space = experiment.space
        windows = cut(whole([self._segment(commands)]), window_lengths.lengths(experiment)[-1])
        starts = motion.state[[round(window.start / experiment.plant.dt) for window in windows]]
        problem = problem_of(experiment, windows, space.start, starts, stride=self._stride or 1)
        if self._stride is None:
            problem = problem.with_longest_stride(space.start)
            self._stride = problem.stride
        by_window = problem.linearize(problem.flawless(space.start), self.noise).schur_complement
        return jackknife.grouped(by_window, jackknife.grouping(len(windows))).hessians

    def _manifest_precision(self) -> Array:
        """The precision that the manifest already has in each coordinate, so that a design aims at the rest."""
        space = self.experiment.space
        entries = self.manifest.parameters if self.manifest else {}
        precision = np.zeros(len(space))
        for j, coordinate in enumerate(space.coordinates):
            name = coordinate.moves[0]
            entry = entries.get(name, {})
            if not entry.get("interval") or space.parameters[name].is_moment:
                continue
            half_width = max(abs(edge - entry["value"]) for edge in entry["interval"])
            half_width = max(half_width, _NARROWEST_INTERVAL * coordinate.scale)
            precision[j] = (_Z_95 * coordinate.scale / half_width) ** 2
        return precision

    def _check_excitable(self, job: Job, source: Source) -> None:
        if len(self.commands) != source.model.nactuator or not self.commands or not self.limits.joints:
            raise InputError(
                f"{job.settings.model} needs actuators with one command each, and hinge or slide joints, to be excited."
            )
        if any(np.isnan(kp) for kp, _ in source.pd.values()):
            raise InputError("params.yaml, rig.pd: the gains that the signal will be played with are needed. Give kp.")

    def _at_centre(self) -> mujoco.MjData:
        """The robot at rest in the centre pose, with its forces and contacts computed."""
        model = self.experiment.plant.model
        data = mujoco.MjData(model)
        data.qpos = rest_pose(model)
        data.qpos[model.jnt_qposadr[self.limits.joints]] = self.limits.centre
        mujoco.mj_forward(model, data)
        return data

    def _holding_commands(self, centre: mujoco.MjData) -> Array:
        """A servo is sent its joint's position, a motor the static load on its joint, and any other actuator 0."""
        source = self.experiment.source
        model = self.experiment.plant.model
        static_load = centre.qfrc_bias - centre.qfrc_passive
        commands = np.zeros(model.nactuator)
        for i in range(model.nactuator):
            joint = source.driven_joint(i)
            if joint is None:
                continue
            if source.servo_joint(i) is not None:
                position = centre.qpos[model.jnt_qposadr[joint]]
                commands[i] = position if i in source.pd else position * source.gear(i)
            elif model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED:
                commands[i] = static_load[model.jnt_dofadr[joint]] / source.gear(i) / model.actuator_gainprm[i, 0]
        return commands

    def _settle(self, centre: mujoco.MjData) -> tuple[Array, int]:
        """The state that the holding commands settle to, and the number of contacts that is no collision.

        A robot with a free or ball joint comes to rest on something, so the contacts that it makes meanwhile count.
        """
        model = self.experiment.plant.model
        commands = np.tile(self.hold, (len(self.time), 1))
        state_fields = self.experiment.plant.state_fields
        start = np.concatenate([centre.qpos, centre.qvel, centre.act, np.zeros(state_fields.get("hidden", 0))])
        fields, _ = self._simulate(commands, start, steps=round(_SETTLE_SECONDS / model.opt.timestep))
        settled = np.concatenate([fields[name][-1] for name in state_fields])
        is_floating = len(self.limits.joints) < model.njnt
        contacts = fields["ncon"].max() if is_floating else centre.ncon
        return settled, int(contacts)

    def _force_use(self, forces: Array, commands: Array) -> Array:
        """Per actuator. A command that is clipped to `ctrlrange` saturates it too, unless a PD loop takes it first."""
        source = self.experiment.source
        use = _use_of_range(forces, *self.limits.force.T)
        for i, channel in enumerate(self.commands):
            if source.model.actuator_ctrllimited[channel.index] and i not in source.pd:
                command_use = _use_of_range(commands[:, i], *source.model.actuator_ctrlrange[channel.index])
                use[i] = max(use[i], command_use)
        return use

    def _segment(self, commands: Array) -> Segment:
        """The blank log, with these commands under a zero-order hold."""
        series = {channel.name: Series(self.time, commands[:, i]) for i, channel in enumerate(self.commands)}
        blank = self.experiment.aligned.fit[0].measured[: len(self.time)]
        return Segment(_LOG, self.time, blank, series)

    def _simulate(self, commands: Array, start: Array, steps: int) -> tuple[dict[str, Array], bool]:
        """The state, the actuators' forces and the number of contacts at each step; and whether it diverged."""
        window = Window(self._segment(commands), 0, 3)
        recorded = (*self.experiment.plant.state_fields, "actuator_force", "ncon")
        trajectory = simulate_one(self.experiment, window, start, recorded, steps)
        fields = {name: array[0] for name, array in trajectory.fields.items()}
        return fields, bool(trajectory.failed[0])


def _measured_channels(job: Job, source: Source, limits: Limits, known: _Entries) -> list[str]:
    """The channels that will be logged: joint positions, those that parameters name, and those of the manifest."""
    expected = {f"qpos.{joint}" for joint in limits.names}
    for pattern in map(ParameterName, job.settings.parameters):
        if pattern.is_signal and pattern.element != "*":
            expected.update(patterns.select(pattern.element, source.channels))
    measured = []
    for name, channel in source.channels.items():
        was_logged = ParameterName.of("signal", name, "noise") in known
        if not channel.is_command and (name in expected or was_logged):
            measured.append(name)
    return measured


def _noise_sigma(channel: str, job: Job, known: _Entries) -> float:
    """The noise that the last fit measured on a channel, or else a guess from `excite.noise`."""
    entry = known.get(ParameterName.of("signal", channel, "noise"), {})
    if entry.get("value"):
        return float(entry["value"])
    if channel.startswith("qvel"):
        return job.settings.excite.noise * _VELOCITY_NOISE_RATIO
    return job.settings.excite.noise


def _blank_log(time: Array, channels: list[str]) -> Aligned:
    """A log with the signal's stamps, whose readings are all 0. Fisher information needs no readings."""
    sampling = dict.fromkeys(channels, Sampling(float(time[1]), 0.0, 0.0, 0.0))
    blank = Segment(_LOG, time, np.zeros((len(time), len(channels))), {})
    return Aligned((_LOG,), tuple(channels), np.ones(len(channels)), {}, (blank,), (), sampling, ())


def _use_of_range(values: Array, low: Array, high: Array) -> Array:
    """Per column, how far the values go from their first toward a limit; 1 is on it. A start past one is infinite."""
    first = values[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        upward = (values.max(axis=0) - first) / (high - first)
        downward = (first - values.min(axis=0)) / (first - low)
        use = np.maximum(upward, downward)
    starts_inside = (low < first) & (first < high)
    return np.where(starts_inside, use, np.inf)
