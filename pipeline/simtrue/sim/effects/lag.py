"""A first-order lag of the command: τ y' + y = u.

For a command that is held over each step, the exact solution is

    y[n] = a y[n - 1] + (1 - a) u[n],    a = exp(-dt / τ).

MuJoCo's `filterexact` with `actearly` computes the same, so a model that has such a filter runs that instead.
"""

from typing import Any

from simtrue.sim.effects.base import Effect, Parameters, Signals, Tensor

_SHORTEST_LAG = 1e-12
"""Seconds. It stands for 0, which cannot be divided by."""


class Lag(Effect):
    """Its parameter is `lag`, the time constant τ in seconds. Its state is y."""

    kind = "actuator"

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Tensor:
        return signals.command

    def step(self, xp: Any, p: Parameters, state: Tensor, signals: Signals, dt: float) -> tuple[Tensor, Signals]:
        retention = self.retention(xp, p["lag"], dt)
        filtered = retention * state + (1 - retention) * signals.command
        return filtered, signals._replace(command=filtered)

    @staticmethod
    def retention(xp: Any, lag: Tensor, dt: float) -> Tensor:
        """The share a of its state that the filter keeps over `dt`."""
        return xp.exp(-dt / xp.clip(lag, _SHORTEST_LAG, None))
