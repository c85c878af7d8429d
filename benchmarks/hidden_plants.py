"""The simulated "real" robots of the transfer study, integrated with NumPy and not with MuJoCo.

Each seed is another robot, and each day it differs a little. It has static friction and a cogging motor, which no
parameter of the MuJoCo models can express.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

DT, PERIOD, MAX_FORCE = 0.001, 0.02, 20.0
POLE_MASS, POLE_INERTIA, GRAVITY = 0.2, 0.004, 9.81
# name: (usual value, scatter between robots, scatter between days), the last two as logarithms
VALUES = {
    "mass": (1.35, 0.15, 0.15),
    "damping": (2.4, 0.2, 0.2),
    "friction": (0.55, 0.2, 0.25),
    "delay": (0.018, 0.2, 0.2),
    "lag": (0.025, 0.2, 0.1),
    "sensor_lag": (0.012, 0.2, 0.0),
    "pole_com": (0.3, 0.1, 0.0),
    "pole_damping": (0.002, 0.3, 0.2),
}
_CART = """<mujoco><option timestep="0.005" integrator="implicitfast"/><worldbody><body name="cart">
<joint name="slide" type="slide" axis="1 0 0" damping="1" frictionloss="0.2"/>
<inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>{}</body></worldbody>
<actuator><motor name="motor" joint="slide" ctrlrange="-20 20"/></actuator></mujoco>"""
_POLE = """<body name="pole"><joint name="hinge" axis="0 -1 0" damping="0.001"/>
<inertial pos="0 0 -0.25" mass="0.2" diaginertia="0.004 0.004 0.0001"/></body>"""
MODELS = {"cart": _CART.format(""), "cart-pole": _CART.format(_POLE)}
"""The first guesses. The pole hangs at an angle of 0."""


@dataclass(frozen=True)
class Robot:
    kind: str
    seed: int

    @property
    def joints(self) -> list[str]:
        return ["slide", "hinge"][: 1 + (self.kind == "cart-pole")]

    def days(self, count: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        own = np.random.default_rng([self.seed, 7])
        return {
            name: usual * np.exp(robots * own.normal() + days * random.normal(size=count))
            for name, (usual, robots, days) in VALUES.items()
        }


class Plant:
    """One simulation per day. `qpos` and `qvel` are (day, joint)."""

    def __init__(self, days: dict[str, np.ndarray], qpos: np.ndarray, random: np.random.Generator) -> None:
        self.days, self.random, self.qpos, self.qvel = days, random, qpos.copy(), np.zeros_like(qpos)
        self._sent, self._force, self._speed = np.zeros((100, len(qpos))), np.zeros(len(qpos)), np.zeros_like(qpos)

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        qpos = np.round((self.qpos + self.random.normal(0, 2e-4, self.qpos.shape)) / 1e-4) * 1e-4
        return qpos, self._speed + self.random.normal(0, 5e-3, self.qpos.shape)

    def hold(self, command: np.ndarray, seconds: float) -> None:
        late = np.minimum(np.round(self.days["delay"] / DT).astype(int), len(self._sent) - 1)
        for _ in range(round(seconds / DT)):
            self._sent[1:], self._sent[0] = self._sent[:-1], np.clip(command, -MAX_FORCE, MAX_FORCE)
            self._force += (self._sent[late, np.arange(len(late))] - self._force) * -np.expm1(-DT / self.days["lag"])
            self.qvel += DT * self._acceleration()
            self.qpos += DT * self.qvel
            self._speed += (self.qvel - self._speed) * -np.expm1(-DT / self.days["sensor_lag"])[:, None]

    def _acceleration(self) -> np.ndarray:
        days, x, v = self.days, self.qpos[:, 0], self.qvel[:, 0]
        rubbing = days["friction"] * (1 + 0.5 * np.exp(-((v / 0.05) ** 2))) * np.tanh(v / 0.003)
        force = self._force - days["damping"] * v - rubbing + 0.15 * np.sin(2 * np.pi * x / 0.04)
        if self.qpos.shape[1] == 1:
            return (force / days["mass"])[:, None]
        angle, rate, lever = self.qpos[:, 1], self.qvel[:, 1], POLE_MASS * days["pole_com"]
        force = force + lever * rate**2 * np.sin(angle)
        torque = -lever * GRAVITY * np.sin(angle) - days["pole_damping"] * rate
        a, b, c = days["mass"] + POLE_MASS, lever * np.cos(angle), POLE_INERTIA + lever * days["pole_com"]
        return np.column_stack([c * force - b * torque, a * torque - b * force]) / (a * c - b * b)[:, None]
