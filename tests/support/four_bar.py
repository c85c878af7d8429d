"""A servo that drives a four-bar linkage, as in an ankle. Only the crank is logged. The plant is not MuJoCo.

With the crank's angle q as the only coordinate, Lagrange gives M(q) q̈ + M'(q) q̇² / 2 + V'(q) = τ.
"""

import numpy as np
import pandas as pd
import yaml

GRAVITY, STEP, PERIOD = 9.81, 1e-4, 0.005
KP, KD, RADIUS = 8.0, 0.1, 0.005
_ANGLES = np.linspace(-1.2, 1.2, 2401)


def write(folder, seed, seconds=12.0):
    """Write model.xml, logs/run.parquet and params.yaml, and give the true values."""
    random = np.random.default_rng(seed)
    crank, rocker, ground = random.uniform([0.04, 0.07, 0.15], [0.055, 0.1, 0.22])
    masses = random.uniform([0.05, 0.1, 0.4], [0.1, 0.2, 1.0])
    true = random.uniform([0.004, 0.02, 0.02, 0.004], [0.015, 0.15, 0.08, 0.02])
    true[3] = round(true[3] / STEP) * STEP
    guess = true[:3] * np.exp(random.uniform(-1, 1, 3))

    time = np.arange(round(seconds / PERIOD)) * PERIOD
    hertz = np.geomspace(0.3, 6, 8) * random.uniform(0.9, 1.1, 8)
    tones = np.sin(2 * np.pi * hertz * time[:, None] + random.uniform(0, 2 * np.pi, 8)) @ hertz**-0.6
    commands = 0.7 * tones / np.abs(tones).max() * np.minimum(time, 1)
    angles = _simulated(*_inertia_and_energy(crank, rocker, ground, masses), commands, *true)
    quantum = 2 * np.pi / 2 ** random.integers(10, 15)
    readings = np.round(angles / quantum + 0.3 * random.standard_normal(len(time))) * quantum

    (folder / "logs").mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"time": time, "ctrl.crank": commands, "qpos.crank": readings}).to_parquet(folder / "logs/run.parquet")
    (folder / "model.xml").write_text(_mjcf(crank, rocker, ground, masses, *guess))
    names = ["joint.crank.armature", "joint.crank.damping", "joint.crank.frictionloss", "actuator.crank.delay"]
    robot = {"model": "model.xml", "logs": "logs", "parameters": {name: {} for name in names}}
    (folder / "params.yaml").write_text(yaml.safe_dump({"robots": {"rig": robot}}))
    return dict(zip(names, true.tolist(), strict=True))


def _inertia_and_energy(crank, rocker, ground, masses):
    """M and V at `_ANGLES`. Points are x + iz. The crank and the rocker lie along x at q = 0, and each link is a rod."""
    pivot = -1j * ground
    coupler = abs(pivot + rocker - crank)
    tip = crank * np.exp(-1j * _ANGLES)
    reach = np.abs(tip - pivot)
    opening = np.arccos((rocker**2 + reach**2 - coupler**2) / (2 * rocker * reach))
    end = pivot + rocker * (tip - pivot) / reach * np.exp(-1j * opening)

    inertia = energy = 0.0
    for mass, (one, other) in zip(masses, [(0 * tip, tip), (tip, end), (pivot + 0 * tip, end)], strict=True):
        centre = (one + other) / 2
        turn = np.gradient(np.unwrap(np.angle(other - one)), _ANGLES)
        moment = mass * (np.abs(other - one) ** 2 / 12 + RADIUS**2 / 4)
        inertia = inertia + mass * np.abs(np.gradient(centre, _ANGLES)) ** 2 + moment * turn**2
        energy = energy + mass * GRAVITY * centre.imag
    return inertia, energy


def _simulated(inertia, energy, commands, armature, damping, friction, delay):
    table = np.column_stack([inertia + armature, np.gradient(inertia, _ANGLES), np.gradient(energy, _ANGLES)]).tolist()
    held = np.repeat(commands, round(PERIOD / STEP))
    goals = np.concatenate([np.zeros(round(delay / STEP)), held])[: len(held)]
    q = v = 0.0
    angles = []
    for goal in goals.tolist():
        angles.append(q)
        mass, slope, weight = table[round((q - _ANGLES[0]) * 1000)]
        free = v + STEP * (KP * (goal - q) - (KD + damping) * v - slope * v * v / 2 - weight) / mass
        brake = STEP * friction / mass
        v = free - max(-brake, min(brake, free))
        q += STEP * v
    return np.array(angles[:: round(PERIOD / STEP)])


def _mjcf(crank, rocker, ground, masses, armature, damping, friction):
    def rod(x, z, mass):
        return f'<geom type="cylinder" size="{RADIUS}" fromto="0 0 0 {x} 0 {z}" mass="{mass}"/>'

    return f"""<mujoco>
  <option timestep="0.002" integrator="implicitfast"/>
  <default><joint axis="0 1 0"/><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="crank">
      <joint name="crank" armature="{armature}" damping="{damping}" frictionloss="{friction}"/>
      {rod(crank, 0, masses[0])}
      <body name="coupler" pos="{crank} 0 0"><joint name="coupler"/>{rod(rocker - crank, -ground, masses[1])}</body>
    </body>
    <body name="foot" pos="0 0 {-ground}"><joint name="ankle"/>{rod(rocker, 0, masses[2])}</body>
  </worldbody>
  <equality><connect body1="foot" body2="coupler" anchor="{rocker} 0 0" solref="0.004 1" solimp="0.99 0.999 0.001"/></equality>
  <actuator><position name="crank" joint="crank" kp="{KP}" kv="{KD}"/></actuator>
</mujoco>"""
