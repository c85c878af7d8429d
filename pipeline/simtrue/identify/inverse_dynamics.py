"""A cheap start for robots whose torques are known: match them to the torques that the logged motion needs.

    minimise  Σ ‖M(q) a + c(q, v) - τ(u)‖²,  each joint's term over its own spread.

This cost has no rollout in it, so it has no false minima from drifting out of phase. Differentiating noisy
positions twice biases it, so it is a start, unless cross-validation prefers `regression`.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue.fields import fields_of
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.normal_equations import bounded_step
from simtrue.shooting.windows import Window, cut, evenly_spaced, whole
from simtrue.sim.drives import Drives, Inputs, Outputs, Wiring
from simtrue.sim.zero_order_hold import step_means

_SAMPLES = 120
FEWEST_SAMPLES = 20
_SPAN = 0.06
_SPAN_PERIODS = 7
"""Seconds, and at least sampling periods, of positions behind each estimate of velocity and acceleration."""
_FEWEST_ROWS = 4
"""One more than a parabola has coefficients."""
_EDGES = np.linspace(-1, 1, 13)
_BELL = (1 - ((_EDGES[1:] + _EDGES[:-1]) / 2) ** 2) ** 2
KERNEL = _BELL / _BELL.sum()
"""The weights, over the parts of a sample's window, with which a parabola's curvature averages the acceleration."""
_ITERATIONS = 4
"""The cost is linear in most parameters, so few are needed."""
_NEAR_ENOUGH = 0.02
"""Scales. The fit proper does the rest."""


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
    return bool(model.nu and plain_motors and all_measured and not is_opaque and not differs_by_log)


def start(experiment: Experiment, point: Array) -> Array:
    """A few steps of Gauss-Newton from `point`."""
    samples = samples_of(experiment, _SAMPLES)
    if len(samples) < FEWEST_SAMPLES:
        return point
    space = experiment.space
    spread = np.std(mismatch(experiment, samples, point), axis=0) + 1e-12
    for _ in range(_ITERATIONS):
        residuals = (mismatch(experiment, samples, point) / spread).ravel()
        steps = space.steps(point)
        moved = np.array([(mismatch(experiment, samples, point + move) / spread).ravel() for move in np.diag(steps)])
        jacobian = (moved - residuals) / steps[:, None]
        prior_weight = max(float(np.mean(residuals**2)), 1e-6)  # the weak prior, against the mismatch that is left
        hessian = jacobian @ jacobian.T + prior_weight * np.eye(len(steps))
        gradient = jacobian @ residuals + prior_weight * point
        step = bounded_step(hessian, gradient, space.lower - point, space.upper - point)
        point = point + step
        if np.abs(step).max() < _NEAR_ENOUGH:
            break
    return point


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


def mismatch(experiment: Experiment, samples: list[Sample], point: Array) -> Array:
    """(sample, degree of freedom): the force that the motion needs, less what the motors gave."""
    conditions = experiment.conditions
    model = copy.copy(experiment.plant.model)
    data = mujoco.MjData(model)
    model.actuator_dyntype[:] = mujoco.mjtDyn.mjDYN_NONE  # the commands act at once
    model.actuator_actadr[:] = -1
    model.actuator_actnum[:] = 0
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT)
    values = experiment.space.values(point[None])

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
