"""The forces between bodies that touch: sensing them, and what they may come to."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.exclusions import name_of
from simtrue.model.source import Source

_LOAD_FACTOR = 2
"""A contact may carry this many times its static load. A weight that is set down all at once gives as much."""
_NET_FORCE = [1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1]
"""A contact sensor's `intprm` for data="force" reduce="netforce" num="1"."""
_GRAVITY = 9.81
"""m/s². A weight only gives forces a scale here, so a model without gravity gets one too."""


@dataclass(frozen=True)
class Contacts:
    """Each field has an entry per pair of bodies that can touch."""

    names: list[str]
    """Such as "hand on table"."""
    part_weights: Array
    """In N, of the pair's moving body and all that it carries. Of two that move, the lighter counts."""
    robot_weights: Array
    """In N, of the whole robot that the pair belongs to."""

    def forces(self, sensordata: Array) -> Array:
        """(…, pair): the size of the net force, from the sensors of `add_sensors`, which are the model's last."""
        vectors = sensordata[..., -3 * len(self.names) :].reshape(*sensordata.shape[:-1], -1, 3)
        return np.asarray(np.linalg.norm(vectors, axis=-1))

    def use(self, peak: Array, at_rest: Array) -> Array:
        """(robot, pair): the share that `peak` takes of the room between the force at rest and the allowed one.

        Allowed is twice the force at rest, or twice the part's weight if that is more. No more than the robot's weight
        counts as a load at rest: beyond that, its motors press on something, or its shapes overlap.
        """
        allowed = _LOAD_FACTOR * np.clip(at_rest, self.part_weights, self.robot_weights)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(at_rest < allowed, (peak - at_rest) / (allowed - at_rest), np.inf)


def add_sensors(spec: mujoco.MjSpec, source: Source) -> Contacts:
    """Switch the spec's contacts on, and give each pair of bodies that can touch a sensor. `source` is its model."""
    model = source.model
    disable = mujoco.mjtDisableBit
    spec.option.disableflags &= ~(int(disable.mjDSBL_CONTACT) | int(disable.mjDSBL_SENSOR))
    names = []
    part_masses = []
    robot_masses = []
    for pair in _body_pairs(source):
        first, second = (name_of(model, body) for body in pair)
        for body, name in zip(pair, (first, second), strict=True):
            spec.bodies[body].name = name
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_BODY,
            objname=first,
            reftype=mujoco.mjtObj.mjOBJ_BODY,
            refname=second,
            intprm=_NET_FORCE,
        )
        moving = [model.body_weldid[body] for body in pair if model.body_weldid[body]]
        names.append(f"{_label(model, pair[1])} on {_label(model, pair[0])}")
        part_masses.append(model.body_subtreemass[moving].min())
        robot_masses.append(model.body_subtreemass[model.body_rootid[moving]].max())
    return Contacts(names, _GRAVITY * np.array(part_masses), _GRAVITY * np.array(robot_masses))


def _body_pairs(source: Source) -> list[tuple[int, ...]]:
    """Each once, with the lower id first."""
    model = source.model
    geom_pairs = list(zip(model.pair_geom1, model.pair_geom2, strict=True))
    for geom in range(model.ngeom):
        geom_pairs += [(geom, other) for other in source.can_touch(geom)]
    pairs = set()
    for geoms in geom_pairs:
        bodies = np.sort(model.geom_bodyid[list(geoms)])
        first_weld, second_weld = model.body_weldid[bodies]
        if first_weld != second_weld:
            pairs.add(tuple(bodies.tolist()))
    return sorted(pairs)


def _label(model: mujoco.MjModel, body: int) -> str:
    if body == 0:
        return "the world"
    return str(model.body(body).name or f"body {body}")
