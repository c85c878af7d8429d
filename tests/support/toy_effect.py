"""Friction that grows as a gearbox warms under its load. It exists to test the interface of effects.

    T L' + L = |τ|,    friction = frictionloss + μ L.

`toy_package.py` puts this file into the `sim/effects/` of a copy of the package.
"""

from typing import Any

from simtrue.sim.effects.base import Effect, Parameters, Quantity, Signals, Tensor
from simtrue.sim.effects.lag import Lag


class Warming(Effect):
    """Its parameters are μ and T. Its state is the load L."""

    parameters = {  # noqa: RUF012
        "warm_friction": Quantity("", 0.0, lambda _: 0.1),
        "warm_time": Quantity("s", 0.05, lambda _: 0.05, nominal=1),
    }

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Tensor:
        return xp.abs(signals.torque)

    def step(self, xp: Any, p: Parameters, state: Tensor, signals: Signals, dt: float) -> tuple[Tensor, Signals]:
        retention = Lag.retention(xp, p["warm_time"], dt)
        load = retention * state + (1 - retention) * xp.abs(signals.torque)
        return load, signals._replace(friction=signals.friction + p["warm_friction"] * load)
