"""What the model's actuators make of the logged commands and motion."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.logs.joints import is_hinge
from simtrue.logs.mistakes.grid import Grid, rate
from simtrue.model.source import Source

_UNLIMITED = np.array([-np.inf, np.inf])
_FOLLOWS_COMMAND = (mujoco.mjtDyn.mjDYN_NONE, mujoco.mjtDyn.mjDYN_FILTER, mujoco.mjtDyn.mjDYN_FILTEREXACT)
"""The dynamics under which the activation is the command, but for a lag."""
_AFFINE = (mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE)


@dataclass(frozen=True)
class Law:
    """force = clip(drive + feedback, limits), before the gear. The arrays have a value per point of the grid."""

    drive: Array
    """The part that comes from commands, which a delay holds back."""
    feedback: Array
    limits: Array


def is_affine(model: mujoco.MjModel, actuator: int) -> bool:
    return bool(
        model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
        and int(model.actuator_biastype[actuator]) in _AFFINE
        and int(model.actuator_dyntype[actuator]) in _FOLLOWS_COMMAND
    )


def law_of(grid: Grid, actuator: int, clips_command: bool = True) -> Law | None:
    """None unless the law is affine, and all that it depends on is logged."""
    source = grid.source
    model = source.model
    if actuator in source.pd:
        return _pd_law(grid, actuator)
    if not is_affine(model, actuator):
        return None
    command = grid.signals[grid.commands[actuator]]
    if clips_command:
        command = np.clip(command, *command_range(grid, actuator))

    has_bias = model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE
    offset, per_length, per_speed = model.actuator_biasprm[actuator, :3] * has_bias
    feedback = np.full(grid.length, offset)
    if per_length or per_speed:
        position = _position(grid, actuator)
        if position is None:
            return None
        feedback += source.gear(actuator) * (per_length * position + per_speed * rate(position))
    return Law(model.actuator_gainprm[actuator, 0] * command, feedback, _force_range(grid, actuator))


def command_range(grid: Grid, actuator: int) -> Array:
    """Where the model clips the main command. Under a PD loop it does not: `ctrlrange` then limits the force."""
    return _UNLIMITED if actuator in grid.source.pd else _ctrlrange(grid, actuator)


def target_of(grid: Grid, actuator: int) -> Array:
    """The position at which a servo's force is 0, give or take a constant: −gain u / (bias₁ gear)."""
    source = grid.source
    model = source.model
    command = grid.signals[grid.commands[actuator]]
    if actuator in source.pd:
        return command
    is_fixed = model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
    length_per_command = -model.actuator_gainprm[actuator, 0] / model.actuator_biasprm[actuator, 1] if is_fixed else 1
    return np.asarray(command * length_per_command / source.gear(actuator))


def servo_terms(grid: Grid, actuator: int) -> tuple[float, float, Array]:
    """A servo's usual kp at its joint, the target per unit of its command, and what its other inputs add to that."""
    source = grid.source
    model = source.model
    if actuator not in source.pd:
        stiffness = -model.actuator_biasprm[actuator, 1] * source.gear(actuator)
        added = np.full(grid.length, model.actuator_biasprm[actuator, 0] / stiffness)
        return stiffness * source.gear(actuator), model.actuator_gainprm[actuator, 0] / stiffness, added
    kp, kd = (
        _logged(grid, actuator, gain, stated) for gain, stated in zip(("kp", "kd"), source.pd[actuator], strict=True)
    )
    force = kd * _logged(grid, actuator, "vel", 0.0) + _logged(grid, actuator, "ff", 0.0)
    return float(np.nanmedian(kp)), 1.0, np.zeros(grid.length) + force / np.where(kp > 0, kp, np.nan)


def level_load(source: Source, joint: int) -> float:
    """About the most that the weight of its links can put on a joint."""
    model = source.model
    gravity = np.linalg.norm(model.opt.gravity)
    body = model.jnt_bodyid[joint]
    if not is_hinge(model, joint):
        return float(model.body_subtreemass[body] * gravity)
    dof = model.jnt_dofadr[joint]
    inertia = max(model.dof_M0[dof] - model.dof_armature[dof], 0.0)
    return float(gravity * np.sqrt(model.body_subtreemass[body] * inertia))  # m g r, with r the radius of gyration


def largest_force(grid: Grid, actuator: int, points: Array | slice = slice(None)) -> float:
    """At these points, after the gear; 0 if the law is not known."""
    law = law_of(grid, actuator)
    if law is None:
        return 0.0
    force = np.nan_to_num(np.clip(law.drive + law.feedback, *law.limits))
    return float(np.abs(force[points] * grid.source.gear(actuator)).max())


def _pd_law(grid: Grid, actuator: int) -> Law | None:
    """(kp (u − q) + kd (vel − v) + ff) / gear, with the logged gains where there are some."""
    source = grid.source
    position = _position(grid, actuator)
    if position is None:
        return None
    kp = _logged(grid, actuator, "kp", source.pd[actuator][0])
    kd = _logged(grid, actuator, "kd", source.pd[actuator][1])
    gear = source.gear(actuator)
    target = grid.signals[grid.commands[actuator]]
    drive = kp * target + kd * _logged(grid, actuator, "vel", 0.0) + _logged(grid, actuator, "ff", 0.0)
    feedback = -kp * position - kd * rate(position)
    limits = np.clip(_ctrlrange(grid, actuator), *_force_range(grid, actuator))
    return Law(drive / gear, feedback / gear, limits)


def _logged(grid: Grid, actuator: int, pd_input: str, default: float) -> Array:
    values = grid.signals.get(f"{grid.commands[actuator]}.{pd_input}", np.array(np.nan))
    return np.where(np.isfinite(values), values, default)


def _position(grid: Grid, actuator: int) -> Array | None:
    """That of the joint or fixed tendon that it drives, if the logs tell."""
    source = grid.source
    model = source.model
    joint = source.driven_joint(actuator)
    terms = [] if joint is None else [(joint, 1.0)]
    if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_TENDON:
        terms = source.tendon_joints(model.actuator_trnid[actuator, 0])
    positions = {logged.id: grid.signals[logged.position] for logged in grid.joints}
    if not terms or any(term not in positions for term, _ in terms):
        return None
    return np.asarray(sum(coefficient * positions[term] for term, coefficient in terms))


def _ctrlrange(grid: Grid, actuator: int) -> Array:
    model = grid.source.model
    control = grid.source.channels[grid.commands[actuator]].index
    clamps = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    return (
        np.asarray(model.actuator_ctrlrange[control]) if clamps and model.actuator_ctrllimited[control] else _UNLIMITED
    )


def _force_range(grid: Grid, actuator: int) -> Array:
    """The tighter of its own limits and its joint's."""
    source = grid.source
    model = source.model
    limits = model.actuator_forcerange[actuator] if model.actuator_forcelimited[actuator] else _UNLIMITED
    joint = source.driven_joint(actuator)
    if joint is not None and model.jnt_actfrclimited[joint]:
        limits = np.clip(limits, *np.sort(model.jnt_actfrcrange[joint] / source.gear(actuator)))
    return np.asarray(limits)
