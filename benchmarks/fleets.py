"""On simulated fleets of eight pendulums: does the next unit lie inside the ranges, and is an odd unit found?

python benchmarks/fleets.py
"""

from __future__ import annotations

import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import simtrue
from experiment import Experiment, markdown, multisine, play, true_model

XML = """<mujoco><option timestep="0.002" integrator="implicitfast"/>
<worldbody><body name="arm"><joint name="hinge" axis="0 1 0" armature="0.05" damping="0.1" frictionloss="0.1"/>
<inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/></body></worldbody>
<actuator><position name="drive" joint="hinge" kp="20" kv="0.5"/></actuator></mujoco>"""
NAMES = [f"joint.hinge.{prop}" for prop in ("armature", "damping", "frictionloss")]
DESIGN, SCATTER = np.array([0.03, 0.17, 0.15]), np.array([0.03, 0.1, 0.2])
UNITS, FLEETS, WORN_FLEETS = 8, 40, 10


def draw(count: int, random: np.random.Generator) -> np.ndarray:
    return DESIGN * np.exp(SCATTER * random.normal(size=(count, 3)))


def one_fleet(seed: int) -> tuple[np.ndarray, list[str], bool]:
    """Per parameter, the share of new units inside its range; the units that were pointed out; and the verdict."""
    random = np.random.default_rng(seed)
    truths = draw(UNITS, random)
    truths[0, 1] *= 2.5 if seed >= FLEETS else 1
    with tempfile.TemporaryDirectory() as name:
        for k, values in enumerate(truths):
            truth, commands = dict(zip(NAMES, values, strict=True)), 0.6 * multisine(2500, 0.002, 1, random)
            qpos = play(true_model(XML, truth), commands, np.zeros(1))[0] + random.normal(0, 2e-4, commands.shape)
            Experiment(XML, truth, commands, qpos, None, np.zeros(1)).write(Path(name, f"logs/{k}"))
        robot = {"model": "logs/0/model.xml", "logs": "logs", "parameters": {n: {} for n in NAMES}}
        robot["fleet"] = {f"unit{k}": f"{k}/*" for k in range(UNITS)}
        Path(name, "params.yaml").write_text(json.dumps({"robots": {"robot": robot}}))
        manifest = simtrue.fit(name, "robot")
    low, high = np.array([manifest.parameters[n]["range"] or [np.nan] * 2 for n in NAMES]).T
    new, odd = draw(2000, random), [f["subjects"][0] for f in manifest.findings if f["code"] == "odd_unit"]
    return ((low <= new) & (new <= high)).mean(axis=0), odd, manifest.accepted


def main() -> None:
    os.environ["SIMTRUE_THREADS"] = "1"
    with ProcessPoolExecutor(2) as pool:
        inside, odd, accepted = zip(*pool.map(one_fleet, range(FLEETS + WORN_FLEETS)), strict=True)
    shares = np.mean(inside[:FLEETS], axis=0)
    rows = [[n, f"{s:.0%}", f"{share:.1%}"] for n, s, share in zip(NAMES, SCATTER, shares, strict=True)]
    print(markdown(["parameter", "scatter between units", "new units inside the range"], rows))
    print(f"Accepted: {sum(accepted)} of {len(accepted)}. False alarms: {sum(map(bool, odd[:FLEETS]))} of {FLEETS}.")
    print(f"A unit with 2.5 times the damping was found in {sum('unit0' in o for o in odd[FLEETS:])} of {WORN_FLEETS}.")


if __name__ == "__main__":
    main()
