"""The families of terms that are chosen among, and how likely each is on a real robot.

A family's penalty is the fall in the logarithm of the cross-validated cost that it must bring, on a robot of one joint.
The penalties rank the families, so that of two which do as well, the likelier is kept.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from simtrue.inertia import MOMENTS
from simtrue.model.catalogue.base import Property
from simtrue.names import ParameterName
from simtrue.problem.predictors.rollout import GEAR_PROPERTIES

_EXPECTED = 0.03
"""Nearly every model has these wrong. It is about the least gain that a few dozen windows can show."""
_COMMON = 0.05
_USUAL = 0.07
_RARE = 0.09
"""Two fits that end in one minimum differ by up to a hundredth, so the tiers are twice that apart."""


@dataclass(frozen=True)
class Family:
    kind: str
    props: tuple[str, ...]
    """They are fitted together. The first names the family."""
    penalty: float
    shares: bool = True
    """Whether like elements may have one value. Offsets are each element's own."""
    is_global: bool = False
    """Whether all elements must have one value."""
    sigma: float = 0.0
    """Of its prior, in typical sizes; 0 where the model's value is only a guess."""
    is_nonsmooth: bool = False
    """Whether it does nothing until it binds, or adds a state, so that no gradient leads to it."""

    @property
    def name(self) -> str:
        return f"{self.kind}.{self.props[0]}"


_FAMILIES = (
    Family("joint", ("armature",), _EXPECTED),
    Family("joint", ("damping",), _EXPECTED),
    Family("joint", ("frictionloss",), _EXPECTED),
    Family("tendon", ("armature",), _EXPECTED),
    Family("tendon", ("damping",), _EXPECTED),
    Family("tendon", ("frictionloss",), _EXPECTED),
    Family("actuator", ("delay",), _COMMON),
    Family("geom", ("friction",), _COMMON),
    Family("geom", ("contact_time",), _COMMON),
    Family("geom", ("contact_damping",), _COMMON),
    # A drawing misses cables, screws and infill: a sixth of a mass, and a tenth of a link's length.
    Family("body", ("mass",), _EXPECTED, sigma=0.15),
    Family("body", ("com_x", "com_y", "com_z"), _USUAL, shares=False, sigma=0.25),
    Family("body", MOMENTS, _RARE, shares=False),
    Family("actuator", ("kp",), _COMMON),
    Family("actuator", ("kd",), _RARE),  # a joint's damping does the same, but cannot take away from it
    Family("actuator", ("strength",), _USUAL, sigma=0.5),
    Family("actuator", ("offset",), _COMMON, shares=False),
    Family("joint", ("encoder_bias",), _USUAL, shares=False, sigma=0.5),
    Family("joint", ("stiffness",), _USUAL),
    Family("tendon", ("stiffness",), _USUAL),
    Family("body", ("gravcomp",), _RARE, is_global=True),
    Family("body", ("tilt_x", "tilt_y"), _RARE, shares=False, sigma=1.0),
    Family("body", ("drag",), _COMMON),
    Family("body", ("drag_z",), _USUAL),
    Family("body", ("drag_height",), _USUAL),
    Family("actuator", ("exponent",), _COMMON),
    Family("actuator", ("supply_exponent",), _COMMON),
    Family("actuator", ("rotor_inertia",), _USUAL),
    Family("site", ("tilt_x", "tilt_y", "tilt_z"), _USUAL, shares=False, sigma=0.6),
    Family("actuator", ("lag",), _USUAL, is_nonsmooth=True),
    Family("joint", ("range_low",), _COMMON, shares=False, is_nonsmooth=True),
    Family("joint", ("range_high",), _COMMON, shares=False, is_nonsmooth=True),
    Family("signal", ("delay",), _RARE, shares=False),
    Family("signal", ("gain",), _RARE, shares=False),
    Family("signal", ("bias",), _RARE, shares=False),
    Family("joint", ("load_friction",), _COMMON),
    Family("joint", ("stiction",), _USUAL),
    Family("joint", ("load_stiction",), _RARE),
    Family("joint", ("friction_slope", "friction_curve"), _RARE, shares=False),
    Family("joint", ("quadratic_damping",), _USUAL),
    Family("actuator", ("back_emf",), _USUAL),
    Family("actuator", ("saturation",), _RARE),
    Family("actuator", ("dead_band",), _USUAL),
    Family("actuator", ("dead_zone",), _USUAL),
    Family("actuator", ("speed_droop",), _USUAL),
    Family("actuator", ("kd_on_target",), _RARE),
    Family("actuator", ("ki",), _USUAL, is_nonsmooth=True),
    Family("actuator", ("max_relative_target",), _COMMON, is_nonsmooth=True),
    Family("actuator", ("slewmax",), _COMMON, is_nonsmooth=True),
    Family("actuator", ("accelmax",), _USUAL, is_nonsmooth=True),
    Family("actuator", ("stall_torque", "no_load_speed"), _USUAL, is_nonsmooth=True),
    Family("joint", ("backlash",), _USUAL, is_nonsmooth=True),
    Family("joint", ("gear_stiffness",), _RARE, is_nonsmooth=True),
)
FAMILIES = {family.name: family for family in _FAMILIES}

GAIN = "actuator.kp"
"""Vendors' models have it wrong by factors, and friction then stands in for it. So it is fitted from the start."""
STRENGTH = "actuator.strength"
WELL_KNOWN = ("body.mass", STRENGTH)
"""A drawing or a data sheet gives these."""
INERTIA = "body.ixx"
"""A body's six moments. They need its mass beside them, which stays the model's unless it is a term too."""
COMMAND_DELAY = "actuator.delay"
LAG = "actuator.lag"
SENSOR_DELAY = "signal.delay"
SCALING_THE_MOTOR = (
    *("actuator.strength", "actuator.saturation", "actuator.back_emf"),
    *("actuator.dead_zone", "actuator.speed_droop"),
    *("joint.load_friction", "joint.load_stiction"),
)
"""Each of these acts on the motor's torque."""
INTEGRAL = "actuator.ki"
OF_THE_LOOP = (INTEGRAL, "actuator.kd_on_target", "actuator.max_relative_target")
"""These need the servo's loop to be stepped in time."""
ELASTIC_GEAR = "joint.gear_stiffness"
GEARS = tuple(f"joint.{prop}" for prop in GEAR_PROPERTIES)
"""Those for which it matters which side the encoder reads."""
STOPS = ("joint.range_low", "joint.range_high")
PASSIVE = ("armature", "damping", "frictionloss")
"""The properties whose values are pooled over like joints."""
COMPANIONS = {"stiction": "stiction_speed", "load_stiction": "stiction_speed"}
"""What says over which speeds a property acts. Like joints share it."""
PREREQUISITES = {"drag_height": "drag"}
"""A property that means nothing without another brings that along."""
REFINEMENTS = ("gear_damping", "nominal_voltage", "imax", "command_period")
"""These mean nothing alone, and do well enough at their defaults. They are fitted only where they are listed."""


def by_property(properties: Mapping[str, Property]) -> dict[str, Family]:
    """A family for each property among these parameters, with no prior, so that a cause is named as it is."""
    inseparable = {prop: each for each in _FAMILIES if each.is_nonsmooth and len(each.props) > 1 for prop in each.props}
    families = {}
    for name in map(ParameterName, properties):
        if name.prop not in COMPANIONS.values():
            adds_state = name.is_a("actuator", "lag") and not properties[name].suspect
            is_nonsmooth = adds_state or bool(properties[name].starts)
            alone = Family(name.kind, (name.prop,), _RARE, shares=False, is_nonsmooth=is_nonsmooth)
            family = inseparable.get(name.prop, alone)
            families[family.name] = family
    return families
