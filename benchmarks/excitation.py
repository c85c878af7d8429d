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
from simtrue.arrays import Array
from simtrue.excite.design import Design, Request, design
from simtrue.job import load_job
from simtrue.settings import load_project
from workloads import MODELS, NOISE, workload

SEEDS = 30
REQUESTS = (Request("chirp", rate=500), Request(optimize=True, rate=500))


def project(arm: Experiment, fitted: list[str], folder: Path) -> Path:
    settings = json.loads((arm.write(folder) / "params.yaml").read_text())
    settings["robots"]["robot"]["parameters"] |= {n: {"fixed": x} for n, x in arm.truth.items() if n not in fitted}
    (folder / "params.yaml").write_text(json.dumps(settings))
    return folder


def measure(arm: Experiment, fitted: list[str], made: Design, folder: Path) -> tuple[Array, str, float]:
    """Each seed's worst relative interval, the parameter with the widest on average, and the true arm's top speed."""
    start, widths = made.rehearsal.start[:7], np.empty((SEEDS, len(fitted)))
    qpos, qvel = play(true_model(arm.xml, arm.truth), made.commands, start)
    for seed in range(SEEDS):
        noisy = qpos + np.random.default_rng(seed).normal(0, NOISE, qpos.shape)
        found = ours(project(Experiment(arm.xml, arm.truth, made.commands, noisy, None, start), fitted, folder))
        widths[seed] = [np.ptp(found.intervals.get(n, (0, np.inf))) / 2 / arm.truth[n] for n in fitted]
    return widths.max(axis=1), fitted[widths.mean(axis=0).argmax()].removeprefix("joint."), np.abs(qvel).max()


def ratio(over: Array, under: Array) -> str:
    """Of the means, with its 95% interval."""
    value = over.mean() / under.mean()
    return f"{value:.2f} ± {1.96 * np.std(over - value * under, ddof=1) / np.sqrt(len(over)) / under.mean():.2f}"


def main() -> None:
    drawn = [workload("arm", seconds=1, seed=seed) for seed in (0, 2, 3)]
    own = runpy.run_path(str(MODELS / "simulate_logs.py"))["true_joints"](7, (0.05, 0.5, 0.3), seed=1).ravel()
    example, every = replace(drawn[0], truth=dict(zip(drawn[0].truth, own, strict=True))), list(drawn[0].truth)
    cases = [
        ("the example arm", example, every),
        *((f"other true values, {k}", arm, every) for k, arm in enumerate(drawn, 1)),
        ("the example arm, dry friction known", example, [n for n in every if not n.endswith("frictionloss")]),
    ]
    print(markdown(["arm", "chirp", "optimized", "ratio", "top speed, rad/s: chirp / optimized"], []))
    designs: dict[int, list[Design]] = {}
    with tempfile.TemporaryDirectory() as name:
        for label, arm, fitted in cases:
            job = load_job(load_project(project(arm, fitted, Path(name))), "robot")
            if len(fitted) not in designs:  # a design knows only the nominal model
                designs[len(fitted)] = [design(job, request) for request in REQUESTS]
            chirp, best = (measure(arm, fitted, made, Path(name)) for made in designs[len(fitted)])
            cells = [f"{worst.mean():.2%}, {which}" for worst, which, _ in (chirp, best)]
            cells += [ratio(best[0], chirp[0]), f"{chirp[2]:.1f} / {best[2]:.1f}"]
            print("| " + " | ".join([label, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
