"""The study's hidden robot: a hopping leg on a boom, integrated with NumPy and not with MuJoCo.

Its drives have friction that grows with the load, a torque-speed limit, backlash and delay. Each seed is another robot,
and each day it differs a little. Two things no parameter can express: its supply sags after a push, and its foot is a
spring with a bristle's friction.
"""

from __future__ import annotations

import numpy as np

DT, GRAVITY = 0.001, 9.81
LENGTH, FOOT = 0.16, 0.015
THIGH, SHIN = 0.15, 0.08
"""Their masses, each at its middle."""
INERTIAS = np.array([0.0004, 0.0002])
KP, KD, MAX_TORQUE = 12.0, 0.25, 6.0
JOINTS = ("x", "z", "hip", "knee")
STANCE = np.array([0.7, -1.4])
START = np.array([0.0, 0.33, *STANCE])

MODEL = f"""<mujoco><option timestep="0.004" integrator="implicitfast"/>
<default><position kp="{KP}" kv="{KD}" forcerange="-{MAX_TORQUE} {MAX_TORQUE}"/></default>
<worldbody><geom name="floor" type="plane" size="0 0 1"/>
<body name="carriage"><joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" axis="0 0 1"/>
<inertial pos="0 0 0" mass="1.5" diaginertia="0.01 0.01 0.01"/>
<body name="thigh"><joint name="hip" axis="0 1 0" armature="0.004" damping="0.03" frictionloss="0.03"/>
<inertial pos="0 0 -{LENGTH / 2}" mass="{THIGH}" diaginertia="{INERTIAS[0]} {INERTIAS[0]} 1e-5"/>
<body name="shin" pos="0 0 -{LENGTH}">
<joint name="knee" axis="0 1 0" armature="0.004" damping="0.03" frictionloss="0.03"/>
<inertial pos="0 0 -{LENGTH / 2}" mass="{SHIN}" diaginertia="{INERTIAS[1]} {INERTIAS[1]} 1e-5"/>
<geom name="foot" pos="0 0 -{LENGTH}" size="{FOOT}" solref="0.01 1" priority="1"/></body></body></body></worldbody>
<actuator><position name="hip" joint="hip"/><position name="knee" joint="knee"/></actuator></mujoco>"""
"""The first guess, as a lab would write it from its drawings."""

# name: (usual value, scatter between robots, scatter between days), the last two as logarithms
VALUES = {
    "mass": (1.62, 0.05, 0.03),
    "armature": (0.006, 0.2, 0.0),
    "damping": (0.03, 0.2, 0.15),
    "friction": (0.06, 0.2, 0.2),
    "load_friction": (0.08, 0.2, 0.15),
    "stall_torque": (7.5, 0.1, 0.04),
    "no_load_speed": (32.0, 0.1, 0.04),
    "backlash": (0.015, 0.2, 0.0),
    "delay": (0.014, 0.2, 0.1),
    "sag": (0.04, 0.2, 0.2),
    "grip": (0.9, 0.1, 0.1),
}
_GEAR, _GEAR_DAMPING = 250.0, 0.12
_GROUND, _GROUND_DAMPING = 8000.0, 25.0
_SAG_TIME = 0.3


def days(seed: int, count: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    own = np.random.default_rng([seed, 7])
    return {
        name: usual * np.exp(robots * own.normal() + daily * random.normal(size=count))
        for name, (usual, robots, daily) in VALUES.items()
    }


class Plant:
    """`qpos` and `qvel` are (day, joint), with the links' angles. The encoders read the rotors."""

    def __init__(self, days: dict, qpos: np.ndarray, random: np.random.Generator, on_stand: bool = False) -> None:
        self.days, self.qpos, self.qvel = days, qpos.copy(), np.zeros_like(qpos)
        self._random, self._on_stand = random, on_stand
        self._rotor, self._rotor_speed = qpos[:, 2:].copy(), np.zeros((len(qpos), 2))
        self._sent: list[np.ndarray] = []
        self._drain, self._bristle = np.zeros((len(qpos), 1)), np.zeros(len(qpos))

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        qpos = np.hstack([self.qpos[:, :2], self._rotor])
        qvel = np.hstack([self.qvel[:, :2], self._rotor_speed])
        return qpos + self._random.normal(0, 3e-4, qpos.shape), qvel + self._random.normal(0, 0.02, qvel.shape)

    def hold(self, targets: np.ndarray, seconds: float) -> None:
        steps, late = round(seconds / DT), np.round(self.days["delay"] / DT).astype(int)
        self._sent = [*(self._sent or [targets] * 60)[-60:], *[targets] * steps]
        sent, each = np.array(self._sent), np.arange(len(late))
        for step in range(steps):
            self._links(self._drives(sent[60 + step - late, each]))

    def _drives(self, targets: np.ndarray) -> np.ndarray:
        """Step the rotors, and return the torque that the gears pass on."""
        p = {name: value[:, None] for name, value in self.days.items()}
        speed = self._rotor_speed
        stall = p["stall_torque"] / (1 + p["sag"] * self._drain)
        torque = (KP * (targets - self._rotor) - KD * speed).clip(-MAX_TORQUE, MAX_TORQUE) / (
            1 + p["sag"] * self._drain
        )
        torque = torque.clip(-stall * (1 + speed / p["no_load_speed"]), stall * (1 - speed / p["no_load_speed"]))
        self._drain += (np.abs(torque).sum(axis=1, keepdims=True) - self._drain) * DT / _SAG_TIME

        twist = self._rotor - self.qpos[:, 2:]
        twist -= twist.clip(-p["backlash"] / 2, p["backlash"] / 2)
        passed = _GEAR * twist + _GEAR_DAMPING * (speed - self.qvel[:, 2:]) * (twist != 0)
        free = speed + DT * (torque - passed - p["damping"] * speed) / p["armature"]
        grip = DT * (p["friction"] + p["load_friction"] * np.abs(torque)) / p["armature"]
        self._rotor_speed = free - free.clip(-grip, grip)
        self._rotor = self._rotor + DT * self._rotor_speed
        return passed

    def _links(self, torque: np.ndarray) -> None:
        """Lagrange's equations in x, z and the links' absolute angles a. A link points along (-sin a, -cos a)."""
        angles, rates = np.cumsum(self.qpos[:, 2:], axis=1), np.cumsum(self.qvel[:, 2:], axis=1)
        sin, cos = np.sin(angles), np.cos(angles)
        moments = np.array([THIGH / 2 + SHIN, SHIN / 2]) * LENGTH
        coupling = SHIN * LENGTH**2 / 2
        total = self.days["mass"] + THIGH + SHIN

        mass = np.zeros((len(angles), 4, 4))
        mass[:, 0, 0] = mass[:, 1, 1] = total
        mass[:, 0, 2:] = mass[:, 2:, 0] = -moments * cos
        mass[:, 1, 2:] = mass[:, 2:, 1] = moments * sin
        mass[:, 2, 2], mass[:, 3, 3] = INERTIAS + np.array([THIGH / 4 + SHIN, SHIN / 4]) * LENGTH**2
        mass[:, 2, 3] = mass[:, 3, 2] = coupling * np.cos(self.qpos[:, 3])

        along, up = (0.0, 0.0) if self._on_stand else self._ground(sin, cos, rates)
        whirl = coupling * np.sin(self.qpos[:, 3])
        force = np.empty((len(angles), 4))
        force[:, 0] = along - (sin * rates**2) @ moments
        force[:, 1] = up - total * GRAVITY - (cos * rates**2) @ moments
        force[:, 2:] = torque - moments * GRAVITY * sin + LENGTH * (sin.T * up - cos.T * along).T
        force[:, 2] += whirl * rates[:, 1] ** 2 - torque[:, 1]
        force[:, 3] -= whirl * rates[:, 0] ** 2 + FOOT * along

        moving = slice(2 if self._on_stand else 0, None)
        acceleration = np.linalg.solve(mass[:, moving, moving], force[:, moving, None])[..., 0]
        acceleration[:, -1] -= acceleration[:, -2]
        self.qvel[:, moving] += DT * acceleration
        self.qpos += DT * self.qvel

    def _ground(self, sin: np.ndarray, cos: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depth = FOOT + LENGTH * cos.sum(axis=1) - self.qpos[:, 1]
        rising = self.qvel[:, 1] + LENGTH * (sin * rates).sum(axis=1)
        sliding = self.qvel[:, 0] - LENGTH * (cos * rates).sum(axis=1) - FOOT * rates[:, 1]
        up = np.maximum(_GROUND * depth - _GROUND_DAMPING * rising, 0) * (depth > 0)
        most = self.days["grip"] * up
        self._bristle = (self._bristle + _GROUND * DT * sliding).clip(-most, most)
        return -(self._bristle + _GROUND_DAMPING / 2 * sliding).clip(-most, most), up
