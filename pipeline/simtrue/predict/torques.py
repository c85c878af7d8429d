"""The torques that an arm's logged motion needs by a model, against those that were logged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment
from simtrue.problem import moments
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.inverse_dynamics import InverseDynamics
from simtrue.problem.windows import cut, spanning, whole

_WINDOW = 2.0
_SAMPLES = 2000


@dataclass(frozen=True)
class TorqueErrors:
    """The tables are (sample, joint), in the commands' own scale."""

    span: float
    """Seconds between two samples."""
    logged: Array
    errors: Array
    """NaN where the joint rests."""

    @property
    def spread(self) -> Array:
        return np.asarray(self.logged.std(axis=0))

    @property
    def rms(self) -> Array:
        """NaN for a joint that never moves."""
        count = np.isfinite(self.errors).sum(axis=0)
        return np.asarray(np.sqrt(np.nansum(self.errors**2, axis=0) / np.where(count > 0, count, np.nan)))

    @property
    def nrmse(self) -> float:
        """√(Σ error² / Σ spread²) over the joints that move."""
        moves = np.isfinite(self.rms)
        total = np.sum(self.spread[moves] ** 2)
        return float(np.sqrt(np.sum(self.rms[moves] ** 2) / total)) if total else np.inf


def torque_errors(experiment: Experiment, values: Mapping[str, float], segments: Sequence[Segment]) -> TorqueErrors:
    """For an experiment to which `inverse_dynamics` applies."""
    span = moments.quiet_span(experiment)
    predictor = InverseDynamics(experiment.predicted_by(span=span))
    [pack] = predictor.packed(spanning(cut(whole(segments), _WINDOW), _SAMPLES * span, least=1))
    windows, rows, table = predictor.placed(pack)
    [residuals], _ = predictor.residuals(pack, {name: np.array([x]) for name, x in values.items()}, np.zeros((1, 0)))
    errors = np.where(predictor.scored(pack), residuals, np.nan)[windows, rows][:, predictor.columns]
    return TorqueErrors(span, _logged_torques(experiment, table), errors / predictor.per_force)


def _logged_torques(experiment: Experiment, table: moments.Table) -> Array:
    """(sample, joint): what the commands stand for in the user's own model."""
    model = experiment.source.model
    data = mujoco.MjData(model)
    gears = np.zeros((model.nu, model.nv))
    torques = np.zeros((len(table), model.nv))
    for torque, qpos, ctrl in zip(torques, table.qpos, table.ctrl, strict=True):
        data.qpos = qpos
        mujoco.mj_fwdPosition(model, data)
        mujoco.mju_sparse2dense(gears, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind)
        torque[:] = model.actuator_gainprm[:, 0] * ctrl @ gears
    return torques
