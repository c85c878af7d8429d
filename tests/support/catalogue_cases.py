"""One case for each kind of parameter: its values, and the same robot written out as MJCF."""

import mujoco
import numpy as np

import rigs
from simtrue import inertia

TEMPLATE = """<mujoco>
  <option timestep="0.002" integrator="implicitfast"/>
  <default><joint axis="0 1 0" damping="0.1"/></default>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 1" pos="0 0 -0.5" {floor}/>
    <body name="upper">
      <joint name="a" {a}/>{upper}
      <frame euler="0 30 0"><body name="lower" pos="{link}" euler="10 0 0">
        <joint name="b" type="{b}" {b_more}/>
        <inertial pos="{com}" mass="{mass}" {moments}/>
        <site name="imu" pos="{site}"/>
      </body></frame>
    </body>
    <body name="puck" pos="1 0 -0.4">
      <joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" axis="0 0 1"/>
      <geom name="puck" size="0.05" mass="0.2" {puck}/>
    </body>
  </worldbody>
  {pair}
  <tendon><fixed name="belt" {belt}><joint joint="a" coef="0.5"/></fixed></tendon>
  <actuator>{drive}<motor name="push" joint="x"/></actuator>
  <sensor><accelerometer name="acc" site="imu"/></sensor>
  <keyframe><key name="home"/></keyframe>
</mujoco>"""
BASE = {
    "floor": "", "a": "", "upper": '<geom size="0.05" pos="0 0 -0.1" mass="1" contype="0" conaffinity="0"/>',
    "link": "0 0 -0.2", "b": "hinge", "b_more": "", "com": "0 0 0", "mass": "0.5", "site": "0 0 0",
    "moments": 'diaginertia="0.004 0.005 0.006"', "puck": "", "pair": "", "belt": "",
    "drive": '<position name="drive" joint="a" kp="4" kv="0.2" forcerange="-1 1"/>',
}  # fmt: skip
DC = '<dcmotor name="drive" joint="a" motorconst="{}" resistance="{}" inductance="{} 0" cogging="{} 6 0.1" lugre="{} 0.1 {} 0.08 0.2"/>'
PID = '<pid name="drive" joint="a" kp="{}" kv="{}" ki="{}" imax="{}"/>'
PAIR = '<contact><pair name="rub" geom1="floor" geom2="puck" friction="{0} {0} 0.005 0.0001 0.0001" solref="{1}"/></contact>'
TURN = np.radians(30)

# name: (what the source model has, the parameters, the same written by hand)
CASES = {
    "joint": ({}, {"joint.a.damping": 0.3, "joint.a.armature": 0.02, "joint.a.frictionloss": 0.1}, {"a": 'damping="0.3" armature="0.02" frictionloss="0.1"'}),
    "spring": ({}, {"joint.a.stiffness": 2, "joint.a.springref": np.radians(20)}, {"a": 'stiffness="2" springref="20"'}),
    "ball": ({"b": "ball", "com": "0.1 0.02 0"}, {"joint.b.damping": 0.02, "joint.b.stiffness": 0.3}, {"b_more": 'damping="0.02" stiffness="0.3"'}),
    "encoder": (
        {"a": 'range="-5 5" stiffness="1"', "belt": 'stiffness="3"'},
        {"joint.a.encoder_bias": np.radians(2)},
        {"a": 'range="-3 7" stiffness="1" ref="2" springref="2"', "belt": f'stiffness="3" springlength="{np.radians(1)}"'},
    ),
    "tendon": (
        {},
        {"tendon.belt.damping": 0.4, "tendon.belt.armature": 0.1, "tendon.belt.frictionloss": 0.1, "tendon.belt.stiffness": 3, "tendon.belt.springref": 0.1},
        {"belt": 'damping="0.4" armature="0.1" frictionloss="0.1" stiffness="3" springlength="0.1"'},
    ),
    "mass from a geom": ({}, {"body.upper.mass": 1.7}, {"upper": BASE["upper"].replace('mass="1"', 'mass="1.7"')}),
    "com from zero": ({}, {"body.lower.com_x": 0.07}, {"com": "0.07 0 0"}),
    "link in a frame": ({}, {"body.lower.pos_z": -0.2 * np.cos(TURN) - 0.1}, {"link": f"{0.1 * np.sin(TURN)} 0 {-0.2 - 0.1 * np.cos(TURN)}"}),
    "site from zero": ({}, {"site.imu.pos_x": 0.05}, {"site": "0.05 0 0"}),
    "gains": ({}, {"actuator.drive.kp": 7, "actuator.drive.kd": 0.4}, {"drive": BASE["drive"].replace('kp="4" kv="0.2"', 'kp="7" kv="0.4"')}),
    "strength and offset": (
        {},
        {"actuator.drive.strength": 0.5, "actuator.drive.offset": 0.1},
        {"drive": '<general name="drive" joint="a" gainprm="2" biastype="affine" biasprm="0.1 -2 -0.1" forcerange="-0.4 0.6"/>'},
    ),
    "motor under a joint limit": (
        {"drive": '<motor name="drive" joint="a" gear="2"/>', "a": 'actuatorfrcrange="-1 1"'},
        {"actuator.drive.strength": 0.5, "actuator.drive.offset": 0.1},
        {"drive": '<general name="drive" joint="a" gear="2" gainprm="0.5" biastype="affine" biasprm="0.1"/>', "a": 'actuatorfrcrange="-0.3 0.7"'},
    ),
    "lag": ({}, {"actuator.drive.lag": 0.03}, {"drive": '<general name="drive" joint="a" gainprm="4" biastype="affine" biasprm="0 -4 -0.2" forcerange="-1 1" dyntype="filterexact" dynprm="0.03" actearly="true"/>'}),
    "delay": ({}, {"actuator.drive.delay": 0.0131}, {"drive": BASE["drive"].replace("/>", ' delay="0.0131" nsample="12" interp="linear"/>')}),
    "pid": ({"drive": PID.format(4, 0.2, 1, 0.5)}, {"actuator.drive.kp": 6, "actuator.drive.kd": 0.6, "actuator.drive.ki": 8, "actuator.drive.imax": 0.02, "actuator.drive.strength": 0.5}, {"drive": PID.format(3, 0.3, 4, 0.02)}),
    "dcmotor": (
        {"drive": DC.format(0.5, 2, 0.02, 0.01, 20, 0.05)},
        {f"actuator.drive.{p}": x for p, x in {"motorconst": 0.7, "resistance": 1.5, "inductance": 0.03, "cogging": 0.03, "lugre_stiffness": 30, "lugre_coulomb": 0.03}.items()},
        {"drive": DC.format(0.7, 1.5, 0.03, 0.03, 30, 0.03)},
    ),
    "geom on a rougher floor": (
        {},
        {"geom.puck.friction": 0.2, "geom.puck.contact_time": 0.01, "geom.puck.contact_damping": 0.4},
        {"puck": 'friction="0.2" solref="0.01 0.4"', "floor": 'friction="0.2" solref="0.01 0.4"'},
    ),
    "pair": ({"pair": PAIR.format(1, "0.02 1")}, {"pair.rub.friction": 0.2, "pair.rub.contact_damping": 0.4}, {"pair": PAIR.format(0.2, "0.02 0.4")}),
}  # fmt: skip
TEN = [0.8, 0.02, -0.03, -0.05, 0.006, 0.007, 0.005, 0.001, -0.0015, 0.0005]
EVERY = CASES | {
    "inertia": (
        {"b": "ball", "com": "0 0 0.01"},
        {f"body.lower.{prop}": x for prop, x in zip(inertia.TEN, TEN, strict=True)},
        {"mass": "0.8", "com": "0.02 -0.03 -0.05", "moments": f'fullinertia="{" ".join(map(str, TEN[4:]))}"'},
    ),
    "floor": ({}, {"geom.floor.friction": 0.2}, {"puck": 'friction="0.2"', "floor": 'friction="0.2"'}),
}


def case(folder, name):
    """The results, whose identified values are 20% off those that the model written by hand has."""
    source, values, by_hand = EVERY[name]
    ranges = {n: (1.2 * x, *sorted((0.9 * x, 1.3 * x))) for n, x in values.items()}
    return (
        rigs.results(folder, TEMPLATE.format(**BASE | source), ranges),
        values,
        TEMPLATE.format(**BASE | source | by_hand),
    )


def motion(model):
    model = mujoco.MjModel.from_xml_string(model) if isinstance(model, str) else model
    run = rigs.simulate(model, commands(model))
    return np.hstack([run["qpos"], run["sensor"]])


def commands(model):
    return rigs.tones(1, model.nu) * np.clip(np.arange(500) - 20, 0, 1)[:, None]
