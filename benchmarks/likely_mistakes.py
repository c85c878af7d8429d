"""How often `simtrue check` raises a false alarm, on simulated arms whose model is right but for its first guess.

Each has one to three links, under motors or servos. The signal, delays, lags, stops, a wall, clipped commands,
filtered velocities and the log's rate are drawn at random.
Every mass, gain, armature and damping is off by a factor of 2 or 3.

    python benchmarks/likely_mistakes.py [TRIALS [FIRST_SEED]]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import rigs
from simtrue.logs.align import align
from simtrue.logs.mistakes import mistakes
from simtrue.model.rig import rigged

DT = 0.002
STEPS = 4000


def arm(seed, off):
    """The MJCF of one design, and the size of its commands. Its values are off by up to the factor `off`."""
    random, error = np.random.default_rng(seed), np.random.default_rng([seed, 1])

    def draw(low, high):
        return np.exp(random.uniform(np.log(low), np.log(high)))

    def guess(value):
        return value * off ** error.choice([-1, -0.63, 0.63, 1])

    links, is_servo = random.integers(1, 4), random.random() < 0.5
    size = draw(0.1, 1) if is_servo else draw(0.3, 3)
    bodies = actuators = ""
    for k in range(links):
        axis = random.choice(["0 1 0", "0 -1 0", "1 0 0", "0 0 1"])
        stops = f'range="{-draw(10, 60)} {draw(10, 60)}"' if random.random() < 0.3 else ""
        clips = f'ctrlrange="{-0.7 * size} {0.7 * size}"' if random.random() < 0.3 else ""
        bodies += f"""<body name="b{k}" pos="0 0 {-0.2 * (k > 0)}">
          <joint name="j{k}" axis="{axis}" armature="{guess(draw(0.002, 0.1))}" damping="{guess(draw(0.01, 1))}"
                 frictionloss="{guess(draw(0.001, 0.1))}" {stops}/>
          <geom size="0.03" pos="{draw(0.001, 0.05)} 0 -0.15" mass="{guess(draw(0.05, 2))}" conaffinity="0"/>"""
        gains = f'kp="{guess(draw(1, 50))}" kv="{guess(draw(0.05, 1))}"'
        actuators += f'<{"position " + gains if is_servo else "motor"} name="j{k}" joint="j{k}" {clips}/>'
    wall = '<geom type="plane" size="1 1 1" pos="-0.08 0 0" zaxis="1 0 0"/>' if random.random() < 0.3 else ""
    xml = f"""<mujoco><option timestep="{DT}" integrator="implicitfast"/>
      <worldbody>{wall}{bodies}{"</body>" * links}</worldbody><actuator>{actuators}</actuator></mujoco>"""
    return xml, links, size


def lagged(values, seconds):
    share = DT / (DT + seconds)
    return lfilter([share], [1, share - 1], values, axis=0)


def excitation(random, links):
    """Tones, one sine, a chirp or steps, of a size near 1."""
    time = np.arange(STEPS)[:, None] * DT
    hertz, phase = random.uniform(0.3, 4, links), random.random(links)
    kinds = [
        rigs.tones(STEPS * DT, links, seed=random.integers(2**31)),
        np.sin(2 * np.pi * (hertz * time + phase)),
        np.sin(2 * np.pi * (hertz * time**2 / (STEPS * DT) + phase)),
        np.repeat(random.uniform(-1, 1, (STEPS // 200, links)), 200, axis=0),
    ]
    return kinds[random.integers(len(kinds))]


def log(seed):
    random = np.random.default_rng([seed, 2])
    xml, links, size = arm(seed, off=1)
    commands = size * excitation(random, links)
    every = random.choice([1, 2, 5, 10, 16])
    commands = np.repeat(commands[::every], every, axis=0)
    delay = random.choice([0, 4, 10, 20])
    run = rigs.simulate(xml, lagged(np.pad(commands, ((delay, 0), (0, 0)))[:STEPS], random.choice([0, 0.01])))
    tables = {"ctrl": commands, "qpos": rigs.noisy(run["qpos"], random.choice([2e-4, 2e-3]), seed)}
    if random.random() < 0.7:
        tables["qvel"] = rigs.noisy(lagged(run["qvel"], random.choice([0, 0.01, 0.03])), 0.02, seed + 1)
    columns = {f"{kind}.j{k}": table[:, k] for kind, table in tables.items() for k in range(links)}
    return rigs.table(columns)[::every]


def main(trials=300, first_seed=0):
    alarms = Counter()
    for seed in range(first_seed, first_seed + trials):
        with tempfile.TemporaryDirectory() as folder:
            job = rigs.job(Path(folder), log(seed), arm(seed, off=3)[0], {"joint.*.damping": {}})
            _, source = rigged(job.bundle, job.settings.rig)
            warnings = [finding for finding in mistakes(source, align(job)) if finding.severity == "warning"]
        for finding in warnings:
            print(f"seed {seed}: {finding.code}: {finding.message}")
        alarms.update(finding.code for finding in warnings)
    print(f"{alarms.total()} false alarms in {trials} arms: {dict(alarms)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
