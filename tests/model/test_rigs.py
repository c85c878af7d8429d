"""Robots as they are really recorded: on stands, under PD loops, with payloads, and standing on their feet."""

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
from rigs import BASIC, MOTOR, fit, found, noisy, pendulum, pendulum_log, value
from simtrue import InputError, inertia


def floating(xml):
    trunk = '<worldbody><body name="trunk"><freejoint/><inertial pos="0 0 0" mass="5" diaginertia="0.1 0.1 0.1"/>'
    return xml.replace("<worldbody>", trunk).replace("</worldbody>", "</body></worldbody>")


def test_a_stand_and_a_pd_loop_with_logged_gains_feedforward_and_a_force_limit(tmp_path):
    motor = MOTOR.replace("/>", ' gear="2" ctrlrange="-1.5 1.5"/>')
    target, speed, extra = rigs.tones(channels=3, size=0.5).T
    kp = np.repeat([8.0, 20.0, 12.0, 16.0], 1000)

    def loop(k, model, data):
        data.ctrl[0] = (kp[k] * (target[k] - data.qpos[0]) + 0.05 * (speed[k] - data.qvel[0]) + extra[k]) / 2

    run = rigs.simulate(pendulum(0.03, 0.17, actuator=motor), target, each_step=loop)
    assert 0.01 < np.mean(np.abs(run["force"]) == 1.5) < 0.9
    columns = {"ctrl.drive": target, "ctrl.drive.vel": speed, "ctrl.drive.ff": extra, "ctrl.drive.kp": kp}
    log = rigs.table(columns | {"qpos.hinge": noisy(run["qpos"][:, 0], 2e-4)})
    manifest = fit(tmp_path, log, floating(pendulum(actuator=motor)), rig={"fix": ["trunk"], "pd": {"*": {"kd": 0.05}}})
    assert manifest.accepted
    assert (value(manifest, "joint.hinge.armature"), value(manifest, "joint.hinge.damping")) == approx(
        (0.03, 0.17), rel=0.01
    )
    saved = mujoco.MjModel.from_xml_path(str(tmp_path / "results/rig/model/model.xml"))
    assert (saved.nq, saved.actuator_biasprm.any(), saved.actuator_gainprm[0, 0]) == (8, False, 1)


def test_under_pd_the_strength_is_exported_and_the_loop_is_not(tmp_path):
    servo = '<position name="drive" joint="hinge" kp="16" kv="0.4"/>'
    log = pendulum_log(pendulum(actuator=servo), size=0.5, sent=lambda commands: np.roll(commands, 5))
    parameters = {"actuator.drive.strength": {}, "actuator.drive.delay": {}}
    manifest = fit(tmp_path, log, pendulum(), parameters, rig={"pd": {"drive": {"kp": 20, "kd": 0.5}}})
    saved = mujoco.MjModel.from_xml_path(str(tmp_path / "results/rig/model/model.xml"))
    assert manifest["evidence"]["nrmse"] < 0.005
    assert (saved.actuator_gainprm[0, 0], saved.actuator_delay[0]) == approx((0.8, 0), abs=0.005)
    assert found(manifest, "not_exported")[0]["subjects"] == ["actuator.drive.delay"]


def payload(mass):
    return (
        f'<body name="payload" pos="0 0 -0.5"><inertial pos="0 0 0" mass="{mass}" diaginertia="1e-9 1e-9 1e-9"/></body>'
    )


@pytest.mark.parametrize("condition", [{"body.payload.mass": 0.4}, {"model": "loaded.xml"}])
def test_a_known_payload_separates_mass_from_strength(tmp_path, condition):
    logs = {
        name: pendulum_log(
            pendulum(0, 0.17, mass=1.3, inside=payload(mass)), seed=seed, sent=lambda commands: 0.85 * commands
        )
        for seed, (name, mass) in enumerate({"bare": 0.001, "loaded": 0.4}.items())
    }
    logs["broken"] = pendulum_log(pendulum(0.5), seconds=1)[:300]
    (tmp_path / "loaded.xml").write_text(pendulum(0, inside=payload(0.4)))
    parameters = {"body.arm.mass": {}, "actuator.drive.strength": {}, "joint.hinge.damping": {}}
    conditions = {"load*": condition, "broken": {"weight": 0}}
    manifest = fit(tmp_path, logs, pendulum(0, inside=payload(0.001)), parameters, conditions=conditions)
    assert manifest["evidence"]["nrmse"] < 0.01
    assert (value(manifest, "body.arm.mass"), value(manifest, "actuator.drive.strength")) == approx(
        (1.3, 0.85), rel=0.01
    )


def test_a_channel_of_no_weight_is_not_fitted(tmp_path):
    log = pendulum_log()
    manifest = fit(tmp_path, log.assign(**{"qvel.hinge": 1.5 * log["qvel.hinge"]}), signals={"qvel.*": {"weight": 0}})
    assert value(manifest, "joint.hinge.damping") == approx(0.17, rel=0.01)
    assert list(manifest["evidence"]["channels"]) == ["qpos.hinge"]


def test_a_ball_joint_with_no_actuator_and_quaternions_of_either_sign(tmp_path):
    def ball(damping, x):
        body = f'<joint name="b" type="ball" damping="{damping}"/><inertial pos="{x} 0 -0.2" mass="1" diaginertia="0.02 0.03 0.04"/>'
        return f'<mujoco><worldbody><body name="bob">{body}</body></worldbody></mujoco>'

    quats = noisy(rigs.simulate(ball(0.012, 0.03), np.zeros((3000, 0)), qvel=[3, -2, 6])["qpos"], 1e-4)
    quats *= np.random.default_rng(0).choice([-1, 1], (3000, 1))
    log = rigs.table({f"qpos.b.q{axis}": column for axis, column in zip("wxyz", quats.T, strict=True)})
    manifest = fit(tmp_path, log, ball(0.005, 0), {"joint.b.damping": {}, "body.bob.com_x": {}})
    assert manifest.accepted
    assert (value(manifest, "joint.b.damping"), value(manifest, "body.bob.com_x")) == approx((0.012, 0.03), rel=0.02)


def test_a_payloads_ten_parameters(tmp_path):
    def wrist(ten):
        chain = "".join(
            f'<body pos="0.15 0 0.05"><joint name="{axis}" axis="{vector}" damping="0.05" armature="0.01"/><geom size="0.03" mass="0.2" contype="0"/>'
            for axis, vector in {"z": "0 0 1", "y": "0 1 0", "x": "1 0 0", "w": "0 1 1"}.items()
        )
        load = (
            f'<inertial mass="{ten[0]}" pos="{ten[1]} {ten[2]} {ten[3]}" fullinertia="{" ".join(map(str, ten[4:]))}"/>'
        )
        servos = "".join(f'<position name="{axis}" joint="{axis}" kp="12" kv="0.4"/>' for axis in "zyxw")
        bodies = f'{chain}<body name="load" pos="0.05 0 0">{load}</body>{"</body>" * 4}'
        return f'<mujoco><option integrator="implicitfast"/><worldbody>{bodies}</worldbody><actuator>{servos}</actuator></mujoco>'

    truth, commands = [0.9, 0.04, -0.02, 0.03, 0.006, 0.009, 0.007, 0.001, -0.0015, 0.0008], rigs.tones(10, 4, 0.8)
    qpos = noisy(rigs.simulate(wrist(truth), commands)["qpos"], 2e-4)
    log = rigs.table(
        {f"{kind}.{a}": x[:, k] for kind, x in (("ctrl", commands), ("qpos", qpos)) for k, a in enumerate("zyxw")}
    )
    manifest = fit(tmp_path, log, wrist([0.4, 0, 0, 0, 0.002, 0.002, 0.002, 0, 0, 0]), {"body.load.inertia": {}})
    assert [value(manifest, f"body.load.{prop}") for prop in inertia.TEN] == approx(truth, rel=0.01, abs=3e-5)
    drawn = manifest.sample(300, seed=0)
    a, b, c = np.linalg.eigvalsh(inertia.tensor(np.column_stack([drawn[f"body.load.{p}"] for p in inertia.MOMENTS]))).T
    assert (a + b > c).all()


def test_a_quadruped_that_sways_on_its_feet_seen_through_an_imu(tmp_path):
    source = (rigs.ROOT / "models/quadruped.xml").read_text()
    spec = mujoco.MjSpec.from_string(source)
    spec.geoms[1].mass, spec.geoms[1].pos = 7.5, [0.025, -0.012, 0]
    for motor in spec.actuators:
        motor.set_to_position(kp=80, kv=3)
    model, stance = spec.compile(), np.tile([0, 0.75, -1.5], 4)
    roll, pitch, heave = (0.05 * rigs.tones(2.8, 3, dt=0.0008)[:3500] * np.minimum(np.arange(3500) / 400, 1)[:, None]).T
    bend = np.outer(heave, [1, 1, 1, 1]) + np.outer(pitch, [1, 1, -1, -1])
    commands = stance + np.stack([np.outer(roll, [1, 1, 1, 1]), bend, -2 * bend], axis=2).reshape(-1, 12)
    run = rigs.simulate(model, commands, qpos=[0.4, -0.2, 0.315, np.cos(0.6), 0, 0, np.sin(0.6), *stance])
    assert run["qpos"][:, 2].min() > 0.25, "it must stay on its feet"
    names = [model.actuator(i).name for i in range(12)]
    columns = {f"ctrl.{name}": commands[:, i] for i, name in enumerate(names)}
    columns |= {f"qpos.{name}": noisy(run["qpos"][:, 7 + i], 2e-4, i) for i, name in enumerate(names)}
    sensors = [
        (s, k, sigma)
        for s, n, sigma in (("orientation", 4, 5e-4), ("gyro", 3, 5e-3), ("accelerometer", 3, 0.05))
        for k in range(n)
    ]
    columns |= {f"sensor.{s}.{k}": noisy(run["sensor"][:, c], sigma, 20 + c) for c, (s, k, sigma) in enumerate(sensors)}
    parameters = {"body.trunk.mass": {}, "body.trunk.com_x": {}, "body.trunk.com_y": {}}
    manifest = fit(tmp_path, rigs.table(columns)[500:], source, parameters, rig={"pd": {"*": {"kp": 80, "kd": 3}}})
    assert manifest.accepted, manifest.verdict
    assert value(manifest, "body.trunk.mass") == approx(7.5, rel=0.01)
    assert (value(manifest, "body.trunk.com_x"), value(manifest, "body.trunk.com_y")) == approx(
        (0.025, -0.012), abs=0.001
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rig": {"fix": ["trnuk"]}}, "Did you mean 'trunk'"),
        ({"rig": {"fix": ["arm"]}}, "Fix the robot's root"),
        ({"rig": {"pd": {"*": {"kd": 1}}}}, "gives no kp"),
        ({"conditions": {"rum": {"body.arm.mass": 2}}}, "Did you mean 'run'"),
        ({"conditions": {"run": {"body.arm.mas": 2}}}, "Did you mean 'mass'"),
    ],
)
def test_a_wrong_rig_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        fit(tmp_path, pendulum_log(seconds=1), floating(pendulum()), BASIC, **settings)
