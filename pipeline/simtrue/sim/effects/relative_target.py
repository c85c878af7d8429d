"""A driver that keeps each target near the present pose, as LeRobot's `max_relative_target` does:

    goal = anchor + clip(command - anchor, ±max_relative_target)

The anchor is the reading at the time that the command was sent, which is `delay` before it arrives. It holds until the
next command arrives, so the joint moves no further than `max_relative_target` per command.

A replay knows when each command is due. Otherwise one is sent every `command_period`, from the episode's start on.
Where the delay is longer than that, the reading is extrapolated back over the difference.
"""

from typing import Any, ClassVar, NamedTuple

from simtrue.sim.effects.base import NO_LIMIT, ON_THE_EDGE, Effect, Parameters, Quantity, Signals, Tensor, between


class Anchors(NamedTuple):
    command: Tensor
    """That of the step before."""
    anchor: Tensor
    next_anchor: Tensor
    is_open: Tensor
    """1 until `next_anchor` has a first value."""
    due: Tensor


class RelativeTarget(Effect):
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

    def initial_state(self, xp: Any, p: Parameters, signals: Signals, dt: float) -> Anchors:
        due = p["delay"] if signals.due is None else signals.due
        anchor = signals.reading + signals.reading_velocity * (due - p["command_period"] - p["delay"])
        return Anchors(signals.command, anchor, anchor, xp.zeros_like(anchor) + 1, due)

    def step(self, xp: Any, p: Parameters, state: Anchors, signals: Signals, dt: float) -> tuple[Anchors, Signals]:
        due = state.due if signals.due is None else signals.due
        until_sent = due - p["delay"]
        is_unsent = (until_sent > -ON_THE_EDGE * dt) | (state.is_open > 0)
        next_anchor = xp.where(is_unsent, signals.reading + signals.reading_velocity * until_sent, state.next_anchor)

        # In the step of an arrival, the command is the mean of two. Each part is clipped on its own.
        arrives = due < (1 - ON_THE_EDGE) * dt
        new_share = xp.where(arrives, 1 - due / dt, 0.0)
        old = xp.where(arrives, state.command, signals.command)
        new_part = signals.command - (1 - new_share) * old
        most = p["max_relative_target"]
        goal = (1 - new_share) * between(xp, old, state.anchor - most, state.anchor + most)
        goal = goal + between(xp, new_part, new_share * (next_anchor - most), new_share * (next_anchor + most))

        next_due = xp.clip(due - dt + xp.where(arrives, p["command_period"], 0.0), 0.0, None)
        anchor = xp.where(arrives, next_anchor, state.anchor)
        state = Anchors(signals.command, anchor, next_anchor, xp.where(arrives, 1.0, 0 * due), next_due)
        return state, signals._replace(command=goal)
