"""One joint's optional effects as kernels. `Drives` runs under the recording namespace, on a wiring of that joint."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from simtrue.sim import drive_starts
from simtrue.sim.compiled.scalars import Number
from simtrue.sim.compiled.tensors import XP, as_tensors, tensor
from simtrue.sim.drive_starts import Sent
from simtrue.sim.drives import PASSIVE, Drives, DriveState, Inputs, Wiring
from simtrue.sim.effects.base import Effect
from simtrue.sim.effects.chain import Link, Setting
from simtrue.sim.effects.torque_switch import TorqueSwitch


@dataclass(frozen=True)
class Drive:
    """All that one joint's kernels depend on."""

    effects: tuple[Effect, ...] = field(compare=False)
    kinds: tuple[type, ...]
    settings: tuple[tuple[int | None, str], ...]
    """Which effect each belongs to, or None for the motor; and its property."""
    has_lag: bool
    in_loop: bool

    @property
    def hidden(self) -> list[tuple[int, int, int]]:
        return self.wiring.hidden

    @property
    def reads(self) -> dict[str, bool]:
        """For each field of `Sent`."""
        timing = any(effect.needs_timing for effect in self.effects)
        of_loop = dict.fromkeys(("command", "gain"), self.in_loop)
        return {"ctrl": True, **of_loop, "torque_on": TorqueSwitch in self.kinds, "due": timing}

    @property
    def wiring(self) -> Wiring:
        """Each setting is named by its place."""

        def of(owner: int | None) -> dict[str, list[Setting]]:
            return {prop: [str(place)] for place, (k, prop) in enumerate(self.settings) if k == owner}

        motor = of(None)
        motor["is_opaque"] = [0.0]
        if not self.has_lag:
            motor["lag"] = [0.0]
        return Wiring([0], [0], motor, [Link(effect, of(k), [True]) for k, effect in enumerate(self.effects)], {})


class Constants(NamedTuple):
    settings: list[Number]
    passive: list[Number]
    """The model's fields, as `PASSIVE` orders them."""
    dt: Number


class Acting(NamedTuple):
    applied: Number
    passive: list[Number]
    force_change: Number
    """Of the actuator's force."""
    position: Number
    velocity: Number
    """These two are what the encoder reads."""
    hidden: list[Number]


def drive_of(wiring: Wiring, column: int, in_loop: bool) -> tuple[Drive, list[Setting]]:
    """And its settings."""
    links = [link for link in wiring.links if link.acts_on[column]]
    tables: list[tuple[int | None, dict[str, list[Setting]]]] = [(None, wiring.motors)]
    tables += [(k, link.settings) for k, link in enumerate(links)]
    settings = {(owner, prop): row[column] for owner, table in tables for prop, row in table.items()}
    effects = tuple(link.effect for link in links)
    drive = Drive(effects, tuple(map(type, effects)), tuple(settings), bool(wiring.motors["lag"][column]), in_loop)
    return drive, list(settings.values())


def before_the_past(constants: Constants, oldest: Sent, drive: Drive) -> DriveState:
    return drive_starts.at_the_command(_drives(constants, drive), _inputs(oldest, 0.0, 0.0, drive))


def followed(
    constants: Constants, state: DriveState, sent: Sent, position: Number, velocity: Number, drive: Drive
) -> DriveState:
    return _drives(constants, drive).follow(as_tensors(state), _inputs(sent, position, velocity, drive))


def started(
    constants: Constants,
    past: DriveState | None,
    sent: Sent,
    position: Number,
    velocity: Number,
    hidden: list[Number],
    drive: Drive,
) -> tuple[DriveState, Number, Number]:
    """The state, and the link's position and velocity, from what the encoder reads."""
    drives = _drives(constants, drive)
    inputs = _inputs(sent, position, velocity, drive)
    state = drive_starts.after(drives, as_tensors(past), inputs)
    if not hidden:
        return state, position, velocity
    state, positions, velocities = drive_starts.with_hidden(drives, drive.hidden, state, tensor([hidden]), inputs)
    return state, positions.item(), velocities.item()


def stepped(
    constants: Constants, state: DriveState, sent: Sent, position: Number, velocity: Number, noise: Number, drive: Drive
) -> tuple[DriveState, Acting]:
    drives = _drives(constants, drive)
    inputs = _inputs(sent, position, velocity, drive)._replace(noise=tensor([[noise]]))
    sensed, *readings = drives.read(as_tensors(state), inputs.position, inputs.velocity)
    following, outputs = drives.step(as_tensors(state), inputs)
    gear = constants.settings[drive.settings.index((None, "gear"))]
    return following, Acting(
        outputs.applied.item(),
        [getattr(outputs, prop).item() for prop in PASSIVE],
        (outputs.torque - outputs.plain_torque).item() / gear,
        readings[0].item(),
        readings[1].item(),
        [sensed.torque_effects[k][entry].item() for k, entry, _ in drive.hidden],
    )


def _drives(constants: Constants, drive: Drive) -> Drives:
    values = {str(place): tensor([setting]) for place, setting in enumerate(constants.settings)}
    drives = Drives(XP, drive.wiring, values, constants.dt)
    drives.passive = {prop: tensor([[number]]) for prop, number in zip(PASSIVE, constants.passive, strict=True)}
    return drives


def _inputs(sent: Sent, position: Number, velocity: Number, drive: Drive) -> Inputs:
    command = sent.command if drive.in_loop else sent.ctrl
    feedforward = sent.ctrl - sent.gain * sent.command if drive.in_loop else 0.0
    inputs = Inputs(tensor([[command]]), tensor([[position]]), tensor([[velocity]]), 0.0, tensor([[feedforward]]))
    optional = (name for name in ("torque_on", "due") if drive.reads[name])
    return inputs._replace(**{name: tensor([[getattr(sent, name)]]) for name in optional})
