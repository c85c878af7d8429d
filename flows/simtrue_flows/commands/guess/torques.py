"""The entries of `signals` for the torques that servos measure. A torque motor's is its command."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simtrue.logs import naming
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.settings.units import SIGNAL_UNITS
from simtrue_flows.commands.guess.columns import column_of
from simtrue_flows.commands.guess.folding import Reading, folded_lines
from simtrue_flows.commands.guess.recordings import Recording, columns_in, samples_in
from simtrue_flows.commands.guess.text import comment, entry

_NOT_MEASURED = {"ff", "feedforward", "limit", "max", "min", "ext", "external", "gravity", "friction"}
"""Words of torques other than the one that a motor gave."""
_MOST_OVERLOAD = 2.0
"""Times the model's force limit. More is a current, a percentage or a raw count."""
_NEAR_ZERO = 0.02
"""Of the largest torque. One that gravity keeps on one side stays further from 0."""


def torque_columns(source: Source, columns: list[str]) -> dict[int, str]:
    """By actuator, as the columns' names tell."""
    measured = [column for column in columns if not naming.words(column) & _NOT_MEASURED]
    found = {}
    for name, channel in source.channels.items():
        if channel.field == "actuator_force" and (column := column_of(source, name, measured)):
            found[channel.owner] = column
    return found


def torque_lines(source: Source, recordings: Sequence[Recording], by_actuator: Mapping[int, str]) -> list[str]:
    """A column is taken to be at the joint, and so behind the gear."""
    columns = set(columns_in(recordings))
    readings = {}
    left_out = []
    for actuator, column in by_actuator.items():
        channel = f"force.{actuator_name(source.model, actuator)}"
        if source.servo_joint(actuator) is None or channel in columns:
            continue
        _, unit = naming.split_unit(column)
        objection = _objection(source, actuator, recordings, column) if column in columns else ""
        if objection:
            line = entry(channel, column, unit=unit, scale=1 / source.gear(actuator), is_on=False)
            left_out.append(f"{line}  # left out: {objection}")
        else:
            readings[channel] = Reading(column, unit, 1 / source.gear(actuator))
    lines = [*folded_lines(readings, source.channels, columns), *left_out]
    if not lines:
        return []
    return [comment("Measured torques. Confirm that they are in SI, and have the sign of their joints"), *lines]


def _objection(source: Source, actuator: int, recordings: Sequence[Recording], column: str) -> str:
    """Drivers fill a field for torque also with a constant, or with whatever their motors report."""
    _, unit = naming.split_unit(column)
    if unit and "N" not in unit:
        return f"it is in {unit}, so it needs a scale"
    values = np.concatenate([[], *(log.values[:, 0] for log in samples_in(recordings, [(column, None)]))])
    if not values.size or not np.ptp(values):
        return "it never changes"
    if 0 <= values.min() < _NEAR_ZERO * values.max():
        return "it falls to 0 and is never negative, so it seems to have no sign"
    peak = np.percentile(np.abs(values), 99) * SIGNAL_UNITS.get(unit or "", 1)
    if peak > _MOST_OVERLOAD * source.force_limit(actuator) * abs(source.gear(actuator)):
        return f"it reaches {peak:.3g}, far beyond the model's limit, so it needs a scale"
    return ""
