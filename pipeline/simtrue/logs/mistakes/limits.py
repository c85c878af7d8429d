"""The model's limits against the log: stops, `ctrlrange`, and the actuators' force."""

from __future__ import annotations

from collections.abc import Container, Iterator

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes import softness
from simtrue.logs.mistakes.balance import MOST_ROWS, balance_of
from simtrue.logs.mistakes.cures import with_cure
from simtrue.logs.mistakes.forces import command_range, largest_force, law_of
from simtrue.logs.mistakes.grid import STEP, Grid, Joint, delayed, evenly, known
from simtrue.model.channels import actuator_name
from simtrue.names import ParameterName

_FEWEST_POINTS = 3
"""Beyond a limit. One or two may be a glitch."""
_HINGE_TOLERANCE = 0.02
"""Radians. An encoder's zero and a rubber stop are good to about a degree."""
_SLIDE_TOLERANCE = 0.002
"""The same for a slide, m."""
_APPROACH_POINTS = 2
"""An impact's speed is looked for this far back."""

_BEYOND = 0.01
"""Of its range. A command that is no further beyond a limit was clipped, and then rounded."""
_LEAST_GAIN = 2
"""Without the clipping, the squared error of the force must fall by this factor."""
_AT_LIMIT = 0.001
"""Of its range. A value that is this near a limit counts as on it, so that a clipped and rounded one does."""
_MAX_SATURATED_SHARE = 0.1
"""Of the time. Touching a limit now and then is no mistake."""


def check(grid: Grid, parameters: Container[str]) -> Iterator[Finding]:
    yield from _past_stops(grid, parameters)
    unclipped = _unclipped(grid)
    if unclipped:
        yield _beyond_ctrlrange(grid, unclipped)
    yield from _saturation(grid, unclipped)


def _past_stops(grid: Grid, parameters: Container[str]) -> Iterator[Finding]:
    model = grid.source.model
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_LIMIT | mujoco.mjtDisableBit.mjDSBL_CONSTRAINT):
        return
    unbiased = (joint for joint in grid.joints if _bias_of(joint) not in parameters)
    joints = [joint for joint in unbiased if model.jnt_limited[joint.id] and _passes_stop(grid, joint)]
    if not joints:
        return
    details = []
    for joint in joints:
        low, high = model.jnt_range[joint.id]
        position = known(grid.signals[joint.position])
        details.append(
            f"{joint.name} runs from {position.min():.3g} to {position.max():.3g} "
            f"{'rad' if joint.is_hinge else 'm'}, with stops at {low:.3g} and {high:.3g}"
        )
    message = (
        f"The log goes past a stop of the model: {listed(details)}. Widen the joint's range in the model, minding "
        "that MJCF's angles are degrees by default. If the stops are right, the encoder's zero is off, so fit it:"
    )
    biases: dict[str, object] = {str(_bias_of(joint)): {} for joint in joints}
    yield with_cure("past_stop", tuple(joint.position for joint in joints), message, {"parameters": biases})


def _bias_of(joint: Joint) -> str:
    return ParameterName.of("joint", joint.name, "encoder_bias")


def _passes_stop(grid: Grid, joint: Joint) -> bool:
    """By more than the encoder's noise and the stop's softness explain."""
    source = grid.source
    model = source.model
    position = grid.signals[joint.position]
    depth = _excess(position, model.jnt_range[joint.id])
    tolerance = _HINGE_TOLERANCE if joint.is_hinge else _SLIDE_TOLERANCE
    if np.sum(depth > tolerance) < _FEWEST_POINTS:
        return False
    speeds = np.abs(position - delayed(position, 1)) / STEP
    speed = max(known(delayed(speeds, back)[depth > 0]).max(initial=0.0) for back in range(_APPROACH_POINTS))
    is_floating = (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).any()
    mass = model.body_subtreemass[0 if is_floating else model.jnt_bodyid[joint.id]]
    load = mass * np.linalg.norm(model.opt.gravity) * (source.size if joint.is_hinge else 1.0)
    load += sum(largest_force(grid, each, depth > 0) for each in grid.commands if source.driven_joint(each) == joint.id)
    acceleration = load * model.dof_invweight0[model.jnt_dofadr[joint.id]]
    soft = softness.soft_depth(model, model.jnt_solref[joint.id], model.jnt_solimp[joint.id], speed, acceleration)
    return bool(np.sum(depth > tolerance + soft + softness.NOISES * grid.noise(joint.position)) >= _FEWEST_POINTS)


def _excess(values: Array, limits: Array) -> Array:
    """How far each value is outside the limits; negative inside."""
    return np.asarray(np.maximum(values - limits[1], limits[0] - values))


def _is_beyond(grid: Grid, actuator: int) -> Array:
    """At each point, whether the model clips the command."""
    limits = command_range(grid, actuator)
    return np.asarray(_excess(grid.signals[grid.commands[actuator]], limits) > _BEYOND * np.ptp(limits))


def _unclipped(grid: Grid) -> list[int]:
    """The actuators whose commands the model clips, while the motion shows that the robot did not.

    The forces are balanced both ways, on rows of which half are at clipped commands.
    """
    unclipped = []
    for joint in grid.moving_joints:
        if not joint.command:
            continue
        actuator = grid.source.channels[joint.command].owner
        is_beyond = _is_beyond(grid, actuator)
        if is_beyond.sum() < _FEWEST_POINTS:
            continue
        halves = [evenly(np.flatnonzero(mask), MOST_ROWS // 4) for mask in (is_beyond, ~is_beyond)]
        balance = balance_of(grid, np.concatenate(halves), [joint])
        law = law_of(grid, actuator, clips_command=False)
        clipped = balance.regressions.get(joint.id)
        free = balance.regress(joint, law) if clipped and law else None
        if clipped and free and free.squared_error * _LEAST_GAIN < clipped.squared_error:
            unclipped.append(actuator)
    return unclipped


def _beyond_ctrlrange(grid: Grid, actuators: list[int]) -> Finding:
    names = tuple(grid.commands[actuator] for actuator in actuators)
    share = max(_share(grid, actuator, _is_beyond(grid, actuator)) for actuator in actuators)
    cures = []
    for actuator, name in zip(actuators, names, strict=True):
        logged = [segment.commands[name].values for segment in grid.aligned.fit if name in segment.commands]
        values = np.concatenate([*logged, command_range(grid, actuator)])
        low, high = np.array([values.min(), values.max()]) + _BEYOND * np.ptp(values) * np.array([-1, 1])
        cures.append(f'ctrlrange="{low:.4g} {high:.4g}" on {actuator_name(grid.source.model, actuator)}')
    message = (
        f"The model's ctrlrange clips {listed(names)}, up to {share:.0%} of the time, but the robot followed those "
        f"commands. Widen it in the model, to at least {', '.join(cures)}."
    )
    return Finding("beyond_ctrlrange", names, message)


def _saturation(grid: Grid, unclipped: Container[int]) -> Iterator[Finding]:
    judged = (actuator for actuator in grid.commands if actuator not in unclipped)
    shares = {grid.commands[actuator]: _share(grid, actuator, _is_saturated(grid, actuator)) for actuator in judged}
    names = tuple(name for name, share in shares.items() if share > _MAX_SATURATED_SHARE)
    if names:
        saturated = listed(f"{name} {shares[name]:.0%}" for name in names)
        message = (
            f"By the model's limits and gains, an actuator saturates much of the time: {saturated}. "
            "Check its gain and the command's unit, or use a smaller signal."
        )
        yield Finding("saturation", names, message)


def _is_saturated(grid: Grid, actuator: int) -> Array:
    """At each point. A servo's target may rest at the end of its range, as an open gripper's does; a force may not."""
    model = grid.source.model
    saturated = _is_beyond(grid, actuator)
    has_target = model.actuator_biasprm[actuator, 1] < 0 or grid.source.servo_joint(actuator) is not None
    if not has_target:
        saturated = _is_at_limit(grid.signals[grid.commands[actuator]], command_range(grid, actuator))
    if law := law_of(grid, actuator):
        saturated |= _is_at_limit(law.drive + law.feedback, law.limits)
    return saturated


def _is_at_limit(values: Array, limits: Array) -> Array:
    """A limit of 0 does not count: there a one-way actuator, such as a thruster, is merely off."""
    margin = _AT_LIMIT * np.ptp(limits) if np.isfinite(limits).all() else 0.0
    low, high = limits + margin * np.where(limits == 0, -1, 1) * np.array([1, -1])
    return np.asarray((values <= low) | (values >= high))


def _share(grid: Grid, actuator: int, mask: Array) -> float:
    """Of the points at which its command is known."""
    return float(mask.sum() / np.isfinite(grid.signals[grid.commands[actuator]]).sum())
