"""On a real servo, with each firmware gain held out in turn: does the twin predict that gain's tracking error?

python benchmarks/gain_choice.py

SIMTRUE_SHARED names the folder of the recordings. The twin gets only the goals, and the position at the start.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import simtrue
from experiment import markdown
from real_robots import copy_of, with_auto

GAINS = (100, 200, 400, 800)


def tracking_errors(twin, log: pd.DataFrame) -> np.ndarray:
    """The mean squares of goal - position: the servo's, and the twin's."""
    time, goals = log["timestamp"].to_numpy() - log["timestamp"].iloc[0], log["goal_position"].to_numpy()
    twin.reset([log["position"].iloc[0]], [0.0])
    grid, positions = np.arange(0, time[-1] + twin.dt, twin.dt), []
    for goal in goals[np.searchsorted(time, grid, side="right") - 1]:
        positions.append(twin.qpos[0])
        twin.step([goal])
    return np.mean((goals - [log["position"], np.interp(time, grid, positions)]) ** 2, axis=1)


def row(gain: int, folder: Path) -> np.ndarray:
    """(motion, the servo or the twin)."""
    settings = json.loads((folder / "params.yaml").read_text())
    robot = settings["robots"]["xl330"]
    robot["holdout"] = [f"kp{gain}_*"]
    (folder / "params.yaml").write_text(json.dumps(settings))
    print(f"kp {gain}: {simtrue.fit(folder, 'xl330').grade}", file=sys.stderr)
    twin = runpy.run_path(str(folder / "results/xl330/model/twin.py"))["Twin"](robot["conditions"][f"kp{gain}_*"])
    return np.sqrt([tracking_errors(twin, pd.read_parquet(log)) for log in sorted(folder.glob(f"logs/kp{gain}_*"))])


def main() -> None:
    if not (shared := os.environ.get("SIMTRUE_SHARED")):
        sys.exit("Skipped: SIMTRUE_SHARED does not name the folder of real recordings.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = with_auto(copy_of(Path(shared, "robots/xl330"), Path(scratch, "xl330")))
        errors = np.array([row(gain, folder) for gain in GAINS])
        motions = [log.stem.partition("_")[2] for log in sorted(folder.glob("logs/kp100_*"))]
    rows = [
        [str(gain), *(f"{real:.3f} / {twin:.3f}" for real, twin in own)]
        for gain, own in zip(GAINS, errors, strict=True)
    ]
    rows.append(["the best gain", *(f"{GAINS[real]} / {GAINS[twin]}" for real, twin in errors.argmin(axis=0))])
    print(markdown(["held out", *(f"{motion}: servo / twin, rad" for motion in motions)], rows))


if __name__ == "__main__":
    main()
