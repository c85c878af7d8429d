"""One walk's equations as a linear map, from what the parameters change to the rows of its balance."""

from __future__ import annotations

import weakref
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.cells import rows_of
from simtrue.logs.walks.kinematics import levelling
from simtrue.logs.walks.projection import Projection
from simtrue.logs.walks.tree import BASE, Tree
from simtrue.logs.walks.walk import Walk
from simtrue.problem.predictors.balance.small_errors import Error, SmallErrors

NORMAL, ROUND, SQUARE = -3, -2, -1
"""After a channel for each degree of freedom come three sums over the feet that slide: of their normal force, and of
their force along the floor as measured by a round cone, and by MuJoCo's pyramid."""

_READ_FIELDS = ("body_pos", "body_quat", "body_mass", "body_ipos", "body_inertia", "site_pos", "site_quat", "qpos0")
_BY_WALK: weakref.WeakKeyDictionary[Walk, dict[bytes, Tables]] = weakref.WeakKeyDictionary()


def tables_of(walk: Walk, model: mujoco.MjModel) -> Tables:
    """They are made once for each model, however often that is compiled."""
    key = b"".join(getattr(model, field).tobytes() for field in _READ_FIELDS)
    by_model = _BY_WALK.setdefault(walk, {})
    if key not in by_model:
        by_model[key] = Tables(walk, model)
    return by_model[key]


class Tables:
    """Each table is (column, row, channel)."""

    def __init__(self, walk: Walk, model: mujoco.MjModel) -> None:
        self._tree = tree = Tree(model, walk.kinematics.positions)
        self._motions = walk.kinematics.motions(tree)
        stance = walk.stance
        projection = Projection(tree, stance.feet, stance.up, walk.sigmas, stance.swing)
        self._small_errors = SmallErrors(walk, tree, self._motions, projection.base_columns)

        forces, errors = projection.split(np.broadcast_to(np.eye(model.nv), (len(stance.up), model.nv, model.nv)))
        errors[:, :BASE] *= -1  # e is the measured acceleration less the predicted one
        errors *= (walk.sigmas.min(axis=0) / walk.sigmas)[..., None]  # a stop, or friction at rest, may bear anything
        by_foot = forces[:, projection.firsts[:, None] + np.arange(3)]
        of_sliding = _sliding_directions(walk).reshape(len(errors), 3, -1) @ by_foot.reshape(len(errors), -1, model.nv)
        self._operator = np.concatenate([errors, of_sliding], axis=1)
        """(cell, channel, degree of freedom): from M a + c - Sᵀτ to the channels."""

        self._of_bodies: dict[int, Array] = {}
        self._of_errors: dict[Error, Array] = {}

    @cached_property
    def of_joints(self) -> Array:
        """(joint, cell, channel): per unit of the torque on a joint. Drives are not linear, so this is not filtered."""
        return np.ascontiguousarray(-self._operator[..., BASE:].transpose(2, 0, 1))

    @cached_property
    def nominal(self) -> Array:
        """One column: that of the model's own inertias."""
        tree = self._tree
        wrenches = {body: tree.wrench(body, motion)[..., None] for body, motion in self._motions.items()}
        return self._table(tree.generalized(wrenches))

    def of_body(self, body: int) -> Array:
        """Per unit of each of its `inertial_values`."""
        if body not in self._of_bodies:
            tree = self._tree
            joints = tree.joints_above(body)
            wrenches = tree.regressor(body, self._motions[body])
            forces = np.concatenate([wrenches, tree.screws[joints].transpose(1, 0, 2) @ wrenches], axis=1)
            self._of_bodies[body] = self._table(forces, [*range(BASE), *(BASE + joint for joint in joints)])
        return self._of_bodies[body]

    def of_errors(self, errors: list[Error]) -> list[Array]:
        """One column for each, as (row, channel)."""
        if new := [error for error in errors if error not in self._of_errors]:
            table = self._table(np.dstack([self._small_errors.slope(error) for error in new]))
            self._of_errors.update(zip(new, table, strict=True))
        return [self._of_errors[error] for error in errors]

    def _table(self, forces: Array, dofs: list[int] | slice = slice(None)) -> Array:
        return np.ascontiguousarray(rows_of(self._operator[..., dofs] @ forces).transpose(2, 0, 1))


def _sliding_directions(walk: Walk) -> Array:
    """(cell, `NORMAL` and the next two, foot, 3): along which each foot's force counts, times its weight.

    The pyramid's axes are the world's. A force f is within it while |f_x| + |f_y| ≤ μ f_z.
    """
    stance = walk.stance
    axes = walk.kinematics.axes
    to_floor = levelling(np.einsum("nij,nj->ni", axes, stance.up)) @ axes
    along = stance.forces @ to_floor.mT * [1, 1, 0]
    round_cone = along / np.maximum(np.linalg.norm(along, axis=2, keepdims=True), np.finfo(float).tiny)
    on_floor = np.stack([np.broadcast_to([0.0, 0.0, 1.0], along.shape), round_cone, np.sign(along)], axis=1)
    return np.asarray(on_floor @ to_floor[:, None] * stance.sliding[:, None, :, None])
