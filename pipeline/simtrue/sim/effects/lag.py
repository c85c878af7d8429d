"""A first-order lag of the command: τ y' + y = u.

For a command that is held over each step, the exact solution is

    y[n] = a y[n - 1] + (1 - a) u[n],    a = exp(-dt / τ).

MuJoCo's `filterexact` with `actearly` computes the same. A model may ask for one of MuJoCo's other filters: `filter`
takes Euler steps, with a = 1 - dt / τ, and without `actearly` it is y[n - 1] that acts in step n.
"""

from typing import Any

from simtrue.sim.effects.base import Parameters, Tensor

_SHORTEST_LAG = 1e-12
"""Seconds. It stands for 0, which cannot be divided by."""


class Lag:
    def __init__(self, xp: Any, p: Parameters, dt: float) -> None:
        """`lag` is τ in seconds. `lag_is_exact` and `lag_is_late` are 1 or 0, and say which filter it is."""
        by_euler = 1 - dt / xp.clip(p["lag"], dt, None)
        self.pole = xp.where(p["lag_is_exact"] > 0, self.retention(xp, p["lag"], dt), by_euler)
        """The a of the formula."""
        self._is_late = p["lag_is_late"]

    def step(self, state: Tensor, command: Tensor) -> tuple[Tensor, Tensor]:
        """From y[n - 1] and u[n]: y[n], and the command that acts."""
        filtered = command + self.pole * (state - command)
        return filtered, filtered + self._is_late * (state - filtered)

    @staticmethod
    def retention(xp: Any, lag: Tensor, dt: float) -> Tensor:
        """The share of its state that an exact filter keeps over `dt`."""
        return xp.exp(-dt / xp.clip(lag, _SHORTEST_LAG, None))
