"""The torque that a motor under voltage control loses with speed: τ - back_emf v.

On its own that is damping. It differs where something else sees the motor's torque, as load friction and saturation do.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals


class BackEmf(Effect):
    kind = "actuator"
    order = 40
    parameters: ClassVar = {"back_emf": Quantity("F s/L", 0.0, lambda joint: joint.torque / joint.speed / 5)}

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        torque = signals.torque - p["back_emf"] * signals.velocity
        return None, signals._replace(torque=torque)
