"""Dry friction that depends on the angle, the load and the speed:

    dry = max(0, frictionloss + friction_slope x + friction_curve x² + load_friction |τ|
                 + (stiction + load_stiction |τ|) exp(-(v / stiction_speed)²))

x is the distance from the middle of the joint's range, and τ the motor's torque. MuJoCo's solver takes `dry` as the
step's `frictionloss`, so the joint holds under any smaller torque.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import TINY, Effect, Parameters, Quantity, Signals

_STICTION_SPEED = 0.1
"""In rad/s or m/s, where it is not listed."""


class Friction(Effect):
    order = 60
    is_friction = True
    facts = ("middle", "encoder_bias")
    parameters: ClassVar = {
        "friction_slope": Quantity("F/L", 0.0, lambda joint: joint.friction / joint.travel, signed=True),
        "friction_curve": Quantity("F/L^2", 0.0, lambda joint: joint.friction / joint.travel**2, signed=True),
        "load_friction": Quantity("", 0.0, lambda _: 0.15),
        "stiction": Quantity("F", 0.0, lambda joint: joint.friction),
        "load_stiction": Quantity("", 0.0, lambda _: 0.15),
        "stiction_speed": Quantity(
            "L/s",
            _STICTION_SPEED,
            lambda joint: joint.speed / 8,
            nominal=1,
            starts=(1, 0.25),
            has_many_minima=True,
            needs=("stiction", "load_stiction"),
            confines=("stiction", "load_stiction"),
        ),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        return {**p, "middle": p["middle"] + p["encoder_bias"], "decay": -1 / (p["stiction_speed"] ** 2 + TINY)}

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        x = signals.position - p["middle"]
        load = xp.abs(signals.torque)
        sliding = signals.friction + (p["friction_slope"] + p["friction_curve"] * x) * x + p["load_friction"] * load
        at_rest = (p["stiction"] + p["load_stiction"] * load) * xp.exp(p["decay"] * signals.velocity**2)
        dry = sliding + at_rest
        return None, signals._replace(friction=dry * (dry > 0))
