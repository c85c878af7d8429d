"""An arm with every effect, each on the sort of drive that makes it hardest to run: for comparing the trainers."""

import numpy as np

import rigs

DT, EVERY = 0.002, 5
"""The timestep, and the steps for which each command is held."""
MODEL = """<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast"/>
  <default><joint axis="0 1 0" armature="0.02" damping="0.1" frictionloss="0.05"/></default>
  <worldbody>
    <body name="upper"><joint name="shoulder" range="-1 2"/><inertial pos="0 0 -0.15" mass="1" diaginertia="0.01 0.01 0.002"/>
      <body name="lower" pos="0 0 -0.3"><joint name="elbow"/><inertial pos="0 0 -0.1" mass="0.5" diaginertia="0.004 0.004 0.001"/>
        <body name="hand" pos="0 0 -0.2"><joint name="wrist"/><inertial pos="0 0 -0.1" mass="0.3" diaginertia="0.002 0.002 0.001"/></body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="shoulder" joint="shoulder" kp="30" kv="1" ctrlrange="-2 2"/>
    <motor name="elbow" joint="elbow" gear="2" ctrlrange="-3 3"/>
    <motor name="wrist" joint="wrist" gear="0.5" ctrlrange="-3 3"/>
  </actuator>
</mujoco>"""
RIG = {"pd": {"elbow": {"kp": 12, "kd": 0.3}}}
VALUES = {
    "body.hand.mass": 0.4,
    "joint.shoulder.damping": 0.2,
    "joint.wrist.frictionloss": 0.04,
    "actuator.shoulder.kp": 25,
    "actuator.shoulder.strength": 0.9,
    "actuator.shoulder.delay": 0.011,
    "actuator.shoulder.lag": 0.01,
    "actuator.shoulder.slewmax": 2.5,
    "actuator.shoulder.accelmax": 60,
    "actuator.shoulder.dead_band": 0.01,
    "actuator.shoulder.ki": 50,
    "actuator.shoulder.imax": 0.02,
    "actuator.shoulder.kd_on_target": 0.6,
    "actuator.shoulder.back_emf": 0.2,
    "actuator.shoulder.saturation": 0.05,
    "joint.shoulder.load_friction": 0.1,
    "joint.shoulder.load_stiction": 0.1,
    "joint.shoulder.stiction": 0.1,
    "joint.shoulder.stiction_speed": 0.3,
    "joint.shoulder.friction_slope": 0.05,
    "actuator.elbow.kd": 0.3,
    "actuator.elbow.delay": 0.007,
    "actuator.elbow.lag": 0.008,
    "actuator.elbow.ki": 20,
    "actuator.elbow.max_relative_target": 0.2,
    "actuator.elbow.command_period": DT * EVERY,
    "actuator.elbow.stall_torque": 2.5,
    "actuator.elbow.no_load_speed": 12,
    "actuator.wrist.delay": 0.001,
    "actuator.wrist.dead_zone": 0.1,
    "actuator.wrist.speed_droop": 0.05,
    "joint.wrist.friction_curve": 0.2,
    "joint.wrist.quadratic_damping": 0.03,
}
GEAR = {"joint.elbow.backlash": 0.02, "joint.elbow.gear_stiffness": 80, "joint.elbow.gear_damping": 0.2}
STRUCTURE = {
    "friction": "sticks",
    "residuals": {
        "wrist": {"low": -0.6, "high": 0.6, "speed": 4.0, "limit": 0.1, "weights": np.cos(range(24)).tolist()}
    },
}
TIME = DT * EVERY * np.arange(80)[:, None]
COMMANDS = np.array([0.5, 0.6, 1.0]) * np.sin(np.array([7.0, 11.0, 9.0]) * TIME)
"""They begin with 0, where the arm hangs, so that it does not matter what came before."""


def results(folder, gear=True):
    ranges = {name: (x, 0.8 * x, 1.2 * x) for name, x in (VALUES | GEAR if gear else VALUES).items()}
    return rigs.results(folder, MODEL, ranges, rig=RIG, structure=STRUCTURE)


def shaken(folder):
    """With a random torque on each joint, and no other effect."""
    sizes = {f"joint.{joint}.disturbance": (0.3, 0.3, 0.3) for joint in ("shoulder", "elbow", "wrist")}
    return rigs.results(folder, MODEL, sizes, rig=RIG)


def check_shaken(results, readings):
    """`readings` is (step, world, joint), with no command. The worlds differ, and move about as far as twins do."""
    twins = [rigs.played(rigs.twin_of(results, seed=seed), np.zeros((EVERY * len(COMMANDS), 3))) for seed in range(8)]
    wrists = readings[:, 1:, 2]
    assert 0.3 < np.sqrt(np.mean(wrists**2) / np.mean(np.array(twins)[..., 2] ** 2)) < 3
    assert np.abs(np.diff(wrists)).max() > 0.02


def by_twin(results, draw):
    """What the encoders read after each command."""
    twin = rigs.twin_of(results, draw)
    return np.vstack([rigs.played(twin, np.repeat(COMMANDS, EVERY, axis=0))[EVERY::EVERY], twin.qpos])


def row(draws, k):
    return {name: float(column[k]) for name, column in draws.items()}
