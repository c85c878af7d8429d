"""The step's dry friction as a torque, for a simulator whose own cannot change from step to step.

A stiff spring and a damper hold the joint, and slip where they would give more than the friction (Dahl's model, with
a sharp knee). With m as the least inertia that the joint can have,

    z[n] = clip(z[n - 1] + K m v / dt, ±dry),    τ = -clip(z[n] + C m v / dt, ±dry).

That is stable while K + 2 C < 4. A joint that holds gives way by dry dt² / (K m).
"""

from typing import Any

from simtrue.sim.effects.base import Effect, Parameters, Signals, Tensor, between

_HOLDING_SPRING = 0.5
_HOLDING_DAMPER = 0.9


class ExplicitFriction(Effect):
    """Its state is the spring's torque z."""

    order = 90
    facts = ("link_inertia",)

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Tensor:
        return xp.zeros_like(signals.velocity)

    def step(self, xp: Any, p: Parameters, state: Tensor, signals: Signals, dt: float) -> tuple[Tensor, Signals]:
        dry = signals.friction
        stopping = (p["link_inertia"] + signals.armature) * signals.velocity / dt
        spring = between(xp, state + _HOLDING_SPRING * stopping, -dry, dry)
        held = between(xp, spring + _HOLDING_DAMPER * stopping, -dry, dry)
        return spring, signals._replace(load=signals.load - held, friction=0 * dry)
