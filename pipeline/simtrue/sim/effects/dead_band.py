"""Firmware that ignores small errors: goal - q is shrunk towards 0 by `dead_band`."""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals, between


class DeadBand(Effect):
    kind = "actuator"
    order = 20
    parameters: ClassVar = {"dead_band": Quantity("L", 0.0, lambda joint: joint.travel / 50)}

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        ignored = between(xp, signals.command - signals.reading, -p["dead_band"], p["dead_band"])
        return None, signals._replace(command=signals.command - ignored)
