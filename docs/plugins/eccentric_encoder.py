"""A transform of predicted signals: an encoder whose disc sits off centre."""

import numpy as np


def eccentric(signals, parameters, dt):
    angle = signals["qpos.hinge"]
    return {"qpos.hinge": angle + parameters["custom.eccentricity"][:, None] * np.sin(angle)}
