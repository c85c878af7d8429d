"""Bias and intervals on simulated machines under feedback, which are not MuJoCo and are pushed by unlogged forces.

    python benchmarks/feedback.py [--machines arm balancer quadrotor] [--first 0] [--seeds 20] [--workers N]
                                  [--estimators default shooting sysid] [--forces KIND...] [--whole] [--each]

The kind of force goes round with the seed. The inertias are the armatures, or the quadrotor's ixx and iyy.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import simtrue
from experiment import Result, markdown, ours

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import feedback_plants
from feedback_plants import FORCES, KINDS, MACHINES

ESTIMATORS = {"default": "simtrue", "shooting": "simtrue, multiple shooting", "sysid": "`mujoco.sysid`"}
SETTINGS = {"shooting": {"identify": {"solver": "least_squares"}}}
HEADER = ["machine", "estimator", "inertia: mean error", "worst", "held", "all values: held", "no interval", "CPU"]


@dataclass
class Outcome:
    truth: dict[str, float]
    """Of the fitted values. One that several motors share is here once."""
    result: Result
    grade: str | None

    def error(self, name: str) -> float:
        return self.result.values[name] / self.truth[name] - 1


def whole_fit(folder: Path, machine: str) -> tuple[Result, str]:
    began = time.process_time()
    manifest = simtrue.fit(folder, machine)
    values, intervals = {}, {}
    for name, entry in manifest.parameters.items():
        values[name] = entry["value"]
        if entry["interval"]:
            intervals[name] = tuple(entry["interval"])
    seconds = time.process_time() - began
    return Result(values, intervals, seconds, 0, seconds), manifest.verdict["grade"]


def run(machine: str, estimator: str, whole: bool, forces: str, seed: int) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()), threadpool_limits(1):
        folder, grade = Path(scratch), None
        settings = SETTINGS.get(estimator)
        truth = feedback_plants.write_project(folder, machine, forces, seed, settings=settings)
        if estimator == "sysid":
            import feedback_peer

            *fitted_logs, _held_out = sorted((folder / "logs").iterdir())
            result = feedback_peer.fit(feedback_plants.build(machine, seed), fitted_logs)
        elif whole:
            result, grade = whole_fit(folder, machine)
        else:
            result = ours(folder, machine)
    repeats = ("actuator.m2.", "actuator.m3.", "actuator.m4.")
    fitted = {name: value for name, value in truth.items() if name in result.values and not name.startswith(repeats)}
    return Outcome(fitted, result, grade)


def held(outcomes: list[Outcome], only: tuple[str, ...] | None = None) -> str:
    """How many of the intervals that were given hold the truth."""
    inside = []
    for outcome in outcomes:
        for name in only or outcome.truth:
            if name in outcome.result.intervals:
                low, high = outcome.result.intervals[name]
                inside.append(low <= outcome.truth[name] <= high)
    if not inside:
        return "none given"
    return f"{np.mean(inside):.0%} of {len(inside)}"


def score(outcomes: list[Outcome], inertias: tuple[str, ...]) -> list[str]:
    errors, missing, count = [], 0, 0
    for outcome in outcomes:
        errors += [outcome.error(name) for name in inertias]
        missing += len(outcome.truth.keys() - outcome.result.intervals.keys())
        count += len(outcome.truth)
    seconds = np.mean([outcome.result.cpu_seconds for outcome in outcomes])
    bias = [f"{np.mean(errors):+.0%}", f"{max(errors, key=abs):+.0%}"]
    return [*bias, held(outcomes, inertias), held(outcomes), f"{missing} of {count}", f"{seconds:.1f} s"]


def grades(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.grade for outcome in outcomes if outcome.grade)
    return ", ".join(f"{count} {grade}" for grade, count in sorted(counts.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--machines", nargs="+", choices=MACHINES, default=list(MACHINES))
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--forces", nargs="+", choices=FORCES, default=KINDS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=20, help="how many")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--whole", action="store_true", help="run all of simtrue's stages, and count its grades")
    parser.add_argument("--each", action="store_true", help="also print a row for each seed")
    options = parser.parse_args()
    os.environ["SIMTRUE_THREADS"] = "1"
    seeds = range(options.first, options.first + options.seeds)
    kinds = [options.forces[seed % len(options.forces)] for seed in seeds]

    def print_row(label: str, machine: str, estimator: str, outcomes: list[Outcome]) -> None:
        cells = [label, ESTIMATORS[estimator], *score(outcomes, MACHINES[machine].inertias)]
        if options.whole:
            cells.append(grades(outcomes))
        print("| " + " | ".join(cells) + " |", flush=True)

    print(markdown(HEADER + ["grades"] * options.whole, []))
    with ProcessPoolExecutor(options.workers) as pool:
        for machine in options.machines:
            for estimator in options.estimators:
                outcomes = list(pool.map(partial(run, machine, estimator, options.whole), kinds, seeds))
                if options.each:
                    for seed, kind, outcome in zip(seeds, kinds, outcomes, strict=True):
                        print_row(f"{machine}, seed {seed}, {kind}", machine, estimator, [outcome])
                print_row(machine, machine, estimator, outcomes)


if __name__ == "__main__":
    main()
