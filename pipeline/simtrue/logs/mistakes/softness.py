"""How far MuJoCo's soft constraints let a body into a stop or another body."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.arrays import Array

NOISES = 5
"""Standard deviations of a reading that may be noise. The largest of an hour's samples is about this far out."""
_IMPACT_SLACK = 1.5
"""The coarse grid understates the speed of an impact."""
_LOAD_SLACK = 3
"""The gains and masses are a first guess."""


def soft_depth(model: mujoco.MjModel, solref: Array, solimp: Array, speed: float, acceleration: float) -> float:
    """The depth reached on arriving at `speed`, while pushed in with what would otherwise give `acceleration`.

    With the stiffness ω² and damping ratio ζ of `solref`, an impact goes v / (ω (1 + (e − 1) ζ)) deep, which is exact
    at ζ = 0 and 1. A steady push goes a (1 − d) / ω² deep, once the impedance d has risen over the width of `solimp`.
    """
    if solref[0] > 0:
        damping_ratio = solref[1]
        frequency = 1 / (max(solref[0], 2 * model.opt.timestep) * damping_ratio)
    else:
        frequency = np.sqrt(max(-solref[0], mujoco.mjMINVAL))
        damping_ratio = -solref[1] / (2 * frequency)
    impact = speed / (frequency * (1 + (np.e - 1) * damping_ratio))
    push = acceleration * (1 - solimp[1]) / frequency**2
    return float(solimp[2] + _IMPACT_SLACK * impact + _LOAD_SLACK * push)
