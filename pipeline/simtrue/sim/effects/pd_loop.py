"""A motor's on-board PD loop, which runs at every physics step:

    τ = kp (q* - q) + kd (v* - v) + τ*  =  (kp q* + kd v* + τ*)  -  (kp q + kd v).

The first bracket is the feedforward, which follows from the commands alone. The second is the feedback. A plant
hands that to MuJoCo's affine actuator, which integrates it implicitly and needs no Python between steps.
"""

from typing import Any

from simtrue.sim.effects.base import Effect, Parameters, Signals, Tensor


class PdLoop(Effect):
    """Its parameters are `kp` and `kd`. It turns a command of position into one of torque, at the joint."""

    kind = "actuator"

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        feedback = p["kp"] * signals.position + p["kd"] * signals.velocity
        return None, signals._replace(command=self.feedforward(p, signals) - feedback)

    @staticmethod
    def feedforward(p: Parameters, signals: Signals) -> Tensor:
        return p["kp"] * signals.command + (p["kd"] * signals.velocity_command + signals.torque_command)
