"""A learned torque, for what no other effect explains:

    τ = limit tanh( Σ wᵢⱼ b(s - i) b(r - j) ),    b(x) = cos²(π x / 2) for |x| < 1, and 0 beyond.

s and r are the joint's position and speed, scaled so that the knots i and j span the recorded motion. One knot's
spacing outside it, the torque is 0. It is never larger than `limit`.
"""

import math
from typing import Any

from simtrue.sim.effects.base import TINY, Effect, Parameters, Signals, Tensor

POSITION_KNOTS = 8
SPEED_KNOTS = 3
"""Backwards, at rest and forwards. Friction's own terms have the finer shape in speed."""
WEIGHTS = tuple(f"residual_{k}" for k in range(POSITION_KNOTS * SPEED_KNOTS))


class ResidualTorque(Effect):
    """It is switched on by `identify.residual`. Its settings are `low`, `high`, `speed`, `limit` and the `WEIGHTS`."""

    order = 70

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        weights = xp.stack([p[name] for name in WEIGHTS], -1)
        zero = xp.zeros_like(p["limit"])
        return {
            **p,
            "weights": weights.reshape(*zero.shape, POSITION_KNOTS, SPEED_KNOTS),
            "position_knots": xp.stack([zero + k for k in range(POSITION_KNOTS)], -1),
            "speed_knots": xp.stack([zero + k for k in range(SPEED_KNOTS)], -1),
        }

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        s = (POSITION_KNOTS - 1) * (signals.position - p["low"]) / (p["high"] - p["low"] + TINY)
        r = (SPEED_KNOTS - 1) * (signals.velocity / (p["speed"] + TINY) + 1) / 2
        by_position = self._bump(xp, s[..., None] - p["position_knots"])
        by_speed = self._bump(xp, r[..., None] - p["speed_knots"])
        total = ((p["weights"] * by_speed[..., None, :]).sum(-1) * by_position).sum(-1)
        return None, signals._replace(load=signals.load + p["limit"] * xp.tanh(total))

    @staticmethod
    def _bump(xp: Any, x: Tensor) -> Tensor:
        return xp.cos(math.pi / 2 * x) ** 2 * (xp.abs(x) < 1)
