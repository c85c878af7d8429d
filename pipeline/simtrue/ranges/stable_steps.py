"""Keeping the ranges to robots that the model can step.

Models made for a GPU often integrate damping explicitly. A joint with the damping b and the inertia I then diverges
unless I > b dt / 2. An armature that the logs hardly tell would otherwise be drawn down to 0.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

import mujoco

from simtrue.manifest.distribution import Distribution
from simtrue.model.structure import damps_implicitly
from simtrue.names import ParameterName

_MARGIN = 1.25
"""For other poses and masses, and for neighbouring joints that are near their limit too."""


def with_stable_armatures(law: Distribution, model: mujoco.MjModel, assumed: Container[str]) -> Distribution:
    """No low end passes the estimate, and a range that was `assumed` stands."""
    if damps_implicitly(model.opt):
        return law
    low = law.low.copy()
    highs = dict(zip(law.names, law.high, strict=True))
    for i, name in enumerate(map(ParameterName, law.names)):
        if name.is_a("joint", "armature") and name not in assumed:
            dof = model.joint(name.element).dofadr[0]
            damping = highs.get(name.sibling("damping"), model.dof_damping[dof])
            of_links = 1 / model.dof_invweight0[dof] - model.dof_armature[dof]
            low[i] = max(low[i], min(_MARGIN * damping * model.opt.timestep / 2 - of_links, law.values[i]))
    return replace(law, low=low)
