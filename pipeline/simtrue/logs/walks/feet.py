"""A robot's feet, told from its model's shapes and the poses in its logs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.logs.walks.tree import Tree, cross
from simtrue.model.source import Source

_NEAR_THE_GROUND = 0.15
"""Of the base's height. A floor may slope, so a foot counts as down while it is this near to the lowest."""
_OFTEN = 0.1
"""The share of the poses in which a foot is down, and of those in which a point of its sole is nearly its lowest."""
_ON_THE_SOLE = 0.02
"""Of the base's height: how far above a foot's lowest point another may be, and how wide a point foot."""

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RIM = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_MESH_POINTS = 200


@dataclass(frozen=True)
class Foot:
    body: int
    geom: int
    ground: int
    """These two are the geoms that meet."""
    points: Array
    radii: Array
    """Its sole, as spheres in the body's frame."""
    moments: Array
    """(axis, 3), in the body's frame: about which it can bear a moment. A point has none, and a flat sole three."""

    def lowest(self, tree: Tree, up: Array) -> Array:
        """(instant, 3): the lowest point of the sole, along the directions `up`."""
        axes = tree.axes[self.body]
        nearest = ((up[:, None] @ axes)[:, 0] @ self.points.T - self.radii).argmin(axis=1)
        centre = tree.origins[self.body] + (axes @ self.points[nearest, :, None])[..., 0]
        return np.asarray(centre - self.radii[nearest, None] * up)

    def wrenches(self, tree: Tree, up: Array) -> Array:
        """(instant, 6, component): those that the ground can put on it. The three forces come first."""
        wrenches = np.zeros((len(up), 6, 3 + len(self.moments)))
        wrenches[:, :3, :3] = cross(np.eye(3), self.lowest(tree, up)[:, None])
        wrenches[:, 3:, :3] = np.eye(3)
        wrenches[:, :3, 3:] = tree.axes[self.body] @ self.moments.T
        return wrenches


def feet_of(source: Source, tree: Tree, up: Array) -> tuple[Foot, ...]:
    """The ends of the limbs that are often down. `up` is (pose, 3)."""
    model = tree.model
    grounds = grounds_of(source)
    shapes = {}
    for body in dict.fromkeys(model.body_weldid[model.geom_bodyid[list(grounds)]].tolist()):
        geoms = [geom for geom in grounds if model.body_weldid[model.geom_bodyid[geom]] == body]
        spheres = [_spheres(tree, body, geom) for geom in geoms]
        points, radii = (np.concatenate(part) for part in zip(*spheres, strict=True))
        heights = (up[:, None] @ tree.axes[body])[:, 0] @ points.T - radii
        heights += np.sum(up * tree.origins[body], axis=1, keepdims=True)
        shapes[body] = points, radii, heights, np.repeat(geoms, [len(own) for own, _ in spheres])

    floor = np.min([heights.min(axis=1) for _, _, heights, _ in shapes.values()], axis=0)
    stature = abs(float(np.median(floor)))
    feet = []
    for body, (points, radii, heights, owners) in shapes.items():
        lowest = heights.min(axis=1)
        is_down = lowest < floor + _NEAR_THE_GROUND * stature
        has_lower_end = any(body in tree.path(other)[:-1] for other in shapes)
        if is_down.mean() < _OFTEN or has_lower_end:
            continue
        shares = np.mean(heights[is_down] < lowest[is_down, None] + _ON_THE_SOLE * stature, axis=0)
        on_sole = shares >= min(_OFTEN, shares.max())
        geom = int(owners[shares.argmax()])
        moments = _moment_axes(points[on_sole], _ON_THE_SOLE * stature)
        feet.append(Foot(body, geom, grounds[geom], points[on_sole], radii[on_sole], moments))
    return tuple(sorted(feet, key=lambda foot: foot.body))


def trunks_of(source: Source, feet: Sequence[Foot]) -> set[int]:
    """The base, and the heaviest body that is no part of a leg, as a humanoid's torso is."""
    model = source.model
    masses = np.where(model.body_weldid > 0, model.body_mass, 0.0)
    for body in (foot.body for foot in feet):
        while body != model.jnt_bodyid[0]:
            masses[body] = 0.0
            body = model.body_parentid[body]
    return {int(model.jnt_bodyid[0]), int(masses.argmax())}


def grounds_of(source: Source) -> dict[int, int]:
    """For each moving geom that can touch one that is fixed to the world, the first such."""
    model = source.model
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CONTACT):
        return {}
    is_fixed = model.body_weldid[model.geom_bodyid] == 0
    pairs = [(int(geom), int(fixed)) for fixed in np.flatnonzero(is_fixed) for geom in source.can_touch(int(fixed))]
    for ends in zip(model.pair_geom1.tolist(), model.pair_geom2.tolist(), strict=True):
        pairs += [(geom, fixed) for geom, fixed in (ends, ends[::-1]) if is_fixed[fixed] and not is_fixed[geom]]
    return dict(reversed(pairs))


def _moment_axes(points: Array, width: float) -> Array:
    """None for a point, the two across a line, and all three for a plane."""
    _, sizes, axes = np.linalg.svd(points - points.mean(axis=0))
    dimensions = int(np.sum(sizes / np.sqrt(len(points)) > width / 2))
    return np.asarray((axes[:0], axes[1:], axes)[min(dimensions, 2)])


def _spheres(tree: Tree, body: int, geom: int) -> tuple[Array, Array]:
    """Their centres in the frame of the `body` that the geom is welded to, and their radii. Its hull is theirs."""
    model = tree.model
    kind = model.geom_type[geom]
    size = model.geom_size[geom]
    radius = 0.0
    if kind == mujoco.mjtGeom.mjGEOM_SPHERE:
        points, radius = np.zeros((1, 3)), size[0]
    elif kind == mujoco.mjtGeom.mjGEOM_CAPSULE:
        points, radius = np.array([[0, 0, -size[1]], [0, 0, size[1]]]), size[0]
    elif kind == mujoco.mjtGeom.mjGEOM_CYLINDER:
        points = np.array([[np.cos(x), np.sin(x), end] for x in _RIM for end in (-1, 1)]) * size[[0, 0, 1]]
    elif kind == mujoco.mjtGeom.mjGEOM_MESH:
        first, count = model.mesh_vertadr[model.geom_dataid[geom]], model.mesh_vertnum[model.geom_dataid[geom]]
        points = model.mesh_vert[first : first + count : 1 + count // _MESH_POINTS].astype(float)
    else:
        radius = size.min() if kind == mujoco.mjtGeom.mjGEOM_ELLIPSOID else 0.0
        points = _CORNERS * (size - radius)

    owner = model.geom_bodyid[geom]
    in_owner = model.geom_pos[geom] + rotations.rotate(model.geom_quat[geom], points)
    in_base = tree.origins[owner, 0] + in_owner @ tree.axes[owner, 0].T
    return (in_base - tree.origins[body, 0]) @ tree.axes[body, 0], np.full(len(points), radius)
