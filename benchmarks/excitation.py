"""A chirp and the optimized multisine, under the same limits, each played on a simulated arm and fitted.

python benchmarks/excitation.py
"""

from __future__ import annotations

import json
import runpy
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiment import Experiment, markdown, ours, play, true_model
from simtrue.excite.design import Design, Request, design
from simtrue.job import load_job
from simtrue.settings import load_project
from workloads import MODELS, NOISE, workload

SEEDS = 5
REQUESTS = (Request("chirp", rate=500), Request(optimize=True, rate=500))


def project(arm: Experiment, fitted: list[str], folder: Path) -> Path:
    settings = json.loads((arm.write(folder) / "params.yaml").read_text())
    settings["robots"]["robot"]["parameters"] |= {n: {"fixed": x} for n, x in arm.truth.items() if n not in fitted}
    (folder / "params.yaml").write_text(json.dumps(settings))
    return folder


def worst_interval(arm: Experiment, fitted: list[str], made: Design, folder: Path) -> tuple[float, str]:
    """The median over seeds, and the parameter that has it."""
    start, worst = made.rehearsal.start[:7], []
    qpos, _ = play(true_model(arm.xml, arm.truth), made.commands, start)
    for seed in range(SEEDS):
        noisy = qpos + np.random.default_rng(seed).normal(0, NOISE, qpos.shape)
        found = ours(project(Experiment(arm.xml, arm.truth, made.commands, noisy, None, start), fitted, folder))
        worst.append(max((np.ptp(found.intervals.get(n, (0, np.inf))) / 2 / arm.truth[n], n) for n in fitted))
    return sorted(worst)[SEEDS // 2]


def friction_floor(arm: Experiment, samples: int) -> float:
    """The worst interval on a dry friction f if all else were known, and every sample showed its deflection f / kp."""
    model = true_model(arm.xml, arm.truth)
    return float(np.max(1.96 * NOISE / np.sqrt(samples) * model.actuator_gainprm[:, 0] / model.dof_frictionloss))


def main() -> None:
    drawn = [workload("arm", seconds=1, seed=seed) for seed in (0, 2, 3)]
    own = runpy.run_path(str(MODELS / "simulate_logs.py"))["true_joints"](7, (0.05, 0.5, 0.3), seed=1).ravel()
    example, every = replace(drawn[0], truth=dict(zip(drawn[0].truth, own, strict=True))), list(drawn[0].truth)
    cases = [
        ("the example arm", example, every),
        *((f"other true values, {k}", arm, every) for k, arm in enumerate(drawn, 1)),
        ("the example arm, dry friction known", example, [n for n in every if not n.endswith("frictionloss")]),
    ]
    print(markdown(["arm", "chirp", "optimized", "ratio", "floor from dry friction"], []))
    designs: dict[int, list[Design]] = {}
    with tempfile.TemporaryDirectory() as name:
        for label, arm, fitted in cases:
            job = load_job(load_project(project(arm, fitted, Path(name))), "robot")
            if len(fitted) not in designs:  # a design knows only the nominal model
                designs[len(fitted)] = [design(job, request) for request in REQUESTS]
            chirp, best = (worst_interval(arm, fitted, made, Path(name)) for made in designs[len(fitted)])
            floor = f"{friction_floor(arm, len(designs[len(fitted)][0].commands)):.2%}" if fitted == every else ""
            cells = [f"{width:.2%}, {which.removeprefix('joint.')}" for width, which in (chirp, best)]
            print("| " + " | ".join([label, *cells, f"{best[0] / chirp[0]:.2f}", floor]) + " |", flush=True)


if __name__ == "__main__":
    main()
