"""A compiled model's masses, written into its spec so that they no longer depend on its shapes."""

from __future__ import annotations

import mujoco
import numpy as np


def write_inertial(body: mujoco.MjsBody, model: mujoco.MjModel) -> None:
    """Give a spec's body the compiled one's inertial. Without this, a mass that comes from geoms ignores edits."""
    body.explicitinertial = True
    body.mass = model.body_mass[body.id]
    body.inertia = model.body_inertia[body.id]
    body.ipos = model.body_ipos[body.id]
    body.iquat = model.body_iquat[body.id]
    body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    body.fullinertia = [np.nan, 0, 0, 0, 0, 0]  # MuJoCo's mark for "not given"


def write_out_masses(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Where the compiler would overrule a body's own inertial."""
    rescales_masses = spec.compiler.settotalmass > 0
    always_uses_geoms = spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    if rescales_masses or always_uses_geoms:
        for body in spec.bodies[1:]:
            write_inertial(body, model)
        spec.compiler.settotalmass = -1
        spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
