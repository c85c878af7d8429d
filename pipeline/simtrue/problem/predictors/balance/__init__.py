"""The predictor of a robot on its feet: the equations of motion along the logs, without the feet's forces.

`logs.walks.projection` has the method, and `logs.walks.balance` the channels. A robot moves the same when its masses,
frictions and motors are all scaled, and a lighter one would leave smaller torques unexplained. So the base's channels are
divided by the robot's mass, and a joint's by its motor's gain, each as a share of the model's. That also keeps the
sensors' noise from biasing those two, as in total least squares.
"""

from __future__ import annotations

import weakref
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.inertia import TEN
from simtrue.logs.walks import balance
from simtrue.logs.walks.cells import CELLS_PER_ROW, KERNEL, TAPS
from simtrue.logs.walks.feet import Foot
from simtrue.logs.walks.tree import BASE, inertial_values
from simtrue.model.catalogue.contact import friction_of
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.owners import joint_of
from simtrue.problem.packs import Pack, plant_of
from simtrue.problem.predictors.balance.small_errors import error_of
from simtrue.problem.predictors.balance.tables import NORMAL, ROUND, SQUARE, tables_of
from simtrue.problem.predictors.balance.torques import JointTorques, PackMotion, is_modelled, joint_torques
from simtrue.problem.predictors.base import Predictor
from simtrue.sim.plant import Plant
from simtrue.sim.wiring import wire

WINDOW = 1.0
"""Seconds: a stride or two. Windows have no state here, and only serve as blocks."""

_INERTIAL_FIELDS = ("body_mass", "body_ipos", "body_inertia", "body_iquat")


class Balance(Predictor):
    name = "balance"
    fits_starts = False

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._motions: weakref.WeakKeyDictionary[Pack, PackMotion] = weakref.WeakKeyDictionary()

    @classmethod
    def claims(cls, experiment: Experiment) -> bool:
        return experiment.aligned.is_balance

    def horizon(self, window: float, is_stable: bool) -> float:
        return WINDOW

    def baselines(self, pack: Pack, leads: Array) -> dict[str, Array]:
        return {}

    def residuals(self, pack: Pack, values: Values, starts: Array) -> tuple[Array, Array]:
        plant = plant_of(self.experiment, pack)
        if pack not in self._motions:
            self._motions[pack] = PackMotion(pack, plant)
        motion = self._motions[pack]

        candidates = _Candidates(self.experiment, plant, pack, values, len(starts))
        torques, choices = self._torques(plant, motion, candidates)
        self.experiment.plants.meter.add(torques.net[0].size)

        residuals = np.zeros((len(starts), *pack.measured.shape))
        for w, window in enumerate(pack.windows):
            assert window.segment.walk
            tables = tables_of(window.segment.walk, plant.source.model)
            first = motion.first_rows[w]
            rows = slice(first, first + window.rows)
            cells = (window.rows - 1) * CELLS_PER_ROW + TAPS

            operator = tables.of_joints[:, first * CELLS_PER_ROW :][:, :cells]
            of_joints = _weighted_taps(torques.net[:, :, w, :cells]).swapaxes(1, 2) @ _taps(operator, axis=1).mT
            columns = [
                tables.nominal[:, rows],
                *(tables.of_body(body)[:, rows] for body in candidates.bodies),
                *([tables.of_errors(candidates.errors)[:, rows]] if candidates.errors else []),
                of_joints.swapaxes(1, 2).reshape(-1, window.rows, operator.shape[2]),
            ]
            coefficients = np.hstack([candidates.coefficients[:, candidates.group[w]], choices])
            unexplained = np.tensordot(coefficients, np.concatenate(columns), 1)
            own = residuals[:, w, : window.rows]
            self._in_channels(own, unexplained, candidates, w, window.segment.walk.stance.feet)
            self._of_logged_forces(own, window.measured, torques, choices, candidates, w)

        residuals[:, ~pack.sampled] = 0.0
        return residuals, ~np.isfinite(residuals).all(axis=(2, 3))

    def _torques(self, plant: Plant, motion: PackMotion, candidates: _Candidates) -> tuple[JointTorques, Array]:
        """For each joint's distinct sets of values; and as (candidate, joint × variant), which set is whose.

        A Jacobian has hundreds of candidates, and only a few of them differ on any one joint.
        """
        joints = range(1, plant.model.njnt)
        names = {joint: [] for joint in joints}
        for name in candidates.values:
            if (joint := self._joints(name)) in names and is_modelled(name) and not name.endswith(".encoder_bias"):
                names[joint].append(name)

        variants = {}
        for joint in joints:
            keys = np.hstack([np.zeros((candidates.count, 1)), *(candidates.values[name] for name in names[joint])])
            _, examples, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            variants[joint] = examples, which
        count = max(len(examples) for examples, _ in variants.values())

        values = {}
        for joint, (examples, _) in variants.items():
            for name in names[joint]:
                values[name] = candidates.values[name][np.resize(examples, count)][:, candidates.group].ravel()
        structure = self.experiment.structure
        wiring = wire(
            plant.catalogue,
            [name for name in values if not structure.plain or plant.catalogue.entries[name].kind.in_mjcf],
            structure.residuals,
            also=joints,
        )
        assert wiring
        torques = joint_torques(plant, wiring, motion, values, count, self.experiment.plants.random)
        return torques, np.hstack([np.eye(count)[which] for _, which in variants.values()])

    def _joints(self, name: str) -> int | None:
        return joint_of(self.experiment, name)

    def _in_channels(
        self, out: Array, unexplained: Array, candidates: _Candidates, w: int, feet: tuple[Foot, ...]
    ) -> None:
        group = candidates.group[w]
        names = self.experiment.aligned.channels
        dofs = self.experiment.plant.model.nv
        out[..., :dofs] = unexplained[..., :dofs] / candidates.scales[:, group, None]

        is_square = self.experiment.plant.model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL
        along_floor = unexplained[..., SQUARE if is_square and not self.experiment.plants.substeps else ROUND]
        allowed = candidates.friction(feet)[:, group, None] * unexplained[..., NORMAL]
        out[..., names.index(balance.SLIDING)] = (allowed - along_floor) / candidates.scales[:, group, :1]

    def _of_logged_forces(
        self, out: Array, logged: Array, torques: JointTorques, choices: Array, candidates: _Candidates, w: int
    ) -> None:
        """A sample catches each step of a command early or late, always alike. So what a shift in time explains is left out."""
        source = self.experiment.source
        cells = (len(logged) - 1) * CELLS_PER_ROW + TAPS
        for column, channel in enumerate(self.experiment.outputs.channels):
            if channel.field != "actuator_force" or not np.isfinite(logged[:, column]).all():
                continue
            joint = source.driven_joint(channel.owner) - 1
            own = choices.reshape(len(choices), len(torques.motor), -1)[:, joint]
            force, command = (
                own @ (_taps(x[joint, :, w, :cells], axis=1) @ KERNEL) for x in (torques.motor, torques.command)
            )
            gain, bias = (
                candidates.value(f"signal.{channel.name}.{prop}", usual)[:, candidates.group[w], None]
                for prop, usual in (("gain", 1.0), ("bias", 0.0))
            )
            residual = gain * force / source.gear(channel.owner) + bias - logged[:, column]
            shift = np.gradient(command, axis=1)
            out[..., column] = residual - shift * np.sum(shift * residual, axis=1, keepdims=True) / (
                np.sum(shift**2, axis=1, keepdims=True) + np.finfo(float).tiny
            )


class _Candidates:
    """Sets of values. The windows fall into groups that have the same ones, and each array is (candidate, group, …)."""

    def __init__(self, experiment: Experiment, plant: Plant, pack: Pack, values: Values, count: int) -> None:
        self._plant = plant
        self._logged = experiment.aligned.columns
        self.count = count
        differs = experiment.conditions.varying or any(column.ndim > 1 for column in values.values())
        logs = pack.logs if differs else pack.logs[:1]
        self.group = np.arange(len(pack.windows)) % len(logs)
        self._shape = (count, len(logs))
        flat = experiment.conditions.per_window(values, logs, count)
        self.values = {name: column.reshape(self._shape) for name, column in flat.items()}

        entries = {name: plant.catalogue.entries[name] for name in flat if name in plant.catalogue.entries}
        inertial = {name: entry.id for name, entry in entries.items() if entry.prop in TEN}
        self.bodies = sorted(body for body in set(inertial.values()) if plant.model.body_weldid[body])
        fields = plant.fields_at({name: flat[name] for name in inertial}, count * len(logs))
        now = [fields.get(field, getattr(plant.model, field)[None])[:, self.bodies] for field in _INERTIAL_FIELDS]
        now[0] = np.broadcast_to(now[0], (count * len(logs), len(self.bodies)))
        now[1] = np.broadcast_to(now[1], (count * len(logs), len(self.bodies), 3))
        changes = inertial_values(*now) - inertial_values(
            *(getattr(plant.source.model, field)[self.bodies] for field in _INERTIAL_FIELDS)
        )
        self._mass = 1 + changes[..., 0].sum(axis=1).reshape(self._shape) / plant.source.mass

        errors = {name: error for name, entry in entries.items() if (error := error_of(entry))}
        self.errors = list(errors.values())
        sizes = [self._mass * (self.values[name] - entries[name].about.nominal) for name in errors]
        self.coefficients = np.dstack([np.ones(self._shape), changes.reshape(*self._shape, -1), *sizes])
        """Of the tables' columns: the nominal one, those of the `bodies`, and those of the `errors`."""

    def value(self, name: str, otherwise: float) -> Array:
        return self.values.get(name, np.full(self._shape, otherwise))

    @cached_property
    def scales(self) -> Array:
        """(…, degree of freedom): what each channel is divided by."""
        plant = self._plant
        scales = np.repeat(self._mass[..., None], plant.model.nv, axis=2)
        for joint, actuator in plant.source.sole_actuators.items():
            kp = ParameterName.of("actuator", plant.actuators[actuator], "kp")
            gain = self.value(kp.sibling("strength"), 1.0)
            if (
                kp in self.values
                and f"ctrl.{kp.element}.kp" not in self._logged
                and (nominal := plant.catalogue.entries[kp].about.nominal)
            ):
                gain = gain * np.maximum(self.values[kp] / nominal, np.finfo(float).eps)
            scales[..., BASE + joint - 1] = gain
        return scales

    def friction(self, feet: tuple[Foot, ...]) -> Array:
        """The feet's mean."""
        return np.mean([friction_of(self._plant.source, foot.geom, foot.ground, self.value) for foot in feet], axis=0)


def _taps(cells: Array, axis: int) -> Array:
    """A view with the rows on that axis, and their taps last."""
    every = (slice(None),) * axis + (slice(None, None, CELLS_PER_ROW),)
    return np.lib.stride_tricks.sliding_window_view(cells, TAPS, axis=axis)[every]


def _weighted_taps(cells: Array) -> Array:
    return np.asarray(_taps(cells, axis=2) * KERNEL)
