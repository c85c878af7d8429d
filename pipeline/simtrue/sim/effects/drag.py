"""Drag on a free body that grows with its speed, as that of spinning rotors does. In the body's frame:

    f = -diag(drag, drag, drag_z) (v + ω × c),    τ = (c + (0, 0, drag_height)) × f.

c is the centre of mass, v is the velocity of the body's origin, and τ is about that origin.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals, Tensor

_USUAL_RATE = 0.3
"""1/s: a multirotor's drag over its mass."""


class Drag(Effect):
    kind = "body"
    facts = ("com_x", "com_y", "com_z")
    parameters: ClassVar = {
        "drag": Quantity("N s/m", 0.0, lambda body: _USUAL_RATE * body.mass),
        "drag_z": Quantity("N s/m", 0.0, lambda body: _USUAL_RATE * body.mass),
        "drag_height": Quantity("m", 0.0, lambda body: body.travel, signed=True, needs=("drag",)),
    }

    def prepare(self, xp: Any, p: Parameters, dt: float) -> Parameters:
        """The matrix that gives -(f, τ) from (v, ω), as (6, 6, simulation, body)."""
        at_centre = self._jacobian(xp, p["com_x"], p["com_y"], p["com_z"])
        at_height = self._jacobian(xp, p["com_x"], p["com_y"], p["com_z"] + p["drag_height"])
        drags = xp.stack([p["drag"], p["drag"], p["drag_z"]])
        return {"damping": xp.einsum("kisb,ksb,kjsb->ijsb", at_height, drags, at_centre)}

    def step(self, xp: Any, p: Parameters, state: None, signals: Signals, dt: float) -> tuple[None, Signals]:
        return None, signals._replace(load=signals.load - xp.einsum("ijsb,jsb->isb", p["damping"], signals.velocity))

    @staticmethod
    def _jacobian(xp: Any, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        """(3, 6, simulation, body): what gives that point's velocity from (v, ω)."""
        zero = xp.zeros_like(x)
        one = zero + 1
        rows = [[one, zero, zero, zero, z, -y], [zero, one, zero, -z, zero, x], [zero, zero, one, y, -x, zero]]
        return xp.stack([xp.stack(row) for row in rows])
