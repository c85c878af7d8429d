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
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue.fields import fields_of
from simtrue.model.source import Source
from simtrue.problem import moments
from simtrue.problem.experiment import Experiment
from simtrue.problem.moments import Sample, Table
from simtrue.problem.packs import Pack
from simtrue.problem.predictors.base import SHORTEST_HORIZON, Channels, Predictor
from simtrue.problem.predictors.filter.grid import EARLY, GridPack
from simtrue.problem.windows import Window
from simtrue.sim.drives import Drives, Inputs
from simtrue.sim.live import gather

_FEWEST_SAMPLES = 20
_AT_REST = 0.01
"""Of a joint's top speed."""

_samples: weakref.WeakKeyDictionary[Window, dict[float, dict[int, Sample]]] = weakref.WeakKeyDictionary()
"""By span and row. Fits that are compared share them."""


class Placed(NamedTuple):
    """A pack's samples, with the window and the row of each."""

    windows: Array
    rows: Array
    table: Table


def applies(experiment: Experiment) -> bool:
    """To a robot whose joints are all measured and driven by plain motors, with nothing else that pushes."""
    plant = experiment.plant
    plants = experiment.plants
    model = plant.model
    weighted = zip(experiment.outputs.channels, experiment.aligned.weights, strict=True)
    measured = {channel.state for channel, weight in weighted if weight}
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
    if experiment.source.switches:  # a sample has the mean of the commands, and not what the switch left of them
        return False
    return len(moments.samples_of(experiment, 2 * _FEWEST_SAMPLES, with_commands=False)) >= _FEWEST_SAMPLES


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
        self.columns = moments.position_columns(experiment)
        self.per_force = self.span**2 / (2 * experiment.source.model.dof_M0)
        """(joint,): the residual that a force of 1 gives."""
        self._placed: weakref.WeakKeyDictionary[Pack, Placed] = weakref.WeakKeyDictionary()

    @classmethod
    def claims(cls, experiment: Experiment) -> bool:
        return experiment.structure.span is not None

    def packed(self, windows: Sequence[Window]) -> list[Pack]:
        return [GridPack(self.experiment, list(windows), np.arange(len(windows)), self.span)]

    def residuals(self, pack: Pack, values: Values, starts: Array) -> tuple[Array, Array]:
        """In the command's own scale. A weaker motor would else shrink every error, and so seem to fit better."""
        windows, rows, table = self.placed(pack)
        residuals = np.zeros((len(starts), *pack.measured.shape))
        for k in range(len(starts) if table else 0):
            own = {name: column[k : k + 1] for name, column in values.items()}
            residuals[k][windows[:, None], rows[:, None], self.columns] = _missing(self.experiment, table, own)
        residuals[..., self.columns] *= self.per_force
        return residuals, np.asarray(~np.isfinite(residuals).all(axis=(2, 3)))

    def scored(self, pack: Pack) -> Array:
        """Not where a joint rests, or a tendon that rubs. Dry friction then bears an unknown share of its load."""
        windows, rows, table = self.placed(pack)
        scored = np.zeros(pack.measured.shape, bool)
        if table:
            along = _rubbing(self.experiment.source)
            speeds = np.abs(table.qvel @ along) + np.abs(table.qacc @ along) * self.span / 4
            rests = speeds <= self._slow @ np.abs(along)
            scored[windows[:, None], rows[:, None], self.columns] = ~(rests @ (along != 0).T)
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

    def placed(self, pack: Pack) -> Placed:
        if pack not in self._placed:
            places = []
            samples: list[Sample] = []
            for w, window in enumerate(pack.windows):
                known = _samples.setdefault(window, {})
                if self.span not in known:
                    known[self.span] = self._samples_in(window)
                places += [(w, row) for row in known[self.span]]
                samples += known[self.span].values()
            windows, rows = np.array(places, int).reshape(-1, 2).T
            self._placed[pack] = Placed(windows, rows, Table(samples))
        return self._placed[pack]

    def _samples_in(self, window: Window) -> dict[int, Sample]:
        rows = np.floor((window.time - window.start) / self.span + EARLY).astype(int)
        commands = moments.command_names(self.experiment)
        samples = {}
        for row, first, count in zip(*np.unique(rows, return_index=True, return_counts=True), strict=True):
            part = Window(window.segment, window.first + first, window.first + first + count)
            if part.duration > self.span / 2 and (sample := moments.sample_of(part, self.columns, commands)):
                samples[int(row)] = sample
        return samples

    @cached_property
    def _slow(self) -> Array:
        model = self.experiment.plant.model
        motions = (self.experiment.aligned.motions.get(model.joint(j).name) for j in range(model.njnt))
        return _AT_REST * np.array([motion.speed if motion else 0.0 for motion in motions])


def _missing(experiment: Experiment, table: Table, values: Values) -> Array:
    """(sample, joint): the force that the motion needs, less what the motors gave, over the motor's strength."""
    plant = experiment.plant
    by_sample = experiment.conditions.per_window(values, table.logs, 1)

    def of_actuators(prop: str, default: Array) -> Array:
        return gather(by_sample, "actuator", plant.actuators, prop, default)

    def of_encoders(prop: str, default: float = 0.0) -> Array:
        names = [experiment.aligned.channels[column] for column in moments.position_columns(experiment)]
        return gather(by_sample, "signal", names, prop, default)

    gain = of_encoders("gain", 1.0)
    qpos, qvel, qacc = (table.qpos - of_encoders("bias")) / gain, table.qvel / gain, table.qacc / gain
    lags = np.where(np.isin(range(plant.model.nu), list(plant.filters)), plant.model.actuator_dynprm[:, 0], 0.0)
    late = of_actuators("delay", plant.delays) + of_actuators("lag", lags)
    read_late = of_encoders("delay") + of_encoders("lag")
    for joint, actuator in experiment.source.sole_actuators.items():
        late[:, actuator] += read_late[:, joint]
    ctrl = table.ctrl - late * table.ctrl_rate  # u(t - d), to first order in d

    missing = np.empty(table.qvel.shape)
    sliding = table.sliding(np.eye(plant.model.nv))
    tendons = _fixed_tendons(experiment.source)
    tendons_sliding = np.where(tendons.any(axis=0), table.sliding(tendons), 1.0)
    for log_set in _stated_alike(experiment, table):
        model = _acting_at_once(plant.model)
        experiment.catalogue.write(fields_of(model), experiment.conditions.per_window(values, [log_set[0]], 1))
        friction, damping = (np.tile(each, (len(table), 1)) for each in (model.dof_frictionloss, model.dof_damping))
        applied = np.zeros(missing.shape)
        if wiring := plant.effects:  # every joint is a hinge or a slide here, so its id is its place in the state
            joints = wiring.joints
            drives = Drives(np, wiring, by_sample, plant.dt)
            inputs = Inputs(ctrl[:, wiring.controls], qpos[:, joints], qvel[:, joints])
            outputs = drives.step(drives.initial_state(inputs), inputs)[1]
            friction[:, joints], damping[:, joints] = outputs.frictionloss, outputs.damping
            applied[:, joints] = outputs.applied
        own = np.isin(table.logs, log_set)
        columns = (qpos, qvel, qacc, ctrl, friction * sliding, damping, model.tendon_frictionloss * tendons_sliding)
        missing[own] = _inverse_less_motors(model, *(each[own] for each in columns)) - applied[own]

    strengths = of_actuators("strength", np.ones(1))
    for joint, actuator in experiment.source.sole_actuators.items():
        missing[:, joint] /= strengths[:, actuator]
    return missing


def _fixed_tendons(source: Source) -> Array:
    """(joint, tendon): the coefficients. A spatial tendon has none."""
    coefficients = np.zeros((source.model.nv, source.model.ntendon))
    for tendon in range(source.model.ntendon):
        for joint, coefficient in source.tendon_joints(tendon):
            coefficients[joint, tendon] += coefficient
    return coefficients


def _rubbing(source: Source) -> Array:
    """(joint, coordinate): the joints, and the fixed tendons to which the model gives dry friction."""
    return np.hstack([np.eye(source.model.nv), _fixed_tendons(source)[:, source.model.tendon_frictionloss > 0]])


def _stated_alike(experiment: Experiment, table: Table) -> list[list[str]]:
    """The logs, in sets for which `conditions` state the same values."""
    sets: dict[object, list[str]] = {}
    for log in dict.fromkeys(table.logs):
        sets.setdefault(tuple(experiment.conditions.stated[log].items()), []).append(log)
    return list(sets.values())


def _acting_at_once(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy without the commands' filters, and without stops and sensors."""
    model = copy.copy(model)
    model.actuator_dyntype[:] = mujoco.mjtDyn.mjDYN_NONE
    model.actuator_actadr[:] = -1
    model.actuator_actnum[:] = 0
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT) | int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    return model


def _inverse_less_motors(model: mujoco.MjModel, *columns: Array) -> Array:
    """From each sample's `qpos`, `qvel`, `qacc`, `ctrl`, dry friction, damping, and the tendons' dry friction."""
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    qpos, qvel, qacc, ctrl, needed, given = (
        getattr(data, name) for name in ("qpos", "qvel", "qacc", "ctrl", "qfrc_inverse", "qfrc_actuator")
    )
    friction, damping, of_tendons = model.dof_frictionloss, model.dof_damping, model.tendon_frictionloss
    missing = np.empty(columns[1].shape)
    for own, *sample in zip(missing, *columns, strict=True):
        qpos[:], qvel[:], qacc[:], ctrl[:], friction[:], damping[:], of_tendons[:] = sample
        mujoco.mj_inverse(model, data)
        mujoco.mj_fwdActuation(model, data)
        np.subtract(needed, given, out=own)
    return missing
