"""Weight that the actuators do not carry, as when the robot's controller cancels gravity without logging it."""

from __future__ import annotations

from collections.abc import Iterator

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.mistakes.balance import Balance, Regression
from simtrue.logs.mistakes.grid import Grid

_MOST_CARRIED = 0.1
"""Of the model's weight. A mass and a gain that are each off by a factor of three still leave a ninth."""
_MOST_BESIDE_INERTIA = 0.2
"""Of the inertia's coefficient. A mass or a gain that is further off shrinks the weight and the inertia alike."""


def check(grid: Grid, balance: Balance) -> Iterator[Finding]:
    model = grid.source.model
    joints = [joint for joint in grid.joints if balance.direction(joint) > 0]
    weightless = [joint for joint in joints if _is_weightless(balance.regressions[joint.id])]
    if not weightless:
        return
    bodies = {int(model.jnt_bodyid[joint.id]) for joint in weightless}
    for body in range(1, model.nbody):  # parents come first
        if model.body_parentid[body] in bodies:
            bodies.add(body)
    names = [model.body(body).name or f"body {body}" for body in sorted(bodies)]
    message = (
        f"The commands of {listed(joint.name for joint in weightless)} carry under {_MOST_CARRIED:.0%} of the weight "
        "that the model puts there. If the controller or a counterbalance cancels gravity, set "
        f'gravcomp="1" on {listed(names)} in the model, or log the whole command. If not, check which way is up.'
    )
    subjects = tuple(name for joint in weightless for name in (joint.command, joint.position) if name)
    yield Finding("gravity_compensated", subjects, message)


def _is_weightless(regression: Regression) -> bool:
    """A joint that the model does not load has a huge margin, and so is not."""
    carried = abs(regression.gravity.value) + regression.gravity.margin
    return carried < min(_MOST_CARRIED, _MOST_BESIDE_INERTIA * regression.inertia.value)
