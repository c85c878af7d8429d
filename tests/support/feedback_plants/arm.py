"""A two-link arm in a vertical plane. A PID loop tracks a path, and the log holds the torques that it asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, sin, tanh

import numpy as np
import pandas as pd

from .forces import Forces
from .machine import GRAVITY, OPTION, PERIOD, Machine, around, derivative, misjudged, reference, table

JOINTS = ("shoulder", "elbow")
MASSES, LENGTHS, CENTRES, INERTIAS = (3.0, 1.5), (0.35, 0.3), (0.16, 0.14), (0.035, 0.012)
TYPICAL = {"armature": (0.2, 0.05), "damping": (1.2, 0.5), "frictionloss": (0.5, 0.2)}
SLIDING_SPEED = 0.01
"""Dry friction is frictionloss × tanh(speed / this)."""
KP, KD, KI = (320.0, 90.0), (22.0, 6.0), (900.0, 250.0)
POSITION_NOISE, SPEED_NOISE = 5e-5, 3e-3


@dataclass
class Arm(Machine):
    """The state is both angles, from hanging straight down, and their speeds."""

    random: np.random.Generator
    payload: bool = False
    """A point mass at the body `tool`, which the model has as massless."""
    drives: bool = False
    """Each joint's torque is strength × command + offset."""
    targets: bool = False
    """The log also has the columns `target.<joint>`."""
    open_loop: bool = False
    """The torques are fixed beforehand, and swing the arm about its rest."""

    inertias = ("joint.shoulder.armature", "joint.elbow.armature")
    force_sizes = np.array([0.8, 0.2])

    def __post_init__(self) -> None:
        if self.targets and self.open_loop:
            raise ValueError("An arm in open loop has no position targets.")
        random, truth = self.random, {}
        for prop, typical in TYPICAL.items():
            for joint, value in zip(JOINTS, typical, strict=True):
                truth[f"joint.{joint}.{prop}"] = around(value, random)
        self.guess = {name: misjudged(value, random) for name, value in truth.items()}
        self.armature, self.damping, self.friction = np.reshape(list(truth.values()), (3, 2)).tolist()

        load, self.strength, self.offset = 0.0, [1.0, 1.0], [0.0, 0.0]
        drawn_load = around(0.5, random)
        if self.payload:
            load = truth["body.tool.mass"] = drawn_load
        if self.drives:
            for j, joint in enumerate(JOINTS):
                self.strength[j] = truth[f"actuator.{joint}.strength"] = misjudged(1.0, random)
                self.offset[j] = truth[f"actuator.{joint}.offset"] = random.uniform(-1, 1) * (0.8, 0.3)[j]
        self.truth = truth

        carried = MASSES[1] + load
        self.upper_moment = MASSES[0] * CENTRES[0] + carried * LENGTHS[0]
        self.lower_moment = MASSES[1] * CENTRES[1] + load * LENGTHS[1]
        self.upper_inertia = INERTIAS[0] + MASSES[0] * CENTRES[0] ** 2 + carried * LENGTHS[0] ** 2
        self.lower_inertia = INERTIAS[1] + MASSES[1] * CENTRES[1] ** 2 + load * LENGTHS[1] ** 2

    def rates(self, state: Sequence[float], command: Sequence[float], force: Sequence[float]) -> Sequence[float]:
        """M(q) q̈ = drive + force − friction − Coriolis − gravity."""
        q1, q2, v1, v2 = state
        coupling = LENGTHS[0] * self.lower_moment
        m12 = self.lower_inertia + coupling * cos(q2)
        m11 = self.upper_inertia + 2 * m12 - self.lower_inertia + self.armature[0]
        m22 = self.lower_inertia + self.armature[1]
        coriolis = coupling * sin(q2)
        lower_weight = GRAVITY * self.lower_moment * sin(q1 + q2)

        shoulder = self.strength[0] * command[0] + self.offset[0] + force[0]
        shoulder -= self.damping[0] * v1 + self.friction[0] * tanh(v1 / SLIDING_SPEED)
        shoulder += coriolis * v2 * (2 * v1 + v2) - GRAVITY * self.upper_moment * sin(q1) - lower_weight
        elbow = self.strength[1] * command[1] + self.offset[1] + force[1]
        elbow -= self.damping[1] * v2 + self.friction[1] * tanh(v2 / SLIDING_SPEED)
        elbow -= coriolis * v1 * v1 + lower_weight
        determinant = m11 * m22 - m12 * m12
        return v1, v2, (m22 * shoulder - m12 * elbow) / determinant, (m11 * elbow - m12 * shoulder) / determinant

    def ripple_angles(self, state: Sequence[float]) -> Sequence[float]:
        return 10 * state[0], 10 * state[1]

    def record(self, ticks: int, forces: Forces, random: np.random.Generator) -> pd.DataFrame:
        path = np.column_stack([size * reference(ticks, (0.1, 4.0), 1.7, random) for size in (0.7, 0.8)])
        planned = np.column_stack([size * reference(ticks, (0.2, 2.5), 0.0, random) for size in (3.0, 1.0)]).tolist()
        noise = random.normal(size=(ticks, 4)) * np.repeat([POSITION_NOISE, SPEED_NOISE], 2)
        goals = np.hstack([path, derivative(path)]).tolist()

        state, integral, rows = [0.0] * 4, [0.0, 0.0], []
        for tick in range(ticks):
            read, goal, command = (state + noise[tick]).tolist(), goals[tick], planned[tick]
            if not self.open_loop:
                for j in range(2):
                    error = goal[j] - read[j]
                    integral[j] += PERIOD * error
                    command[j] = KP[j] * error + KI[j] * integral[j] + KD[j] * (goal[2 + j] - read[2 + j])
            rows.append(command + read)
            state = self.advance(state, command, forces, tick)

        log = table([f"{kind}.{joint}" for kind in ("ctrl", "qpos", "qvel") for joint in JOINTS], rows)
        if self.targets:
            log[[f"target.{joint}" for joint in JOINTS]] = path
        return log

    def mjcf(self, values: dict[str, float]) -> str:
        links = []
        for j, joint in enumerate(JOINTS):
            props = " ".join(f'{prop}="{values[f"joint.{joint}.{prop}"]}"' for prop in TYPICAL)
            moments = f"{INERTIAS[j]} {INERTIAS[j]} {INERTIAS[j] / 10}"
            links.append(
                f'<joint name="{joint}" axis="0 1 0" {props}/>'
                f'<inertial pos="0 0 {-CENTRES[j]}" mass="{MASSES[j]}" diaginertia="{moments}"/>'
            )
        return f"""<mujoco model="arm">
  {OPTION}
  <worldbody>
    <body name="upper" pos="0 0 1">
      {links[0]}
      <body name="lower" pos="0 0 {-LENGTHS[0]}">
        {links[1]}
        <body name="tool" pos="0 0 {-LENGTHS[1]}"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="shoulder" joint="shoulder"/>
    <motor name="elbow" joint="elbow"/>
  </actuator>
</mujoco>"""

    def settings(self) -> dict:
        return {"parameters": {f"joint.*.{prop}": {} for prop in TYPICAL}}

    def optional_parameters(self) -> dict[str, dict]:
        parameters: dict[str, dict] = {}
        if self.payload:
            parameters["body.tool.mass"] = {"bounds": [0, 2]}
        if self.drives:
            parameters["actuator.*.strength"] = {"bounds": [0.3, 2]}
            parameters["actuator.*.offset"] = {"bounds": [-3, 3]}
        return parameters
