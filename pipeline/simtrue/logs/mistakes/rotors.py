"""Rotors' commands in another order than the model's, or rotors that spin the other way.

About each axis, a flying body's angular acceleration goes with its rotors' torque. That holds under a controller too,
and whatever the inertia and the rotors' strength are. Every order of the commands is tried.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.logs.mistakes.frames import FEWEST_POINTS, spin_of
from simtrue.logs.mistakes.grid import Grid, delayed, rate, smoothed
from simtrue.model.transmissions import carrier, is_rotor, thrust_in

_MOST_ROTORS = 8
_REACH = 3
_DELAYS = range(6)
"""Points to each side that signals are smoothed over, and by which a rotor may be late."""
_AGREES = 0.5
"""A correlation that shows a torque's effect."""
_MARGIN = 0.3
"""Another order must correlate this much better about one axis, and less than half of that worse about any."""


def check(grid: Grid) -> Iterator[Finding]:
    source = grid.source
    by_body: dict[int, list[int]] = {}
    for actuator in grid.commands:
        if is_rotor(source, actuator) and (body := carrier(source, actuator)) is not None:
            by_body.setdefault(body, []).append(actuator)
    for body, rotors in by_body.items():
        if len(rotors) <= _MOST_ROTORS and (spin := _spin(grid, body)) is not None:
            yield from _of_body(grid, body, rotors, rate(spin))


def _of_body(grid: Grid, body: int, rotors: list[int], acceleration: Array) -> Iterator[Finding]:
    names = [grid.commands[rotor] for rotor in rotors]
    orders = np.array(list(permutations(range(len(rotors)))))
    arms = np.array([_torque_per_command(grid, body, rotor) for rotor in rotors])
    by_column = arms[np.argsort(orders, axis=1)]
    commands, acceleration = smoothed(grid.table(names), _REACH), smoothed(acceleration, _REACH)
    by_delay = np.array([_correlations(by_column, delayed(commands, delay), acceleration) for delay in _DELAYS])
    correlations = by_delay[np.abs(by_delay).sum(axis=2).argmax(axis=0), range(len(orders))]

    best = int(correlations.sum(axis=1).argmax())
    gains = correlations[best] - correlations[0]
    if np.any((gains > _MARGIN) & (correlations[best] > _AGREES)) and gains.min() > -_MARGIN / 2:
        columns = [grid.aligned.columns.get(name, name) for name in names]
        entries = ", ".join(f'{name}: "{columns[k]}"' for name, k in zip(names, orders[best], strict=True))
        message = (
            "The rotors' commands seem to be in another order than the model's, or the body's axes differ from the "
            f"log's. The body turns as it should with this in params.yaml: signals: {{{entries}}}"
        )
        yield Finding("rotor_order", tuple(names), message)
    elif axes := [axis for axis, own in zip("xyz", correlations[0], strict=True) if own < -_AGREES]:
        message = (
            f"The body turns against its rotors' torque about {' and '.join(axes)}. Check each rotor's place, and the "
            "sign of the last entry of its gear, which says which way it spins."
        )
        yield Finding("rotor_order", tuple(names), message)


def _spin(grid: Grid, body: int) -> Array | None:
    """The angular velocity in the body's frame, from the logged orientation or else as it is logged."""
    model = grid.source.model
    joint = model.body_jntadr[body]
    if quaternion := grid.state_channels("qpos", model.jnt_qposadr[joint] + 3, 4):
        return spin_of(grid.table(quaternion), np.array([1.0, 0.0, 0.0, 0.0]))
    spin = grid.state_channels("qvel", model.jnt_dofadr[joint] + 3, 3)
    return grid.table(spin) if spin else None


def _torque_per_command(grid: Grid, body: int, rotor: int) -> Array:
    model = grid.source.model
    place, force, torque = thrust_in(grid.source, rotor, body)
    return np.asarray(model.actuator_gainprm[rotor, 0] * (np.cross(place - model.body_ipos[body], force) + torque))


def _correlations(arms: Array, commands: Array, acceleration: Array) -> Array:
    """(order, axis), from `arms` as (order, command, axis). They are 0 where nothing varies."""
    both = np.hstack([commands, acceleration])
    both = both[np.isfinite(both).all(axis=1)]
    if len(both) < FEWEST_POINTS * (2 * _REACH + 1):
        return np.zeros((len(arms), 3))
    covariance = np.cov(both.T)
    shared = np.einsum("oca,ca->oa", arms, covariance[:-3, -3:])
    variances = np.sum(arms * (covariance[:-3, :-3] @ arms), axis=1) * np.diag(covariance)[-3:]
    return np.asarray(shared / np.sqrt(np.where(variances > 0, variances, np.inf)))
