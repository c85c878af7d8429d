"""How often `simtrue validate` raises a false alarm, and how often it finds a change.

python benchmarks/validation.py [--fits 10] [--logs 4]

Each fit is of another simulated arm with two joints, under servos. Its plant is a plain MuJoCo loop; in half of the
rows it has static friction and a cogging motor too, which the fit lacks.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np

import simtrue
from experiment import Experiment, markdown, multisine, play, true_model
from simtrue.settings import load_project
from simtrue.validation.validate import validate

ARM = """<mujoco><option timestep="0.002" integrator="implicitfast"/>
<default><joint axis="0 1 0" armature="0.02" damping="0.2" frictionloss="0.2"/><position kp="30" kv="1"/></default>
<worldbody><body name="upper"><joint name="shoulder"/>
<inertial pos="0.15 0 0" mass="1.2" diaginertia="0.002 0.01 0.01"/>
<body name="fore" pos="0.3 0 0"><joint name="elbow"/>
<inertial pos="0.15 0 0" mass="0.8" diaginertia="0.001 0.006 0.006"/>
</body></body></worldbody>
<actuator><position name="shoulder" joint="shoulder"/><position name="elbow" joint="elbow"/></actuator></mujoco>"""
NOMINAL = {"armature": 0.02, "damping": 0.2, "frictionloss": 0.2}
CHANGES = {
    "none": {},
    "one friction doubled": {"joint.elbow.frictionloss": 2.0},
    "a payload of 10% of the last link": {"body.fore.mass": 1.1},
}
FITTED_SECONDS, NEW_SECONDS, NOISE = 30, 10, 5e-4


def unmodelled(_step: int, data) -> None:
    stiction = 0.08 * np.exp(-((data.qvel / 0.3) ** 2)) * np.tanh(data.qvel / 0.05)
    data.qfrc_applied[:] = 0.03 * np.sin(12 * data.qpos) - stiction


def recorded(folder: Path, truth: dict, seconds: float, is_exact: bool, random: np.random.Generator) -> Path:
    """Each log has other tones, and another size."""
    commands = random.uniform(0.5, 0.8) * multisine(round(seconds / 0.002), 0.002, 2, random)
    qpos, _ = play(true_model(ARM, truth), commands, commands[0], None if is_exact else unmodelled)
    fitted = {name: value for name, value in truth.items() if name.startswith("joint.")}
    return Experiment(ARM, fitted, commands, qpos + random.normal(0, NOISE, qpos.shape), None, commands[0]).write(
        folder, 0.3
    )


def outcomes(seed: int, is_exact: bool, logs: int, folder: Path) -> list[list[tuple[bool, ...]]]:
    """By change and log: whether it was flagged, could not tell, told a change at all, and told the right one."""
    random = np.random.default_rng([seed, is_exact])
    truth = {
        f"joint.{joint}.{prop}": x * 2 ** random.uniform(-0.7, 0.7)
        for joint in ("shoulder", "elbow")
        for prop, x in NOMINAL.items()
    }
    truth["body.fore.mass"] = 0.8
    fit = simtrue.fit(recorded(folder, truth, FITTED_SECONDS, is_exact, random), "robot")

    def outcome(factors: dict[str, float]) -> tuple[bool, ...]:
        changed = truth | {name: factor * truth[name] for name, factor in factors.items()}
        log = recorded(folder / "new", changed, NEW_SECONDS, is_exact, random) / "log.parquet"
        [found] = validate(load_project(folder), "robot", fit, {"new": log}).judgements
        is_right = bool(found.change) and found.change.parameter in factors
        return found.verdict == "changed", found.verdict == "cannot_tell", bool(found.change), is_right

    return [[outcome(factors) for _ in range(logs)] for factors in CHANGES.values()]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--fits", type=int, default=10)
    parser.add_argument("--logs", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    asked = parser.parse_args()
    rows = []
    for is_exact in (True, False):
        with tempfile.TemporaryDirectory() as scratch:
            seeds = range(asked.first_seed, asked.first_seed + asked.fits)
            found = np.hstack([outcomes(seed, is_exact, asked.logs, Path(scratch, str(seed))) for seed in seeds])
        for change, own in zip(CHANGES, found, strict=True):
            rows.append(
                ["exact" if is_exact else "lacks two effects", change, *(f"{n} of {len(own)}" for n in own.sum(axis=0))]
            )
    header = ["model", "change", "no longer matches", "cannot tell", "a change is told", "the right parameter"]
    print(markdown(header, rows))


if __name__ == "__main__":
    main()
