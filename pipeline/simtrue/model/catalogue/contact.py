"""Contacts, of a geom or of an explicit pair: sliding friction, stiffness and restitution."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue.base import Kind, Property
from simtrue.model.catalogue.fields import element_of
from simtrue.model.catalogue.writing import Element, Target, Writer
from simtrue.model.contact_mixing import Contact, contact_of_geoms, contact_of_pair
from simtrue.model.source import Source

_TYPICAL_FRICTION = 0.3
_FRICTION_BOUNDS = (0.01, 5.0)
"""From below wet ice to above any rubber."""
_LEAST_FRICTION = 1e-5
"""MuJoCo raises any lower friction to this."""
_ABOVE_THE_GRIP = 1.25
"""Feet that never slid had some friction to spare."""

_LONGEST_TIME = 0.2
"""Seconds. A softer contact is bounded by `_SOLREF_FACTOR` times the model's own."""
_SOLREF_FACTOR = 5
_LEAST_DAMPING_RATIO = 0.05
"""A contact this lightly damped returns most of an impact's speed."""
_POSITIVE = (1e-6, math.inf)


def write_contacts(target: Target, given: Values, elements: list[Element]) -> None:
    """Set geoms and pairs alike. A pair has a sliding friction for each of two directions."""
    for element in elements:
        if "friction" in given:
            for direction in range(2 if element.kind == "pair" else 1):
                target.set(f"{element.kind}_friction", element, (0, direction), given["friction"])
        for slot, prop in enumerate(("contact_time", "contact_damping")):
            if prop in given:
                target.set(f"{element.kind}_solref", element, (0, slot), given[prop])


class Geom(Kind):
    name = "geom"

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        if not len(source.can_touch(i)) and not len(_pairs(source, i)):
            return {}
        contact = _in_effect(source, i)
        properties = _properties(source, float(contact.friction[0]), contact.solref)
        if grip := source.grips.get(source.model.geom(i).name):
            guess = max(properties["friction"].nominal, _ABOVE_THE_GRIP * grip)
            properties["friction"] = replace(properties["friction"], in_place_of_nominal=guess, at_least=grip)
        return properties

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        if prop not in ("friction", "contact_time", "contact_damping"):
            return None
        return "its solref is negative" if self.properties(source, i) else "the geom can touch nothing"

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        """Let the geom alone decide its contacts: between equals, MuJoCo takes the larger friction.

        A moving geom outranks a static one, should both be parameters.
        """
        model = source.model
        partners = source.can_touch(i)
        if _followers(source, i) or not len(partners) or model.geom_priority[partners].max() < model.geom_priority[i]:
            return
        geom = spec.geoms[i]
        geom.friction, geom.solref, geom.solimp, geom.condim = _in_effect(source, i)
        moves = model.body_weldid[model.geom_bodyid[i]] != 0
        geom.priority = model.geom_priority.max() + (2 if moves else 1)

    def writer(self, source: Source, i: int) -> Writer:
        geoms = [element_of(source.model, "geom", geom) for geom in (i, *_followers(source, i))]
        pairs = [element_of(source.model, "pair", pair) for pair in _pairs(source, i)]
        return Writer(write_contacts, {"elements": geoms + pairs})

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        for geom in (i, *_followers(source, i)):
            spec.geoms[geom].friction = model.geom_friction[geom]
            spec.geoms[geom].solref = model.geom_solref[geom]
        for pair in _pairs(source, i):
            Pair().save(spec, model, source, pair, given)


class Pair(Kind):
    name = "pair"

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        return _properties(source, float(source.model.pair_friction[i, 0]), source.model.pair_solref[i])

    def writer(self, source: Source, i: int) -> Writer:
        return Writer(write_contacts, {"elements": [element_of(source.model, "pair", i)]})

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        pair = next(pair for pair in spec.pairs if pair.id == i)  # the compiler sorts pairs
        pair.friction = model.pair_friction[i]
        pair.solref = model.pair_solref[i]


def friction_of(source: Source, foot: int, ground: int, value: Callable[[str, Any], Any]) -> Any:
    """In their contacts. `value` gives a parameter's by its name, or else the value that it is passed."""
    model = source.model
    names = [f"geom.{model.geom(geom).name}.friction" for geom in (ground, foot)]
    names += [
        f"pair.{model.pair(pair).name}.friction"
        for pair in np.intersect1d(_pairs(source, foot), _pairs(source, ground))
    ]
    friction = _in_effect(source, foot).friction[0]
    for name in names:
        friction = value(name, friction)
    return friction


def _properties(source: Source, friction: float, solref: Array) -> dict[str, Property]:
    typical_friction = max(friction, _TYPICAL_FRICTION)
    properties = {"friction": Property("", friction, typical_friction, _FRICTION_BOUNDS, (_LEAST_FRICTION, math.inf))}
    time, damping_ratio = solref.tolist()
    if time > 0:  # a negative solref is a stiffness and a damping, which MuJoCo reads differently
        shortest = 2 * source.model.opt.timestep  # MuJoCo raises any shorter time to this
        time_bounds = (min(shortest, time), max(_LONGEST_TIME, _SOLREF_FACTOR * time))
        ratio_bounds = (min(_LEAST_DAMPING_RATIO, damping_ratio), _SOLREF_FACTOR * damping_ratio)
        properties["contact_time"] = Property("s", time, time, time_bounds, _POSITIVE)
        properties["contact_damping"] = Property("", damping_ratio, damping_ratio, ratio_bounds, _POSITIVE)
    return properties


def _pairs(source: Source, geom: int) -> Array:
    return np.flatnonzero((source.model.pair_geom1 == geom) | (source.model.pair_geom2 == geom))


def _in_effect(source: Source, geom: int) -> Contact:
    """What MuJoCo uses in the geom's contacts with its likeliest partner."""
    pairs = _pairs(source, geom)
    if len(pairs):
        return contact_of_pair(source.model, pairs[0])
    return contact_of_geoms(source.model, geom, _likeliest_partner(source, geom))


def _likeliest_partner(source: Source, geom: int) -> int:
    """The ground, if it can touch any; among equals, the one that would decide the contact."""
    model = source.model

    def rank(other: int) -> tuple[bool, int, int, float]:
        moves = model.body_weldid[model.geom_bodyid[other]] != 0
        return moves, -model.geom_priority[other], -model.geom_condim[other], -model.geom_friction[other, 0]

    return int(min(source.can_touch(geom), key=rank))


def _followers(source: Source, geom: int) -> list[int]:
    """The only ground that there is hands its values to all that can touch it.

    Raising its priority instead would also impose its condim and softness on every foot.
    """
    model = source.model
    is_static = model.body_weldid[model.geom_bodyid] == 0
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    is_ground = is_static & collides
    return source.can_touch(geom).tolist() if is_ground[geom] and is_ground.sum() == 1 else []
