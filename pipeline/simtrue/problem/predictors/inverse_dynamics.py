"""The equation-error predictor: the force that the logged motion needs, less what the motors gave.

    r = M(q) a + c(q, v) - τ(u)

It has no rollout, and so no false minima from drifting out of phase. Differentiating noisy positions twice biases it.
But where the logged torque comes from a feedback loop, that torque holds the loop's answer to all that the model lacks.
Rollouts under it then favour too large an inertia, which damps their response, and this predictor does not.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue.fields import fields_of
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack
from simtrue.problem.predictors.base import Channels, Predictor
from simtrue.problem.windows import Window, cut, evenly_spaced, whole
from simtrue.sim.drives import Drives, Inputs, Outputs, Wiring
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


@dataclass(frozen=True)
class Sample:
    window: Window
    qpos: Array
    qvel: Array
    qacc: Array
    ctrl: Array

    @property
    def log(self) -> str:
        return self.window.segment.log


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


class InverseDynamics(Predictor):
    """A window is one of `samples_of`, and has one row of residuals with a column for each joint."""

    name = "inverse_dynamics"
    has_outliers = False
    """Its largest residuals come where a joint reverses, and those are what tells friction."""

    def __init__(self, experiment: Experiment, samples: list[Sample]) -> None:
        super().__init__(experiment)
        self._samples = {sample.window: sample for sample in samples}

    def residuals(self, pack: Pack, values: Values, starts: Array) -> tuple[Array, Array]:
        samples = [self._samples[window] for window in pack.windows]
        by_candidate = []
        for k in range(len(starts)):
            own = {name: column[k : k + 1] for name, column in values.items()}
            by_candidate.append(_mismatch(self.experiment, samples, own))
        residuals = np.array(by_candidate)
        return residuals[:, :, None], ~np.isfinite(residuals).all(axis=2)

    @cached_property
    def channels(self) -> Channels:
        joints = self.experiment.plant.model.nv
        zeros = np.zeros(joints)
        forces = np.full(joints, np.mean([*self.experiment.aligned.forces.values()] or [1.0]))
        return Channels(["force"] * joints, forces, np.ones(joints), periods=np.full(joints, np.inf), quanta=zeros)

    def targets(self, pack: Pack) -> Array:
        return np.zeros((len(pack.windows), 1, self.experiment.plant.model.nv))

    def scored(self, pack: Pack) -> Array:
        return np.ones(self.targets(pack).shape, bool)


def samples_of(experiment: Experiment, most: int, with_commands: bool = True) -> list[Sample]:
    aligned = experiment.aligned
    states = [channel.state for channel in experiment.outputs.channels]
    columns = [states.index(("qpos", k)) for k in range(experiment.plant.model.nq)]
    period = max(aligned.sampling[aligned.channels[column]].period for column in columns)
    commands = [
        name for name, channel in experiment.source.channels.items() if channel.field == "ctrl" and with_commands
    ]
    windows = evenly_spaced(cut(whole(aligned.fit), max(_SPAN, _SPAN_PERIODS * period)), most)
    samples = (_sample_of(window, columns, commands) for window in windows)
    return [sample for sample in samples if sample]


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

    means = (step_means([window.segment.commands[name]], middle + half * _EDGES)[:, 0] for name in commands)
    ctrl = np.array([mean @ KERNEL for mean in means])
    return Sample(window, constant, linear / half, 2 * quadratic / half**2, ctrl)


def _mismatch(experiment: Experiment, samples: list[Sample], values: Values) -> Array:
    """(sample, degree of freedom): the force that the motion needs, less what the motors gave."""
    conditions = experiment.conditions
    model = copy.copy(experiment.plant.model)
    data = mujoco.MjData(model)
    model.actuator_dyntype[:] = mujoco.mjtDyn.mjDYN_NONE  # the commands act at once
    model.actuator_actadr[:] = -1
    model.actuator_actnum[:] = 0
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT)

    mismatches = []
    written = None
    wiring = experiment.plant.effects
    effects = _effects_at(experiment, wiring, samples, values) if wiring else None
    for k, sample in enumerate(samples):
        if conditions.stated[sample.log] != written:
            written = conditions.stated[sample.log]
            experiment.catalogue.write(fields_of(model), conditions.per_window(values, [sample.log], 1))
            mujoco.mj_setConst(model, data)
        data.qpos = sample.qpos
        data.qvel = sample.qvel
        data.qacc = sample.qacc
        data.ctrl = sample.ctrl
        applied = np.zeros(model.nv)
        if wiring and effects:
            dofs = model.jnt_dofadr[wiring.joints]
            model.dof_frictionloss[dofs] = effects.frictionloss[k]
            model.dof_damping[dofs] = effects.damping[k]
            applied[dofs] = effects.applied[k]
        mujoco.mj_inverse(model, data)
        mujoco.mj_fwdActuation(model, data)
        mismatches.append(data.qfrc_inverse - data.qfrc_actuator - applied)
    return np.array(mismatches)


def _effects_at(experiment: Experiment, wiring: Wiring, samples: list[Sample], values: Values) -> Outputs:
    """With a row per sample. Every joint is a hinge or a slide here, so its id is its place in the state."""
    own = experiment.conditions.per_window(values, [sample.log for sample in samples], 1)
    drives = Drives(np, wiring, own, experiment.plant.dt)
    inputs = Inputs(
        command=np.array([sample.ctrl[wiring.controls] for sample in samples]),
        position=np.array([sample.qpos[wiring.joints] for sample in samples]),
        velocity=np.array([sample.qvel[wiring.joints] for sample in samples]),
    )
    return drives.step(drives.initial_state(inputs), inputs)[1]
