"""A quadrotor of 1 kg with lagging motors. A position loop sets the goal of an attitude loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, sin

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from .forces import Forces
from .machine import GRAVITY, OPTION, PERIOD, Machine, around, derivative, misjudged, reference, table

MASS, REACH = 1.0, 0.12
THRUST, DRAG_ARM = 7.0, 0.02
"""The model's thrust at a command of 1, and a rotor's torque over its thrust."""
ROTORS = {"m1": (1, 1, 1), "m2": (-1, 1, -1), "m3": (-1, -1, 1), "m4": (1, -1, -1)}
"""The signs of each one's x, y and torque."""
VOLTS = 15.0
"""V₀ of the thrust law. The battery passes it in the middle of each run."""
MOMENTS = {"ixx": 0.008, "iyy": 0.009, "izz": 0.013}
POSITION_NOISE, ANGLE_NOISE, GYRO_NOISE, ACCELEROMETER_NOISE = 1e-3, 2e-3, 5e-3, 5e-2
POSE = [f"qpos.base.{part}" for part in ("x", "y", "z", "qw", "qx", "qy", "qz")]
GYRO = [f"qvel.base.w{axis}" for axis in "xyz"]
ACCELEROMETER = [f"sensor.acc.{index}" for index in range(3)]


@dataclass
class Quadrotor(Machine):
    """The state is the centre of mass, its velocity, the quaternion, the body's rates, and four lagged commands.

    The command is four duties and the battery's voltage. The sensors sit at the body's origin.
    """

    random: np.random.Generator
    multi_rate: bool = False
    """The log has the accelerometer too, but keeps the pose only at 20 Hz, and with two gaps."""
    drag: bool = False
    exponent: bool = False
    battery: bool = False
    """Thrust depends on the voltage, which is logged as `input.battery`."""

    inertias = ("body.drone.ixx", "body.drone.iyy")
    force_sizes = np.array([0.3, 0.3, 0.3, 0.03, 0.03, 0.007])
    """Forces in the world's axes, and torques in the body's."""

    def __post_init__(self) -> None:
        random = self.random
        self.moments = [around(value, random) for value in MOMENTS.values()]
        self.moments[2] = min(self.moments[2], 0.9 * (self.moments[0] + self.moments[1]))
        self.centre = [*random.uniform(-0.004, 0.004, 2).tolist(), 0.0]
        body = dict(zip([*MOMENTS, "com_x", "com_y"], self.moments + self.centre[:2], strict=True))
        guessed = {prop: misjudged(body[prop], random) for prop in MOMENTS} | {"com_x": 0.0, "com_y": 0.0}
        ixx, iyy = guessed["ixx"], guessed["iyy"]
        guessed["izz"] = float(np.clip(guessed["izz"], 1.05 * abs(ixx - iyy), 0.95 * (ixx + iyy)))

        self.strength, self.lag = 1 / misjudged(1.0, random), around(0.04, random)
        motor = {"strength": self.strength, "lag": self.lag}
        drags = {"drag": around(0.3, random), "drag_z": around(0.15, random), "drag_height": around(0.04, random)}
        power, supply_power = random.uniform(1.4, 1.9), random.uniform(0.6, 1.0)
        if self.drag:
            body |= drags
        if self.exponent:
            motor["exponent"] = power
        if self.battery:
            motor["supply_exponent"] = supply_power
        self.drags = [body.get(prop, 0.0) for prop in drags]
        self.power, self.supply_power = motor.get("exponent", 1.0), motor.get("supply_exponent", 0.0)

        self.truth = {f"body.drone.{prop}": value for prop, value in body.items()}
        self.guess = {f"body.drone.{prop}": value for prop, value in guessed.items()}
        for rotor in ROTORS:
            self.truth |= {f"actuator.{rotor}.{prop}": value for prop, value in motor.items()}
            self.guess[f"actuator.{rotor}.strength"] = 1.0

    def rates(self, state: Sequence[float], command: Sequence[float], force: Sequence[float]) -> Sequence[float]:
        """Newton's and Euler's equations. Thrust ∝ (lagged duty × (V / V₀)^supply_exponent)^exponent."""
        _, _, _, vx, vy, vz, w, x, y, z, p, q, r, a1, a2, a3, a4 = state
        power, lag = self.power, self.lag
        full = THRUST * self.strength * (command[4] / VOLTS) ** (self.supply_power * power)
        f1, f2, f3, f4 = full * a1**power, full * a2**power, full * a3**power, full * a4**power
        thrust = f1 + f2 + f3 + f4

        r11, r12, r13, r21, r22, r23, r31, r32, r33 = _matrix(w, x, y, z)
        drag, drag_z, height = self.drags
        fx = -drag * (r11 * vx + r21 * vy + r31 * vz)
        fy = -drag * (r12 * vx + r22 * vy + r32 * vz)
        fz = thrust - drag_z * (r13 * vx + r23 * vy + r33 * vz)
        roll = REACH * (f1 + f2 - f3 - f4) - self.centre[1] * thrust - height * fy + force[3]
        pitch = REACH * (f2 + f3 - f1 - f4) + self.centre[0] * thrust + height * fx + force[4]
        yaw = DRAG_ARM * (f1 - f2 + f3 - f4) + force[5]
        ixx, iyy, izz = self.moments
        return (
            vx,
            vy,
            vz,
            (r11 * fx + r12 * fy + r13 * fz + force[0]) / MASS,
            (r21 * fx + r22 * fy + r23 * fz + force[1]) / MASS,
            (r31 * fx + r32 * fy + r33 * fz + force[2]) / MASS - GRAVITY,
            (-x * p - y * q - z * r) / 2,
            (w * p + y * r - z * q) / 2,
            (w * q + z * p - x * r) / 2,
            (w * r + x * q - y * p) / 2,
            (roll - (izz - iyy) * q * r) / ixx,
            (pitch - (ixx - izz) * r * p) / iyy,
            (yaw - (iyy - ixx) * p * q) / izz,
            (command[0] - a1) / lag,
            (command[1] - a2) / lag,
            (command[2] - a3) / lag,
            (command[3] - a4) / lag,
        )

    def ripple_angles(self, state: Sequence[float]) -> Sequence[float]:
        """A room's standing draughts, with a wavelength of about a metre."""
        x, y, z = 5 * state[0], 5 * state[1], 5 * state[2]
        return y + z, z + x, x + y, x - y, y - z, z - x

    def duty(self, thrust: float) -> float:
        """What gives one rotor this thrust at V₀, within the motor's limits."""
        return min(max(thrust / (THRUST * self.strength), 0.001), 1.0) ** (1 / self.power)

    def record(self, ticks: int, forces: Forces, random: np.random.Generator) -> pd.DataFrame:
        path = np.column_stack([size * reference(ticks, (0.1, 1.2), 1.7, random) for size in (0.8, 0.8, 0.5)])
        path[:, 2] += 2.0
        heading = 0.5 * reference(ticks, (0.1, 1.2), 1.3, random)
        goals = np.column_stack([path, derivative(path), derivative(derivative(path)), heading]).tolist()
        position_noise = random.normal(0, POSITION_NOISE, (ticks, 3)).tolist()
        turn_noise = Rotation.from_rotvec(random.normal(0, ANGLE_NOISE, (ticks, 3))).as_quat(scalar_first=True).tolist()
        gyro_noise = random.normal(0, GYRO_NOISE, (ticks, 3)).tolist()

        state = [0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 1.0] + [0.0] * 6 + [self.duty(MASS * GRAVITY / 4)] * 4
        pilot, rows, states, slopes = _Pilot(self, state[:3]), [], [], []
        for tick in range(ticks):
            position = [value + error for value, error in zip(self.origin(state), position_noise[tick], strict=True)]
            attitude = _product(state[6:10], turn_noise[tick])
            gyro = [value + error for value, error in zip(state[10:13], gyro_noise[tick], strict=True)]
            volts = VOLTS * (1.08 - 0.16 * tick / ticks)
            command = [*pilot.duties(goals[tick], position, attitude, gyro), volts]
            rows.append([*command, *position, *attitude, *gyro])
            if self.multi_rate:
                states.append(state)
                slopes.append(self.rates(state, command, forces.at(tick, self.ripple_angles(state))))
            state = self.advance(state, command, forces, tick)

        log = table([*(f"ctrl.{rotor}" for rotor in ROTORS), "input.battery", *POSE, *GYRO], rows)
        if self.multi_rate:
            felt = self.specific_force(np.array(states), np.array(slopes))
            log[ACCELEROMETER] = felt + random.normal(0, ACCELEROMETER_NOISE, felt.shape)
            log.loc[~_pose_is_kept(ticks, random), POSE] = np.nan
        if not self.battery:
            del log["input.battery"]
        return log

    def origin(self, state: Sequence[float]) -> Sequence[float]:
        r11, r12, _, r21, r22, _, r31, r32, _ = _matrix(*state[6:10])
        x, y, _ = self.centre
        return state[0] - r11 * x - r12 * y, state[1] - r21 * x - r22 * y, state[2] - r31 * x - r32 * y

    def specific_force(self, states: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """At the origin, a row for each state: Rᵀ(a + g) − α × c − ω × (ω × c)."""
        attitude, rate = Rotation.from_quat(states[:, 6:10], scalar_first=True), states[:, 10:13]
        at_centre = attitude.inv().apply(slopes[:, 3:6] + np.array([0, 0, GRAVITY]))
        return at_centre - np.cross(slopes[:, 10:13], self.centre) - np.cross(rate, np.cross(rate, self.centre))

    def mjcf(self, values: dict[str, float]) -> str:
        sites, motors = "", ""
        for rotor, (x, y, spin) in ROTORS.items():
            thrust = THRUST * values[f"actuator.{rotor}.strength"]
            gear = f"0 0 {thrust} 0 0 {spin * DRAG_ARM * thrust:.8g}"
            sites += f'\n      <site name="{rotor}" pos="{x * REACH} {y * REACH} 0"/>'
            motors += f'\n    <motor name="{rotor}" site="{rotor}" gear="{gear}" ctrlrange="0 1"/>'
        centre = f"{values['body.drone.com_x']} {values['body.drone.com_y']} 0"
        moments = " ".join(str(values[f"body.drone.{prop}"]) for prop in MOMENTS)
        return f"""<mujoco model="quadrotor">
  {OPTION}
  <worldbody>
    <body name="drone" pos="0 0 2">
      <freejoint name="base"/>
      <inertial pos="{centre}" mass="{MASS}" diaginertia="{moments}"/>
      <site name="imu"/>{sites}
    </body>
  </worldbody>
  <actuator>{motors}
  </actuator>
  <sensor>
    <accelerometer name="acc" site="imu"/>
  </sensor>
</mujoco>"""

    def settings(self) -> dict:
        """The mass is weighed, which sets the scale."""
        parameters = {
            "body.drone.inertia": {},
            "actuator.*.strength": {"bounds": [0.4, 2.5], "shared": True},
            "actuator.*.lag": {"bounds": [0, 0.15], "shared": True},
        }
        return {"parameters": parameters, "total_mass": {"measured": MASS, "sigma": 0.001}}

    def optional_parameters(self) -> dict[str, dict]:
        parameters: dict[str, dict] = {}
        if self.drag:
            parameters |= {f"body.drone.{prop}": {} for prop in ("drag", "drag_z", "drag_height")}
        if self.exponent:
            parameters["actuator.*.exponent"] = {"shared": True}
        if self.battery:
            parameters["actuator.*.supply_exponent"] = {"shared": True}
        return parameters


class _Pilot:
    """The flight controller. It is tuned to the machine, but knows nothing of its drag, battery or centre of mass."""

    def __init__(self, machine: Quadrotor, position: Sequence[float]) -> None:
        self.machine = machine
        self.position, self.velocity = list(position), [0.0, 0.0, 0.0]

    def duties(
        self, goal: Sequence[float], position: Sequence[float], attitude: Sequence[float], gyro: Sequence[float]
    ) -> list[float]:
        """`goal` is the position, the velocity, the acceleration and the heading."""
        wanted = []
        for axis in range(3):
            surprise = position[axis] - self.position[axis]  # an alpha-beta filter, at 40 rad/s
            self.velocity[axis] += PERIOD * 1600 * surprise
            self.position[axis] += PERIOD * (self.velocity[axis] + 60 * surprise)
            feedback = 4 * (goal[axis] - position[axis]) + 2.5 * (goal[3 + axis] - self.velocity[axis])
            wanted.append(goal[6 + axis] + feedback)
        wanted[2] += GRAVITY

        r11, r12, r13, r21, r22, r23, r31, r32, r33 = _matrix(*attitude)
        size = (wanted[0] ** 2 + wanted[1] ** 2 + wanted[2] ** 2) ** 0.5
        roll_error = -(r12 * wanted[0] + r22 * wanted[1] + r32 * wanted[2]) / size
        pitch_error = (r11 * wanted[0] + r21 * wanted[1] + r31 * wanted[2]) / size
        yaw_error = r11 * sin(goal[9]) - r21 * cos(goal[9])
        ixx, iyy, izz = self.machine.moments
        thrust = MASS * (r13 * wanted[0] + r23 * wanted[1] + r33 * wanted[2])
        roll = ixx * (110 * roll_error - 17 * gyro[0]) / REACH
        pitch = iyy * (110 * pitch_error - 17 * gyro[1]) / REACH
        yaw = izz * (16 * yaw_error - 7 * gyro[2]) / DRAG_ARM
        return [self.machine.duty((thrust + y * roll - x * pitch + spin * yaw) / 4) for x, y, spin in ROTORS.values()]


def _pose_is_kept(ticks: int, random: np.random.Generator) -> np.ndarray:
    """Every tenth tick, but for a gap of 0.4 to 0.8 s in each half of the run."""
    time, kept = np.arange(ticks) * PERIOD, np.arange(ticks) % 10 == 0
    for share in (random.uniform(0.2, 0.4), random.uniform(0.6, 0.8)):
        start = share * time[-1]
        kept &= (time < start) | (time > start + random.uniform(0.4, 0.8))
    return kept


def _matrix(w: float, x: float, y: float, z: float) -> tuple[float, ...]:
    """A unit quaternion's rotation, row by row."""
    return (
        1 - 2 * (y * y + z * z),
        2 * (x * y - w * z),
        2 * (x * z + w * y),
        2 * (x * y + w * z),
        1 - 2 * (x * x + z * z),
        2 * (y * z - w * x),
        2 * (x * z - w * y),
        2 * (y * z + w * x),
        1 - 2 * (x * x + y * y),
    )


def _product(first: Sequence[float], second: Sequence[float]) -> tuple[float, ...]:
    (a, b, c, d), (w, x, y, z) = first, second
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )
