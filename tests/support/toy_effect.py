"""Friction that grows with the motor's load, as in a gearbox. It exists to test the interface of effects.

    T L' + L = |τ|,    friction = frictionloss + μ L.

`toy_package.py` puts this file into the `sim/effects/` of a copy of the package.
"""

from typing import Any

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals, Tensor
from simtrue.sim.effects.lag import Lag


class LoadFriction(Effect):
    """Its parameters are μ and T. Its state is the load L."""

    parameters = {  # noqa: RUF012
        "load_friction": Quantity("", nominal=0.0, typical=0.1, bounds=(0.0, 1.0)),
        "load_time": Quantity("s", nominal=0.05, typical=0.05, bounds=(0.0, 0.5)),
    }

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Tensor:
        return xp.abs(signals.torque)

    def step(self, xp: Any, p: Parameters, state: Tensor, signals: Signals, dt: float) -> tuple[Tensor, Signals]:
        retention = Lag.retention(xp, p["load_time"], dt)
        load = retention * state + (1 - retention) * xp.abs(signals.torque)
        return load, signals._replace(friction=signals.friction + p["load_friction"] * load)
