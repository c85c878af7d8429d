"""A logged switch, such as a Dynamixel's torque enable. While it is off, the motor has no torque or back EMF."""

from typing import Any

from simtrue.sim.effects.base import Effect, Parameters, Signals


class TorqueSwitch(Effect):
    """It has no parameter. Only a replay has it, on the joints whose switch was logged."""

    kind = "actuator"
    order = 50

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        return None, signals._replace(torque=signals.torque_on * signals.torque, kd=signals.torque_on * signals.kd)
