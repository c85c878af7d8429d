"""A chirp and the optimized multisine, under the same limits, each played on a simulated arm and fitted.

python benchmarks/excitation.py
"""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

import numpy as np

from experiment import Experiment, markdown, ours, play, true_model
from simtrue.excite.design import Request, design
from simtrue.job import load_job
from simtrue.settings import load_project
from workloads import NOISE, workload

SEEDS = 5


def worst_interval(arm: Experiment, fitted: dict[str, float], request: Request) -> str:
    """The median over seeds, and the parameter that has it."""
    known = {name: {"fixed": value} for name, value in arm.truth.items() if name not in fitted}

    def project(experiment: Experiment, folder: Path) -> Path:
        settings = json.loads((experiment.write(folder) / "params.yaml").read_text())
        settings["robots"]["robot"]["parameters"] |= known
        (folder / "params.yaml").write_text(json.dumps(settings))
        return folder

    with tempfile.TemporaryDirectory() as name:
        made = design(load_job(load_project(project(arm, Path(name))), "robot"), request)
        start, worst = made.rehearsal.start[:7], []
        qpos, _ = play(true_model(arm.xml, arm.truth), made.commands, start)
        for seed in range(SEEDS):
            noisy = qpos + np.random.default_rng(seed).normal(0, NOISE, qpos.shape)
            found = ours(project(Experiment(arm.xml, arm.truth, made.commands, noisy, None, start), Path(name)))
            worst.append(max((np.ptp(found.intervals.get(n, (0, np.inf))) / 2 / x, n) for n, x in fitted.items()))
    return "{:.3%} ({})".format(*sorted(worst)[SEEDS // 2])


def main() -> None:
    arm, requests = workload("arm", seconds=1), (Request("chirp", rate=500), Request(optimize=True, rate=500))
    sets = {
        "armature, damping and dry friction": arm.truth,
        "armature and damping": {name: x for name, x in arm.truth.items() if not name.endswith("frictionloss")},
    }
    rows = [[label, *(worst_interval(arm, fitted, request) for request in requests)] for label, fitted in sets.items()]
    print(markdown(["fitted", "chirp", "optimized"], rows))


if __name__ == "__main__":
    main()
