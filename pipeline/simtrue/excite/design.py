"""Commands that are as large as the limits allow, or as informative; and the refusal of any that is unsafe."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simtrue import manifest as manifests
from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.excite import shapes, table
from simtrue.excite.optimize import expected, optimized
from simtrue.excite.rehearsal import Motion, Rehearsal
from simtrue.excite.sizing import sized
from simtrue.job import Job

MAX_SECONDS, MAX_RATE = 600.0, 5000.0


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
    motion: Motion
    expected: dict[str, tuple[float, float, float]]
    """Each fitted parameter's value, the half-width of its 95% interval, and that relative to its size."""


def design(job: Job, request: Request) -> Design:
    _validate(job, request)
    recorded = table.read(request.playback) if request.playback else None
    seconds = float(np.ptp(recorded["time"])) + 4 if recorded else request.seconds
    if seconds > MAX_SECONDS:
        raise InputError(
            f"{request.playback} lasts {seconds:g} s, over the limit of {MAX_SECONDS:g}. Is its time in seconds?"
        )
    known = manifests.load(job.results) if (job.results / "manifest.json").exists() else None
    time, band = np.arange(round(seconds * request.rate) + 1) / request.rate, job.settings.excite.band
    rehearsal, random = (
        Rehearsal(job, time, known if known and known.accepted else None),
        np.random.default_rng(request.seed),
    )
    _refuse_if_unsafe(
        rehearsal, rehearsal.play(np.tile(rehearsal.hold, (len(time), 1))), "Merely holding the centre pose"
    )
    if recorded:
        commands = _played_back(rehearsal, recorded, str(request.playback))
    elif request.optimize:
        commands = optimized(rehearsal, band, random)
    else:
        shape = shapes.SHAPES[request.signal](time, len(rehearsal.hold), band, random) * shapes.soft(time)
        commands = rehearsal.hold + shape * (request.amplitude or sized(rehearsal, shape, None, 8)[0])
    motion = rehearsal.play(commands)
    _refuse_if_unsafe(rehearsal, motion, "This signal")
    return Design(rehearsal, commands, motion, expected(rehearsal, commands, motion))


def _validate(job: Job, request: Request) -> None:
    if request.signal not in shapes.SHAPES:
        raise InputError(f"There is no signal '{request.signal}'. {suggest(request.signal, shapes.SHAPES)}")
    if not 2 <= request.seconds <= MAX_SECONDS:
        raise InputError(f"--seconds must be from 2 to {MAX_SECONDS:g}.")
    if not (least := 4 * job.settings.excite.band[1]) <= request.rate <= MAX_RATE:
        raise InputError(f"--rate must be from {least:g}, which is four times the top of excite.band, to {MAX_RATE:g}.")
    if request.amplitude is not None and not 0 < request.amplitude < np.inf:
        raise InputError("--amplitude must be above 0.")
    if request.optimize and (request.signal != "multisine" or request.amplitude or request.playback):
        raise InputError("--optimize designs a multisine and its size. Leave out --signal, --amplitude and --playback.")


def _refuse_if_unsafe(rehearsal: Rehearsal, motion: Motion, what: str) -> None:
    names = {
        "position": rehearsal.limits.names,
        "velocity": rehearsal.limits.names,
        "force": rehearsal.setup.plant.actuators,
    }
    faults = [f"collide at {motion.collides:.2f} s"] if motion.collides is not None else []
    for kind, use in motion.use.items():
        if over := [names[kind][k] for k in np.flatnonzero(use >= 1 - 1e-9)]:
            faults.append(f"break the {kind} limit of {listed(over)}")
    if faults or motion.diverged:
        raise InputError(
            f"{what} would {'make the simulation diverge' if motion.diverged else ' and '.join(faults)}, "
            "so nothing was "
            "written. Use a smaller signal, or change the centre or the limits under 'excite' in params.yaml."
        )


def _played_back(rehearsal: Rehearsal, recorded: dict[str, Array], file: str) -> Array:
    """The recorded commands unchanged, with two seconds to reach them from the centre pose and two to return."""
    time, columns = rehearsal.time, []
    for channel in rehearsal.commands:
        if not (rows := np.isfinite(recorded.get(channel.name, np.nan) + recorded["time"])).any():
            raise InputError(f"{file} has no values for {channel.name}. {suggest(channel.name, recorded)}")
        columns.append(np.interp(time - 2, recorded["time"][rows] - recorded["time"][0], recorded[channel.name][rows]))
    blend = (1 - np.cos(np.pi * np.clip(np.minimum(time, time[-1] - time) / 2, 0, 1)))[:, None] / 2
    return np.asarray(rehearsal.hold + blend * (np.column_stack(columns) - rehearsal.hold))
