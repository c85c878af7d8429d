"""A hanging chain of random links, whose logs come from a plain MuJoCo loop."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.random import Generator

from fresh.case import Case, between, delayed, listed_case, misjudged, noisy, tones
from rigs import simulate

GRAVITY = 9.81
PASSIVE = ("armature", "damping", "frictionloss")


class Chain:
    """Joint and actuator `j0` move body `link0`, and so on. `values` has the true robot, by simtrue's names."""

    def __init__(self, random: Generator, joints: int, servo: bool, seconds: float = 6.0) -> None:
        self.random = random
        self.servo = servo
        self.names = [f"j{index}" for index in range(joints)]
        self.integrator = "implicitfast"
        self.timestep = float(random.choice([0.002, 0.0025, 0.004]))
        self.steps_per_sample = int(random.integers(1, 4))
        self.period = self.timestep * self.steps_per_sample
        self.time = np.arange(round(seconds / self.period)) * self.period
        self.position_noise = between(random, 5e-5, 1e-3)
        self.speed_noise = between(random, 2e-3, 3e-2)
        self.logs_speed = bool(random.random() < 0.6)
        self.start = np.zeros(joints)

        taper = 0.75 ** np.arange(joints)
        self.lengths = taper * random.uniform(0.2, 0.45, joints)
        self.headings = random.uniform(-1, 1, joints)
        self.values = {"body.payload.mass": 0.001}
        for index in range(joints):
            self.values[f"body.link{index}.mass"] = taper[index] * between(random, 0.5, 2.5)
            self.values[f"body.link{index}.com_x"] = 0.0
            self.values[f"body.link{index}.com_z"] = -self.lengths[index] * random.uniform(0.4, 0.7)
        self.command_sizes = np.zeros(joints)
        for index in range(joints):
            self._size_drive(index)

    def of_joints(self, *properties: str) -> list[str]:
        return [f"joint.{name}.{prop}" for name in self.names for prop in properties]

    def draw_delay(self, name: str, low: float, high: float) -> None:
        """The loop can only delay by whole steps."""
        self.values[name] = round(between(self.random, low, high) / self.timestep) * self.timestep

    def commands(self) -> np.ndarray:
        return self.command_sizes * np.column_stack([tones(self.random, self.time) for _ in self.names])

    def mjcf(self, values: dict[str, float]) -> str:
        bodies = ""
        actuators = ""
        drop = 0.0
        for index, name in enumerate(self.names):
            mass, com_x, com_z = (values[f"body.link{index}.{prop}"] for prop in ("mass", "com_x", "com_z"))
            moment = mass * self.lengths[index] ** 2 / 12
            passive = " ".join(f'{prop}="{values[f"joint.{name}.{prop}"]}"' for prop in PASSIVE)
            bodies += f"""
    <body name="link{index}" pos="0 0 {-drop}">
      <joint name="{name}" axis="{np.sin(self.headings[index])} {np.cos(self.headings[index])} 0" {passive}/>
      <inertial pos="{com_x} 0 {com_z}" mass="{mass}" diaginertia="{moment} {moment} {moment / 5}"/>"""
            drop = self.lengths[index]
            if self.servo:
                gains = f'kp="{values[f"actuator.{name}.kp"]}" kv="{values[f"actuator.{name}.kd"]}"'
                actuators += f'<position name="{name}" joint="{name}" {gains}/>'
            else:
                actuators += f'<motor name="{name}" joint="{name}"/>'
        payload = values["body.payload.mass"]
        return f"""<mujoco>
  <option timestep="{self.timestep}" integrator="{self.integrator}"/>
  <worldbody>{bodies}
    <body name="payload" pos="0 0 {-drop}">
      <inertial pos="0 0 0" mass="{payload}" diaginertia="{payload * 1e-4} {payload * 1e-4} {payload * 1e-4}"/>
    </body>
    {"</body>" * len(self.names)}
  </worldbody>
  <actuator>{actuators}</actuator>
</mujoco>"""

    def log(self, commands: np.ndarray | None = None) -> pd.DataFrame:
        """A recording of the true robot. Each row of commands is held until the next sample."""
        if commands is None:
            commands = self.commands()
        arriving = np.repeat(commands, self.steps_per_sample, axis=0)
        for index, name in enumerate(self.names):
            late = delayed(arriving[:, index], self._steps(f"actuator.{name}.delay"))
            if self.servo:
                arriving[:, index] = late - self.values.get(f"joint.{name}.encoder_bias", 0.0)
            else:
                arriving[:, index] = late * self.values.get(f"actuator.{name}.strength", 1.0)
        run = simulate(self.mjcf(self.values), arriving, qpos=self.start)

        columns = {"time": self.time}
        for index, name in enumerate(self.names):
            columns[f"ctrl.{name}"] = commands[:, index]
            position = run["qpos"][:, index] + self.values.get(f"joint.{name}.encoder_bias", 0.0)
            columns[f"qpos.{name}"] = self._reading(f"qpos.{name}", position, self.position_noise)
            if self.logs_speed:
                columns[f"qvel.{name}"] = self._reading(f"qvel.{name}", run["qvel"][:, index], self.speed_noise)
        return pd.DataFrame(columns)

    def case(
        self,
        fitted: list[str],
        logs: dict[str, pd.DataFrame] | None = None,
        shipped: dict[str, float] | None = None,
        **entries: dict,
    ) -> Case:
        """The model misjudges each of `fitted`, and has the values in `shipped` instead where that gives any."""
        guess = dict(self.values)
        for name in fitted:
            guess[name] = misjudged(self.random, guess[name])
        truth = {name: self.values[name] for name in fitted}
        return listed_case(self.mjcf(guess | (shipped or {})), logs or {"run": self.log()}, truth, **entries)

    def _steps(self, delay: str) -> int:
        return round(self.values.get(delay, 0.0) / self.timestep)

    def _reading(self, channel: str, signal: np.ndarray, noise: float) -> np.ndarray:
        late = delayed(signal, self._steps(f"signal.{channel}.delay"))
        gain = self.values.get(f"signal.{channel}.gain", 1.0)
        bias = self.values.get(f"signal.{channel}.bias", 0.0)
        return noisy(self.random, gain * late[:: self.steps_per_sample] + bias, noise)

    def _size_drive(self, index: int) -> None:
        """Gives a joint a drive that suits the links that it carries."""
        random = self.random
        name = self.names[index]
        weight = 0.0
        inertia = 0.0
        for link in range(index, len(self.names)):
            mass = self.values[f"body.link{link}.mass"]
            reach = self.lengths[index:link].sum() - self.values[f"body.link{link}.com_z"]
            weight += GRAVITY * mass * reach
            inertia += mass * reach**2
        armature = inertia * between(random, 0.15, 1.5)
        inertia += armature
        self.values[f"joint.{name}.armature"] = armature
        self.values[f"joint.{name}.damping"] = 2 * np.sqrt(inertia * weight) * between(random, 0.06, 0.3)
        self.values[f"joint.{name}.frictionloss"] = weight * between(random, 0.02, 0.1)
        bandwidth = between(random, 10, 30)
        self.values[f"actuator.{name}.kp"] = inertia * bandwidth**2
        self.values[f"actuator.{name}.kd"] = 2 * inertia * bandwidth * between(random, 0.15, 0.7)
        if self.servo:
            self.command_sizes[index] = between(random, 0.15, 0.4)
        else:
            self.command_sizes[index] = weight * between(random, 0.18, 0.35)
