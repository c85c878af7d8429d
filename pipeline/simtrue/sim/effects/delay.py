"""A delay of the command, of any length.

The command is held over each step. Each step receives the mean of the delayed command over that step, which for a
delay of (k + f) steps, with k whole and 0 ≤ f < 1, is

    y[n] = (1 - f) u[n - k] + f u[n - k - 1].

That is exact on the grid, and continuous in the delay down to 0. A logged command is known in advance, so there the
same mean is taken straight from its stamps: see `sim.zero_order_hold`.
"""

from typing import Any

from simtrue.sim.effects.base import Effect, Parameters, Signals, Tensor


class Delay(Effect):
    """Its parameter is `delay`, in seconds. Its state is the last commands, as (age, simulation, actuator)."""

    kind = "actuator"

    def __init__(self, longest: float) -> None:
        """A delay beyond `longest` seconds is cut short."""
        self.longest = longest

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Tensor:
        return xp.stack([signals.command] * (int(self.longest / dt) + 2))

    def step(self, xp: Any, p: Parameters, state: Tensor, signals: Signals, dt: float) -> tuple[Tensor, Signals]:
        history = self.remember(xp, state, signals.command)
        return history, signals._replace(command=self.recall(xp, history, p["delay"], dt))

    @staticmethod
    def remember(xp: Any, history: Tensor, newest: Tensor) -> Tensor:
        return xp.concatenate([newest[None], history[:-1]])

    @staticmethod
    def recall(xp: Any, history: Tensor, delay: Tensor, dt: float) -> Tensor:
        oldest = len(history) - 1
        age = (delay / dt).clip(0, oldest)
        whole_steps = xp.floor(age)
        neighbours = xp.asarray(xp.concatenate([whole_steps[None], xp.ceil(age)[None]]), dtype=int)
        take = getattr(xp, "take_along_dim", None) or xp.take_along_axis  # PyTorch has the first name
        newer, older = take(history, neighbours, 0)
        return newer + (age - whole_steps) * (older - newer)
