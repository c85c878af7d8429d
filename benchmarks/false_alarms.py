"""How often a right model is rejected, or carries an alarm, in the whole pipeline.

python benchmarks/false_alarms.py [--seeds 100]
"""

from __future__ import annotations

import argparse
import collections
import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import simtrue
from experiment import markdown
from interval_coverage import experiment

CASES = (("pendulum", "low-passed noise"), ("arm", "white noise"), ("pendulum", "torque disturbance"))
PRIOR_SPREAD = 0.1
"""Of the true value. Priors are stated only under a disturbance, since only unexplained error can contradict one."""


def right_priors(truth: dict[str, float], seed: int) -> dict[str, dict]:
    """Each mean is as far from the truth as its sigma says."""
    random = np.random.default_rng(seed)
    return {
        name: {"prior": {"mean": random.normal(value, PRIOR_SPREAD * value), "sigma": PRIOR_SPREAD * value}}
        for name, value in truth.items()
    }


def alarms(task: tuple[str, str, int]) -> list[str]:
    """Two logs of one robot, so that they can be said to disagree."""
    robot, cell, seed = task
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "logs").mkdir()
        for log in range(2):
            made, _ = experiment(robot, cell, 2 * seed + log, seconds=5.0)
            made.write(folder, holdout=0.3)
            (folder / "log.parquet").rename(folder / "logs" / f"{log}.parquet")
        settings = json.loads((folder / "params.yaml").read_text())["robots"]["robot"] | {"logs": "logs"}
        if cell == "torque disturbance":
            settings["parameters"] = right_priors(made.truth, seed)
        (folder / "params.yaml").write_text(json.dumps({"robots": {"robot": settings}}))
        manifest = simtrue.fit(folder, "robot")
    failed = [check["name"] for check in manifest.verdict["checks"] if not check["passed"]]
    return sorted({*failed, *(finding["code"] for finding in manifest.findings)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = parser.parse_args().seeds
    os.environ["SIMTRUE_THREADS"] = "1"
    print(markdown(["robot", "data", "fits with any alarm", "which"], []))
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for robot, cell in CASES:
            found = list(pool.map(alarms, [(robot, cell, seed) for seed in range(seeds)]))
            counts = collections.Counter(code for codes in found for code in codes)
            which = ", ".join(f"{code} {count}" for code, count in counts.items()) or "none"
            print(f"| {robot} | {cell} | {sum(map(bool, found))} of {seeds} | {which} |", flush=True)


if __name__ == "__main__":
    main()
