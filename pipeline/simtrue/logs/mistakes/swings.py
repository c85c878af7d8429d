"""A walker's commands that are far from its joints while the feet are in the air, where nothing holds a leg back.

They are a policy's raw actions. A swing is too brief to tell their scale and default pose, so none is suggested.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes.cures import amended, quoted
from simtrue.logs.mistakes.forces import is_affine, servo_terms
from simtrue.logs.mistakes.grid import Grid, Joint, known
from simtrue.logs.mistakes.legs import Legs, legs_of

_FAR = 0.5
"""Radians, as a median. A soft servo trails by half of this in a quick swing."""
_DEGREES = 15.0
"""Radians. No action is this large, and a bent knee in degrees is."""
_NEAR_A_STOP = 0.05
"""Radians. A policy may press a joint against its stop, with any target."""
_FEWEST_POINTS = 10
"""In the air: those of a few steps."""
_LEAST_SHARE = 0.25
"""Of the legs' joints. A default pose bends at least the knee and one more of every leg."""


def check(grid: Grid) -> Iterator[Finding]:
    servoed = [joint for joint in grid.moving_joints if joint.is_servoed and joint.is_hinge]
    legs = legs_of(grid) if servoed else None
    if legs is None:
        return
    gaps = {str(joint.command): gap for joint in servoed if (gap := _gap(grid, legs, joint)) is not None}
    far = [name for name, gap in gaps.items() if gap > _FAR]
    if len(far) < max(2, _LEAST_SHARE * len(gaps)) or max(gaps.values()) > _DEGREES:
        return
    example = quoted(amended(grid, {far[0]: {"scale": "ACTION_SCALE", "offset": "DEFAULT_ANGLE"}}))
    message = (
        f"With their feet in the air, the joints stay up to {max(gaps.values()):.2g} rad from the commands "
        f"{listed(far)}. Those may be a policy's raw actions, before its action scale and default pose. Take both from "
        f"the policy's settings, and give them to every command in params.yaml, as in {example}"
    )
    yield Finding("command_scale", tuple(far), message)


def _gap(grid: Grid, legs: Legs, joint: Joint) -> float | None:
    """The size of the median of target − position, in the air. None if the joint is seldom there."""
    model = grid.source.model
    assert joint.command
    actuator = grid.source.channels[joint.command].owner
    if not is_affine(model, actuator):
        return None
    kp, per_command, added = servo_terms(grid, actuator)
    position = grid.signals[joint.position]
    low, high = model.jnt_range[joint.id] if model.jnt_limited[joint.id] else (-np.inf, np.inf)
    is_free = legs.is_in_the_air(joint.id) & (position > low + _NEAR_A_STOP) & (position < high - _NEAR_A_STOP)
    gaps = known((grid.signals[joint.command] * per_command + added - position)[is_free])
    is_on_a_leg = any(joint.id in leg for leg in legs.joints)
    return abs(float(np.median(gaps))) if kp > 0 and is_on_a_leg and len(gaps) >= _FEWEST_POINTS else None
