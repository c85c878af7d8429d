"""How often 95% intervals hold the truth when the cost jumps: twenty simulated tosses of a box.

python benchmarks/impacts.py [--seeds 60]
"""

from __future__ import annotations

import argparse
import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from experiment import Result, markdown, ours
from interval_coverage import score

TOSSES, STEPS = 20, 350
BOUNDS = {"friction": [0.02, 1], "contact_time": [0.004, 0.05], "contact_damping": [0.1, 2]}
GUESS = {"friction": 0.7, "contact_time": 0.02, "contact_damping": 1.0}
KNOWN = {"contact_time": 0.01, "contact_damping": 0.5}
CASES = {
    "cube, friction": ("0.05 0.05 0.05", {"friction": 0.25}),
    "brick, friction": ("0.08 0.05 0.025", {"friction": 0.45}),
    "cube, friction and softness": ("0.05 0.05 0.05", {"friction": 0.3, "contact_time": 0.015, "contact_damping": 0.4}),
}
COLUMNS = [f"qpos.box.{n}" for n in ("x", "y", "z", "qw", "qx", "qy", "qz")]
COLUMNS += [f"qvel.box.{kind}{axis}" for kind in "vw" for axis in "xyz"]
NOISE = np.repeat([3e-4, 2e-3, 5e-3, 5e-2], [3, 4, 3, 3])


def box(size: str, values: dict[str, float]) -> str:
    contact = 'friction="{friction}" solref="{contact_time} {contact_damping}"'.format(**KNOWN | values)
    geom = f'<geom name="box" type="box" size="{size}" mass="0.4" priority="1" {contact}/>'
    world = f'<geom type="plane" size="1 1 1"/><body><freejoint name="box"/>{geom}</body>'
    return f'<mujoco><option cone="elliptic"/><worldbody>{world}</worldbody></mujoco>'


def toss(model: mujoco.MjModel, random: np.random.Generator) -> pa.Table:
    data, quat, rows = mujoco.MjData(model), random.normal(size=4), []
    data.qpos[:] = [0, 0, 0.15, *quat / np.linalg.norm(quat)]
    data.qvel[:] = random.normal(size=6) * [1, 1, 0.3, 4, 4, 4]
    for _ in range(STEPS):
        rows.append([data.time, *np.concatenate([data.qpos, data.qvel]) + random.normal(size=13) * NOISE])
        mujoco.mj_step(model, data)
    return pa.table(dict(zip(["time", *COLUMNS], np.array(rows[::3]).T, strict=True)))


def run(task: tuple[str, int]) -> Result:
    size, truth = CASES[task[0]]
    model, random = mujoco.MjModel.from_xml_string(box(size, truth)), np.random.default_rng([task[1], 1])
    parameters = {f"geom.box.{name}": {"bounds": BOUNDS[name]} for name in truth}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "logs").mkdir()
        for k in range(TOSSES):
            pq.write_table(toss(model, random), folder / f"logs/toss_{k:02}.parquet")
        (folder / "model.xml").write_text(box(size, {name: GUESS[name] for name in truth}))
        robot = {"model": "model.xml", "logs": "logs", "parameters": parameters, "holdout": 0}
        (folder / "params.yaml").write_text(json.dumps({"robots": {"robot": robot}}))
        return ours(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    seeds = range(parser.parse_args().seeds)
    os.environ["SIMTRUE_THREADS"] = "1"
    print(markdown(["fitted", "covered", "worst parameter", "widest", "no interval", "RMS error of friction"], []))
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for case, (_, values) in CASES.items():
            results = list(pool.map(run, [(case, seed) for seed in seeds]))
            truth = {f"geom.box.{name}": value for name, value in values.items()}
            errors = np.array([r.values["geom.box.friction"] / values["friction"] - 1 for r in results])
            print(f"| {' | '.join([case, *score(truth, results)])} | {np.sqrt(np.mean(errors**2)):.1%} |", flush=True)


if __name__ == "__main__":
    main()
