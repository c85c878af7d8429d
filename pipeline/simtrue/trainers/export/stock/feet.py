"""Where a fit's friction and softness go in a task, whose ground and whose feet's shapes stay its own.

They go to the feet, which are then made to decide their contacts. A terrain may have thousands of geoms.
"""

from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.model.contact_mixing import Contact, contact_of_geoms, contact_of_pair
from simtrue.trainers.export.stock.matching import Ids, id_named

Surface = tuple[str, int]
"""A geom or a pair, and its id."""


def surfaces_in(robot: Any, task: Any, prefix: str, bodies: Ids, surface: Surface) -> list[Surface]:
    """The task's geoms and pairs that stand for one of the robot's."""
    kind, i = surface
    if kind == "geom" and _is_ground(robot)[i]:
        return [own for geom in _partners(robot, i) for own in _of_geom(robot, task, prefix, bodies, int(geom))]
    if kind == "geom":
        return _of_geom(robot, task, prefix, bodies, i)
    moving = [int(geom) for geom in (robot.pair_geom1[i], robot.pair_geom2[i]) if not _is_ground(robot)[geom]]
    if len(moving) == 1:
        return _of_geom(robot, task, prefix, bodies, moving[0])
    named = id_named(task, "pair", prefix + robot.pair(i).name)
    return [("pair", named)] if named >= 0 else []


def contact_on_ground(model: Any, surface: Surface) -> Contact | None:
    """What is in force. For a ground, that is under its first partner. None where nothing touches the ground."""
    kind, i = surface
    if kind == "pair":
        return contact_of_pair(model, i)
    others = [geom for geom in _partners(model, i) if _is_ground(model)[[i, geom]].any()]
    return contact_of_geoms(model, i, others[0]) if others else None


def let_decide(task: Any, geom: int) -> None:
    """Raise it above the ground, with the settings that their contacts had."""
    contact = contact_on_ground(task, ("geom", geom))
    of_ground = task.geom_priority[_is_ground(task)].max(initial=-1)
    if contact and task.geom_priority[geom] <= of_ground:
        task.geom_friction[geom], task.geom_solref[geom], task.geom_solimp[geom], task.geom_condim[geom] = contact
        task.geom_priority[geom] = of_ground + 1


def _of_geom(robot: Any, task: Any, prefix: str, bodies: Ids, geom: int) -> list[Surface]:
    """Its namesake. Failing that, at the end of a limb, the geoms there that come first in contacts."""
    with_ground = np.flatnonzero(_is_ground(task)[task.pair_geom1] != _is_ground(task)[task.pair_geom2])
    ends = np.column_stack([task.pair_geom1, task.pair_geom2])[with_ground]
    collides = (task.geom_contype | task.geom_conaffinity) != 0
    can_touch = collides | np.isin(np.arange(task.ngeom), ends)

    named = id_named(task, "geom", prefix + robot.geom(geom).name)
    link = bodies.get(int(robot.body_weldid[robot.geom_bodyid[geom]]))
    if named >= 0 and can_touch[named]:
        geoms = [named]
    elif link is None or link in task.body_weldid[task.body_parentid[task.body_jntnum > 0]]:
        return []
    else:
        on_link = np.flatnonzero(can_touch & (task.body_weldid[task.geom_bodyid] == link)).tolist()
        ranks = {own: (task.geom_priority[own], task.geom_condim[own]) for own in on_link}
        geoms = [own for own in on_link if ranks[own] == max(ranks.values())]
    pairs = with_ground[np.isin(ends, geoms).any(axis=1)].tolist()
    return [*(("geom", own) for own in geoms if collides[own]), *(("pair", pair) for pair in pairs)]


def _is_ground(model: Any) -> Array:
    """(geom,)"""
    return np.asarray(model.body_weldid[model.geom_bodyid] == 0)


def _partners(model: Any, geom: int) -> Array:
    """The geoms that it can touch without a pair. No two of the ground do."""
    masks = (model.geom_contype[geom] & model.geom_conaffinity) | (model.geom_conaffinity[geom] & model.geom_contype)
    links = model.body_weldid[model.geom_bodyid]
    return np.flatnonzero((masks != 0) & (links != links[geom]))
