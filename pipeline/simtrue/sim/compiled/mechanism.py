"""What a model must be like to be compiled, and all that its program then depends on."""

from __future__ import annotations

from typing import NamedTuple

import mujoco
import numpy as np

from simtrue.model.catalogue.actuator import FILTERS
from simtrue.model.structure import loose_settings

_MOST_JOINTS = 32
"""In one tree. The code for its mass matrix grows with the cube of that."""
_INTEGRATORS = (mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtIntegrator.mjINT_IMPLICITFAST)
_MAY_BE_OFF = (
    "CONTACT",
    "EQUALITY",
    "WARMSTART",
    "FILTERPARENT",
    "SENSOR",
    "MIDPHASE",
    "NATIVECCD",
    "ISLAND",
    "MULTICCD",
)
_ABSENT = (
    *("ntendon", "neq", "nflex", "nplugin", "nmocap"),
    *("jnt_actgravcomp", "jnt_stiffnesspoly", "dof_dampingpoly"),
    *("actuator_armature", "actuator_damping", "actuator_dampingpoly", "actuator_actlimited", "actuator_delay"),
)
_ABSENT_OPTIONS = ("density", "viscosity", "enableflags", "disableactuator", "noslip_iterations")
_ONLY_SLIDES = 2
"""`body_simple` of a body whose `dof_invweight0` MuJoCo takes to be 1 / mass."""


class Mechanism(NamedTuple):
    """Each joint has one position and one velocity, and each actuator one input and one output, in the same order."""

    parents: tuple[int, ...]
    """Each body's."""
    bodies: tuple[int, ...]
    slides: tuple[bool, ...]
    is_simple: tuple[bool, ...]
    """These three are per joint."""
    driven: tuple[int, ...]
    filters: tuple[int, ...]
    """These two are per actuator: its joint, and its place in `act` or -1."""
    implicit_actuators: bool


def mechanism_of(model: mujoco.MjModel) -> Mechanism | None:
    """None if it has something that only MuJoCo simulates. The caller sees to it that it has no contacts."""
    if not (_has_plain_joints(model) and _has_plain_actuators(model) and _has_plain_options(model.opt)):
        return None
    if any(np.any(getattr(model, name)) for name in _ABSENT):
        return None
    return Mechanism(
        parents=tuple(model.body_parentid.tolist()),
        bodies=tuple(model.jnt_bodyid.tolist()),
        slides=tuple((model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE).tolist()),
        is_simple=tuple((model.body_simple[model.jnt_bodyid] == _ONLY_SLIDES).tolist()),
        driven=tuple(model.actuator_trnid[:, 0].tolist()),
        filters=tuple(model.actuator_actadr.tolist()),
        implicit_actuators=model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
    )


def _has_plain_joints(model: mujoco.MjModel) -> bool:
    solimps = np.vstack([model.dof_solimp, model.jnt_solimp])
    has_usual_impedance = (solimps[:, 4] == 2).all() and (solimps[:, 2] > mujoco.mjMINVAL).all()
    return bool(0 < model.njnt == model.nv and model.tree_dofnum.max() <= _MOST_JOINTS and has_usual_impedance)


def _has_plain_actuators(model: mujoco.MjModel) -> bool:
    has_filter = np.isin(model.actuator_dyntype, FILTERS)
    return bool(
        model.nu == model.nactuator
        and model.na == has_filter.sum()
        and (has_filter | (model.actuator_dyntype == mujoco.mjtDyn.mjDYN_NONE)).all()
        and (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT).all()
        and (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED).all()
        and np.isin(model.actuator_biastype, (mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE)).all()
    )


def _has_plain_options(option: mujoco.MjOption) -> bool:
    may_be_off = sum(int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{name}")) for name in _MAY_BE_OFF)
    return (
        option.integrator in _INTEGRATORS
        and option.solver == mujoco.mjtSolver.mjSOL_NEWTON
        and not loose_settings(option)
        and not option.disableflags & ~may_be_off
        and not any(getattr(option, name) for name in _ABSENT_OPTIONS)
    )
