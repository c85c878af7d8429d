"""Commands that never change, and joints that hardly move."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes.grid import Grid, travel

_CONSTANT_TOLERANCE = 1e-9
"""As a share of a command's size. A smaller change is rounding."""


def check(grid: Grid) -> Iterator[Finding]:
    constant = tuple(name for name in grid.commands.values() if _is_constant(grid, name))
    if constant:
        message = f"No log changes {listed(constant)}. Check the column, or excite that actuator."
        yield Finding("constant_command", constant, message)

    still = tuple(joint.position for joint in grid.joints if joint not in grid.moving_joints)
    if still:
        most = max(travel(grid.signals[name]) for name in still)
        message = (
            f"There is hardly any motion in {listed(still)}: {most:.2g} at most. "
            "Such a joint's parameters will be undetermined. Record it moving."
        )
        yield Finding("hardly_moves", still, message)


def _is_constant(grid: Grid, name: str) -> bool:
    command = grid.signals[name]
    return bool(travel(command) <= _CONSTANT_TOLERANCE * np.nanmax(np.abs(command)))
