"""Which fault of timing breaks a policy: jitter, dropped frames, or long action chunks.

Each of them also makes the actions older on average, which alone may do the harm. So each is held against a steady
delay of the same mean m. With T the time between two inferences:

    jitter   a delay drawn evenly from 0 to 2 m
    drops    an inference is lost with the chance p = m / (m + T), and the last plan goes on
    chunks   each plan is followed for 2 m longer
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from simtrue.trainers.evaluate.episodes import Timing
from simtrue.trainers.evaluate.scores import Score, score
from simtrue.trainers.evaluate.trials import Condition, breaks_the_policy

MEAN_LATENCIES = (0.5, 1.0, 2.0)
"""Added, in periods of the policy. Each makes a chunk of a whole number of actions."""
_DIGITS = 9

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


def steady_delays(on_time: Condition, delays: Iterable[float]) -> dict[float, Condition]:
    """By the seconds that are added. Delays that differ by rounding alone are one."""
    conditions: dict[float, Condition] = {}
    milder = None
    for delay in sorted({round(delay, _DIGITS) for delay in delays}):
        milder = conditions[delay] = Condition(on_time.samples, extra_delay=delay, control=on_time, milder=milder)
    return conditions


def latencies_of(period: float) -> list[float]:
    return [round(share * period, _DIGITS) for share in MEAN_LATENCIES]


def faults_of(period: float, chunk: int, steady: Mapping[float, Condition]) -> dict[Fault, dict[str, Condition]]:
    """Each fault's levels, by their labels. `steady` has the delays of `latencies_of`."""
    latencies = latencies_of(period)
    drops = [m / (m + chunk * period) for m in latencies]
    longer = [round(2 * share) for share in MEAN_LATENCIES]
    timings: dict[Fault, dict[str, Timing]] = {
        "jitter": {f"0 to {2000 * m:g} ms": Timing(jitter=2 * m) for m in latencies},
        "dropped frames": {f"{p:.0%} lost": Timing(dropped=p) for p in drops},
        "action chunks": {f"{chunk + more} steps": Timing(longer_chunks=more) for more in longer},
    }
    faults: dict[Fault, dict[str, Condition]] = {"steady delay": {f"{1000 * m:g} ms": steady[m] for m in latencies}}
    for fault, levels in timings.items():
        faults[fault] = {}
        milder = None
        for m, (label, timing) in zip(latencies, levels.items(), strict=True):
            milder = faults[fault][label] = Condition(
                steady[m].samples, timing=timing, control=steady[m], milder=milder
            )
    return faults


def curve_of(fault: Fault, period: float, levels: Mapping[str, Condition]) -> Curve:
    """Of conditions that have been run."""
    labelled = zip(latencies_of(period), levels.items(), strict=True)
    broken = (label for label, condition in levels.items() if breaks_the_policy(condition))
    return Curve(fault, [Level(m, label, score(own.episodes)) for m, (label, own) in labelled], next(broken, None))


def in_words(found: list[Curve]) -> str:
    steady, *faults = found
    delay = f"A steady delay breaks it from {steady.breaks_at} more"
    if not steady.breaks_at:
        delay = f"A steady delay of {steady.levels[-1].label} more does not clearly lower its scores"
    broken = [f"{curve.fault} ({curve.breaks_at})" for curve in faults if curve.breaks_at]
    if broken:
        return f"{delay}. At the same mean latency, it is broken by {', and by '.join(broken)}."
    return f"{delay}. At the same mean latency, jitter, dropped frames and longer action chunks are not clearly worse."
