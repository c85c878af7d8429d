"""Commands that are as large as the limits allow, or as informative; and the refusal of any that is unsafe."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simtrue import manifest as manifests
from simtrue import mujoco_warnings
from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.excite import shapes, table
from simtrue.excite.optimize import ExpectedInterval, expected_intervals, optimized_commands
from simtrue.excite.rehearsal import AT_LIMIT, Motion, Rehearsal
from simtrue.excite.sizing import find_amplitudes
from simtrue.job import Job

MIN_SECONDS = 2.0
"""A signal needs room for its soft start and stop, and for some motion between them."""
MAX_SECONDS = 600.0
MAX_RATE = 5000.0
"""In Hz. With `MAX_SECONDS`, it bounds the size of a signal, all of which is simulated and kept in memory."""
_SAMPLES_PER_CYCLE = 4
"""The fewest commands in a cycle of the band's top frequency: twice what the Nyquist limit asks."""
_BLEND_SECONDS = 2.0
"""The time to move between the centre pose and either end of recorded commands, which may lie far from it."""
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


@mujoco_warnings.silenced()
def design(job: Job, request: Request) -> Design:
    """The signal that was asked for. One that is unsafe on the model raises `InputError`."""
    _validate(job, request)
    recorded = table.read(request.playback) if request.playback else None
    seconds = _playback_seconds(recorded, str(request.playback)) if recorded else request.seconds
    time = np.arange(round(seconds * request.rate) + 1) / request.rate
    rehearsal = Rehearsal(job, time, _accepted_manifest(job))

    standing_still = np.tile(rehearsal.hold, (len(time), 1))
    _refuse_if_unsafe(rehearsal, rehearsal.play(standing_still), "Merely holding the centre pose")

    if recorded:
        commands = _playback_commands(rehearsal, recorded, str(request.playback))
    else:
        commands = _generated_commands(rehearsal, request, job.settings.excite.band)
    motion = rehearsal.play(commands)
    _refuse_if_unsafe(rehearsal, motion, "This signal")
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


def _accepted_manifest(job: Job) -> manifests.Manifest | None:
    if not (job.results / "manifest.json").exists():
        return None
    manifest = manifests.load(job.results)
    return manifest if manifest.accepted else None


def _generated_commands(rehearsal: Rehearsal, request: Request, band: shapes.Band) -> Array:
    random = np.random.default_rng(request.seed)
    if request.optimize:
        return optimized_commands(rehearsal, band, random)
    waveform = shapes.SHAPES[request.signal](rehearsal.time, len(rehearsal.hold), band, random)
    shape = waveform * shapes.soft_envelope(rehearsal.time)
    if request.amplitude:
        return rehearsal.hold + shape * request.amplitude
    amplitudes, _ = find_amplitudes(rehearsal, shape, _SIZING_ROUNDS)
    return rehearsal.hold + shape * amplitudes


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


def _refuse_if_unsafe(rehearsal: Rehearsal, motion: Motion, subject: str) -> None:
    if hazards := _hazards(rehearsal, motion):
        raise InputError(
            f"{subject} would {' and '.join(hazards)}, so nothing was written. "
            "Use a smaller signal, or change the centre or the limits under 'excite' in params.yaml."
        )


def _hazards(rehearsal: Rehearsal, motion: Motion) -> list[str]:
    """All that is wrong with a motion, as phrases that follow "would"."""
    if motion.diverged:
        return ["make the simulation diverge"]
    hazards = []
    if motion.collision_time is not None:
        hazards.append(f"collide at {motion.collision_time:.2f} s")
    for kind, use in motion.use.items():
        names = rehearsal.experiment.plant.actuators if kind == "force" else rehearsal.limits.names
        if over_limit := [names[k] for k in np.flatnonzero(use >= AT_LIMIT)]:
            hazards.append(f"break the {kind} limit of {listed(over_limit)}")
    return hazards
