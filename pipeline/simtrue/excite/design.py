"""Commands that are as large as the limits allow, or as informative; and the refusal of any that is unsafe."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simtrue import manifest as manifests
from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.excite import shapes, table
from simtrue.excite.rehearsal import Motion, Rehearsal
from simtrue.job import Job

MAX_SECONDS, MAX_RATE = 600.0, 5000.0
AIM = 0.9
"""The share of each limit that a signal is sized to reach. The rest is room for the model's error."""
_GENERATIONS = 14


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
        commands = _optimized(
            rehearsal, shapes.tones(time, len(rehearsal.hold), band, random) * shapes.soft(time)[..., None], random
        )
    else:
        shape = shapes.SHAPES[request.signal](time, len(rehearsal.hold), band, random) * shapes.soft(time)
        commands = rehearsal.hold + shape * (request.amplitude or _sized(rehearsal, shape, None, 8)[0])
    motion = rehearsal.play(commands)
    _refuse_if_unsafe(rehearsal, motion, "This signal")
    return Design(rehearsal, commands, motion, _expected(rehearsal, commands, motion))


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


def _sized(rehearsal: Rehearsal, shape: Array, sizes: Array | None, rounds: int) -> tuple[Array, Motion]:
    """Each actuator's amplitude, at which the limits that it answers for are nearly reached and none is broken."""
    source, joints = rehearsal.setup.source, rehearsal.limits.joints
    driven = [joints.index(j) if (j := source.driven_joint(i)) in joints else None for i in range(shape.shape[1])]
    passive = [k for k in range(len(joints)) if k not in driven]
    sizes = np.full(shape.shape[1], 0.05) if sizes is None else sizes
    for attempt in range(rounds + 30):
        motion = rehearsal.play(rehearsal.hold + shape * sizes)
        by_joint = np.maximum(motion.use["position"], motion.use["velocity"])
        own = [by_joint.max() if k is None else by_joint[[k, *passive]].max() for k in driven]
        use = np.maximum(own, motion.use["force"])
        crashed = motion.diverged or motion.collides is not None
        if not crashed and use.max() < 0.95 and (attempt >= rounds or use.min() > AIM - 0.06):
            break
        if crashed:
            sizes, rounds = 0.7 * sizes, 0
        elif attempt < rounds:
            sizes = sizes * np.clip(np.where(motion.use["force"] >= 1 - 1e-9, 0.6, AIM / np.maximum(use, 1e-9)), 0.2, 4)
        else:  # a joint may be shaken by its neighbours, so all give way
            sizes = sizes * np.clip(AIM / use.max(), 0.3, 1) ** np.where(use >= 0.95, 1.0, 0.5)
    return sizes, motion


def _expected(rehearsal: Rehearsal, commands: Array, motion: Motion) -> dict[str, tuple[float, float, float]]:
    space = rehearsal.setup.space
    if not len(space):
        return {}
    slopes, values = space.slopes(space.start), space.at(space.start)
    widths = 1.96 * np.sqrt(np.sum(slopes @ rehearsal.covariance(commands, motion) * slopes, axis=1))
    return {
        name: (
            values[name],
            float(width),
            float(width / (values[name] if p.about.limits[0] >= 0 < values[name] else p.about.typical)),
        )
        for (name, p), width in zip(space.parameters.items(), widths, strict=True)
        if p.entry.fitted and width
    }


def _optimized(rehearsal: Rehearsal, waves: Array, random: np.random.Generator) -> Array:
    """CMA-ES over the spectrum that all actuators share, and each one's tilt of it.

    It lowers a soft maximum of the relative intervals, so that one hopeless parameter does not hide the rest.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it asks for matplotlib
        import cma

    if not len(rehearsal.setup.space):
        raise InputError("params.yaml fits no parameter, so there is nothing to optimize for. Add one.")
    count, tilt = waves.shape[1], np.linspace(-1, 1, shapes.TONES)
    best: tuple[float, Array, Array | None] = (np.inf, np.tile(rehearsal.hold, (len(waves), 1)), None)
    options = {"popsize": 8, "randn": lambda *shape: random.standard_normal(shape), "seed": np.nan, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.zeros(shapes.TONES + count), 0.8, options)
    for generation in range(_GENERATIONS):
        asked, costs = search.ask(), []
        for x in asked:
            shape = shapes.mixed(waves, np.exp(x[: shapes.TONES] + np.outer(x[shapes.TONES :], tilt)))
            sizes, motion = _sized(rehearsal, shape, best[2], 2 if best[2] is not None else 8)
            commands = rehearsal.hold + shape * sizes
            relative = np.array([entry[2] for entry in _expected(rehearsal, commands, motion).values()])
            costs.append(float(np.log(np.sum(np.minimum(relative, 1) ** 4)) / 4 + np.mean(np.log(relative)) / 10))
            best = min(best, (costs[-1], commands, sizes), key=lambda candidate: candidate[0])
        search.tell(asked, costs)
        progress.say(f"optimizing: generation {generation + 1} of {_GENERATIONS}")
    return best[1]


def _played_back(rehearsal: Rehearsal, recorded: dict[str, Array], file: str) -> Array:
    """The recorded commands unchanged, with two seconds to reach them from the centre pose and two to return."""
    time, columns = rehearsal.time, []
    for channel in rehearsal.commands:
        if not (rows := np.isfinite(recorded.get(channel.name, np.nan) + recorded["time"])).any():
            raise InputError(f"{file} has no values for {channel.name}. {suggest(channel.name, recorded)}")
        columns.append(np.interp(time - 2, recorded["time"][rows] - recorded["time"][0], recorded[channel.name][rows]))
    blend = (1 - np.cos(np.pi * np.clip(np.minimum(time, time[-1] - time) / 2, 0, 1)))[:, None] / 2
    return np.asarray(rehearsal.hold + blend * (np.column_stack(columns) - rehearsal.hold))
