"""A controller in the loop: a servo whose torque can be switched off, which also ends its back-EMF."""

import numpy as np


def servo(step):
    on = step.inputs["input.torque_enable"] > 0.5
    step.ctrl[:, 0] = np.where(on, step.ctrl[:, 0], step.qpos[:, 0])  # no error, so no force
    step.qfrc_applied[:, 0] = -1.0 * on * step.parameters["custom.back_emf"] * step.qvel[:, 0]
