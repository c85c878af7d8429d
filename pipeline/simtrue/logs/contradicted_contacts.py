"""`rig.contacts: auto`: the model's contacts that the robot cannot have had, since its logged poses go through them."""

from __future__ import annotations

from dataclasses import replace

import mujoco
import numpy as np

from simtrue.findings import Finding
from simtrue.logs.data import Aligned
from simtrue.logs.mistakes import penetration
from simtrue.logs.mistakes.grid import grid_of
from simtrue.model.exclusions import name_of
from simtrue.model.source import Source

_STEEP = 0.5
"""Of gravity, along a slide. A level rail that is a little askew holds its load without a floor."""


def without_contradicted_contacts(source: Source, aligned: Aligned) -> Aligned:
    """Going by the fit data. What can fall keeps its contacts with all else, or it would go through the floor."""
    model = source.model
    if not (candidates := penetration.body_pairs(source)):
        return aligned
    floating = falling_roots(source)

    def can_do_without(pair: tuple[int, int]) -> bool:
        first, second = model.body_rootid[list(pair)].tolist()
        return first == second or floating.isdisjoint((first, second))

    if not any(map(can_do_without, candidates)):
        return aligned
    overlaps = [each for each in penetration.overlaps(grid_of(source, aligned)) if can_do_without(each.bodies)]
    if not overlaps:
        return aligned

    # A floor that one link goes through is not where the model has it, for any other link either.
    misplaced = [body for each in overlaps for body in each.bodies if model.body_weldid[body] == 0]
    with_those = (pair for pair in candidates if np.isin(pair, misplaced).any() and can_do_without(pair))
    pairs = sorted({*(each.bodies for each in overlaps), *((min(pair), max(pair)) for pair in with_those)})
    message = (
        f"The logged poses go through the model's shapes: {penetration.described(model, overlaps)}. So those contacts "
        "are off while fitting, and model.xml keeps them. Before you train on it, check the floor's height, the "
        "shapes and the joints' zeros. To fit with them, write rig: {contacts: all}."
    )
    subjects = tuple(dict.fromkeys(penetration.label(model, body) for each in overlaps for body in each.bodies))
    return replace(
        aligned,
        contacts_off=tuple((name_of(model, first), name_of(model, second)) for first, second in pairs),
        findings=(*aligned.findings, Finding("contacts_off", subjects, message)),
    )


def falling_roots(source: Source) -> set[int]:
    """The bases on a free joint, or on a steep slide without a motor or a spring, as a planar walker's is."""
    model = source.model
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    gravity = model.opt.gravity
    is_steep = np.abs(data.xaxis @ gravity) > _STEEP * np.linalg.norm(gravity)
    driven = {source.driven_joint(actuator) for actuator in range(model.nactuator)}
    is_driven = np.array([joint in driven for joint in range(model.njnt)], bool)
    slides = (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE) & is_steep & ~is_driven & (model.jnt_stiffness == 0)
    falls = slides | (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
    return set(model.body_rootid[model.jnt_bodyid[falls]].tolist())
