"""Switching off the contacts between two bodies."""

from __future__ import annotations

from collections.abc import Iterable

import mujoco
import numpy as np

UNNAMED = "simtrue:unnamed:"
"""Begins the name that a rig lends to an unnamed body. Patterns skip it."""
_NEVER = -1e3
"""A margin in m at which two geoms never touch. MuJoCo applies no exclusion to an explicit pair."""

BodyPair = tuple[str, str]


def name_of(model: mujoco.MjModel, body: int) -> str:
    """One that has no name is lent one, since an exclusion goes by names."""
    return str(model.body(body).name or f"{UNNAMED}{body}")


def exclude(spec: mujoco.MjSpec, model: mujoco.MjModel, pairs: Iterable[BodyPair]) -> None:
    """`model` is the spec, compiled. A pair of which it lacks a body is skipped."""
    ids = {name_of(model, body): body for body in range(model.nbody)}
    excluded = {frozenset((each.bodyname1, each.bodyname2)) for each in spec.excludes}
    for first, second in pairs:
        if first in ids and second in ids and frozenset((first, second)) not in excluded:
            for name in (first, second):
                if name.startswith(UNNAMED):
                    spec.bodies[ids[name]].name = name
            spec.add_exclude(bodyname1=first, bodyname2=second)


def switch_off(spec: mujoco.MjSpec, model: mujoco.MjModel, pairs: Iterable[BodyPair]) -> None:
    """As `exclude`, and their geoms' explicit pairs too."""
    pairs = list(pairs)
    exclude(spec, model, pairs)
    for explicit in spec.pairs:
        first, second = (
            name_of(model, model.geom(name).bodyid[0]) for name in (explicit.geomname1, explicit.geomname2)
        )
        if (first, second) in pairs or (second, first) in pairs:
            explicit.margin = _NEVER


def exclude_neighbours(spec: mujoco.MjSpec, model: mujoco.MjModel, fixed: int) -> None:
    """MuJoCo skips contacts between a body and its parent, but not where the parent is welded to the world.

    `fixed` is the parent's weld id. What floats above it, on a free joint, is no neighbour.
    """
    weld = model.body_weldid
    parent_weld = weld[model.body_parentid[weld]]
    has_geoms = model.body_geomnum > 0
    floats = np.isin(weld, model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE])
    parents = np.flatnonzero((weld == fixed) & has_geoms).tolist()
    children = np.flatnonzero((parent_weld == fixed) & (weld != fixed) & has_geoms & ~floats).tolist()
    exclude(spec, model, [(name_of(model, parent), name_of(model, child)) for parent in parents for child in children])
