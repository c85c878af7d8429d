"""What a Jacobian at a longer timestep does to the intervals: the same simulated logs, fitted with and without it.

python benchmarks/coarse_jacobian.py [--seeds 40]
"""

from __future__ import annotations

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import interval_coverage
from experiment import Result, markdown, ours
from workloads import workload

CASES = {
    "pendulum, white noise": lambda seed: interval_coverage.experiment("pendulum", "white noise", seed)[0],
    "3 joints, torque disturbance": lambda seed: interval_coverage.experiment("arm", "torque disturbance", seed)[0],
    "7 joints under servos": lambda seed: workload("arm", 8.0, seed),
}


def run(task: tuple[str, int]) -> tuple[dict[str, float], Result, Result]:
    case, seed = task
    made = CASES[case](seed)
    with tempfile.TemporaryDirectory() as folder:
        project = made.write(Path(folder))
        coarse = ours(project)
        with mock.patch("simtrue.problem.jacobian.STRIDES", ()):
            return made.truth, coarse, ours(project)


def row(done: list[tuple[dict[str, float], Result, Result]]) -> list[str]:
    covered = []
    width_ratios = []
    for truth, *results in done:
        for name, true in truth.items():
            if all(name in result.intervals for result in results):
                coarse, exact = (result.intervals[name] for result in results)
                covered.append([low <= true <= high for low, high in (coarse, exact)])
                width_ratios.append(np.ptp(coarse) / np.ptp(exact))
    low, median, high = np.quantile(width_ratios, [0.05, 0.5, 0.95])
    steps = np.mean([exact.steps / coarse.steps for _, coarse, exact in done])
    coverages = [f"{share:.1%}" for share in np.mean(covered, axis=0)]
    return [*coverages, f"{median:.2f} ({low:.2f} to {high:.2f})", f"{steps:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    seeds = range(parser.parse_args().seeds)
    os.environ["SIMTRUE_THREADS"] = "1"
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        rows = [[case, *row(list(pool.map(run, [(case, seed) for seed in seeds])))] for case in CASES]
    print(markdown(["data", "covered", "exact: covered", "width over the exact one's", "exact: times the steps"], rows))


if __name__ == "__main__":
    main()
