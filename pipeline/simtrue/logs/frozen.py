"""Velocity fields that a driver fills with a constant, while the joint's position says otherwise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs import joints, repair
from simtrue.logs.tables import Table
from simtrue.model.channels import Channel
from simtrue.model.source import Source

_LEAST_TRAVEL_COUNTS = 2
"""In the coarsest counts of an encoder. A joint that moves less may be at rest."""
_TRAVEL_QUANTILES = (0.01, 0.99)
"""A joint's travel lies between these, so that a few spikes are none."""
_LEAST_TURN = 0.999
"""|q · q₀| of two orientations that are 5° apart, which is more than a tracker's noise."""


def without_frozen_velocities(source: Source, tables: dict[str, Table]) -> tuple[dict[str, Table], list[Finding]]:
    """The tables without such fields. One that never varies in any log is also left out where the joint rests."""
    tables = dict(tables)
    dropped: dict[str, list[str]] = {}
    for name, channel in source.channels.items():
        if not channel.state or channel.state[0] != "qvel":
            continue
        having = [log for log, table in tables.items() if name in table.values]
        constant = [log for log in having if _is_constant(tables[log].values[name])]
        contradicted = [log for log in constant if _is_contradicted(source, channel, tables[log])]
        if contradicted:
            dropped[name] = having if constant == having else contradicted
    if not dropped:
        return tables, []

    for name, logs in dropped.items():
        for log in logs:
            kept = {other: column for other, column in tables[log].values.items() if other != name}
            tables[log] = replace(tables[log], values=kept)
    affected = list(dict.fromkeys(log for logs in dropped.values() for log in logs))
    message = (
        f"Left out {listed(dropped)} in {listed(affected)}: a velocity that is constant while its joint moves "
        "otherwise was not measured. Positions are enough; or map the right column under signals."
    )
    return tables, [Finding("dropped_channel", (*dropped, *affected), message)]


def _is_constant(column: Array) -> bool:
    return bool(np.ptp(column[np.isfinite(column)]) == 0)


def _constant(column: Array) -> float:
    return float(column[np.isfinite(column)][0])


def _is_contradicted(source: Source, velocity: Channel, table: Table) -> bool:
    """Whether the logged position q departs from the constant velocity v: q − v t travels."""
    assert velocity.state
    model = source.model
    dof = velocity.state[1]
    joint = int(model.dof_jntid[dof])
    address = int(model.jnt_qposadr[joint] + dof - model.jnt_dofadr[joint])
    position = _reading(source, table, ("qpos", address))
    if position is None:
        return False
    if position.quaternion:
        return _turns_without_spin(source, table, position.quaternion, joint)

    is_sampled = np.isfinite(table.values[position.name]) & np.isfinite(table.time)
    positions = table.values[position.name][is_sampled]
    if joints.is_hinge(model, joint):
        positions, _ = repair.unwrapped(positions)
    departure = positions - _constant(table.values[velocity.name]) * table.time[is_sampled]
    travel = np.ptp(np.quantile(departure, _TRAVEL_QUANTILES))
    return bool(travel > _LEAST_TRAVEL_COUNTS * joints.coarsest_count(position))


def _turns_without_spin(source: Source, table: Table, orientation: str, joint: int) -> bool:
    """One component of an angular velocity may really be 0. All three cannot be, if the orientation changes."""
    last_dof = int(np.flatnonzero(source.model.dof_jntid == joint)[-1])
    for dof in range(last_dof - 2, last_dof + 1):
        spin = _reading(source, table, ("qvel", dof))
        if spin is None or not _is_constant(table.values[spin.name]) or _constant(table.values[spin.name]):
            return False
    names = [name for name in table.values if name in source.channels]
    quats = np.column_stack([table.values[name] for name in names if source.channels[name].quaternion == orientation])
    quats = quats[np.isfinite(quats).all(axis=1) & quats.any(axis=1)]
    if not len(quats):
        return False
    quats = repair.one_hemisphere(quats)
    return bool(np.quantile(np.abs(quats @ quats[0]), _TRAVEL_QUANTILES[0]) < _LEAST_TURN)


def _reading(source: Source, table: Table, state: tuple[str, int]) -> Channel | None:
    """The table's channel for an entry of `qpos` or `qvel`."""
    channels = (channel for name, channel in source.channels.items() if name in table.values)
    return next((channel for channel in channels if channel.state == state), None)
