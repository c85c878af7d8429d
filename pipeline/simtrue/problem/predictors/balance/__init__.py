"""The predictor of a robot on its feet: the equations of motion along the logs, without the feet's forces.

`logs.walks.projection` has the method, and `logs.walks.balance` the channels. A robot moves the same when its masses,
frictions and motors are all scaled, and a lighter one would leave smaller torques unexplained. So the base's channels
are divided by the robot's mass, and a joint's by its motor's gain, each as a share of the model's. That also keeps the
sensors' noise from biasing those two, as in total least squares.
"""

from __future__ import annotations

import weakref
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.logs.walks import balance
from simtrue.logs.walks.cells import CELLS_PER_ROW, KERNEL, cells_under, taps_of
from simtrue.model.channels import Channel
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack, plant_of
from simtrue.problem.predictors.balance.candidates import Candidates
from simtrue.problem.predictors.balance.tables import NORMAL, ROUND, SQUARE, tables_of
from simtrue.problem.predictors.balance.torques import JointTorques, PackDrives
from simtrue.problem.predictors.base import Predictor
from simtrue.problem.windows import Window

WINDOW = 1.0
"""Seconds: a stride or two. Windows have no state here, and only serve as blocks."""


class Balance(Predictor):
    name = "balance"
    fits_starts = False

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._drives: weakref.WeakKeyDictionary[Pack, PackDrives] = weakref.WeakKeyDictionary()

    @classmethod
    def claims(cls, experiment: Experiment) -> bool:
        return experiment.aligned.is_balance

    def horizon(self, window: float, is_stable: bool) -> float:
        return WINDOW

    def baselines(self, pack: Pack, leads: Array) -> dict[str, Array]:
        return {}

    def residuals(self, pack: Pack, values: Values, starts: Array) -> tuple[Array, Array]:
        if pack not in self._drives:
            self._drives[pack] = PackDrives(self.experiment, pack)
        candidates = Candidates(self.experiment, plant_of(self.experiment, pack), pack.logs, values, len(starts))
        torques = self._drives[pack].torques(candidates.values, candidates.groups, len(starts))

        residuals = np.zeros((len(starts), *pack.measured.shape))
        for w, window in enumerate(pack.windows):
            own = residuals[:, w, : window.rows]
            self._of_motion(own, window, w, candidates, torques)
            for column, channel in self._logged_forces.items():
                own[..., column] = self._of_logged_force(channel, window.measured[:, column], w, candidates, torques)
        residuals[:, ~pack.sampled] = 0.0
        return residuals, np.asarray(~np.isfinite(residuals).all(axis=(2, 3)))

    def _of_motion(self, out: Array, window: Window, w: int, candidates: Candidates, torques: JointTorques) -> None:
        """The rows are linear in the inertias, in the small errors, and in each joint's torque."""
        walk = window.segment.walk
        assert walk
        model = candidates.plant.source.model
        tables = tables_of(walk, model)
        first = walk.row_at(window.start)
        rows = slice(first, first + window.rows)
        cells = cells_under(window.rows)

        per_torque = taps_of(tables.of_joints[:, first * CELLS_PER_ROW :][:, :cells], axis=1)
        weighted = taps_of(torques.net[:, :, w, :cells], axis=2) * KERNEL
        of_joints = (weighted.swapaxes(1, 2) @ per_torque.mT).swapaxes(1, 2)
        columns = [
            tables.nominal[:, rows],
            *(tables.of_body(body)[:, rows] for body in candidates.bodies),
            *(table[None, rows] for table in tables.of_errors(candidates.errors)),
            *of_joints,
        ]
        group = candidates.groups[w]
        coefficients = np.hstack([candidates.coefficients[:, group], *torques.choices])
        unexplained = np.tensordot(coefficients, np.concatenate(columns), 1)

        scales = candidates.scales[:, group, None]
        out[..., [self._columns[name] for name in list(walk.targets)[: model.nv]]] = unexplained[..., :NORMAL] / scales
        if not walk.stance.sliding.any():
            return
        is_square = model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL and not self.experiment.plants.substeps
        allowed = candidates.friction(walk.stance.feet)[:, group, None] * unexplained[..., NORMAL]
        out[..., self._columns[balance.SLIDING]] = (
            allowed - unexplained[..., SQUARE if is_square else ROUND]
        ) / scales[..., 0]

    def _of_logged_force(
        self, channel: Channel, logged: Array, w: int, candidates: Candidates, torques: JointTorques
    ) -> Array:
        """Samples catch a command's steps early or late, always alike. So what a shift in time explains is left out."""
        source = self.experiment.source
        joint = source.model.actuator_trnid[channel.owner, 0] - 1

        def in_rows(table: Array) -> Array:
            return np.asarray(
                torques.choices[joint] @ (taps_of(table[joint, :, w, : cells_under(len(logged))], axis=1) @ KERNEL)
            )

        def of_signal(prop: str, usual: float) -> Array:
            return candidates.value(f"signal.{channel.name}.{prop}", usual)[:, candidates.groups[w], None]

        reading = of_signal("gain", 1.0) * in_rows(torques.motor) / source.gear(channel.owner) + of_signal("bias", 0.0)
        residuals = reading - np.nan_to_num(logged)
        shift = np.gradient(in_rows(torques.command), axis=1)
        shift /= np.linalg.norm(shift, axis=1, keepdims=True) + np.finfo(float).tiny
        return np.asarray(residuals - shift * np.sum(shift * residuals, axis=1, keepdims=True))

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.experiment.aligned.channels)}

    @cached_property
    def _logged_forces(self) -> dict[int, Channel]:
        channels = enumerate(self.experiment.outputs.channels)
        return {column: channel for column, channel in channels if channel.field == "actuator_force"}
