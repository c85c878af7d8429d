"""A quadrotor with every effect of rotors and drag, integrated without MuJoCo. It shares no code with simtrue."""

import numpy as np
from scipy.spatial.transform import Rotation

MASS, INERTIA, THRUST, YAW, FULL = 0.03, np.array([2e-5, 2.4e-5, 4e-5]), 0.06, 4e-4, 2.0
ARMS = 0.0325 * np.array([[1, -1, 0], [-1, -1, 0], [-1, 1, 0], [1, 1, 0]])
SPINS = np.array([-1, 1, -1, 1])
OF_ROTORS = {"lag": 0.03, "exponent": 1.6, "supply_exponent": 0.7, "nominal_voltage": 3.5, "rotor_inertia": 8e-5}
OF_BODY = {"drag": 0.012, "drag_z": 0.006, "drag_height": 0.02, "com_x": 0.001, "com_z": -0.01}
START = np.array([0, 0, 1, 0.9, 0.3, -0.1, 0.3]), np.array([1.5, -1.0, 0.8, 0.5, -1.0, 2.0])


def mjcf(dt=0.002):
    sites = "".join(f'<site name="m{k}" pos="{x} {y} {z}"/>' for k, (x, y, z) in enumerate(ARMS))
    motors = "".join(
        f'<motor name="m{k}" site="m{k}" gear="0 0 {THRUST} 0 0 {spin * YAW}" ctrlrange="0 {FULL}"/>'
        for k, spin in enumerate(SPINS)
    )
    return f"""<mujoco><option timestep="{dt}" integrator="implicitfast"/><worldbody><body name="drone" pos="0 0 1">
      <freejoint name="base"/><inertial pos="0 0 0" mass="{MASS}" diaginertia="{" ".join(map(str, INERTIA))}"/>
      <site name="imu"/>{sites}</body></worldbody><actuator>{motors}</actuator>
      <sensor><accelerometer name="acc" site="imu"/></sensor></mujoco>"""


def named(own):
    """The values by simtrue's names."""
    values = {f"body.drone.{prop}": x for prop, x in own.items() if prop in OF_BODY}
    return values | {f"actuator.m{k}.{prop}": x for prop, x in own.items() if prop in OF_ROTORS for k in range(4)}


def commands(steps, dt, seed=0):
    """They begin at a hover, and some pass the end of the range."""
    time = dt * np.arange(steps)[:, None]
    rates = np.random.default_rng(seed).uniform(15, 40, 4)
    return 1.5 + 0.6 * np.sin(12 * time) + 0.1 * np.sin(rates * time)


def fly(own, sent, dt, volts=None, start=START, substeps=2):
    """qpos and qvel after each step, by the midpoint rule at the centre of mass. The first command has stood."""
    p = dict.fromkeys([*OF_ROTORS, *OF_BODY], 0.0) | {"exponent": 1.0, "nominal_voltage": 1.0} | own
    centre = np.array([p["com_x"], 0, p["com_z"]])
    turn = Rotation.from_quat(start[0][3:], scalar_first=True)
    omega = start[1][3:]
    position = start[0][:3] + turn.apply(centre)
    velocity = start[1][:3] + turn.apply(np.cross(omega, centre))
    duties = np.clip(sent, 0, FULL) / FULL
    duty, h, states = duties[0], dt / substeps, []

    def rates(turn, velocity, omega, speeds, speeding_up):
        thrusts = FULL * speeds**2
        drag = -np.array([p["drag"], p["drag"], p["drag_z"]]) * turn.apply(velocity, inverse=True)
        lifts = np.outer(THRUST * thrusts, [0, 0, 1])
        torque = np.cross(ARMS - centre, lifts).sum(axis=0) + np.cross([0, 0, p["drag_height"]], drag)
        torque[2] += SPINS @ (YAW * thrusts + p["rotor_inertia"] * speeding_up)
        linear = turn.apply(lifts.sum(axis=0) + drag) / MASS - [0, 0, 9.81]
        return linear, (torque - np.cross(omega, INERTIA * omega)) / INERTIA

    for step, wanted in enumerate(duties):
        supply = 1.0 if volts is None else (volts[step] / p["nominal_voltage"]) ** p["supply_exponent"]
        for _ in range(substeps):
            later = wanted + (duty - wanted) * (np.exp(-h / p["lag"]) if p["lag"] else 0)
            before, after = ((supply * each) ** (p["exponent"] / 2) for each in (duty, later))
            rotors = (before + after) / 2 if p["lag"] else after, (after - before) / h
            linear, angular = rates(turn, velocity, omega, *rotors)
            half = turn * Rotation.from_rotvec(h / 2 * omega), velocity + h / 2 * linear, omega + h / 2 * angular
            linear, angular = rates(*half, *rotors)
            turn, position = turn * Rotation.from_rotvec(h * half[2]), position + h * half[1]
            velocity, omega, duty = velocity + h * linear, omega + h * angular, later
        qpos = [*(position - turn.apply(centre)), *turn.as_quat(scalar_first=True)]
        states.append([*qpos, *(velocity - turn.apply(np.cross(omega, centre))), *omega])
    return np.split(np.array(states), [7], axis=1)
