"""Values that no robot of this design has. A fit reaches them by making up for something else."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Check
from simtrue.model.parameters import Resolved
from simtrue.problem.space import Space
from simtrue.select.families import WELL_KNOWN

_ABSURD_FACTOR = 5
"""A drawing gives a mass, and a data sheet a motor's strength, to well within this factor."""
_RUNAWAY = 1000
"""Other values are guesses, but not by this many times what the robot's size and forces make typical."""


@dataclass(frozen=True)
class Implausible:
    name: str
    description: str
    is_proven: bool
    """Whether the data determines it, inside its bounds, and leaves no error unexplained."""


def implausible_values(space: Space, uncertainty: Uncertainty) -> list[Implausible]:
    """Where the user gave bounds, they have said what is plausible."""
    found = []
    for coordinate in space.coordinates:
        parameter = space.parameters[coordinate.moves[0]]
        if coordinate.stated or parameter.is_moment:
            continue
        i = uncertainty.names.index(parameter.name)
        value = float(uncertainty.values[i])
        default_bounds = [
            bound for bound in coordinate.bounds if bound not in (*parameter.about.limits, parameter.least)
        ]
        if np.isclose(value, default_bounds, rtol=1e-6, atol=0).any():
            description = f"{parameter.name} ran to its default bound, {value:.3g}"
            found.append(Implausible(parameter.name, description, is_proven=False))
        elif _is_absurd(parameter, value):
            description = f"{parameter.name} is {value:.3g}, where the model has {parameter.about.nominal:.3g}"
            is_proven = bool(uncertainty.determined[i]) and not uncertainty.unexplained.any()
            found.append(Implausible(parameter.name, description, is_proven))
    return found


def _is_absurd(parameter: Resolved, value: float) -> bool:
    """A start or a prior of the user's is as good a word on its size as the model's."""
    if f"{parameter.name.kind}.{parameter.prop}" not in WELL_KNOWN:
        is_free_to_vanish = parameter.about.binds_at is not None
        return abs(value) > _RUNAWAY * parameter.about.typical and not (parameter.entry.prior or is_free_to_vanish)
    entry = parameter.entry
    expected = [parameter.about.nominal, entry.start, entry.prior.mean if entry.prior else None]
    return not any(size / _ABSURD_FACTOR <= value <= size * _ABSURD_FACTOR for size in expected if size)


def check(values: list[Implausible]) -> Check:
    if unproven := [value.description for value in values if not value.is_proven]:
        detail = (
            f"{listed(unproven)}. The fit is making up for something else, such as a wrong unit or a force that the "
            "model lacks. If such a value is real, give it 'bounds' that hold it."
        )
        return Check(name="plausible_values", passed=False, detail=detail)
    return Check(name="plausible_values", passed=True, detail="No value was driven to where it cannot be.")


def findings(values: list[Implausible]) -> list[Finding]:
    proven = [value for value in values if value.is_proven]
    if not proven:
        return []
    message = (
        f"{listed([value.description for value in proven])}. The data fits that well, but so would a wrong unit or "
        "gear ratio. Check those; if the value is real, give it 'bounds' that hold it."
    )
    return [Finding("implausible_value", tuple(value.name for value in proven), message)]
