"""Simulated projects of machines under feedback, pushed by forces that are not logged.

The logs come from each machine's own equations of motion, and not from MuJoCo. Its controller sees the noisy sensors.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import yaml

from .arm import Arm
from .balancer import Balancer
from .forces import KINDS, Forces
from .machine import PERIOD, Machine
from .quadrotor import Quadrotor

MACHINES = {"arm": Arm, "balancer": Balancer, "quadrotor": Quadrotor}
FORCES = ("none", *KINDS)


def build(machine: str, seed: int, **options: bool) -> Machine:
    """The options are the fields of the machine's class. They do not change the values that a seed gives the rest."""
    return MACHINES[machine](np.random.default_rng([seed, list(MACHINES).index(machine)]), **options)


def write_project(
    folder: Path,
    machine: str,
    forces: str,
    seed: int,
    *,
    seconds: float = 15.0,
    runs: int = 3,
    force_scale: float = 1.0,
    listed: bool = True,
    settings: dict | None = None,
    **options: bool,
) -> dict[str, float]:
    """Write model.xml, logs/run1.parquet and so on, and params.yaml. Return the true values, by parameter name.

    The robot is named as the machine, and its last run is held out. `forces` is one of `FORCES`. With `listed`,
    params.yaml also lists what the options add. `settings` replace keys of the robot's entry.
    """
    plant = build(machine, seed, **options)
    ticks = round(seconds / PERIOD)
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    for run in range(1, runs + 1):
        pushes = Forces(forces, force_scale * plant.force_sizes, ticks, seed, run)
        log = plant.record(ticks, pushes, np.random.default_rng([seed, run, 1]))
        log.to_parquet(folder / "logs" / f"run{run}.parquet")
    (folder / "model.xml").write_text(plant.mjcf(plant.guess), encoding="utf-8")

    robot = {"model": "model.xml", "logs": "logs", "holdout": [f"run{runs}"], **plant.settings()}
    if listed:
        robot["parameters"] |= plant.optional_parameters()
    robot |= settings or {}
    (folder / "params.yaml").write_text(yaml.safe_dump({"robots": {machine: robot}}), encoding="utf-8")
    return plant.truth
