"""What the effects add to a physics step: 256 simulations of the quadruped, on one thread.

python benchmarks/effect_cost.py
"""

from __future__ import annotations

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from experiment import markdown
from simtrue.job import load_job
from simtrue.model.rig import rigged
from simtrue.settings import load_project
from simtrue.sim.effect_kinds import catalogue_of
from simtrue.sim.plant import build_plant
from simtrue.sim.simulator import Controls, Simulator
from workloads import workload

SIMULATIONS, STEPS, REPEATS = 256, 200, 7
FRICTION = {"friction_slope": 0.02, "friction_curve": 0.02, "load_friction": 0.05, "stiction": 0.05}
FRICTION |= {"load_stiction": 0.05, "stiction_speed": 0.2}
DRIVE = {"slewmax": 20, "accelmax": 800, "dead_band": 0.002, "back_emf": 0.05, "saturation": 0.01}
DRIVE |= {"stall_torque": 20, "no_load_speed": 30}
GEAR = {"backlash": 0.005, "gear_stiffness": 500}
VARIANTS = {
    "none": {},
    "the friction law": {"joint": FRICTION},
    "the drive's seven": {"actuator": DRIVE},
    "a gear": {"joint": GEAR},
    "all": {"joint": FRICTION | GEAR | {"quadratic_damping": 0.005}, "actuator": DRIVE},
}


def seconds_per_step(job, effects: dict[str, dict[str, float]], commands: np.ndarray) -> float:
    spec, source = rigged(job.bundle, job.settings.rig)
    catalogue = catalogue_of(source)
    values = {
        name: np.full(SIMULATIONS, effects[entry.kind.name][entry.prop])
        for name, entry in catalogue.entries.items()
        if entry.prop in effects.get(entry.kind.name, ())
    }
    plant = build_plant(spec, catalogue, list(values), {}, with_sensors=False).without_contacts()
    simulator = Simulator(plant, values, SIMULATIONS)
    simulator.simulations.data_field("qpos")[:] = commands[0, 0]
    controls = Controls(commands, commands, np.ones(commands.shape))
    began = time.perf_counter()
    simulator.advance(controls, ["qpos"])
    seconds = time.perf_counter() - began
    assert not simulator.failed.any()
    return seconds / (SIMULATIONS * STEPS)


def main() -> None:
    os.environ["SIMTRUE_THREADS"] = "1"
    made = workload("quadruped", seconds=2)
    commands = np.tile(made.commands[-STEPS:], (SIMULATIONS, 1, 1))
    with tempfile.TemporaryDirectory() as folder:
        job = load_job(load_project(made.write(Path(folder))), "robot")
        rounds = [[seconds_per_step(job, effects, commands) for effects in VARIANTS.values()] for _ in range(REPEATS)]
    rows = []
    for k, name in enumerate(VARIANTS):
        ratio = statistics.median(times[k] / times[0] for times in rounds)
        rows.append([name, f"{1e6 * statistics.median(times[k] for times in rounds):.1f} µs", f"{ratio:.2f}"])
    print(markdown(["effects, on all 12 joints", "a step", "over a plain one"], rows))


if __name__ == "__main__":
    main()
