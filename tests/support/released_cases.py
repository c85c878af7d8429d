"""The projects whose released results are recorded. A change to one of them needs a new recording."""

import runpy
import shutil

import mujoco
import numpy as np

import released
import rigs
from rigs import BASIC, MOTOR, noisy, pendulum

EXAMPLES = ("cart", "arm", "quadruped")
SECONDS = 5.0
DT = 0.002

POLICY = """\
import numpy as np


def act(state):
    return 0.5 + 0.8 * (0.5 - state.qpos) - 0.05 * state.qvel


def reward(state, action):
    return -((state.qpos[:, 0] - 0.5) ** 2) - 1e-3 * state.qvel[:, 0] ** 2


def reset(state, random):
    state.qpos[:, 0] = random.uniform(-0.2, 0.2, len(state.qpos))


def failed(state):
    return np.abs(state.qpos[:, 0]) > 0.85
"""
EVALUATE = "evaluate rig --policy policy.py:act --episodes 24 --seconds 1 --on-rig"
PROBED = "servo"
"""The project in which the arguments of a policy and of a controller are looked at."""


def late_and_slow(commands, steps, lag):
    """A delay of whole steps, and then a first-order lag in seconds."""
    delayed = np.concatenate([np.repeat(commands[:1], steps, axis=0), commands[:-steps]])
    share = 1 - np.exp(-DT / lag)
    filtered = delayed.copy()
    for k in range(1, len(filtered)):
        filtered[k] = filtered[k - 1] + share * (delayed[k] - filtered[k - 1])
    return filtered


def servo(folder):
    """A position servo with a delay, a lag and a force limit, whose encoder's zero is off."""

    def actuator(kp):
        return f'<position name="drive" joint="hinge" kp="{kp}" kv="0.5" forcerange="-30 30"/>'

    truth = pendulum(0.03, 0.17, actuator=actuator(16), joint='ref="1.5"')
    log = rigs.pendulum_log(truth, SECONDS, size=0.5, sent=lambda commands: late_and_slow(commands, 6, 0.02))
    parameters = {
        "joint.hinge.damping": {},
        "joint.hinge.armature": {"fixed": 0.03},
        "joint.hinge.encoder_bias": {"bounds": [-0.1, 0.1]},
        "actuator.drive.kp": {},
        "actuator.drive.strength": {"randomize": [0.9, 1.1]},
        "actuator.drive.delay": {"bounds": [0, 0.05]},
        "actuator.drive.lag": {"bounds": [0, 0.1]},
    }
    rigs.project(folder, log, pendulum(actuator=actuator(20)), parameters)
    (folder / "policy.py").write_text(POLICY)


def pd_loop(folder):
    """A floating robot on a stand, under a PD loop whose kp and feedforward are logged, and which saturates."""
    motor = MOTOR.replace("/>", ' gear="2" ctrlrange="-2 2"/>')
    target, feedforward = rigs.tones(SECONDS, channels=2, size=0.5).T
    kp = np.repeat([8.0, 20.0, 12.0, 16.0], len(target) // 4)
    arrived = late_and_slow(np.column_stack([target, feedforward]), 4, 0.01)

    def loop(k, model, data):
        torque = kp[k] * (arrived[k, 0] - data.qpos[0]) - 0.4 * data.qvel[0] + arrived[k, 1]
        data.ctrl[0] = torque / 2

    angle = rigs.simulate(pendulum(0.03, 0.17, actuator=motor), target, each_step=loop)["qpos"][:, 0]
    commands = {"ctrl.drive": target, "ctrl.drive.ff": feedforward, "ctrl.drive.kp": kp}
    log = rigs.table(commands | {"qpos.hinge": noisy(angle, 2e-4)})
    trunk = '<worldbody><body name="trunk"><freejoint/><inertial pos="0 0 0" mass="5" diaginertia="0.1 0.1 0.1"/>'
    model = pendulum(actuator=motor).replace("<worldbody>", trunk).replace("</worldbody>", "</body></worldbody>")
    parameters = BASIC | {"actuator.drive.delay": {"bounds": [0, 0.03]}, "actuator.drive.lag": {"bounds": [0, 0.05]}}
    rigs.project(folder, log, model, parameters, rig={"fix": ["trunk"], "pd": {"*": {"kp": 14, "kd": 0.4}}})
    (folder / "policy.py").write_text(POLICY)


def sensors(folder):
    """A coarse encoder in degrees, and a tachometer that is late, slow, off in gain and biased."""
    log = rigs.pendulum_log(seconds=SECONDS)
    degrees = np.round(np.degrees(log.pop("qpos.hinge")) / 0.05) * 0.05
    speed = 1.06 * late_and_slow(log.pop("qvel.hinge").to_numpy(), 3, 0.012) + 0.04
    log = log.assign(encoder=degrees, tachometer=noisy(speed, 4e-3, seed=5))
    parameters = BASIC | {f"signal.qvel.hinge.{prop}": {} for prop in ("delay", "lag", "gain", "bias")}
    signals = {"qpos.hinge": {"column": "encoder", "unit": "deg"}, "qvel.hinge": "tachometer"}
    rigs.project(folder, log, None, parameters, signals=signals)


def payload(folder):
    """Two links, with and without a known payload, and every way to state a parameter."""

    def arm(armature, damping, forearm, load):
        joint = f'axis="0 1 0" damping="{damping}"'
        return f"""<mujoco>
  <option timestep="0.002" integrator="implicitfast"/>
  <worldbody><body name="upper">
    <joint name="shoulder" armature="{armature}" {joint}/>
    <inertial pos="0 0 -0.15" mass="1" diaginertia="0.01 0.01 0.01"/>
    <body name="forearm" pos="0 0 -0.3">
      <joint name="elbow" armature="{armature / 2}" {joint}/>
      <inertial pos="0 0 -0.1" mass="{forearm}" diaginertia="{forearm / 100} {forearm / 100} {forearm / 100}"/>
      <body name="payload" pos="0 0 -0.25"><inertial pos="0 0 0" mass="{load}" diaginertia="1e-9 1e-9 1e-9"/></body>
    </body>
  </body></worldbody>
  <actuator><motor name="shoulder" joint="shoulder"/><motor name="elbow" joint="elbow"/></actuator>
</mujoco>"""

    def log(load, seed):
        commands = rigs.tones(3, channels=2, size=0.6, seed=seed)
        qpos = noisy(rigs.simulate(arm(0.04, 0.2, 0.62, load), commands)["qpos"], 2e-4, seed)
        return joint_log(("shoulder", "elbow"), commands, qpos)

    parameters = {
        "joint.*.damping": {"shared": True},
        "joint.shoulder.armature": {"bounds": [0, 0.2], "start": 0.03},
        "joint.elbow.armature": {"tie": {"to": "joint.shoulder.armature", "scale": 0.5}},
        "body.upper.mass": {"measured": 1.0, "sigma": 0.005},
        "body.forearm.mass": {"prior": {"mean": 0.6, "sigma": 0.05}},
        "custom.slope": {"adapt": [-0.1, 0.1], "unit": "rad"},
    }
    logs = {"bare": log(0.001, seed=0), "loaded": log(0.3, seed=1)}
    conditions = {"load*": {"body.payload.mass": 0.3}}
    rigs.project(folder, logs, arm(0.02, 0.1, 0.5, 0.001), parameters, conditions=conditions)


def inertia(folder):
    """All ten inertial parameters of a load on a wrist whose two axes leave some of them undetermined."""

    def wrist(mass, com, moments):
        axes = {"yaw": "0 0 1", "pitch": "0 1 0"}
        links = "".join(
            f'<body pos="0.15 0 0.05"><joint name="{name}" axis="{axis}" damping="0.05" armature="0.01"/><geom size="0.03" mass="0.2" contype="0"/>'
            for name, axis in axes.items()
        )
        load = f'<body name="load" pos="0.05 0 0"><inertial mass="{mass}" pos="{com}" fullinertia="{moments}"/></body>'
        servos = "".join(f'<position name="{name}" joint="{name}" kp="12" kv="0.4"/>' for name in axes)
        bodies = links + load + "</body>" * len(axes)
        return f'<mujoco><option integrator="implicitfast"/><worldbody>{bodies}</worldbody><actuator>{servos}</actuator></mujoco>'

    truth = wrist(0.9, "0.04 -0.02 0.03", "0.006 0.009 0.007 0.001 -0.0015 0.0008")
    commands = rigs.tones(SECONDS, channels=2, size=0.8)
    log = joint_log(("yaw", "pitch"), commands, noisy(rigs.simulate(truth, commands)["qpos"], 2e-4))
    rigs.project(folder, log, wrist(0.7, "0 0 0", "0.005 0.006 0.007 0 0 0"), {"body.load.inertia": {}})


def plugins(folder):
    """The three plug-ins of the docs at once: a model edit, a transform of a signal, and a controller."""

    def rod(length, actuator):
        geom = f'<geom name="rod" type="capsule" size="0.02" fromto="0 0 0 0 0 {-length}"/>'
        inertial = '<inertial pos="0 0 -0.3" mass="1.0" diaginertia="0.01 0.01 0.01"/>'
        return pendulum(0.03, 0.17, actuator=actuator).replace(inertial, geom)

    target = rigs.tones(4, size=0.8)[:, 0]
    enabled = np.arange(len(target)) % 400 < 250

    def firmware(k, model, data):
        data.ctrl[0] = enabled[k] * (5 * (target[k] - data.qpos[0]) - 0.3 * data.qvel[0])

    angle = rigs.simulate(rod(0.55, MOTOR), target, each_step=firmware)["qpos"][:, 0]
    reading = noisy(angle + 0.03 * np.sin(angle), 2e-4)
    log = rigs.table({"ctrl.drive": target, "input.torque_enable": enabled, "qpos.hinge": reading})
    parameters = {
        "custom.length": {"bounds": [0.2, 0.8], "start": 0.5, "unit": "m"},
        "custom.eccentricity": {"bounds": [-0.1, 0.1], "unit": "rad"},
        "custom.back_emf": {"bounds": [0, 1], "unit": "N m s/rad"},
    }
    functions = {
        "parameters": {"custom.length": "leg_length.py:set_length"},
        "transform": "eccentric_encoder.py:eccentric",
        "controller": "torque_off.py:servo",
    }
    model = rod(0.5, '<position name="drive" joint="hinge" kp="5"/>')
    rigs.project(folder, log, model, parameters, plugins=functions)
    shutil.copytree(rigs.ROOT / "docs/plugins", folder, dirs_exist_ok=True)


def fleet(folder):
    rigs.fleet(folder, {"a": 0.15, "b": 0.17, "c": 0.2})


def rejected(folder):
    """The robot has dry friction, which is left out of the fit."""
    rigs.project(folder, rigs.pendulum_log(pendulum(0.03, 0.17, friction=0.15), SECONDS))


def sticking(folder):
    """Format 2: dry friction that holds the joint still, and drag, an effect that MJCF cannot hold."""
    truth = mujoco.MjSpec.from_string(pendulum(0.03, 0.17, friction=0.15))
    truth.joint("hinge").solref_friction = [2 * DT, 1.0]
    truth.joint("hinge").solimp_friction[:2] = mujoco.mjMAXIMP
    log = rigs.pendulum_log(truth.compile(), SECONDS, each_step=drag)
    parameters = BASIC | {"joint.hinge.frictionloss": {}, "joint.hinge.quadratic_damping": {}}
    rigs.project(folder, log, pendulum(friction=0.1), parameters, identify={"friction": "sticks"})


def chosen(folder):
    """Format 3: `auto` finds the drag, and the plain fit makes up for it with ranges on the log scale."""
    log = rigs.pendulum_log(pendulum(0.03, 0.02), 2 * SECONDS, size=2, each_step=drag)
    rigs.project(folder, log, auto=True)


def drag(k, model, data):
    data.qfrc_applied[0] = -0.05 * data.qvel[0] * abs(data.qvel[0])


def joint_log(joints, commands, qpos):
    """For a robot whose actuators are named after their joints."""
    columns = {f"ctrl.{name}": commands[:, k] for k, name in enumerate(joints)}
    return rigs.table(columns | {f"qpos.{name}": qpos[:, k] for k, name in enumerate(joints)})


def example(folder, robot):
    shutil.copytree(rigs.ROOT / "models", folder / "models")
    shutil.copy(rigs.ROOT / "params.yaml", folder)
    runpy.run_path(str(folder / "models/simulate_logs.py"))["main"](robot, folder / "data" / robot)


BUILDS = (servo, pd_loop, sensors, payload, inertia, plugins, fleet, rejected, sticking, chosen)
SMALL = {build.__name__: build for build in BUILDS}
CASES = (*EXAMPLES, *SMALL)
FORMATS = dict.fromkeys(CASES, 1) | {"sticking": 2, "chosen": 3}
ACCEPTED = tuple(case for case in CASES if case != "rejected")


def release_of(case):
    """The commit that fitted it."""
    return released.FIRST if FORMATS[case] == 1 else released.SECOND


def write_project(case, folder):
    """Return the name of the case's robot."""
    if case in EXAMPLES:
        example(folder, case)
        return case
    SMALL[case](folder)
    return "rig"
