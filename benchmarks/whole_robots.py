"""Intervals on two simulated robots whose state is partly unlogged: a trotting quadruped, and a four-bar linkage.

python benchmarks/whole_robots.py [--seeds 20] [--first-seed 0] [--only trot|linkage]
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from experiment import markdown
from simtrue.identify.stage import identify
from simtrue.intervals.stage import intervals
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.settings import load_project

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import four_bar
import trot

ROBOTS = {"trot": trot.write, "linkage": four_bar.write}


def outcomes(robot: str, seed: int) -> dict[str, tuple[float, float, float]]:
    """By parameter: the truth, the estimate, and whether the interval holds the truth, or NaN if there is none."""
    began = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        truth = ROBOTS[robot](Path(scratch), seed)
        job = load_job(load_project(Path(scratch)), "rig")
        aligned = align(job)
        found = intervals(job, aligned, identify(job, aligned))
    results = {}
    for name, true in truth.items():
        i = found.names.index(name)
        holds = -found.below[i] <= true - found.values[i] <= found.above[i]
        results[name] = (true, found.values[i], float(holds) if found.determined[i] else np.nan)
    shown = "; ".join(f"{true:.3g} {value:.3g} {holds:.0f}" for true, value, holds in results.values())
    print(f"{robot} {seed}, {time.process_time() - began:.0f} s: {shown}", file=sys.stderr, flush=True)
    return results


def rows(robot: str, seeds: range) -> list[list[str]]:
    runs = [outcomes(robot, seed) for seed in seeds]
    table = []
    for name in runs[0]:
        true, value, holds = np.array([run[name] for run in runs]).T
        errors = 1000 * (value - true) if ".com_" in name else 100 * (value / true - 1)
        unit = " mm" if ".com_" in name else "%"
        spread = [f"{errors.mean():+.1f}{unit}", f"{np.abs(errors).max():.1f}{unit}"]
        table.append([robot, name, *spread, _share(holds)])
    return [*table, [robot, "all", "", "", _share(np.array([each[2] for run in runs for each in run.values()]))]]


def _share(holds: np.ndarray) -> str:
    return f"{np.nansum(holds):.0f} of {np.isfinite(holds).sum()}"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", choices=ROBOTS)
    asked = parser.parse_args()
    seeds = range(asked.first_seed, asked.first_seed + asked.seeds)
    table = [row for robot in ROBOTS if asked.only in (None, robot) for row in rows(robot, seeds)]
    print(markdown(["robot", "parameter", "mean error", "largest error", "95% intervals that hold the truth"], table))


if __name__ == "__main__":
    main()
