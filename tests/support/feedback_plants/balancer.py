"""A two-wheeled balancer that rolls without slip. State feedback keeps it up while it drives to and fro."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, sin

import numpy as np
import pandas as pd
from scipy.linalg import solve_continuous_are

from .forces import Forces
from .machine import GRAVITY, OPTION, PERIOD, Machine, around, derivative, misjudged, reference, table

MASS, RADIUS, INERTIA = 2.5, 0.06, 0.004
WHEELS = 0.6
"""Their mass, and their inertia over the radius squared, in kg."""
ARMATURE, HEIGHT = "joint.pitch.armature", "body.chassis.com_z"
STRENGTH, LAG, DAMPING = "actuator.drive.strength", "actuator.drive.lag", "tendon.axle.damping"
TYPICAL = {ARMATURE: 0.03, HEIGHT: 0.1, LAG: 0.015, DAMPING: 0.01}
NOISE = (2e-4, 1e-3, 5e-3)
"""Of the distance, the pitch and the gyro."""
SPEED_FILTER = 0.015
"""The time constant with which the controller differentiates the distance."""


@dataclass
class Balancer(Machine):
    """The state is the distance, the pitch, their speeds, and the lagged command."""

    random: np.random.Generator

    inertias = (ARMATURE,)
    force_sizes = np.array([1.0, 0.12])
    """A push at the axle, and a torque on the chassis."""

    def __post_init__(self) -> None:
        self.truth = {name: around(value, self.random) for name, value in TYPICAL.items()}
        self.guess = {name: misjudged(value, self.random) for name, value in self.truth.items()}
        self.truth[STRENGTH], self.guess[STRENGTH] = 1 / misjudged(1.0, self.random), 1.0
        self.moment = MASS * self.truth[HEIGHT]
        self.inertia = INERTIA + MASS * self.truth[HEIGHT] ** 2 + self.truth[ARMATURE]

    def rates(self, state: Sequence[float], command: Sequence[float], force: Sequence[float]) -> Sequence[float]:
        """The motor turns the wheels against the chassis, through the angle distance / radius − pitch."""
        _, pitch, speed, rate, lagged = state
        truth = self.truth
        torque = truth[STRENGTH] * lagged - truth[DAMPING] * (speed / RADIUS - rate)
        along = torque / RADIUS + self.moment * sin(pitch) * rate * rate + force[0]
        about = GRAVITY * self.moment * sin(pitch) - torque + force[1]
        coupling = self.moment * cos(pitch)
        determinant = (MASS + WHEELS) * self.inertia - coupling * coupling
        acceleration = (self.inertia * along - coupling * about) / determinant
        turning = ((MASS + WHEELS) * about - coupling * along) / determinant
        return speed, rate, acceleration, turning, (command[0] - lagged) / truth[LAG]

    def ripple_angles(self, state: Sequence[float]) -> Sequence[float]:
        wheel = state[0] / RADIUS
        return 2 * wheel, 2 * (wheel - state[1])

    def _gains(self) -> np.ndarray:
        """A linear-quadratic regulator about upright, tuned on the machine itself but blind to its lag."""
        nudged = [self.rates(nudge, [0.0], [0.0, 0.0])[:4] for nudge in 1e-6 * np.eye(5)]
        jacobian = np.transpose(nudged) / 1e-6
        dynamics, drive = jacobian[:, :4], jacobian[:, 4:]
        scale = self.truth[STRENGTH] ** 2
        cost = solve_continuous_are(dynamics, drive, np.diag([3.0, 4.0, 0.2, 0.02]), [[scale]])
        return (drive.T @ cost)[0] / scale

    def record(self, ticks: int, forces: Forces, random: np.random.Generator) -> pd.DataFrame:
        path = 0.25 * reference(ticks, (0.1, 2.5), 1.4, random)
        goals = np.column_stack([path, np.zeros(ticks), derivative(path), np.zeros(ticks)])
        noise = (random.normal(size=(ticks, 3)) * NOISE).tolist()
        gains = self._gains()

        state, smoothed, rows = [0.0] * 5, 0.0, []
        for tick in range(ticks):
            distance, pitch, rate = state[0] + noise[tick][0], state[1] + noise[tick][1], state[3] + noise[tick][2]
            speed = (distance - smoothed) / SPEED_FILTER
            smoothed += PERIOD * speed
            command = float(gains @ (goals[tick] - (distance, pitch, speed, rate)))
            rows.append((command, distance, pitch, rate))
            state = self.advance(state, [command], forces, tick)
        return table(["ctrl.drive", "qpos.roll", "qpos.pitch", "qvel.pitch"], rows)

    def mjcf(self, values: dict[str, float]) -> str:
        return f"""<mujoco model="balancer">
  {OPTION}
  <worldbody>
    <body name="chassis" pos="0 0 {RADIUS}">
      <joint name="roll" type="slide" axis="1 0 0" armature="{WHEELS}"/>
      <joint name="pitch" axis="0 1 0" armature="{values[ARMATURE]}"/>
      <inertial pos="0 0 {values[HEIGHT]}" mass="{MASS}" diaginertia="{INERTIA} {INERTIA} {INERTIA}"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="axle" damping="{values[DAMPING]}">
      <joint joint="roll" coef="{1 / RADIUS}"/>
      <joint joint="pitch" coef="-1"/>
    </fixed>
  </tendon>
  <actuator>
    <motor name="drive" tendon="axle" gear="{values[STRENGTH]}"/>
  </actuator>
</mujoco>"""

    def settings(self) -> dict:
        """The chassis's mass and the wheels are known, which sets the scale."""
        bounds = {ARMATURE: [0, 0.3], HEIGHT: [0.02, 0.3], STRENGTH: [0.3, 3], LAG: [0, 0.1], DAMPING: [0, 0.1]}
        return {"parameters": {name: {"bounds": pair} for name, pair in bounds.items()}}
