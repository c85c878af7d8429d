"""Many robots on one plant: settling them, playing commands on them, and measuring their use of the limits."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.excite.contacts import Contacts
from simtrue.excite.limits import Limits, use_of_range
from simtrue.logs.data import Segment
from simtrue.sim.logged_commands import LoggedCommands
from simtrue.sim.plant import Plant
from simtrue.sim.replay import Replay
from simtrue.sim.rollout import rollout
from simtrue.sim.simulator import Controller

_SETTLE_SECONDS = 1.0
"""How long the robots hold the centre pose before the signal begins."""
_MAX_RECORDED = 2**25
"""Numbers that one batch may record. More robots than that allows are simulated in turns, to bound the memory."""


@dataclass(frozen=True)
class Motion:
    time: Array
    state: Array
    """The central robot's at each physics step."""
    use: dict[str, Array]
    """The greatest share of each limit that any robot reached.

    `position` and `velocity` are per joint, `force` per actuator, and `contact` per pair of bodies.
    """
    contact_forces: Array
    """The greatest, per pair of bodies."""
    collides: Array
    """Per pair of bodies: whether it had a force, though it does not rest in contact."""
    diverged: bool


def worst_of(motions: Sequence[Motion]) -> Motion:
    """With the state of the first."""
    first = motions[0]
    return Motion(
        time=first.time,
        state=first.state,
        use={kind: np.max([motion.use[kind] for motion in motions], axis=0) for kind in first.use},
        contact_forces=np.max([motion.contact_forces for motion in motions], axis=0),
        collides=np.any([motion.collides for motion in motions], axis=0),
        diverged=any(motion.diverged for motion in motions),
    )


class Ensemble:
    def __init__(
        self, plant: Plant, robots: Values, limits: Limits, contacts: Contacts, controller: Controller | None
    ) -> None:
        """`robots` has an entry per robot in each array, the central one first. Call `settle` before `play`."""
        self.plant = plant
        self._robots = robots
        self._limits = limits
        self._contacts = contacts
        self._controller = controller
        self._size = max(map(len, robots.values()), default=1)
        self.starts = np.zeros((self._size, plant.state_size))
        self._forces_at_rest = np.zeros((self._size, len(contacts.names)))
        self.rests = np.zeros(len(contacts.names), bool)
        """Per pair of bodies: whether it is in contact at the centre pose."""
        self._diverged_at_rest = False
        self._hold = 0.0

    def settle(self, centre: Array, holding: Segment) -> None:
        """From the state `centre`, under the holding commands.

        A robot with a free or ball joint comes to rest on something, so all that the central one touches meanwhile
        counts as resting. With a fixed base, only what touches from the first does.
        """
        is_floating = len(self._limits.joints) < self.plant.model.njnt
        steps = round(_SETTLE_SECONDS / self.plant.dt)
        self.starts[:, : len(centre)] = centre
        for batch in self._batches(steps):
            fields, diverged = self._simulate(holding, batch, steps)
            self.starts[batch] = self._states(fields)[:, -1]
            self._forces_at_rest[batch] = fields["contact"][:, -1]
            self._diverged_at_rest |= diverged
            self.rests |= fields["contact"][:, 0].any(axis=0)
            if is_floating and batch.start == 0:
                self.rests |= fields["contact"][0].any(axis=0)

    def first(self, count: int, hold: float = 0.0) -> Ensemble:
        """With only that many of the robots. `hold` is that of a rollout, and makes it quick but not exact."""
        fewer = copy.copy(self)
        fewer._hold = hold
        fewer._size = min(count, self._size)
        return fewer

    def without_contacts(self) -> Ensemble:
        free = copy.copy(self)
        free.plant = self.plant.without_contacts()
        return free

    def play(self, commands: Segment, seconds: float) -> Motion:
        """The last commands are held until `seconds`."""
        steps = int(seconds / self.plant.dt) + 2
        return worst_of([self._play(commands, batch, steps) for batch in self._batches(steps)])

    def _play(self, commands: Segment, batch: slice, steps: int) -> Motion:
        model = self.plant.model
        limits = self._limits
        fields, diverged = self._simulate(commands, batch, steps)
        positions = fields["qpos"][..., model.jnt_qposadr[limits.joints]]
        velocities = fields["qvel"][..., model.jnt_dofadr[limits.joints]]
        peaks = np.maximum(fields["contact"].max(axis=1), self._forces_at_rest[batch])
        use = {
            "position": use_of_range(positions, limits.low, limits.high),
            "velocity": np.abs(velocities).max(axis=1) / limits.velocity,
            "force": use_of_range(fields["actuator_force"] / self._weakness(batch), *limits.force.T),
            "contact": np.where(self.rests, self._contacts.use(peaks, self._forces_at_rest[batch]), 0.0),
        }
        return Motion(
            time=np.arange(steps) * self.plant.dt,
            state=self._states(fields)[0].copy(),
            use={kind: shares.max(axis=0) for kind, shares in use.items()},
            contact_forces=peaks.max(axis=0),
            collides=peaks.any(axis=0) & ~self.rests,
            diverged=diverged or self._diverged_at_rest,
        )

    def _weakness(self, batch: slice) -> Array:
        """(robot, 1, actuator). A motor whose `strength` is under 1 saturates at that share of its limit."""
        strengths = np.ones((len(self.starts), 1, len(self.plant.actuators)))
        for i in range(len(self.plant.actuators)):
            strengths[:, 0, i] = self.plant.actuator_value(self._robots, i, "strength", 1.0)
        return np.minimum(strengths[batch], 1)

    def _batches(self, steps: int) -> list[slice]:
        per_robot = steps * (self.plant.state_size + self.plant.model.nu + self.plant.model.nsensordata)
        room = max(1, _MAX_RECORDED // per_robot)
        return [slice(first, min(first + room, self._size)) for first in range(0, self._size, room)]

    def _simulate(self, commands: Segment, batch: slice, steps: int) -> tuple[dict[str, Array], bool]:
        """The state, `actuator_force` and the `contact` forces, as (robot, step, entry); and whether any diverged."""
        plant = self.plant
        starts = self.starts[batch]
        values = {name: column[batch] for name, column in self._robots.items()}
        replay = Replay(plant, LoggedCommands([commands], [0.0]), values, len(starts), plant.dt, steps)
        recorded = [*plant.state_fields, "actuator_force"]
        if plant.contact_pairs and self._contacts.names:
            recorded.append("sensordata")
        trajectory = rollout(replay, starts, recorded, self._controller, hold=self._hold)

        fields = dict(trajectory.fields)
        if "sensordata" in fields:
            fields["contact"] = self._contacts.forces(fields.pop("sensordata"))
        else:
            fields["contact"] = np.zeros((len(starts), 1, len(self._contacts.names)))
        return fields, bool(trajectory.failed.any())

    def _states(self, fields: dict[str, Array]) -> Array:
        return np.concatenate([fields[name] for name in self.plant.state_fields], axis=2)
