"""Drag that grows with the square of the speed: -quadratic_damping v |v|.

It may be negative, for grease that thins at speed. Beyond the speed at which that would outweigh `damping`, the two
cancel: they never push. It joins the step's damping, which MuJoCo integrates implicitly.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals


class QuadraticDamping(Effect):
    order = 50
    parameters: ClassVar = {
        "quadratic_damping": Quantity("F s^2/L^2", 0.0, lambda joint: 2 * joint.friction / joint.speed**2, signed=True)
    }

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        drag = xp.maximum(p["quadratic_damping"] * xp.abs(signals.velocity), -signals.damping)
        return None, signals._replace(damping=signals.damping + drag)
