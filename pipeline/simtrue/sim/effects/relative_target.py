"""A driver that keeps each target near the present pose, as LeRobot's `max_relative_target` does:

    goal = anchor + clip(command - anchor, ±max_relative_target)

The anchor is the reading at the time that the command was sent, which is `delay` before it arrives. It holds until the
next command arrives, so the joint moves no further than `max_relative_target` per command.

A replay knows when each command is due. Otherwise one is sent every `command_period`, from the episode's start on.
Where the delay is longer than that, the reading is extrapolated back over the difference.
"""

from typing import Any, ClassVar

from simtrue.sim.effects.base import NO_LIMIT, ON_THE_EDGE, Effect, Parameters, Quantity, Signals, between


class RelativeTarget(Effect):
    """Its state: the anchor, the next command's, 1 if that is yet to be taken, and the seconds until it is due."""

    kind = "actuator"
    order = 5
    facts = ("delay", "command_period")
    needs_timing = True
    parameters: ClassVar = {
        "max_relative_target": Quantity(
            "L", NO_LIMIT, lambda joint: joint.error, nominal=5, starts=(0.4, 0.2, 0.8, 0.1), is_limit=True
        ),
        "command_period": Quantity("s", 0.0, lambda joint: joint.period, nominal=1, needs=("max_relative_target",)),
    }

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Any:
        due = self._due(signals, p["delay"])
        anchor = signals.reading + signals.reading_velocity * (due - p["command_period"] - p["delay"])
        return anchor, anchor, xp.zeros_like(anchor) + 1, due

    def step(self, xp: Any, p: Parameters, state: Any, signals: Signals, dt: float) -> tuple[Any, Signals]:
        anchor, following, is_open, due = state
        due = self._due(signals, due)
        until_sent = due - p["delay"]
        when_sent = signals.reading + signals.reading_velocity * until_sent
        following = xp.where((until_sent >= 0) | (is_open > 0), when_sent, following)

        arrives = due < (1 - ON_THE_EDGE) * dt
        in_this_step = xp.where(arrives, following + (anchor - following) * due / dt, anchor)
        most = p["max_relative_target"]
        goal = between(xp, signals.command, in_this_step - most, in_this_step + most)
        next_due = xp.clip(due - dt + xp.where(arrives, p["command_period"], 0.0), 0.0, None)
        state = xp.where(arrives, following, anchor), following, xp.where(arrives, 1.0, 0 * due), next_due
        return state, signals._replace(command=goal)

    @staticmethod
    def _due(signals: Signals, by_own_clock: Any) -> Any:
        return by_own_clock if signals.due is None else signals.due
