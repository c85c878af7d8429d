"""Playing commands in simulation: how near they come to each limit, and what they would tell about the parameters."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from simtrue import patterns
from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.excite import contacts, robots
from simtrue.excite.ensemble import Ensemble, Motion, worst_of
from simtrue.excite.limits import Limits, limits_of, rest_pose, use_of_range
from simtrue.identify.auto.entries import as_chosen_in
from simtrue.job import Job
from simtrue.logs.data import Aligned, Sampling, Segment, Series
from simtrue.manifest import Manifest
from simtrue.model.rig import rigged
from simtrue.model.source import Source
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.posterior import jackknife
from simtrue.posterior.linalg import solve
from simtrue.problem.experiment import experiment_of
from simtrue.problem.holding import for_derivatives
from simtrue.problem.noise import NoiseModel
from simtrue.problem.setup import setup_of
from simtrue.problem.space import Space
from simtrue.problem.windows import cut, whole
from simtrue.sim.effect_kinds import is_effect
from simtrue.sim.plant import build_plant
from simtrue.solve import window_lengths

AT_LIMIT = 1 - 1e-9
"""A use of this much is on the limit. A clipped force comes to 1 only to within rounding."""
_COAST_SECONDS = 2.0
"""How long the limits are watched after the signal. A joint under a torque motor is still moving when that ends."""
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


class Rehearsal:
    """The robots that the real one may be, on their rig, ready to play commands that are (time, actuator)."""

    def __init__(self, job: Job, time: Array, manifest: Manifest | None) -> None:
        """With an accepted manifest, the robots span its ranges, and its channels are taken to be the logged ones."""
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
        around = {name: entry["value"] for name, entry in known.items() if name in parameters}
        space = Space(parameters, around)
        self.experiment = dataclasses.replace(experiment, space=space)

        central = space.at(space.start)
        model = experiment.plant.model_at(central)
        if manifest:
            self.limits = limits_of(source, job.settings.excite, model)
            values = robots.over_ranges(manifest, central)
        else:
            values = robots.over_guess(experiment.catalogue, parameters, central)
        centre = self._at_centre(model)
        self.hold = self._holding_commands(model, centre)
        """The commands that hold the centre pose."""
        self._centre = np.concatenate([centre.qpos, centre.qvel, centre.act])
        self._spec, self.contacts = self._with_all_contacts()
        self._ensembles, self._quickest = self._settled_ensembles(values)
        self._coast = _COAST_SECONDS
        self._stride: int | None = None

    @property
    def start(self) -> Array:
        """The state in which the central robot begins the signal."""
        return np.asarray(self._ensembles[0].starts[0])

    @property
    def positions_at_rest(self) -> Array:
        """(robot, joint): where each begins the signal."""
        addresses = self.experiment.plant.model.jnt_qposadr[self.limits.joints]
        return np.vstack([ensemble.starts[:, addresses] for ensemble in self._ensembles])

    @property
    def resting_pairs(self) -> Array:
        """The indices of the pairs of bodies that are in contact at the centre pose."""
        return np.flatnonzero(np.any([ensemble.rests for ensemble in self._ensembles], axis=0))

    def without_force_limit(self) -> list[str]:
        """The actuators whose force cannot be checked."""
        unlimited = np.isinf(self.limits.force).any(axis=1)
        return [self.experiment.plant.actuators[i] for i in np.flatnonzero(unlimited)]

    def central(self) -> Rehearsal:
        """With the central robot alone."""
        alone = copy.copy(self)
        alone._ensembles = [ensemble.first(1) for ensemble in self._ensembles]
        return alone

    def in_free_space(self) -> Rehearsal:
        """Without contacts, unless the robot rests on some. It moves alike until it collides, and is far quicker."""
        free = copy.copy(self)
        if not len(self.resting_pairs):
            free._ensembles = [ensemble.without_contacts() for ensemble in self._ensembles]
        return free

    def shortened(self, seconds: float) -> Rehearsal:
        """A quick one, to compare designs by. Its intervals still stand for the whole signal.

        It plays only the start of a periodic signal, on a few robots, and without effects: they make one simulation
        far slower. So do contacts, with which it has the central robot alone.
        """
        shorter = copy.copy(self)
        shorter.time = self.time[self.time <= seconds]
        count = 1 if self.contacts.names else 1 + robots.LIVELIEST
        shorter._ensembles = [self._quickest.first(count, for_derivatives(self.experiment).plants.hold)]
        shorter._coast = 0.0
        return shorter

    def play(self, commands: Array) -> Motion:
        """The central robot's motion, and the greatest use that any robot makes of each limit."""
        segment = self._segment(commands)
        seconds = self.time[-1] + self._coast
        motion = worst_of([ensemble.play(segment, seconds) for ensemble in self._ensembles])
        hidden = self.experiment.plant.state_size - motion.state.shape[1]
        use = motion.use | {"force": np.maximum(motion.use["force"], self._command_use(commands))}
        return dataclasses.replace(motion, state=np.pad(motion.state, ((0, 0), (0, hidden))), use=use)

    def _with_all_contacts(self) -> tuple[mujoco.MjSpec, contacts.Contacts]:
        """The user's whole model on its rig. A contact that was switched off for the fit may well be real."""
        job = self.experiment.job
        bundle = job.simulated(job.bundle)
        spec, source = rigged(bundle, job.settings.rig.model_copy(update={"contacts": "all"}))
        return spec, contacts.add_sensors(spec, source)

    def _settled_ensembles(self, values: Values) -> tuple[list[Ensemble], Ensemble]:
        """Those that the limits must hold on, and the one that is quickest to simulate.

        What may be absent can hold a robot back in simulation alone, so the limits must hold without it too. That goes
        for effects and stops that have not been fitted yet, and for resting contacts that were switched off.
        """
        experiment = self.experiment
        complete = plain = self._settled(values, experiment.structure)
        unfitted_stops = {}
        for name, parameter in experiment.space.parameters.items():
            if parameter.about.starts and not self.manifest:
                unfitted_stops[name] = np.full_like(values[name], parameter.about.nominal)
        if unfitted_stops or experiment.plant.has_effects:
            merged = {**values, **unfitted_stops}
            held = {name: column for name, column in merged.items() if not is_effect(experiment.catalogue, name)}
            plain = self._settled(held, Structure(sticks=experiment.structure.sticks, plain=True))
        ensembles = [complete] if self.manifest or plain is complete else [complete, plain]

        if complete.rests.any() and self._contacts_are_in_doubt():
            ensembles.append(self._settled(values, experiment.structure, with_contacts=False))
        return ensembles, plain

    def _contacts_are_in_doubt(self) -> bool:
        """Whether they were switched off for the fit. Under `contacts: auto`, a floating base keeps its own."""
        plant = self.experiment.plant
        findings = self.manifest.findings if self.manifest else []
        were_contradicted = any(finding["code"] == "contacts_off" for finding in findings)
        is_fixed = len(self.limits.joints) == plant.model.njnt
        return not plant.contact_pairs or (were_contradicted and is_fixed)

    def _settled(self, values: Values, structure: Structure, with_contacts: bool = True) -> Ensemble:
        experiment = self.experiment
        plant = build_plant(
            self._spec.copy(), experiment.catalogue, list(values), experiment.job.editors, structure=structure
        )
        if not with_contacts:
            plant = plant.without_contacts()
        ensemble = Ensemble(plant, values, self.limits, self.contacts, experiment.plants.controller)
        ensemble.settle(self._centre, self._segment(np.tile(self.hold, (len(self.time), 1))))
        return ensemble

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
        setup = setup_of(experiment, windows, space.start, starts, stride=self._stride or 1)
        if self._stride is None:
            setup = setup.with_longest_stride(space.start)
            self._stride = setup.stride
        by_window = setup.linearize(setup.flawless(space.start), self.noise).schur_complement
        return by_window.grouped(jackknife.grouping(len(windows))).hessians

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

    def _at_centre(self, model: mujoco.MjModel) -> mujoco.MjData:
        """The robot at rest in the centre pose, with its forces and contacts computed."""
        data = mujoco.MjData(model)
        data.qpos = rest_pose(model)
        data.qpos[model.jnt_qposadr[self.limits.joints]] = self.limits.centre
        mujoco.mj_forward(model, data)
        return data

    def _holding_commands(self, model: mujoco.MjModel, centre: mujoco.MjData) -> Array:
        """A servo is sent its joint's position, a motor the static load on its joint, and any other actuator 0."""
        source = self.experiment.source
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

    def _command_use(self, commands: Array) -> Array:
        """Per actuator. A command that is clipped to `ctrlrange` saturates it, unless a PD loop takes it first."""
        source = self.experiment.source
        ranges = np.tile([-np.inf, np.inf], (len(self.commands), 1))
        for i, channel in enumerate(self.commands):
            if source.model.actuator_ctrllimited[channel.index] and i not in source.pd:
                ranges[i] = source.model.actuator_ctrlrange[channel.index]
        return use_of_range(commands, *ranges.T)

    def _segment(self, commands: Array) -> Segment:
        """The blank log, with these commands under a zero-order hold."""
        series = {channel.name: Series(self.time, commands[:, i]) for i, channel in enumerate(self.commands)}
        blank = self.experiment.aligned.fit[0].measured[: len(self.time)]
        return Segment(_LOG, self.time, blank, series)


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
    columns = {name: name for name in channels}
    return Aligned((_LOG,), tuple(channels), np.ones(len(channels)), columns, (blank,), (), sampling, ())
