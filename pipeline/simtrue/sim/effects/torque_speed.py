"""The torque-speed curve of a motor at its full voltage:

-stall_torque (1 + v / no_load_speed)  ≤  τ  ≤  stall_torque (1 - v / no_load_speed).
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import NO_LIMIT, TINY, Effect, Parameters, Quantity, Signals, between


class TorqueSpeed(Effect):
    kind = "actuator"
    order = 42
    parameters: ClassVar = {
        "stall_torque": Quantity(
            "F", NO_LIMIT, lambda joint: joint.torque, nominal=3, starts=(0.8, 0.5, 1.2), is_limit=True
        ),
        "no_load_speed": Quantity(
            "L/s",
            NO_LIMIT,
            lambda joint: 2 * joint.speed,
            nominal=3,
            starts=(0.8, 2, 0.6),
            is_limit=True,
            needs=("stall_torque",),
        ),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        return {**p, "slope": p["stall_torque"] / (p["no_load_speed"] + TINY)}

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        lost = p["slope"] * signals.velocity
        torque = between(xp, signals.torque, -p["stall_torque"] - lost, p["stall_torque"] - lost)
        return None, signals._replace(torque=torque)
