"""What was changed in a task, in words."""

from collections.abc import Iterable, Mapping
from typing import Any

from simtrue.trainers.export.stock.matching import id_named
from simtrue.trainers.export.stock.transplant import Transplant, gains_at


def spread_of(numbers: Iterable[float]) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(f"{number:.3g}" for number in (ordered[0], ordered[-1])))


def gains_in_task(task: Any, prefix: str, joints: Iterable[str]) -> str:
    """What they are, and where the task keeps them."""
    ids = [id_named(task, "joint", prefix + joint) for joint in joints]
    if not ids:
        return ""
    kp, kd = zip(*(gains_at(task, joint) for joint in ids), strict=True)
    if any(kd):
        return f"kp {spread_of(kp)} and kd {spread_of(kd)} in its actuators"
    damping = task.dof_damping[task.jnt_dofadr[ids]]
    return f"kp {spread_of(kp)} in its actuators, and kd {spread_of(damping)} in its joints' damping"


def changes_of(
    before: Any, after: Any, transplant: Transplant, gains_before: str, gains: Mapping[str, tuple[float, float]]
) -> list[str]:
    """A sentence each. `before` and `after` are the task's model."""
    old_mass, new_mass = (model.body_mass[model.body_weldid > 0].sum() for model in (before, after))
    changes = [f"The bodies, joints and motors are the fitted ones. It weighed {old_mass:.4g} kg, now {new_mass:.4g}."]
    if gains:
        kp, kd = zip(*gains.values(), strict=True)
        changes.append(
            f"The task had {gains_before}. It now has the logged robot's kp {spread_of(kp)} and kd {spread_of(kd)}. "
            "Deploy the policy with those, which GAINS lists."
        )
    if transplant.feet():
        changes.append(f"The fit's contacts, which are those of the floor that was logged, go to {transplant.feet()}.")
    if transplant.unplaced:
        changes.append(f"The task has no place for what was fitted of {', '.join(transplant.unplaced)}.")
    return changes
