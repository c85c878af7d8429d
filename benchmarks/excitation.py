"""A chirp and the optimized multisine, under the same limits, each played on a simulated arm and fitted.

python benchmarks/excitation.py
"""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

import numpy as np

from experiment import Experiment, markdown, ours, play, true_model
from simtrue.excite.design import Request, design
from simtrue.job import load_job
from simtrue.settings import load_project
from workloads import NOISE, workload

SEEDS = 5


def main() -> None:
    arm, rows = workload("arm", seconds=1), []
    for label, request in (("chirp", Request("chirp", rate=500)), ("optimized", Request(optimize=True, rate=500))):
        with tempfile.TemporaryDirectory() as name:
            folder, began = arm.write(Path(name)), time.perf_counter()
            made = design(load_job(load_project(folder), "robot"), request)
            seconds, start, worst = time.perf_counter() - began, made.rehearsal.start[:7], []
            qpos, _ = play(true_model(arm.xml, arm.truth), made.commands, start)
            for seed in range(SEEDS):
                noisy = qpos + np.random.default_rng(seed).normal(0, NOISE, qpos.shape)
                found = ours(Experiment(arm.xml, arm.truth, made.commands, noisy, None, start).write(folder))
                worst.append(
                    max(np.ptp(found.intervals.get(n, (0, np.inf))) / 2 / value for n, value in arm.truth.items())
                )
        use = max(share.max() for share in made.motion.use.values())
        rows.append([label, f"{np.median(worst):.2%}", f"{use:.0%}", f"{seconds:.0f} s"])
    print(markdown(["signal", "worst relative interval", "nearest limit", "time to design"], rows))


if __name__ == "__main__":
    main()
