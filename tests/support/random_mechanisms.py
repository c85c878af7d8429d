"""Mechanisms with every kind of joint and actuator, and values for every parameter and effect on them."""

import numpy as np

JOINTS = 6
PLAIN = {
    "joint.*.armature": 0.05, "joint.*.damping": 0.3, "joint.*.frictionloss": 0.4, "joint.j1.encoder_bias": 0.05,
    "joint.j2.range_high": 0.2, "joint.j3.stiffness": 2.0, "body.b*.mass": 1.0, "body.b2.com_x": 0.05,
    "body.b1.pos_y": 0.1, "body.b3.gravcomp": 0.7, "body.base.tilt_x": 0.1, "actuator.*.delay": 0.007,
    "actuator.a0.kp": 30.0, "actuator.a1.strength": 0.8, "actuator.a2.offset": 0.2, "actuator.a0.lag": 0.01,
}  # fmt: skip
EFFECTS = {
    "joint.*.load_friction": 0.1, "joint.j0.stiction": 0.2, "joint.j1.friction_slope": 0.1,
    "joint.j2.quadratic_damping": 0.05, "joint.j0.backlash": 0.02, "joint.j3.gear_stiffness": 200.0,
    "actuator.a0.slewmax": 2.0, "actuator.a3.accelmax": 30.0, "actuator.a3.dead_band": 0.01,
    "actuator.*.back_emf": 0.1, "actuator.a1.saturation": 0.1, "actuator.a2.stall_torque": 1.0,
    "actuator.a2.dead_zone": 0.1, "actuator.a2.speed_droop": 0.2, "actuator.a4.dead_zone": 0.1,
    "actuator.a0.ki": 60.0, "actuator.a3.ki": 40.0, "actuator.a3.imax": 0.03, "actuator.a3.kd_on_target": 0.7,
    "actuator.a1.kd_on_target": 1.0, "actuator.a1.max_relative_target": 0.1,
}  # fmt: skip


def random_model(seed, option=""):
    random = np.random.default_rng(seed)

    def numbers(count, size=1.0):
        return " ".join(f"{x:.3f}" for x in size * random.normal(size=count))

    def joint(j):
        kind = "slide" if random.random() < 0.25 else "hinge"
        limits = 'range="-0.3 0.4" margin="0.01"' if j % 2 else ""
        force = 'actuatorfrcrange="-3 2"' if j == 1 else ""
        return f'<joint name="j{j}" type="{kind}" axis="{numbers(3)}" pos="{numbers(3, 0.05)}" armature="0.02" ref="{numbers(1, 0.1)}" {limits} {force}/>'

    def body(name, inside):
        inertial = f'<inertial pos="{numbers(3, 0.1)}" quat="{numbers(4)}" mass="0.8" diaginertia="0.01 0.012 0.02"/>'
        return f'<body name="{name}" pos="{numbers(3, 0.15)}" quat="{numbers(4)}">{inertial}{inside}</body>'

    branches = body("b2", joint(2) + joint(3) + body("tool", "")) + body("b3", joint(4))
    arm = body("b0", joint(0) + body("welded", body("b1", joint(1) + branches)))
    return f"""<mujoco><compiler angle="radian"/><option integrator="{["Euler", "implicitfast"][seed % 2]}" tolerance="1e-14" ls_tolerance="1e-6" {option}/>
      <worldbody>{body("base", arm + body("b4", joint(5)))}</worldbody>
      <actuator>
        <position name="a0" joint="j0" kp="20" kv="0.5" forcerange="-4 4"/>
        <position name="a1" joint="j1" kp="20" kv="1" gear="1.5" ctrlrange="-0.4 0.3"/>
        <motor name="a2" joint="j2" gear="2"/>
        <motor name="a3" joint="j3" ctrlrange="-5 5"/>
        <general name="a4" joint="j4" dyntype="filter" dynprm="0.02" gainprm="3"/>
      </actuator></mujoco>"""
