"""Commands that are as large as the limits allow, or as informative; and the refusal of any that is unsafe."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simtrue import mujoco_warnings
from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.excite import shapes, table
from simtrue.excite.ensemble import Motion
from simtrue.excite.optimize import ExpectedInterval, expected_intervals, optimized_signal
from simtrue.excite.rehearsal import AT_LIMIT, Rehearsal
from simtrue.excite.sizing import size_for_all
from simtrue.job import Job
from simtrue.manifest import Manifest

MIN_SECONDS = 2.0
"""A signal needs room for its soft start and stop, and for some motion between them."""
MAX_SECONDS = 600.0
MAX_RATE = 5000.0
"""In Hz. With `MAX_SECONDS`, it bounds the size of a signal, all of which is simulated and kept in memory."""
_SAMPLES_PER_CYCLE = 4
"""The fewest commands in a cycle of the band's top frequency: twice what the Nyquist limit asks."""
_BLEND_SECONDS = 2.0
"""The time to move between the centre pose and either end of recorded commands, which may lie far from it."""
_STILL = 0.02
"""Of the room between a joint's position limits. By default that is 0.02 rad, which `simtrue check` notes too."""
_SIZING_ROUNDS = 8
"""A plain signal's amplitudes start from a small guess, and each round may at most quadruple them."""


@dataclass(frozen=True)
class Request:
    signal: str = "multisine"
    seconds: float = 20.0
    rate: float = 200.0
    amplitude: float | None = None
    """In the command's unit. By default as large as the limits allow."""
    playback: Path | None = None
    optimize: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Design:
    rehearsal: Rehearsal
    commands: Array
    """(time, actuator)."""
    motion: Motion
    expected: dict[str, ExpectedInterval]
    """By fitted parameter."""

    def hardly_moved(self) -> list[str]:
        """The joints that the central robot moves too little to learn from."""
        limits = self.rehearsal.limits
        positions = self.motion.state[:, self.rehearsal.experiment.plant.model.jnt_qposadr[limits.joints]]
        is_still = np.ptp(positions, axis=0) < _STILL * (limits.high - limits.low)
        return [limits.names[k] for k in np.flatnonzero(is_still)]


@mujoco_warnings.silenced()
def design(job: Job, request: Request, fit: Manifest | None = None) -> Design:
    """The signal that was asked for. One that is unsafe on any of the rehearsal's robots raises `InputError`.

    `fit` must be accepted, and up to date with the job.
    """
    _validate(job, request)
    recorded = table.read(request.playback) if request.playback else None
    seconds = _playback_seconds(recorded, str(request.playback)) if recorded else request.seconds
    time = np.arange(round(seconds * request.rate) + 1) / request.rate
    rehearsal = Rehearsal(job, time, fit)

    standing_still = np.tile(rehearsal.hold, (len(time), 1))
    _refuse_if_unsafe(rehearsal, standing_still, rehearsal.in_free_space().play(standing_still))

    if recorded:
        commands = _playback_commands(rehearsal, recorded, str(request.playback))
        motion = rehearsal.play(commands)
    else:
        commands, motion = _generated(rehearsal, request, job.settings.excite.band)
    _refuse_if_unsafe(rehearsal, commands, motion)
    return Design(rehearsal, commands, motion, expected_intervals(rehearsal, commands, motion))


def _validate(job: Job, request: Request) -> None:
    if request.signal not in shapes.SHAPES:
        raise InputError(f"There is no signal '{request.signal}'. {suggest(request.signal, shapes.SHAPES)}")
    if not MIN_SECONDS <= request.seconds <= MAX_SECONDS:
        raise InputError(f"--seconds must be from {MIN_SECONDS:g} to {MAX_SECONDS:g}.")
    min_rate = _SAMPLES_PER_CYCLE * job.settings.excite.band[1]
    if not min_rate <= request.rate <= MAX_RATE:
        raise InputError(
            f"--rate must be from {min_rate:g}, which is four times the top of excite.band, to {MAX_RATE:g}."
        )
    if request.amplitude is not None and not 0 < request.amplitude < np.inf:
        raise InputError("--amplitude must be above 0.")
    if request.optimize and (request.signal != "multisine" or request.amplitude or request.playback):
        raise InputError("--optimize designs a multisine and its size. Leave out --signal, --amplitude and --playback.")


def _generated(rehearsal: Rehearsal, request: Request, band: shapes.Band) -> tuple[Array, Motion]:
    """The commands, and the motion under them."""
    random = np.random.default_rng(request.seed)
    if request.optimize:
        sized = optimized_signal(rehearsal, band, random)
        return sized.commands, sized.motion
    waveform = shapes.SHAPES[request.signal](rehearsal.time, len(rehearsal.hold), band, random)
    shape = waveform * shapes.soft_envelope(rehearsal.time)
    if request.amplitude:
        commands = rehearsal.hold + shape * request.amplitude
        return commands, rehearsal.play(commands)
    sized = size_for_all(rehearsal, shape, _SIZING_ROUNDS)
    return sized.commands, sized.motion


def _playback_seconds(recorded: dict[str, Array], file: str) -> float:
    seconds = float(np.ptp(recorded["time"])) + 2 * _BLEND_SECONDS
    if seconds > MAX_SECONDS:
        raise InputError(f"{file} lasts {seconds:g} s, over the limit of {MAX_SECONDS:g}. Is its time in seconds?")
    return seconds


def _playback_commands(rehearsal: Rehearsal, recorded: dict[str, Array], file: str) -> Array:
    """The recorded commands unchanged, with a blend from the centre pose before them and back to it after."""
    stamps = recorded["time"]
    columns = []
    for channel in rehearsal.commands:
        values = recorded.get(channel.name, np.full(len(stamps), np.nan))
        present = np.isfinite(values) & np.isfinite(stamps)
        if not present.any():
            raise InputError(f"{file} has no values for {channel.name}. {suggest(channel.name, recorded)}")
        columns.append(np.interp(rehearsal.time - _BLEND_SECONDS, stamps[present] - stamps[0], values[present]))
    blend = shapes.raised_cosine(rehearsal.time, _BLEND_SECONDS)
    return np.asarray(rehearsal.hold + blend * (np.column_stack(columns) - rehearsal.hold))


def _refuse_if_unsafe(rehearsal: Rehearsal, commands: Array, motion: Motion) -> None:
    hazards = _hazards(rehearsal, motion)
    if not hazards:
        return
    if (commands == rehearsal.hold).all():
        subject = "Merely holding the centre pose"
        cures = ["Change the centre or the limits under 'excite' in params.yaml."]
    else:
        subject = "This signal"
        cures = ["Use a smaller signal, or change the centre or the limits under 'excite' in params.yaml."]

    if _hazards(rehearsal, rehearsal.central().play(commands)):
        robot = "the model"
    elif rehearsal.manifest:
        robot = "some robots inside the fit's ranges"
    else:
        robot = "some robots that differ from the model, as yours may"
        cures.append("Under 'parameters', give the values that you know as 'measured' or 'fixed'.")
        source = rehearsal.experiment.source
        if any(source.servo_joint(i) is None for i in np.flatnonzero(rehearsal.hold).tolist()):
            cures.append("A constant torque cannot hold a load that is not known exactly. Use a PD loop, and rig.pd.")
    if _hard_contacts(motion).any():
        cures.append(
            "Contacts count whatever rig.contacts says. If the real bodies cannot touch there, "
            "correct the model's shapes, <exclude> the pair, or give a body under rig.fix its true pos."
        )
    raise InputError(f"{subject} would {' and '.join(hazards)} on {robot}, so nothing was written. {' '.join(cures)}")


def _hazards(rehearsal: Rehearsal, motion: Motion) -> list[str]:
    """All that is wrong with a motion, as phrases that follow "would"."""
    if motion.diverged:
        return ["make the simulation diverge"]
    hazards = []
    if (is_hard := _hard_contacts(motion)).any():
        hazards.append(f"collide ({described_contacts(rehearsal, motion, np.flatnonzero(is_hard))})")
    joints = rehearsal.limits.names
    for kind, names in {"position": joints, "velocity": joints, "force": rehearsal.experiment.plant.actuators}.items():
        is_within = motion.use[kind] < AT_LIMIT
        if over_limit := [names[k] for k in np.flatnonzero(~is_within)]:
            hazards.append(f"break the {kind} limit of {listed(over_limit)}")
    return hazards


def _hard_contacts(motion: Motion) -> Array:
    """Per pair of bodies: whether it makes a new contact, or presses too hard on one that it rests on."""
    return np.asarray(motion.collides | (motion.use["contact"] >= AT_LIMIT))


def described_contacts(rehearsal: Rehearsal, motion: Motion, pairs: Array) -> str:
    """These pairs of bodies, each with its greatest force."""
    return listed(f"{rehearsal.contacts.names[k]} with up to {motion.contact_forces[k]:.1f} N" for k in pairs)
