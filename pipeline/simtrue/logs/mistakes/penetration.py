"""The model's contacts at the logged poses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.joints import joint_at
from simtrue.logs.mistakes import softness
from simtrue.logs.mistakes.forces import largest_force
from simtrue.logs.mistakes.grid import STEP, Grid, evenly
from simtrue.model.exclusions import UNNAMED
from simtrue.model.source import Source

_CHECKED_POSES = 400
"""Enough to meet, several times, an overlap that lasts for the share below."""
_LEAST_SHARE = 0.02
"""Of the poses. A rarer overlap spoils few windows, and may be a tracker's glitch."""
_FEWEST_POSES = 3
_FOR_GOOD = 0.9
"""Of the poses."""
_SHAPE_TOLERANCE = 0.02
"""Of the robot's size. Collision shapes and a floor's height are no better than this."""
_APPROACH_POINTS = 3
"""An impact's speed is looked for this far back."""
_NO_CONTACT = int(mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)


def touches(grid: Grid, rows: Array) -> Array:
    """At each of these points, whether the pose has a contact. All joints must be logged."""
    if not body_pairs(grid.source):
        return np.zeros(len(rows), bool)
    return np.array([data.ncon > 0 for _, data in _collisions(grid, rows)], bool)


@dataclass(frozen=True)
class Overlap:
    bodies: tuple[int, int]
    depth: float
    """The greatest, m."""
    share: float
    """Of the poses."""


def overlaps(grid: Grid) -> list[Overlap]:
    """The pairs of bodies that the logged poses put inside each other, the most frequent first.

    Where two of a robot's links pass through each other, its shapes are too large. Softness then excuses no overlap
    of its other links either.
    """
    anchors = _anchors(grid)
    if not any(anchors[first] == anchors[second] for first, second in body_pairs(grid.source)):
        return []
    rows = _rows(grid, _CHECKED_POSES)
    depths = {pair: np.array(each) for pair, each in _depths(grid, rows, anchors).items()}
    clear = {pair: _clearly_inside(grid, pair, each, len(rows)) for pair, each in depths.items()}

    roots = grid.source.model.body_rootid
    own = [pair for pair in depths if roots[pair[0]] == roots[pair[1]]]
    too_large = {roots[pair[0]] for pair in own if 0 < len(clear[pair]) <= _FOR_GOOD * len(rows)}
    for pair in (pair for pair in own if roots[pair[0]] in too_large):
        clear[pair] = _clearly_inside(grid, pair, depths[pair] * [1, 0], len(rows))
    found = [Overlap(pair, float(each.max()), len(each) / len(rows)) for pair, each in clear.items() if len(each)]
    return sorted(found, key=lambda overlap: -overlap.share)


def described(model: mujoco.MjModel, found: list[Overlap]) -> str:
    details = (
        f"{label(model, each.bodies[0])} and {label(model, each.bodies[1])} by up to {1000 * each.depth:.0f} mm "
        f"in {each.share:.0%} of them"
        for each in found
    )
    return listed(details, 3)


def check(grid: Grid) -> Iterator[Finding]:
    model = grid.source.model
    if not (found := overlaps(grid)):
        return
    pairs = [overlap.bodies for overlap in found]
    first, second = (model.body(body).name for body in pairs[0])
    message = (
        f"The logged poses penetrate the model's shapes, which the simulation will push apart: "
        f"{described(model, found)}. "
        "Check the joints' zeros, the floor's height and the collision shapes."
    )
    if all(name and not name.startswith(UNNAMED) for name in (first, second)):
        message += (
            f' If the real parts do not collide, add <contact><exclude body1="{first}" body2="{second}"/></contact>.'
        )
    yield Finding("penetration", _channels_between(grid, pairs), message)


def body_pairs(source: Source) -> set[tuple[int, int]]:
    """Those that may collide, going by their geoms' masks and the explicit pairs."""
    model = source.model
    if model.opt.disableflags & _NO_CONTACT:
        return set()
    bodies = model.geom_bodyid
    pairs = set(zip(bodies[model.pair_geom1].tolist(), bodies[model.pair_geom2].tolist(), strict=True))
    for geom in range(model.ngeom):
        pairs.update((int(bodies[geom]), other) for other in bodies[source.can_touch(geom)].tolist())
    return pairs


def _anchors(grid: Grid) -> Array:
    """For each body, the nearest at or above it with a joint that is not wholly logged; or else the world.

    The logs place two bodies against each other if they have the same anchor.
    """
    model = grid.source.model
    unlogged = [index for index in range(model.nq) if ("qpos", index) not in grid.states]
    loose = set(model.jnt_bodyid[np.searchsorted(model.jnt_qposadr, unlogged, side="right") - 1])
    anchors = np.zeros(model.nbody, int)
    for body in range(1, model.nbody):
        anchors[body] = body if body in loose else anchors[model.body_parentid[body]]
    return anchors


def _rows(grid: Grid, most: int) -> Array:
    return evenly(np.flatnonzero(np.isfinite(grid.poses).all(axis=1)), most)


def _collisions(grid: Grid, rows: Array) -> Iterator[tuple[int, mujoco.MjData]]:
    model = grid.source.model
    data = mujoco.MjData(model)
    for row in rows:
        data.qpos = grid.poses[row]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_flex(model, data)
        mujoco.mj_collision(model, data)
        yield row, data


def _depths(grid: Grid, rows: Array, anchors: Array) -> dict[tuple[int, int], list[tuple[float, float]]]:
    """By pair of bodies, at each pose where they overlap by more than noise: the depth, and what softness explains."""
    model = grid.source.model
    noise = softness.NOISES * _position_noise(grid)
    load = _load(grid)
    depths = defaultdict(list)
    for row, data in _collisions(grid, rows):
        distances = data.contact.dist
        judged = set()
        for index in np.argsort(distances)[: np.sum(distances < -noise)]:  # the deepest of each pair first
            contact = data.contact[index]
            first, second = sorted(model.geom_bodyid[contact.geom].tolist())
            if (first, second) in judged or anchors[first] != anchors[second] or contact.geom.min() < 0:
                continue
            judged.add((first, second))
            acceleration = load * model.body_invweight0[[first, second], 0].sum()
            speed = _approach_speed(grid, data, row, index)
            soft = softness.soft_depth(model, contact.solref, contact.solimp, speed, acceleration)
            depths[first, second].append((-contact.dist, noise + soft))
    return depths


def _clearly_inside(grid: Grid, pair: tuple[int, int], depths: Array, poses: int) -> Array:
    """Those of a pair's depths that the shapes' errors do not explain; none if they are too few.

    A robot's own links are held to more: they lie where the joints say, and do not rest on each other for good.
    """
    depth, explained = depths.T
    first, second = grid.source.model.body_rootid[list(pair)]
    is_own = first == second
    if is_own and len(depth) > _FOR_GOOD * poses:
        return np.asarray(depth)
    tolerance = _SHAPE_TOLERANCE * grid.source.size / (2 if is_own else 1)
    clear = depth[depth > explained + tolerance]
    return np.asarray(clear if len(clear) >= max(_FEWEST_POSES, 0 if is_own else _LEAST_SHARE * poses) else [])


def _position_noise(grid: Grid) -> float:
    """Of a point on the robot, m: that of the noisiest channel, with an angle's at the robot's size."""
    source = grid.source
    names = [name for (field, _), name in grid.states.items() if field == "qpos"]
    levers = (1.0 if source.channels[name].unit == "m" else source.size for name in names)
    return max((lever * grid.noise(name) for name, lever in zip(names, levers, strict=True)), default=0.0)


def _load(grid: Grid) -> float:
    """What may press on a contact, N: all the weight, and the strongest actuator."""
    source = grid.source
    model = source.model
    weight = model.body_mass[model.body_weldid > 0].sum() * np.linalg.norm(model.opt.gravity)
    hinges = {joint.id for joint in grid.joints if joint.is_hinge}
    pushes = (
        largest_force(grid, actuator) / (source.size if source.driven_joint(actuator) in hinges else 1.0)
        for actuator in grid.commands
    )
    return float(weight + max(pushes, default=0.0))


def _approach_speed(grid: Grid, data: mujoco.MjData, row: int, index: int) -> float:
    """The largest |nᵀ (J₂ − J₁) v| of a contact over the last few points, with its normal n and Jacobians J."""
    model = grid.source.model
    contact = data.contact[index]
    jacobians = np.zeros((2, 3, model.nv))
    for jacobian, body in zip(jacobians, model.geom_bodyid[contact.geom], strict=True):
        mujoco.mj_jac(model, data, jacobian, None, contact.pos, body)
    velocities = np.zeros((min(_APPROACH_POINTS, row), model.nv))
    for back, velocity in enumerate(velocities):
        mujoco.mj_differentiatePos(model, velocity, STEP, grid.poses[row - back - 1], grid.poses[row - back])
    speeds = np.abs(velocities @ (contact.frame[:3] @ (jacobians[1] - jacobians[0])))
    return float(speeds[np.isfinite(speeds)].max(initial=0.0))


def label(model: mujoco.MjModel, body: int) -> str:
    name = model.body(body).name
    return f"body {body}" if not name or name.startswith(UNNAMED) else str(name)


def _channels_between(grid: Grid, pairs: list[tuple[int, int]]) -> tuple[str, ...]:
    """The positions of the joints that move one body of a pair against the other."""
    model = grid.source.model

    def lineage(body: int) -> set[int]:
        return {body} | lineage(int(model.body_parentid[body])) if body else set()

    bodies = set().union(*(lineage(first) ^ lineage(second) for first, second in pairs))
    positions = sorted((index, name) for (field, index), name in grid.states.items() if field == "qpos")
    return tuple(name for index, name in positions if model.jnt_bodyid[joint_at(model, index)] in bodies)
