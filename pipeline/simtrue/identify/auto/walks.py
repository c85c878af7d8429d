"""What `auto` may choose from on a robot's feet, and what it always fits there."""

from __future__ import annotations

from collections.abc import Callable

from simtrue.logs.walks.feet import trunks_of
from simtrue.logs.walks.walk import Walk
from simtrue.model.catalogue import Entry
from simtrue.model.source import Source
from simtrue.select.families import GEARS, OF_THE_LOOP, STOPS

UNSEEN = (*GEARS, *STOPS, *OF_THE_LOOP, "body.gravcomp", "body.tilt_x", "geom.contact_time", "geom.contact_damping")
"""Families that a walk's balance does not hold. One that a stand has shown stays."""


def may_show(source: Source, walk: Walk, entry: Entry) -> bool:
    """Of the geoms and the sites. One floor hands its values to every foot, so it stands for them."""
    model = source.model
    if entry.kind.name == "site":
        return entry.element == walk.imu
    feet = walk.stance.feet
    floor = feet[0].ground
    if model.geom(floor).name and all(foot.ground == floor for foot in feet):
        return entry.id == floor
    return any(entry.id == foot.geom for foot in feet)


def basic(source: Source, walk: Walk) -> dict[str, Callable[[Entry], bool]]:
    """By family, the elements that have it: the masses, the motors' strength, the feet and the sensors' errors.

    A small error in any of them hardly shows in the residuals, and yet moves the others. Left out, it would make their
    intervals too narrow.
    """

    def is_trunk(entry: Entry) -> bool:
        return entry.id in trunks_of(source, walk.stance.feet)

    def is_accelerometer(entry: Entry) -> bool:
        return entry.element.startswith(f"sensor.{walk.accelerometer}.")

    def is_any(_: Entry) -> bool:
        return True

    everywhere = (
        "body.mass",
        "actuator.strength",
        "geom.friction",
        "geom.contact_time",
        "site.tilt_x",
        "joint.encoder_bias",
    )
    return dict.fromkeys(everywhere, is_any) | {"body.com_x": is_trunk, "signal.bias": is_accelerometer}
