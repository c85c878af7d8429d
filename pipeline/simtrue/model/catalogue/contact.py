"""Contacts, of a geom or of an explicit pair: sliding friction, stiffness and restitution."""

from __future__ import annotations

import math
from collections.abc import Collection

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue.base import Fields, Kind, Property
from simtrue.model.source import Source


def _properties(source: Source, friction: float, solref: Array) -> dict[str, Property]:
    found = {"friction": Property("", float(friction), max(float(friction), 0.3), (0.01, 5.0), (1e-5, math.inf))}
    if solref[0] > 0:  # a negative solref is a stiffness and a damping, which MuJoCo reads differently
        shortest = 2 * source.model.opt.timestep  # MuJoCo raises any shorter time to this
        time, ratio = float(solref[0]), float(solref[1])
        found["contact_time"] = Property("s", time, time, (min(shortest, time), max(0.2, 5 * time)), (1e-6, math.inf))
        found["contact_damping"] = Property("", ratio, ratio, (min(0.05, ratio), 5 * ratio), (1e-6, math.inf))
    return found


def _write(fields: Fields, kind: str, i: int, given: Values) -> None:
    if "friction" in given:
        fields(f"{kind}_friction")[:, i, : 2 if kind == "pair" else 1] = given["friction"][:, None]
    for slot, prop in enumerate(("contact_time", "contact_damping")):
        if prop in given:
            fields(f"{kind}_solref")[:, i, slot] = given[prop]


def _pairs(source: Source, geom: int) -> Array:
    return np.flatnonzero((source.model.pair_geom1 == geom) | (source.model.pair_geom2 == geom))


def _in_effect(source: Source, i: int) -> tuple[Array, Array, Array, int]:
    """Friction, solref, solimp and condim in the geom's contacts with its likeliest partner: the ground, if any."""
    m, partners = source.model, source.can_touch(i)
    if len(pairs := _pairs(source, i)):
        p = pairs[0]
        return m.pair_friction[p, [0, 2, 3]], m.pair_solref[p], m.pair_solimp[p], int(m.pair_dim[p])
    other = min(
        partners,
        key=lambda g: (
            m.body_weldid[m.geom_bodyid[g]] != 0,
            -m.geom_priority[g],
            -m.geom_condim[g],
            -m.geom_friction[g, 0],
        ),
    )
    if m.geom_priority[i] != m.geom_priority[other]:
        g = i if m.geom_priority[i] > m.geom_priority[other] else other
        return m.geom_friction[g], m.geom_solref[g], m.geom_solimp[g], int(m.geom_condim[g])
    both = [i, other]
    solref = m.geom_solref[both].mean(axis=0) if m.geom_solref[both, 0].min() > 0 else m.geom_solref[both].min(axis=0)
    return m.geom_friction[both].max(axis=0), solref, m.geom_solimp[both].mean(axis=0), int(m.geom_condim[both].max())


def _followers(source: Source, i: int) -> list[int]:
    """The only ground that there is hands its values to all that can touch it.

    Raising its priority instead would also impose its condim and softness on every foot.
    """
    model = source.model
    static = (model.body_weldid[model.geom_bodyid] == 0) & ((model.geom_contype | model.geom_conaffinity) != 0)
    return source.can_touch(i).tolist() if static[i] and static.sum() == 1 else []


class Geom(Kind):
    name, object_type, count = "geom", mujoco.mjtObj.mjOBJ_GEOM, "ngeom"

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        if not len(source.can_touch(i)) and not len(_pairs(source, i)):
            return {}
        friction, solref, _, _ = _in_effect(source, i)
        return _properties(source, friction[0], solref)

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        if prop not in ("friction", "contact_time", "contact_damping"):
            return None
        return "its solref is negative" if self.properties(source, i) else "the geom can touch nothing"

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        """Let the geom alone decide its contacts: between equals, MuJoCo takes the larger friction.

        A moving geom outranks a static one, should both be parameters.
        """
        model, geom = source.model, spec.geoms[i]
        if _followers(source, i):
            return
        if len(partners := source.can_touch(i)) and model.geom_priority[partners].max() >= model.geom_priority[i]:
            geom.friction, geom.solref, geom.solimp, geom.condim = _in_effect(source, i)
            geom.priority = model.geom_priority.max() + (2 if model.body_weldid[model.geom_bodyid[i]] else 1)

    def write(self, fields: Fields, source: Source, i: int, given: Values) -> None:
        for geom in (i, *_followers(source, i)):
            _write(fields, "geom", geom, given)
        for pair in _pairs(source, i):
            _write(fields, "pair", pair, given)

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        for g in (i, *_followers(source, i)):
            spec.geoms[g].friction, spec.geoms[g].solref = model.geom_friction[g], model.geom_solref[g]
        for pair in _pairs(source, i):
            Pair().save(spec, model, source, pair, given)


class Pair(Kind):
    name, object_type, count = "pair", mujoco.mjtObj.mjOBJ_PAIR, "npair"

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        return _properties(source, source.model.pair_friction[i, 0], source.model.pair_solref[i])

    def write(self, fields: Fields, source: Source, i: int, given: Values) -> None:
        _write(fields, "pair", i, given)

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        pair = next(pair for pair in spec.pairs if pair.id == i)  # the compiler sorts pairs
        pair.friction, pair.solref = model.pair_friction[i], model.pair_solref[i]
