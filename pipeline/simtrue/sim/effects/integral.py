"""A servo's integral term. With e as the goal less the reading, the motor's force gets ki x before its limit:

    x[n + 1] = clip(x[n] + e dt, ±imax)

Against wind-up, x also stops where ki x alone would reach the force limit. It is cleared while the torque is off.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import NO_LIMIT, TINY, Effect, Parameters, Quantity, Signals, Tensor, between

_KI_OVER_KP = 3.0
"""1/s. Servos are tuned to between a tenth of that and ten times it."""


class Integral(Effect):
    """Its state is (x,). It adds its force as it senses, and integrates once the goal of the step is known."""

    kind = "actuator"
    order = 31
    shapes_servo = True
    facts = ("most_effort",)
    estimated = (1.0,)
    settling_time = 3.0
    parameters: ClassVar = {
        "ki": Quantity("F/(L s)", 0.0, lambda joint: _KI_OVER_KP * joint.kp, starts=(1, 0.2, 4)),
        "imax": Quantity(
            "L s",
            NO_LIMIT,
            lambda joint: joint.error / _KI_OVER_KP,
            nominal=10,
            starts=(0.3, 1, 0.1),
            is_limit=True,
            needs=("ki",),
        ),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        return {"ki": p["ki"], "most": xp.minimum(p["imax"], p["most_effort"] / (p["ki"] + TINY))}

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> tuple[Tensor]:
        return (xp.zeros_like(p["ki"]),)

    def sense(self, xp: Any, p: Parameters, state: Any, signals: Signals) -> tuple[Any, Signals]:
        return state, signals._replace(torque_command=signals.torque_command + p["ki"] * state[0])

    def step(self, xp: Any, p: Parameters, state: Any, signals: Signals, dt: float) -> tuple[Any, Signals]:
        total = state[0] + (signals.command - signals.reading) * dt
        return (signals.torque_on * between(xp, total, -p["most"], p["most"]),), signals
