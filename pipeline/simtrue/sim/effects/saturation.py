"""A torque that grows less than the current, as the iron saturates or the supply sags: τ / (1 + saturation |τ|)."""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals


class Saturation(Effect):
    kind = "actuator"
    order = 41
    parameters: ClassVar = {"saturation": Quantity("1/(F)", 0.0, lambda joint: 0.3 / joint.torque)}

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        return None, signals._replace(torque=signals.torque / (1 + p["saturation"] * xp.abs(signals.torque)))
