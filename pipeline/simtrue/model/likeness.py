"""Which elements the model describes alike, as it does twelve motors of one type, or the links of four legs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np

from simtrue.model.catalogue import Catalogue, Entry
from simtrue.model.source import Source

_DIGITS = 3
"""Mirrored parts come out of a drawing alike to about this many."""


def like_groups(catalogue: Catalogue, names: Iterable[str]) -> list[list[str]]:
    """The parameters, in groups of one property on like elements. Their order is kept."""
    groups: dict[Hashable, list[str]] = {}
    for name in names:
        entry = catalogue.entries.get(name)
        key = (entry.kind.name, entry.prop, _description(catalogue.source, entry)) if entry else name
        groups.setdefault(key, []).append(name)
    return list(groups.values())


def _description(source: Source, entry: Entry) -> str:
    model = source.model
    numbers: list[float] = [entry.about.nominal] if entry.kind.in_mjcf else []
    if entry.kind.name == "joint":
        numbers += _of_joint(source, entry.id) + _of_actuator(source, source.sole_actuators.get(entry.id))
    elif entry.kind.name == "actuator" and entry.prop != "delay":  # a delay is the link's to the computer
        numbers += _of_joint(source, source.driven_joint(entry.id)) + _of_actuator(source, entry.id)
    elif entry.kind.name == "body" and entry.prop != "gravcomp":  # that is the controller's
        numbers += [model.body_mass[entry.id], model.body_inertia[entry.id].max()]
    elif entry.kind.name == "tendon":
        return entry.element
    return " ".join([entry.about.unit, *(f"{number:.{_DIGITS}g}" for number in numbers)])


def _of_joint(source: Source, joint: int | None) -> list[float]:
    if joint is None:
        return []
    model = source.model
    dof = model.jnt_dofadr[joint]
    return [model.jnt_type[joint], model.dof_armature[dof], model.dof_damping[dof], model.dof_frictionloss[dof]]


def _of_actuator(source: Source, actuator: int | None) -> list[float]:
    if actuator is None:
        return []
    model = source.model
    gear = float(np.linalg.norm(model.actuator_gear[actuator]))
    law = [*model.actuator_gainprm[actuator], *model.actuator_biasprm[actuator], *source.pd.get(actuator, ())]
    return [gear, source.force_limit(actuator), *law]
