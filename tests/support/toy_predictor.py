"""A predictor that a test copies into `problem/predictors`: a drive so viscous that its speed is torque / damping."""

import numpy as np

from simtrue.problem.predictors.base import Predictor


class QuasiStatic(Predictor):
    name = "quasi_static"

    @classmethod
    def claims(cls, experiment):
        return experiment.aligned.channels == ("qvel.hinge",)

    def residuals(self, pack, values, starts):
        torques = []
        for window, elapsed in zip(pack.windows, pack.elapsed, strict=True):
            command = window.segment.commands["ctrl.drive"]
            torques.append(np.interp(window.start + elapsed, command.time, command.values))
        damping = np.reshape(values["joint.hinge.damping"], (len(starts), -1, 1))
        speeds = np.array(torques) / np.maximum(damping, 1e-9)
        residuals = np.where(pack.sampled, speeds[..., None] - pack.measured, 0.0)
        return residuals, np.zeros(residuals.shape[:2], bool)
