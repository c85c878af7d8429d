"""What a model must be like to be compiled, and all that its program then depends on."""

from __future__ import annotations

from typing import NamedTuple

import mujoco
import numpy as np

from simtrue.model.catalogue.actuator import FILTERS
from simtrue.model.source import Source
from simtrue.model.structure import damps_implicitly, loose_settings
from simtrue.sim.compiled.sensors import OF_A_JOINT, OF_AN_ACTUATOR, ON_A_LINK
from simtrue.sim.compiled.unsupported import Unsupported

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
    "EULERDAMP",
)
_LACKING = {
    "tendons that yield or slip": ("tendon_springyield", "ncap"),
    "equality constraints": ("neq",),
    "flexible bodies": ("nflex",),
    "MuJoCo plug-ins": ("nplugin",),
    "mocap bodies": ("nmocap",),
    "gravity compensation by actuators": ("jnt_actgravcomp",),
    "polynomial stiffness or damping": (
        "jnt_stiffnesspoly",
        "dof_dampingpoly",
        "actuator_dampingpoly",
        "tendon_stiffnesspoly",
        "tendon_dampingpoly",
    ),
    "actuators with their own armature or damping": ("actuator_armature", "actuator_damping"),
    "limited activations": ("actuator_actlimited",),
    "delays inside MuJoCo": ("actuator_delay",),
}
"""What the compiled physics lacks, with the model's fields that show it."""
_LACKING_OPTIONS = ("density", "viscosity", "enableflags", "disableactuator", "noslip_iterations")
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
    tendons: tuple[tuple[int, ...], ...]
    """The joints of each."""
    implicit_dampers: bool
    implicit_actuators: bool


class Sensor(NamedTuple):
    id: int
    kind: str
    """As in `mjtSensor`."""
    target: int
    """Its joint, actuator or body."""
    site: int | None = None


def mechanism_of(model: mujoco.MjModel) -> Mechanism:
    """It raises `Unsupported` for what only MuJoCo simulates. The caller sees to it that there are no contacts."""
    for feature, fields in _LACKING.items():
        if any(np.any(getattr(model, field)) for field in fields):
            raise Unsupported(f"the model has {feature}")
    _check_joints(model)
    _check_actuators(model)
    _check_options(model.opt)
    return Mechanism(
        parents=tuple(model.body_parentid.tolist()),
        bodies=tuple(model.jnt_bodyid.tolist()),
        slides=tuple((model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE).tolist()),
        is_simple=tuple((model.body_simple[model.jnt_bodyid] == _ONLY_SLIDES).tolist()),
        driven=tuple(model.actuator_trnid[:, 0].tolist()),
        filters=tuple(model.actuator_actadr.tolist()),
        tendons=tuple(_joints_of(model, tendon) for tendon in range(model.ntendon)),
        implicit_dampers=damps_implicitly(model.opt),
        implicit_actuators=model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
    )


def sensor_of(model: mujoco.MjModel, sensor: int) -> Sensor:
    """It raises `Unsupported` for one that only MuJoCo computes."""
    kind = mujoco.mjtSensor(model.sensor_type[sensor]).name.removeprefix("mjSENS_")
    target = int(model.sensor_objid[sensor])
    is_plain = (
        model.sensor_refid[sensor] < 0 and not model.sensor_cutoff[sensor] and not model.sensor_history[sensor, 0]
    )
    if is_plain and kind in ON_A_LINK and model.sensor_objtype[sensor] == mujoco.mjtObj.mjOBJ_SITE:
        return Sensor(sensor, kind, int(model.site_bodyid[target]), target)
    is_on_a_body = kind in ON_A_LINK and model.sensor_objtype[sensor] == mujoco.mjtObj.mjOBJ_XBODY
    if is_plain and (is_on_a_body or kind in (*OF_A_JOINT, *OF_AN_ACTUATOR)):
        return Sensor(sensor, kind, target)
    raise Unsupported(f"only MuJoCo computes the sensor {model.sensor(sensor).name}")


def _joints_of(model: mujoco.MjModel, tendon: int) -> tuple[int, ...]:
    """They must lie on one way to the base, or the tendon would fill the mass matrix's zeros."""
    joints = [joint for joint, _ in Source(model).tendon_joints(tendon)]
    carrying = [max(joints, default=-1)]
    while carrying[-1] >= 0:
        carrying.append(int(model.dof_parentid[carrying[-1]]))
    if not joints or not set(joints) <= set(carrying) or len(set(joints)) < len(joints):
        raise Unsupported("the model has a spatial tendon, or one between two limbs")
    return tuple(joints)


def _check_joints(model: mujoco.MjModel) -> None:
    if not 0 < model.njnt == model.nv:
        raise Unsupported("the model is not made of hinges and slides alone")
    if model.tree_dofnum.max() > _MOST_JOINTS:
        raise Unsupported(f"the model has a tree of more than {_MOST_JOINTS} joints")
    _, _, width, _, power = np.vstack(
        [model.dof_solimp, model.jnt_solimp, model.tendon_solimp_fri, model.tendon_solimp_lim]
    ).T
    if (power != 2).any() or (width <= mujoco.mjMINVAL).any():
        raise Unsupported("a joint's solimp has no width, or a power other than 2")


def _check_actuators(model: mujoco.MjModel) -> None:
    if (model.actuator_trntype != mujoco.mjtTrn.mjTRN_JOINT).any():
        raise Unsupported("an actuator acts on something other than a joint")
    has_fixed_gain = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED
    has_affine_bias = np.isin(model.actuator_biastype, (mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE))
    if model.nu != model.nactuator or not (has_fixed_gain & has_affine_bias).all():
        raise Unsupported("an actuator is neither a motor nor an affine servo")
    has_filter = np.isin(model.actuator_dyntype, FILTERS)
    is_stateless = model.actuator_dyntype == mujoco.mjtDyn.mjDYN_NONE
    if model.na != has_filter.sum() or not (has_filter | is_stateless).all():
        raise Unsupported("an actuator has dynamics other than a filter")


def _check_options(option: mujoco.MjOption) -> None:
    if option.integrator not in _INTEGRATORS:
        raise Unsupported("the integrator is neither Euler nor implicitfast")
    if option.solver != mujoco.mjtSolver.mjSOL_NEWTON or loose_settings(option):
        raise Unsupported("the constraint solver is not Newton's, run until it converges")
    may_be_off = sum(int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{name}")) for name in _MAY_BE_OFF)
    if option.disableflags & ~may_be_off:
        raise Unsupported("the model's flags switch off a part of the physics")
    for name in _LACKING_OPTIONS:
        if getattr(option, name):
            raise Unsupported(f"the model sets the option {name}")
