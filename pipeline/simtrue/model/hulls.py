"""Collision meshes as simple convex hulls.

MuJoCo collides a mesh's hull, and yet keeps the whole mesh in every copy of the model. A part from a CAD program
has thousands of vertices on its hull, of which a hundred give the same shape.
"""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.model.inertials import write_out_masses

_FEW_VERTICES = 200
"""A mesh with no more than these is left as it is."""
_TOLERANCE = 2e-3
"""Of a mesh's diameter: 0.2 mm on a link of 10 cm, which is what a printed part is off by."""
_ROLLING_TOLERANCE = 1e-4
"""For a robot that is free to roll on its meshes. A wheel keeps up to 150 corners."""


def simplify_meshes(spec: mujoco.MjSpec, model: mujoco.MjModel) -> int:
    """Replace the large meshes that only collide, and return their number. `model` is the spec, compiled."""
    meshes = [mesh for mesh in _only_colliding(model) if model.mesh_vertnum[mesh] > _FEW_VERTICES]
    free_roots = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    bodies = {mesh: model.geom_bodyid[_geoms_of(model, mesh)] for mesh in meshes}
    if meshes:
        write_out_masses(spec, model)
    for body in sorted({int(body) for own in bodies.values() for body in own} - {0}):
        spec.adopt_inertial(spec.bodies[body])

    for number in meshes:
        may_roll = np.isin(model.body_rootid[bodies[number]], free_roots).any()
        corners = simple_hull(_hull_vertices(model, number), _ROLLING_TOLERANCE if may_roll else _TOLERANCE)
        mesh = spec.meshes[number]
        mesh.name = model.mesh(number).name  # it may have come from its file
        mesh.file = mesh.content_type = ""
        mesh.scale, mesh.refpos, mesh.refquat = (1, 1, 1), (0, 0, 0), (1, 0, 0, 0)
        mesh.uservert = corners.ravel()
        mesh.userface = mesh.usernormal = mesh.userfacenormal = mesh.usertexcoord = mesh.userfacetexcoord = []
    return len(meshes)


def simple_hull(points: Array, tolerance: float) -> Array:
    """Some of the points, such that none of the others lies outside a face of their hull by more than the tolerance.

    That is a share of their diameter. Each round adds the point that lies furthest outside each face.
    """
    from scipy.spatial import ConvexHull  # slow to import, and few models have large meshes

    reach = tolerance * np.linalg.norm(np.ptp(points, axis=0))
    corners = points[_tetrahedron(points)]
    while len(points):
        faces = ConvexHull(corners).equations
        outside = points @ faces[:, :3].T + faces[:, 3]
        furthest = outside.argmax(axis=0)[outside.max(axis=0) > reach]
        corners = np.vstack([corners, points[np.unique(furthest)]])
        points = points[outside.max(axis=1) > reach]
    return corners


def _tetrahedron(points: Array) -> list[int]:
    """Four that span a volume: each is the furthest from the point, line or plane of those before it."""
    chosen = [int(points[:, 0].argmax())]
    offsets = points - points[chosen[0]]
    for _ in range(3):
        chosen.append(int(np.linalg.norm(offsets, axis=1).argmax()))
        direction = offsets[chosen[-1]] / np.linalg.norm(offsets[chosen[-1]])
        offsets = offsets - np.outer(offsets @ direction, direction)
    return chosen


def _geoms_of(model: mujoco.MjModel, mesh: int) -> Array:
    return np.flatnonzero((model.geom_dataid == mesh) & (model.geom_type != mujoco.mjtGeom.mjGEOM_HFIELD))


def _only_colliding(model: mujoco.MjModel) -> list[int]:
    """Those with a hull, to which no primitive or site is fitted, and whose vertices or frame no sensor reads."""
    kinds = np.concatenate([model.sensor_objtype, model.sensor_reftype])
    sensed = np.concatenate([model.sensor_objid, model.sensor_refid])
    is_plain = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
    is_plain[sensed[kinds == mujoco.mjtObj.mjOBJ_GEOM]] = False
    has_hull = model.mesh_graphadr >= 0
    has_hull[sensed[kinds == mujoco.mjtObj.mjOBJ_MESH]] = False
    has_hull[model.site_dataid[model.site_dataid >= 0]] = False
    return [mesh for mesh in np.flatnonzero(has_hull).tolist() if is_plain[_geoms_of(model, mesh)].all()]


def _hull_vertices(model: mujoco.MjModel, mesh: int) -> Array:
    """In the frame in which its geoms are placed. The compiler has moved them to the mesh's principal axes."""
    graph = model.mesh_graph[model.mesh_graphadr[mesh] :]
    count = graph[0]
    on_hull = graph[2 + count : 2 + 2 * count]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] + on_hull].astype(float)
    return np.asarray(model.mesh_pos[mesh] + rotations.rotate(model.mesh_quat[mesh], vertices))
