"""The equation-error predictor: the force that the logged motion needs, less what the motors gave.

    r = M(q) a + c(q, v) - τ(u)

It has no rollout, and so no false minima from drifting out of phase. It trusts the model only at low frequencies, which
suits a real arm. Two things bias it: the noise of differentiating twice, and the motion that unknown forces cause under
a soft controller.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue.fields import fields_of
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack
from simtrue.problem.predictors.base import SHORTEST_HORIZON, Channels, Predictor
from simtrue.problem.predictors.filter.grid import EARLY, GridPack
from simtrue.problem.windows import Window, cut, evenly_spaced, whole
from simtrue.sensor_noise import noise_in_readings
from simtrue.sim.drives import Drives, Inputs, Outputs, Wiring
from simtrue.sim.live import gather
from simtrue.sim.zero_order_hold import step_means

_FEWEST_SAMPLES = 20
_SPAN = 0.06
_SPAN_PERIODS = 7
"""Seconds, and at least sampling periods, of positions behind each estimate of velocity and acceleration."""
_FEWEST_ROWS = 4
"""One more than a parabola has coefficients."""
_EDGES = np.linspace(-1, 1, 13)
_BELL = (1 - ((_EDGES[1:] + _EDGES[:-1]) / 2) ** 2) ** 2
KERNEL = _BELL / _BELL.sum()
"""The weights, over the parts of a sample's window, with which a parabola's curvature averages the acceleration."""
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_SLOPE = _MIDDLES * (1 - _MIDDLES**2) / np.sum(_MIDDLES**2 * (1 - _MIDDLES**2))
"""Likewise, those that give that average's rate of change, per half a window."""
_LONGER_SPANS = np.array([1, 1.4, 2, 2.8, 4])
_NOISE_SHARE = 0.02
"""Of the accelerations' mean square. Inertia comes out too low by that share."""
_ENOUGH_SAMPLES = 100
_AT_REST = 0.01
"""Of a joint's top speed."""


@dataclass(frozen=True)
class Sample:
    window: Window
    qpos: Array
    qvel: Array
    qacc: Array
    ctrl: Array
    ctrl_rate: Array

    @cached_property
    def sliding(self) -> Array:
        """The share of its dry friction that each joint feels on average. It is less than 1 where the joint turns."""
        speeds = self.qvel + self.qacc * self.window.duration / 2 * _MIDDLES[:, None]
        return np.asarray(np.abs(KERNEL @ np.sign(speeds)))

    @property
    def log(self) -> str:
        return self.window.segment.log


_samples: weakref.WeakKeyDictionary[Window, dict[float, dict[int, Sample]]] = weakref.WeakKeyDictionary()
"""By span and row. Fits that are compared share them."""


def applies(experiment: Experiment) -> bool:
    """To a robot whose joints are all measured and driven by plain motors, with nothing else that pushes."""
    plant = experiment.plant
    plants = experiment.plants
    model = plant.model
    measured = {channel.state for channel in experiment.outputs.channels}
    all_measured = model.nq == model.nv and all(("qpos", k) in measured for k in range(model.nq))
    has_feedback = model.actuator_biasprm[:, 1:].any() or experiment.source.pd
    plain_motors = model.nu == model.nactuator and model.na == len(plant.filters) and not has_feedback
    has_states = plant.effects and (plant.effects.hidden or any(plant.effects.motors["is_opaque"]))
    is_opaque = (
        plants.controller or has_states or experiment.job.editors or plant.contact_pairs or len(plants.by_file) > 1
    )
    differs_by_log = any(experiment.conditions.fitted.values())
    if not model.nu or not plain_motors or not all_measured or is_opaque or differs_by_log or plant.off_joint:
        return False
    return len(samples_of(experiment, 2 * _FEWEST_SAMPLES, with_commands=False)) >= _FEWEST_SAMPLES


def is_arm(experiment: Experiment) -> bool:
    """Whether it applies, and every joint has a motor, so that the logged torques are all that it has to explain."""
    return experiment.plant.model.nu >= experiment.plant.model.nv and applies(experiment)


class InverseDynamics(Predictor):
    """A row is one span. A joint's residual stands in the column of its position, as the way that it would move it."""

    name = "inverse_dynamics"

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        assert experiment.structure.span
        self.span = experiment.structure.span
        self.columns = _position_columns(experiment)
        self.per_force = self.span**2 / (2 * experiment.source.model.dof_M0)
        """(joint,): the residual that a force of 1 gives."""

    @classmethod
    def claims(cls, experiment: Experiment) -> bool:
        return experiment.structure.span is not None

    def packed(self, windows: Sequence[Window]) -> list[Pack]:
        return [GridPack(self.experiment, list(windows), np.arange(len(windows)), self.span)]

    def residuals(self, pack: Pack, values: Values, starts: Array) -> tuple[Array, Array]:
        """In the command's own scale. A weaker motor would else shrink every error, and so seem to fit better."""
        windows, rows, samples = self.samples(pack)
        residuals = np.zeros((len(starts), *pack.measured.shape))
        for k in range(len(starts) if samples else 0):
            own = {name: column[k : k + 1] for name, column in values.items()}
            missing = _mismatch(self.experiment, samples, own) / _strengths(self.experiment, samples, own)
            residuals[k][windows[:, None], rows[:, None], self.columns] = missing * self.per_force
        return residuals, ~np.isfinite(residuals).all(axis=(2, 3))

    def scored(self, pack: Pack) -> Array:
        """Not where a joint rests. Dry friction then bears an unknown share of its load."""
        windows, rows, samples = self.samples(pack)
        scored = np.zeros(pack.measured.shape, bool)
        if samples:
            speeds = np.array([np.abs(each.qvel) + np.abs(each.qacc) * self.span / 4 for each in samples])
            scored[windows[:, None], rows[:, None], self.columns] = speeds > self._slow
        return np.asarray(scored & (self.channels.weights > 0))

    def horizon(self, window: float, is_stable: bool) -> float:
        return SHORTEST_HORIZON

    @cached_property
    def spreads(self) -> Array:
        """Of the motors' mean force."""
        spreads = np.zeros(len(self.experiment.aligned.channels))
        spreads[self.columns] = self.per_force * np.mean([*self.experiment.aligned.forces.values()] or [1.0])
        return spreads

    @cached_property
    def channels(self) -> Channels:
        own = super().channels
        return replace(own, spreads=self.spreads, periods=np.full(len(own.units), self.span), quanta=0 * own.quanta)

    def samples(self, pack: Pack) -> tuple[Array, Array, list[Sample]]:
        """The window and the row of each, and the samples."""
        places = []
        samples = []
        for w, window in enumerate(pack.windows):
            known = _samples.setdefault(window, {})
            if self.span not in known:
                known[self.span] = self._samples_in(window)
            places += [(w, row) for row in known[self.span]]
            samples += known[self.span].values()
        windows, rows = np.array(places, int).reshape(-1, 2).T
        return windows, rows, samples

    def _samples_in(self, window: Window) -> dict[int, Sample]:
        rows = np.floor((window.time - window.start) / self.span + EARLY).astype(int)
        samples = {}
        for row, first, count in zip(*np.unique(rows, return_index=True, return_counts=True), strict=True):
            part = Window(window.segment, window.first + first, window.first + first + count)
            if part.duration > self.span / 2 and (sample := _sample_of(part, self.columns, _commands(self.experiment))):
                samples[int(row)] = sample
        return samples

    @cached_property
    def _slow(self) -> Array:
        model = self.experiment.plant.model
        motions = (self.experiment.aligned.motions.get(model.joint(j).name) for j in range(model.njnt))
        return _AT_REST * np.array([motion.speed if motion else 0.0 for motion in motions])


def shortest_span(experiment: Experiment) -> float:
    aligned = experiment.aligned
    period = max(aligned.sampling[aligned.channels[column]].period for column in _position_columns(experiment))
    return max(_SPAN, _SPAN_PERIODS * period)


def quiet_span(experiment: Experiment) -> float:
    """The shortest at which the encoders' noise is a small part of the accelerations, or else the longest.

    A parabola through n samples over the span T has the variance 720 σ² / (n T⁴) in its acceleration.
    """
    aligned = experiment.aligned
    columns = _position_columns(experiment)
    per_sample = 0.0
    for column in columns:
        sampling = aligned.sampling[aligned.channels[column]]
        readings = [own[np.isfinite(own)] for own in (segment.measured[:, column] for segment in aligned.fit)]
        per_sample += noise_in_readings(readings, sampling.quantum).size ** 2 * sampling.period
    for span in shortest_span(experiment) * _LONGER_SPANS:
        windows = evenly_spaced(cut(whole(aligned.fit), span), _ENOUGH_SAMPLES)
        samples = filter(None, (_sample_of(window, columns, []) for window in windows))
        if 720 * per_sample / span**5 <= _NOISE_SHARE * np.mean([np.sum(each.qacc**2) for each in samples] or [0.0]):
            break
    return float(span)


def samples_of(experiment: Experiment, most: int, with_commands: bool = True) -> list[Sample]:
    columns = _position_columns(experiment)
    commands = _commands(experiment) if with_commands else []
    windows = evenly_spaced(cut(whole(experiment.aligned.fit), shortest_span(experiment)), most)
    samples = (_sample_of(window, columns, commands) for window in windows)
    return [sample for sample in samples if sample]


def logged_torques(experiment: Experiment, samples: list[Sample]) -> Array:
    """(sample, joint): what the commands stand for in the user's own model."""
    model = experiment.source.model
    data = mujoco.MjData(model)
    torques = np.zeros((len(samples), model.nv))
    for torque, sample in zip(torques, samples, strict=True):
        data.qpos = sample.qpos
        mujoco.mj_fwdPosition(model, data)
        moments = data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind
        gears = np.zeros((model.nu, model.nv))
        mujoco.mju_sparse2dense(gears, *moments)
        torque[:] = model.actuator_gainprm[:, 0] * sample.ctrl @ gears
    return torques


def _position_columns(experiment: Experiment) -> list[int]:
    states = [channel.state for channel in experiment.outputs.channels]
    return [states.index(("qpos", k)) for k in range(experiment.plant.model.nq)]


def _commands(experiment: Experiment) -> list[str]:
    return [name for name, channel in experiment.source.channels.items() if channel.field == "ctrl"]


def _sample_of(window: Window, columns: list[int], commands: list[str]) -> Sample | None:
    """The motion from a parabola through the positions, and the commands under the same weighting."""
    half = window.duration / 2
    middle = window.start + half
    time = (window.time - middle) / half
    positions = window.measured[:, columns]
    sampled = np.isfinite(positions)
    if sampled.sum(axis=0).min() < _FEWEST_ROWS:
        return None
    powers = np.vander(time, 3) * sampled.T[..., None]  # (joint, row, power)
    readings = np.where(sampled, positions, 0.0).T[..., None]
    quadratic, linear, constant = np.linalg.solve(powers.mT @ powers, powers.mT @ readings)[..., 0].T

    means = [step_means([window.segment.commands[name]], middle + half * _EDGES)[:, 0] for name in commands]
    ctrl, rise = (np.reshape(means, (-1, len(KERNEL))) @ np.column_stack([KERNEL, _SLOPE])).T
    return Sample(window, constant, linear / half, 2 * quadratic / half**2, ctrl, rise / half)


def _of_actuators(experiment: Experiment, samples: list[Sample], values: Values, prop: str, default: Array) -> Array:
    """(sample, actuator)"""
    own = {name: column for name, column in values.items() if name.endswith(prop) or name.startswith("custom.")}
    by_sample = experiment.conditions.per_window(own, [sample.log for sample in samples], 1)
    return gather(by_sample, "actuator", experiment.plant.actuators, prop, default)


def _strengths(experiment: Experiment, samples: list[Sample], values: Values) -> Array:
    """(sample, joint): that of its only actuator, or else 1."""
    by_actuator = _of_actuators(experiment, samples, values, "strength", np.ones(1))
    by_joint = np.ones((len(samples), experiment.plant.model.nv))
    for joint, actuator in experiment.source.sole_actuators.items():
        by_joint[:, joint] = by_actuator[:, actuator]
    return by_joint


def _acting_commands(experiment: Experiment, samples: list[Sample], values: Values) -> Array:
    """(sample, actuator): u(t - d), to first order in d, which is the delay and the lag."""
    plant = experiment.plant
    lags = np.where(np.isin(range(plant.model.nu), list(plant.filters)), plant.model.actuator_dynprm[:, 0], 0.0)
    late = _of_actuators(experiment, samples, values, "delay", plant.delays)
    late = late + _of_actuators(experiment, samples, values, "lag", lags)
    return np.asarray([each.ctrl for each in samples] - late * [each.ctrl_rate for each in samples])


def _mismatch(experiment: Experiment, samples: list[Sample], values: Values) -> Array:
    """(sample, degree of freedom): the force that the motion needs, less what the motors gave."""
    conditions = experiment.conditions
    model = copy.copy(experiment.plant.model)
    data = mujoco.MjData(model)
    model.actuator_dyntype[:] = mujoco.mjtDyn.mjDYN_NONE  # the commands act at once
    model.actuator_actadr[:] = -1
    model.actuator_actnum[:] = 0
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT) | int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    commands = _acting_commands(experiment, samples, values)

    mismatches = []
    written = None
    wiring = experiment.plant.effects
    effects = _effects_at(experiment, wiring, samples, commands, values) if wiring else None
    for k, sample in enumerate(samples):
        if conditions.stated[sample.log] != written:
            written = conditions.stated[sample.log]
            model.dof_frictionloss = experiment.plant.model.dof_frictionloss
            experiment.catalogue.write(fields_of(model), conditions.per_window(values, [sample.log], 1))
            mujoco.mj_setConst(model, data)
            friction = model.dof_frictionloss.copy()
        data.qpos = sample.qpos
        data.qvel = sample.qvel
        data.qacc = sample.qacc
        data.ctrl = commands[k]
        applied = np.zeros(model.nv)
        model.dof_frictionloss = friction * sample.sliding
        if wiring and effects:
            dofs = model.jnt_dofadr[wiring.joints]
            model.dof_frictionloss[dofs] = effects.frictionloss[k] * sample.sliding[dofs]
            model.dof_damping[dofs] = effects.damping[k]
            applied[dofs] = effects.applied[k]
        mujoco.mj_inverse(model, data)
        mujoco.mj_fwdActuation(model, data)
        mismatches.append(data.qfrc_inverse - data.qfrc_actuator - applied)
    return np.array(mismatches)


def _effects_at(experiment: Experiment, wiring: Wiring, samples: list[Sample], ctrl: Array, values: Values) -> Outputs:
    """With a row per sample. Every joint is a hinge or a slide here, so its id is its place in the state."""
    own = experiment.conditions.per_window(values, [sample.log for sample in samples], 1)
    drives = Drives(np, wiring, own, experiment.plant.dt)
    inputs = Inputs(
        command=ctrl[:, wiring.controls],
        position=np.array([sample.qpos[wiring.joints] for sample in samples]),
        velocity=np.array([sample.qvel[wiring.joints] for sample in samples]),
    )
    return drives.step(drives.initial_state(inputs), inputs)[1]
