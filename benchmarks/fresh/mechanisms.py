"""Right models with soft constraints: equalities, closed chains and contacts. A plain MuJoCo loop makes the logs."""

from __future__ import annotations

import mujoco
import numpy as np
import pandas as pd
from numpy.random import Generator

from fresh.case import Case, between, constant, delayed, listed_case, misjudged, noisy, sign, tones
from rigs import simulate

GRAVITY = 9.81
TIMESTEP = 0.002


def mimic_joint(random: Generator) -> Case:
    """A URDF linkage whose second joint mimics the first. MuJoCo holds the two together by a soft equality."""
    masses = [between(random, 0.6, 2.0), between(random, 0.3, 1.0)]
    lengths = random.uniform(0.25, 0.5, 2)
    links = ""
    for name, mass, length in zip(("crank", "follower"), masses, lengths, strict=True):
        moment = mass * length**2 / 12
        links += f"""
  <link name="{name}"><inertial>
    <origin xyz="0 0 {-length / 2}"/><mass value="{mass}"/>
    <inertia ixx="{moment}" iyy="{moment}" izz="{moment / 5}" ixy="0" ixz="0" iyz="0"/>
  </inertial></link>"""
    urdf = f"""<robot name="linkage">
  <link name="base"/>{links}
  <joint name="drive" type="continuous"><parent link="base"/><child link="crank"/><axis xyz="0 1 0"/></joint>
  <joint name="mimic" type="continuous">
    <parent link="crank"/><child link="follower"/><origin xyz="0 0 {-lengths[0]}"/><axis xyz="0 1 0"/>
    <mimic joint="drive" multiplier="{sign(random) * random.uniform(0.5, 1.2)}"/>
  </joint>
</robot>"""
    damping = between(random, 0.05, 0.6)
    spec = mujoco.MjSpec.from_string(urdf)
    spec.add_actuator(target="drive", trntype=mujoco.mjtTrn.mjTRN_JOINT)
    model = spec.compile()
    model.dof_damping[0] = damping

    time = np.arange(3000) * TIMESTEP
    weight = GRAVITY * lengths[0] * (masses[0] / 2 + masses[1])
    torques = weight * between(random, 0.08, 0.2) * tones(random, time)
    log = _joint_log(random, simulate(model, torques), ["drive", "mimic"]).assign(**{"ctrl.drive": torques})
    case = listed_case(urdf, {"run": log}, {"joint.drive.damping": damping})
    case.model_file = "model.urdf"
    return case


def noisy_height(random: Generator) -> Case:
    """A block is pushed to and fro on its feet. The noise on its height is larger than their sag."""
    mass = between(random, 0.5, 3.0)
    radius = between(random, 0.01, 0.03)
    angles = np.linspace(0, 2 * np.pi, random.integers(3, 5), endpoint=False)
    feet = ""
    for index, angle in enumerate(angles):
        feet += f'<geom name="pad{index}" size="{radius}" pos="{0.1 * np.cos(angle)} {0.1 * np.sin(angle)} 0"/>'

    def mjcf(friction: float) -> str:
        return f"""<mujoco>
  <option timestep="{TIMESTEP}" integrator="implicitfast" cone="elliptic"/>
  <default><geom friction="{friction}"/></default>
  <worldbody>
    <geom name="ground" type="plane" size="0 0 1"/>
    <body name="block" pos="0 0 {radius}">
      <joint name="travel" type="slide" axis="1 0 0"/>
      <joint name="height" type="slide" axis="0 0 1"/>
      <inertial pos="0 0 0" mass="{mass}" diaginertia="0.02 0.02 0.02"/>
      {feet}
    </body>
  </worldbody>
  <actuator><motor name="push" joint="travel"/></actuator>
</mujoco>"""

    friction = between(random, 0.15, 0.8)
    time = np.arange(3000) * TIMESTEP
    forces = friction * mass * GRAVITY * random.uniform(0.9, 1.4) * tones(random, time)
    log = _joint_log(random, simulate(mjcf(friction), forces), ["travel", "height"]).assign(**{"ctrl.push": forces})
    settings = {"parameters": {"geom.pad*.friction": {"shared": True}}}
    return Case(mjcf(misjudged(random, friction, 1.8)), {"run": log}, settings, {"geom.pad0.friction": [friction]})


def gripper(random: Generator) -> Case:
    """One servo closes two five-bar fingers through a tendon. Of eight joints one is logged, in 8 bits."""
    stroke = 0.75
    steps_per_sample = 5
    fingers = _fingers(random)
    most_torque = between(random, 3, 8)
    damping = between(random, 0.3, 1.5)
    friction = between(random, 0.1, 0.5)
    kp = between(random, 30, 120)
    kd = kp * between(random, 0.05, 0.2)
    delay_steps = int(random.integers(4, 20))

    def mjcf(damping: float, friction: float, kp: float) -> str:
        return f"""<mujoco>
  <compiler angle="radian"/>
  <option timestep="{TIMESTEP}" integrator="implicitfast"/>
  <default>
    <joint axis="0 -1 0" solreflimit="0.006 1" solimplimit="0.95 0.99 0.001"/>
    <geom type="capsule" size="0.004" density="2700" contype="0" conaffinity="0"/>
    <equality solref="0.006 1" solimp="0.95 0.99 0.001"/>
    <default class="crank">
      <joint range="0 {stroke}" armature="0.004" damping="{damping}" frictionloss="{friction}"/>
    </default>
  </default>
  <worldbody>{fingers}</worldbody>
  <tendon>
    <fixed name="both"><joint joint="a_crank" coef="0.5"/><joint joint="b_crank" coef="0.5"/></fixed>
  </tendon>
  <equality>
    <connect site1="a_coupler_end" site2="a_tip_end"/>
    <connect site1="b_coupler_end" site2="b_tip_end"/>
    <joint joint1="a_crank" joint2="b_crank"/>
  </equality>
  <actuator>
    <position name="grip" tendon="both" kp="{kp}" kv="{kd}" forcerange="{-most_torque} {most_torque}"/>
  </actuator>
</mujoco>"""

    time = np.arange(1000) * TIMESTEP * steps_per_sample
    ends = np.cumsum(random.uniform(0.3, 0.9, 40))
    quantum = stroke / 255
    goals = quantum * random.integers(30, 225, len(ends))[np.searchsorted(ends, time)]
    run = simulate(mjcf(damping, friction, kp), delayed(np.repeat(goals, steps_per_sample), delay_steps))
    readings = quantum * np.round(run["qpos"][::steps_per_sample, 0] / quantum)
    log = pd.DataFrame({"time": time, "ctrl.grip": goals, "qpos.a_crank": readings})

    parameters = {
        "joint.*_crank.damping": {"shared": True},
        "joint.*_crank.frictionloss": {"shared": True},
        "actuator.grip.kp": {},
        "actuator.grip.delay": {"bounds": [0, 0.1]},
    }
    truth = {
        "joint.a_crank.damping": damping,
        "joint.a_crank.frictionloss": friction,
        "actuator.grip.kp": kp,
        "actuator.grip.delay": delay_steps * TIMESTEP,
    }
    shipped = mjcf(damping * between(random, 0.05, 0.5), 0.0, misjudged(random, kp))
    return Case(shipped, {"run": log}, {"parameters": parameters}, constant(truth))


def tossed_box(random: Generator) -> Case:
    """A box lands, bounces, tumbles and slides, under motion capture."""
    size = " ".join(str(half) for half in random.uniform(0.03, 0.07, 3))
    softness = f"{between(random, 0.008, 0.02)} {between(random, 0.3, 0.8)}"

    def mjcf(friction: float) -> str:
        return f"""<mujoco>
  <option timestep="{TIMESTEP}" cone="elliptic"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="box">
      <freejoint name="box"/>
      <geom name="box" type="box" size="{size}" priority="1" friction="{friction}" solref="{softness}"/>
    </body>
  </worldbody>
</mujoco>"""

    friction = between(random, 0.15, 0.6)
    channels = [f"qpos.box.{axis}" for axis in ("x", "y", "z", "qw", "qx", "qy", "qz")]
    channels += [f"qvel.box.{axis}" for axis in ("vx", "vy", "vz", "wx", "wy", "wz")]
    noise = np.repeat([3e-4, 2e-3, 5e-3, 5e-2], [3, 4, 3, 3]) * between(random, 0.5, 2)
    logs = {}
    for toss in range(10):
        attitude = random.normal(size=4)
        pose = [0, 0, 0.16, *attitude / np.linalg.norm(attitude)]
        velocity = random.normal(size=6) * [1, 1, 0.3, 4, 4, 4]
        run = simulate(mjcf(friction), np.zeros((300, 0)), pose, velocity)
        states = np.hstack([run["qpos"], run["qvel"]])[::3]
        log = pd.DataFrame(noisy(random, states, noise), columns=channels)
        logs[f"toss{toss}"] = log.assign(time=np.arange(len(log)) * 3 * TIMESTEP)
    return listed_case(mjcf(misjudged(random, friction)), logs, {"geom.box.friction": friction})


def _fingers(random: Generator) -> str:
    """Each finger is nearly a parallelogram, as long as its spring holds the coupler against its stop."""
    crank = random.uniform(0.025, 0.035)
    coupler = random.uniform(0.04, 0.055)
    tip = random.uniform(0.017, 0.022)
    spring = between(random, 0.03, 0.08)
    fingers = ""
    for side, heading in (("a", 0.0), ("b", np.pi)):
        fingers += f"""
    <body name="{side}_palm" euler="0 0 {heading}">
      <body name="{side}_crank" pos="0.032 0 0">
        <joint name="{side}_crank" class="crank"/>
        <geom fromto="0 0 0 {crank} 0 0"/>
        <body name="{side}_coupler" pos="{crank} 0 0">
          <joint name="{side}_coupler" range="-1.2 0"/>
          <geom fromto="0 0 0 0 0 {coupler}"/>
          <site name="{side}_coupler_end" pos="0 0 {coupler}"/>
        </body>
      </body>
      <body name="{side}_rocker" pos="0.012 0 0.006">
        <joint name="{side}_rocker" stiffness="{spring}" springref="2.5" damping="0.001"/>
        <geom fromto="0 0 0 {0.02 + crank - tip} 0 {coupler}"/>
        <body name="{side}_tip" pos="{0.02 + crank - tip} 0 {coupler}">
          <joint name="{side}_tip"/>
          <geom fromto="0 0 0 {tip} 0 -0.006"/>
          <geom fromto="0 0 0 0 0 0.035"/>
          <site name="{side}_tip_end" pos="{tip} 0 -0.006"/>
        </body>
      </body>
    </body>"""
    return fingers


def _joint_log(random: Generator, run: dict[str, np.ndarray], joints: list[str]) -> pd.DataFrame:
    position_noise = between(random, 1e-4, 4e-4)
    speed_noise = between(random, 4e-3, 2e-2)
    columns = {"time": np.arange(len(run["qpos"])) * TIMESTEP}
    for index, name in enumerate(joints):
        columns[f"qpos.{name}"] = noisy(random, run["qpos"][:, index], position_noise)
        columns[f"qvel.{name}"] = noisy(random, run["qvel"][:, index], speed_noise)
    return pd.DataFrame(columns)
