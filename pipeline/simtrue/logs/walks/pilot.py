"""A first, rough account of the joints' torques. It serves only to tell which feet carry the robot, and how."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Aligned, Segment
from simtrue.logs.mistakes import forces, grid
from simtrue.logs.walks.cells import rows_of
from simtrue.logs.walks.projection import Projection
from simtrue.logs.walks.tree import BASE
from simtrue.logs.walks.walk import Kinematics
from simtrue.model.source import Source

_DELAYS = np.arange(0, 0.1, 0.004)
"""Seconds. A robot with a longer one could not keep its balance."""


@dataclass(frozen=True)
class Pilot:
    delay: float = 0.0
    factors: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    """On each of `Torques.terms`, for the model's own masses."""


class Torques:
    """By the model's own laws, on the cells of one segment."""

    def __init__(self, source: Source, aligned: Aligned, segment: Segment, kinematics: Kinematics) -> None:
        self._source = source
        self._kinematics = kinematics
        self._times = np.arange(segment.time[0], segment.time[-1], grid.STEP)
        signals = grid.grid_of(source, replace(aligned, fit=(segment,)))
        self._laws = {joint - 1: (i, forces.law_of(signals, i)) for joint, i in source.sole_actuators.items()}

    def of_motors(self, delay: float) -> Array:
        """(cell, joint)"""
        time = self._kinematics.time
        torques = np.zeros(self._kinematics.positions.shape)
        for joint, (actuator, law) in self._laws.items():
            assert law
            force = self._at(time - delay, law.drive) + self._at(time, law.feedback)
            torques[:, joint] = self._source.gear(actuator) * np.clip(force, *law.limits)
        return torques

    def terms(self, delay: float) -> Array:
        """(cell, joint, term): the motors', the armature's, the damping's and the dry friction's."""
        model = self._source.model
        kinematics = self._kinematics
        passive = (
            model.dof_armature[BASE:] * kinematics.accelerations,
            model.dof_damping[BASE:] * kinematics.speeds,
            model.dof_frictionloss[BASE:] * kinematics.directions(),
        )
        return np.stack([self.of_motors(delay), *np.negative(passive)], axis=-1)

    def _at(self, time: Array, values: Array) -> Array:
        known = np.flatnonzero(np.isfinite(values))
        return np.asarray(np.interp(time, self._times[known], values[known]))


def pilot_of(stretches: Sequence[tuple[Torques, Projection, Array, Array]]) -> Pilot:
    """By a regression at each of some delays. A stretch has its torques, its projection, its M a + c and its σ."""
    tables = []
    for torques, projection, needed, sigmas in stretches:
        at_joints = np.dstack([torques.terms(0.0)[..., 1:], *map(torques.of_motors, _DELAYS)])
        columns = np.dstack([needed, np.pad(at_joints, [(0, 0), (BASE, 0), (0, 0)])])
        rows = rows_of(projection.split(columns)[1] / sigmas[..., None])
        tables.append(rows.reshape(-1, rows.shape[2]))
    table = np.concatenate(tables)
    products = table.T @ table

    fits = []
    for k, delay in enumerate(_DELAYS):
        own = [4 + k, 1, 2, 3]
        factors = np.linalg.lstsq(products[np.ix_(own, own)], products[own, 0], rcond=None)[0]
        fits.append((-factors @ products[own, 0], Pilot(float(delay), tuple(factors.tolist()))))
    return min(fits, key=lambda fit: fit[0])[1]
