"""The effects' state at the start of a window of a log. Both kinds of rollout use this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from simtrue.sim.drives import Drives, DriveState, Inputs
from simtrue.sim.effects.base import Tensor


class Sent(NamedTuple):
    """One step of `Controls`."""

    ctrl: Tensor
    command: Tensor
    gain: Tensor
    torque_on: Tensor
    due: Tensor


def at_the_command(drives: Drives, oldest: Inputs) -> DriveState:
    """From which the past commands are followed: the goal rests at the oldest of them."""
    goal = drives.law.goal_per_command * oldest.command
    return drives.initial_state(oldest._replace(position=goal, velocity=0 * goal))


def after(drives: Drives, past: DriveState | None, present: Inputs) -> DriveState:
    """The state at the `present`. The past gives only what follows from the commands."""
    state = drives.initial_state(present)
    if past is None:
        return state
    both = zip(drives.wiring.before_motor, past.goal_effects, state.goal_effects, strict=True)
    goal_effects = tuple(followed if link.effect.memory else fresh for link, followed, fresh in both)
    return past._replace(goal_effects=goal_effects, torque_effects=state.torque_effects)


def with_hidden(
    drives: Drives, places: Sequence[tuple[int, int, int]], state: DriveState, hidden: Tensor, read: Inputs
) -> tuple[DriveState, Tensor, Tensor]:
    """The state with `hidden` at the `places` of `Wiring.hidden`; and the links' motion at which that is `read`."""
    effects = list(state.torque_effects)
    for place, (k, entry, column) in enumerate(places):
        changed = effects[k][entry].copy()
        changed[:, column] = hidden[:, place]
        effects[k] = (*effects[k][:entry], changed, *effects[k][entry + 1 :])
    state, position, velocity = drives.read(state._replace(torque_effects=tuple(effects)), read.position, read.velocity)
    return state, read.position - (position - read.position), read.velocity - (velocity - read.velocity)
