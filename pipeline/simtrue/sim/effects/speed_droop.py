"""A force that falls with command times speed: u becomes u - speed_droop |u| v.

A switched motor meets its back EMF only for the share |u| of the time. So it coasts freely without a command, which
`back_emf` and damping cannot express. No command drives it faster than 1 / speed_droop.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals


class SpeedDroop(Effect):
    kind = "actuator"
    order = 22
    needs_servo = False
    parameters: ClassVar = {"speed_droop": Quantity("s/L", 0.0, lambda joint: 0.3 / joint.speed)}

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        lost = p["speed_droop"] * xp.abs(signals.command) * signals.velocity
        return None, signals._replace(command=signals.command - lost)
