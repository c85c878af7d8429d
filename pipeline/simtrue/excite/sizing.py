"""Making a signal as large as the limits allow."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.excite.rehearsal import Motion, Rehearsal

AIM = 0.9
"""The share of each limit that a signal is sized to reach. The rest is room for the model's error."""
FIRST_SIZE = 0.05


def sized(rehearsal: Rehearsal, shape: Array, sizes: Array | None, rounds: int) -> tuple[Array, Motion]:
    """Each actuator's amplitude, at which the limits that it answers for are nearly reached and none is broken."""
    source, joints = rehearsal.setup.source, rehearsal.limits.joints
    driven = [joints.index(j) if (j := source.driven_joint(i)) in joints else None for i in range(shape.shape[1])]
    passive = [k for k in range(len(joints)) if k not in driven]
    sizes = np.full(shape.shape[1], FIRST_SIZE) if sizes is None else sizes
    for attempt in range(rounds + 30):
        motion = rehearsal.play(rehearsal.hold + shape * sizes)
        by_joint = np.maximum(motion.use["position"], motion.use["velocity"])
        own = [by_joint.max() if k is None else by_joint[[k, *passive]].max() for k in driven]
        use = np.maximum(own, motion.use["force"])
        crashed = motion.diverged or motion.collides is not None
        if not crashed and use.max() < 0.95 and (attempt >= rounds or use.min() > AIM - 0.06):
            break
        if crashed:
            sizes, rounds = 0.7 * sizes, 0
        elif attempt < rounds:
            sizes = sizes * np.clip(np.where(motion.use["force"] >= 1 - 1e-9, 0.6, AIM / np.maximum(use, 1e-9)), 0.2, 4)
        else:  # a joint may be shaken by its neighbours, so all give way
            sizes = sizes * np.clip(AIM / use.max(), 0.3, 1) ** np.where(use >= 0.95, 1.0, 0.5)
    return sizes, motion
