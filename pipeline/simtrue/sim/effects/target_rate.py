"""A D term that acts on the error's rate, and so sees the goal move: kd (kd_on_target dgoal/dt - v).

`kd_on_target` is the setpoint weight of a PID loop with two degrees of freedom: 0 as in MuJoCo, and 1 for a D term on
the error. A goal that jumps gives a kick of one step, with an impulse of kd times the jump, up to the force limit.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals, Tensor


class TargetRate(Effect):
    """Its state is the goal of the step before."""

    kind = "actuator"
    order = 15
    memory = 1e-9  # one step
    parameters: ClassVar = {"kd_on_target": Quantity("", 0.0, lambda _: 1.0)}

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Tensor:
        return signals.command

    def step(self, xp: Any, p: Parameters, state: Tensor, signals: Signals, dt: float) -> tuple[Tensor, Signals]:
        seen = p["kd_on_target"] * (signals.command - state) / dt
        return signals.command, signals._replace(velocity_command=signals.velocity_command + seen)
