"""Joints that turn the other way than the model's.

If a joint's command and readings are all reversed, they agree with each other. Only its weight and its pull on the
other joints show it: the forces balance far better with the model's axis reversed too.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes.balance import Balance
from simtrue.logs.mistakes.cures import scaled, with_cure
from simtrue.logs.mistakes.grid import Grid, Joint

_WORTH_EXPLAINING = 0.01
"""Of the variance of a joint's force. The coarse grid alone can leave this much."""
_LEAST_GAIN = 4
"""The reversal must halve the RMS error of some joint's force, and cut the product of all the errors as much."""
_TIE = 1.5
"""Reversals whose gains differ by less are alternatives, as the two joints of a planar arm are by symmetry."""
_MOST_TRIED = 8
"""Each reversal costs a pass of inverse dynamics. The joints whose own forces balance worst are tried."""


def check(grid: Grid, balance: Balance) -> Iterator[Finding]:
    regressions = balance.regressions if balance.is_whole else {}
    if all(regression.unexplained < _WORTH_EXPLAINING for regression in regressions.values()):
        return
    joints = [joint for joint in grid.joints if joint.id in regressions]
    suspects = sorted(joints, key=lambda joint: -regressions[joint.id].unexplained)[:_MOST_TRIED]
    trials = {joint: balance.with_flipped(joint) for joint in suspects}
    gains = {joint: _gain(balance, trial) for joint, trial in trials.items()}
    best = [joint for joint in suspects if gains[joint] > max(_LEAST_GAIN, max(gains.values()) / _TIE)]
    if not best:
        return
    if opposed := [joint.command for joint in joints if joint.command and trials[best[0]].direction(joint) < 0]:
        yield flipped_sign(grid, opposed)
        return
    first = best[0]
    others = f" Reversing {listed(joint.name for joint in best[1:])} instead does as well." if best[1:] else ""
    cure = scaled(grid, dict.fromkeys(_channels(first), -1))
    message = (
        f"The forces balance far better with the axis of {first.name} reversed.{others} See which way the real "
        "joint turns. Then negate its axis in the model, or use these settings:"
    )
    yield with_cure("flipped_axis", tuple(name for joint in best for name in _channels(joint)), message, cure)


def flipped_sign(grid: Grid, opposed: Collection[str]) -> Finding:
    """`opposed` has the commands and velocities that go against the position of their joint."""
    pairs = []
    culprits = []
    for joint in grid.joints:
        own = [name for name in (joint.command, joint.velocity) if name and name in opposed]
        pairs += [(name, joint.position) for name in own]
        culprits += [joint.position] if len(own) > 1 else own
    against = listed(f"{name} goes against {position}" for name, position in pairs)
    message = f"A sign may be flipped: {against}. See which is wrong."
    if any(name in grid.commands.values() for name in culprits):
        message += " If it is the encoder that counts backwards, negate the position and the velocity."
    message += f" To negate {listed(culprits)}, use these settings:"
    subjects = tuple(dict.fromkeys(name for pair in pairs for name in pair))
    return with_cure("flipped_sign", subjects, message, scaled(grid, dict.fromkeys(culprits, -1)))


def _gain(before: Balance, after: Balance) -> float:
    """The smaller of two factors by which the squared errors fall: that of all joints' product, and the best joint's.

    The best is taken among joints whose force was poorly explained before, and is clearly explained after.
    """
    factors = {}
    for joint, old in before.regressions.items():
        factors[joint] = old.unexplained / max(after.regressions[joint].unexplained, float(np.finfo(float).eps))
    mended = (
        factor
        for joint, factor in factors.items()
        if before.regressions[joint].unexplained > _WORTH_EXPLAINING and after.regressions[joint].direction
    )
    return min(math.prod(factors.values()), max(mended, default=1.0))


def _channels(joint: Joint) -> list[str]:
    return [name for name in (joint.command, joint.position, joint.velocity) if name]
