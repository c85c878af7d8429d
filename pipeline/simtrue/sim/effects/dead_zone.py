"""A motor's controller that ignores small commands: u is shrunk towards 0 by `dead_zone`.

It acts on what `speed_droop` leaves of the command. So at speed, it takes more throttle before the motor pushes at all.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals, between


class DeadZone(Effect):
    kind = "actuator"
    order = 23
    needs_servo = False
    parameters: ClassVar = {"dead_zone": Quantity("", 0.0, lambda joint: joint.command / 10)}

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        ignored = between(xp, signals.command, -p["dead_zone"], p["dead_zone"])
        return None, signals._replace(command=signals.command - ignored)
