"""Which fault of timing breaks a policy: jitter, dropped frames, or long action chunks.

Each of them also makes the actions older on average, which alone may do the harm. So each is held against a steady
delay of the same mean m. With T the time between two inferences:

    jitter   a delay drawn evenly from 0 to 2 m
    drops    an inference is lost with the chance p = m / (m + T), and the last plan goes on
    chunks   each plan is followed for 2 m longer
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from simtrue import progress
from simtrue.trainers.evaluate.episodes import Episodes, Timing
from simtrue.trainers.evaluate.scores import Score, is_clearly_worse, score
from simtrue.trainers.evaluate.trials import Trials
from simtrue.trainers.regions import Samples

MEAN_LATENCIES = (0.5, 1.0, 2.0)
"""Added, in periods of the policy. Each makes a chunk of a whole number of actions."""

Fault = Literal["steady delay", "jitter", "dropped frames", "action chunks"]


@dataclass(frozen=True)
class Level:
    latency: float
    """The mean that is added, s."""
    label: str
    score: Score


@dataclass(frozen=True)
class Curve:
    fault: Fault
    levels: list[Level]
    breaks_at: str | None
    """The label of the first level that is clearly worse than its steady delay; for that itself, than no delay."""


def curves(trials: Trials, samples: Samples, on_time: Episodes) -> list[Curve]:
    period, chunk = trials.simulator.period, trials.task.chunk
    latencies = [share * period for share in MEAN_LATENCIES]
    progress.say("evaluating: steady delay")
    steady = [trials.run(samples, extra_delay=latency) for latency in latencies]
    found = [
        _curve("steady delay", latencies, [f"{1000 * m:g} ms" for m in latencies], steady, [on_time] * len(steady))
    ]

    drops = [m / (m + chunk * period) for m in latencies]
    longer = [round(2 * share) for share in MEAN_LATENCIES]
    faults: dict[Fault, dict[str, Timing]] = {
        "jitter": {f"0 to {2000 * m:g} ms": Timing(jitter=2 * m) for m in latencies},
        "dropped frames": {f"{p:.0%} lost": Timing(dropped=p) for p in drops},
        "action chunks": {f"{chunk + more} steps": Timing(longer_chunks=more) for more in longer},
    }
    for fault, timings in faults.items():
        progress.say(f"evaluating: {fault}")
        episodes = [trials.run(samples, timing=timing) for timing in timings.values()]
        found.append(_curve(fault, latencies, list(timings), episodes, steady))
    return found


def _curve(
    fault: Fault, latencies: list[float], labels: list[str], episodes: list[Episodes], controls: list[Episodes]
) -> Curve:
    levels = [Level(m, label, score(own)) for m, label, own in zip(latencies, labels, episodes, strict=True)]
    tests = 4 * len(MEAN_LATENCIES)
    broken = (
        label
        for label, own, control in zip(labels, episodes, controls, strict=True)
        if is_clearly_worse(own, control, tests)
    )
    return Curve(fault, levels, next(broken, None))


def in_words(found: list[Curve]) -> str:
    steady, *faults = found
    delay = f"A steady delay breaks it from {steady.breaks_at} more"
    if not steady.breaks_at:
        delay = f"A steady delay of {steady.levels[-1].label} more does not clearly lower its scores"
    broken = [f"{curve.fault} ({curve.breaks_at})" for curve in faults if curve.breaks_at]
    if broken:
        return f"{delay}. At the same mean latency, it is broken by {', and by '.join(broken)}."
    return f"{delay}. At the same mean latency, jitter, dropped frames and longer action chunks are not clearly worse."
