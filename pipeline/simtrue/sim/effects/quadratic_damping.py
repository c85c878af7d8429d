"""Drag that grows with the square of the speed: -quadratic_damping v |v|.

It may be negative, for grease that thins at speed. With `damping` b, the sum b v + q v² then has a peak, and stays at
that peak, b² / (4 |q|), at higher speeds: a drag that fell with speed would let the joint run away.
It joins the step's damping, which MuJoCo integrates implicitly.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals


class QuadraticDamping(Effect):
    order = 50
    is_friction = True
    parameters: ClassVar = {
        "quadratic_damping": Quantity("F s^2/L^2", 0.0, lambda joint: 2 * joint.friction / joint.speed**2, signed=True)
    }

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        drag = p["quadratic_damping"] * xp.abs(signals.velocity)
        is_past_peak = drag < -signals.damping / 2
        at_peak = signals.damping**2 / (-4 * xp.where(is_past_peak, drag, -1.0))
        return None, signals._replace(damping=xp.where(is_past_peak, at_peak, signals.damping + drag))
