"""Logs that are not what they seem."""

import re

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

import rigs
from rigs import pendulum, pendulum_log
from simtrue.logs.align import align
from simtrue.logs.mistakes import mistakes
from simtrue.model.rig import rigged

LINK = '<body><joint name="{0}" axis="0 1 0" damping="0.3"/><geom size="0.05" pos="0 0 -0.2" contype="0"/></body>'
DRIVE = '<position name="{0}" joint="{0}" kp="20" kv="0.5" ctrlrange="-1 1"/>'
TWO_SERVOS = f"<mujoco><worldbody>{LINK.format('a')}{LINK.format('b')}</worldbody><actuator>{DRIVE.format('a')}{DRIVE.format('b')}</actuator></mujoco>"


def two_servos(commands, model=TWO_SERVOS):
    run = rigs.simulate(model, commands)
    tables = {"ctrl": commands, "qpos": rigs.noisy(run["qpos"], 2e-4), "qvel": rigs.noisy(run["qvel"], 4e-3)}
    return rigs.table({f"{kind}.{name}": table[:, k] for kind, table in tables.items() for k, name in enumerate("ab")})


COMMANDS = rigs.tones(channels=2, size=0.4)
LOG = two_servos(COMMANDS)


def prepared(folder, log, model=TWO_SERVOS, parameters=None, **settings):
    job = rigs.job(folder, log, model, parameters or {"joint.*.damping": {}}, **settings)
    return rigged(job.bundle, job.settings.rig)[1], align(job)


def findings(folder, *arguments, fitted=(), **settings):
    return mistakes(*prepared(folder, *arguments, **settings), fitted)


def named(folder, *arguments, **settings):
    """Each mistake's code and first subject."""
    return {(finding.code, finding.subjects[0]) for finding in findings(folder, *arguments, **settings)}


def pasted(finding):
    """The settings that its message gives."""
    return yaml.safe_load(re.search(r"signals: \{.*\}", finding.message)[0])


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (LOG, set()),
        (LOG.assign(**{"qvel.a": np.degrees(LOG["qvel.a"])}), {("degrees", "qvel.a")}),
        (LOG.assign(**{"qpos.b": np.degrees(LOG["qpos.b"])}), {("degrees", "qpos.b")}),
        (LOG.assign(**{"ctrl.a": -LOG["ctrl.a"]}), {("flipped_sign", "ctrl.a")}),
        (
            LOG.rename(columns={"ctrl.a": "ctrl.b", "ctrl.b": "ctrl.a"}),
            {("swapped_joints", "ctrl.a")},
        ),
        (two_servos(COMMANDS * [1, 0]), {("constant_command", "ctrl.b"), ("hardly_moves", "qpos.b")}),
        (two_servos(COMMANDS * [6, 1]), {("saturation", "ctrl.a")}),
    ],
)
def test_likely_mistakes_are_named(tmp_path, log, expected):
    assert named(tmp_path, log) == expected


def test_a_torque_of_the_wrong_sign_and_a_whole_log_in_degrees(tmp_path):
    log = pendulum_log(size=2)
    assert named(tmp_path, log, pendulum()) == set()
    assert named(tmp_path, log * [-1, 1, 1, 1], pendulum()) == {("flipped_sign", "ctrl.drive")}
    assert named(tmp_path, log * [1, 57.3, 57.3, 1], pendulum()) == {("degrees", "qpos.hinge")}


def test_one_cause_on_two_joints_is_one_finding_whose_yaml_cures_it(tmp_path):
    log = LOG.assign(**{name: -LOG[name] for name in ("qvel.a", "qpos.b")})
    [finding] = findings(tmp_path, log)
    assert finding.code == "flipped_sign"
    assert findings(tmp_path, log, **pasted(finding)) == []


def test_a_late_motor_on_a_free_wheel_is_not_flipped(tmp_path):
    wheel = pendulum(damping=0.002, mass=1e-3)
    log = pendulum_log(wheel, size=0.2, sent=lambda commands: np.pad(commands, ((20, 0), (0, 0)))[:-20])
    assert named(tmp_path, log, wheel) == set()


def test_a_servo_above_its_resonance_is_not_flipped(tmp_path):
    weak = pendulum(actuator='<position name="drive" joint="hinge" kp="2"/>')
    commands = np.sin(np.outer(np.arange(4000) * 0.002, [11, 14, 19]) + np.pi / 2).sum(axis=1, keepdims=True) / 3
    position = rigs.simulate(weak, commands)["qpos"][:, 0]
    assert np.corrcoef(commands[:, 0], position)[0, 1] < -0.6
    assert named(tmp_path, rigs.table({"ctrl.drive": commands[:, 0], "qpos.hinge": position}), weak) == set()


def test_a_target_in_counts_is_neither_in_degrees_nor_flipped(tmp_path):
    servo = '<general name="drive" joint="hinge" gainprm="-0.2" biastype="affine" biasprm="0 -20 -0.5"/>'
    model = pendulum(actuator=servo)
    assert named(tmp_path, pendulum_log(model, size=40), model) == set()


def two_links(axis="0 1 0"):
    link = '<joint name="{}" axis="{}" armature="0.02" damping="0.1"/><geom size="0.03" pos="0.03 0 -0.15" mass="0.6"/>'
    return f"""<mujoco><worldbody><body>{link.format("a", "0 1 0")}
      <body pos="0 0 -0.3">{link.format("b", axis)}</body></body></worldbody>
      <actuator><motor name="a" joint="a"/><motor name="b" joint="b"/></actuator></mujoco>"""


def test_a_reversed_axis_is_told_from_a_reversed_encoder(tmp_path):
    log = two_servos(rigs.tones(channels=2), two_links())
    assert findings(tmp_path, log, two_links()) == []
    [finding] = findings(tmp_path, log, two_links("0 -1 0"))
    assert (finding.code, finding.subjects) == ("flipped_axis", ("ctrl.b", "qpos.b", "qvel.b"))
    assert findings(tmp_path, log, two_links("0 -1 0"), **pasted(finding)) == []
    backwards = log.assign(**{name: -log[name] for name in ("qpos.b", "qvel.b")})
    assert named(tmp_path, backwards, two_links()) == {("flipped_sign", "ctrl.b")}


@pytest.mark.parametrize(("stretch", "word"), [(1 / 1.2, "slow"), (1.1, "fast")])
def test_a_clock_that_is_off(tmp_path, stretch, word):
    [finding] = findings(tmp_path, LOG.assign(time=LOG["time"] * stretch))
    assert finding.code == "clock_rate"
    assert f"run {word}" in finding.message
    assert f"stamps by {1 / stretch:.2f}"[:-1] in finding.message


def test_a_scaled_or_filtered_velocity_is_no_clock(tmp_path):
    scaled = LOG.assign(**{"qvel.a": 1.3 * LOG["qvel.a"]})
    [finding] = findings(tmp_path, scaled)
    assert (finding.code, finding.subjects) == ("velocity_scale", ("qvel.a",))
    assert findings(tmp_path, scaled, **pasted(finding)) == []
    assert findings(tmp_path, scaled, fitted=["signal.qvel.a.gain"]) == []
    assert (
        findings(tmp_path, LOG.assign(**{name: LOG[name].ewm(span=30).mean() for name in ("qvel.a", "qvel.b")})) == []
    )


def servo(joint="", drive="", **options):
    return pendulum(actuator=f'<position name="drive" joint="hinge" kp="20" kv="0.5" {drive}/>', joint=joint, **options)


def test_a_joint_past_its_stop_but_not_one_that_sinks_into_it(tmp_path):
    stopped = servo('range="-15 15"')
    log = pendulum_log(servo(), size=0.5)
    assert named(tmp_path, log, stopped) == {("past_stop", "qpos.hinge")}
    assert findings(tmp_path, log, stopped, fitted=["joint.hinge.encoder_bias"]) == []
    hitting = pendulum_log(stopped, size=1.5)
    assert hitting["qpos.hinge"].max() > np.radians(15) + 0.02
    assert named(tmp_path, hitting, stopped) == set()


@pytest.mark.parametrize("mass", [0.4, 1, 3])
def test_targets_that_only_the_model_clips(tmp_path, mass):
    limits = 'ctrlrange="-0.3 0.3"'
    guess = servo(drive=limits, mass=mass)
    assert named(tmp_path, pendulum_log(servo(), size=0.6), guess) == {("beyond_ctrlrange", "ctrl.drive")}
    assert named(tmp_path, pendulum_log(servo(drive=limits), size=0.6), guess) == {("saturation", "ctrl.drive")}


@pytest.mark.parametrize(
    "actuator",
    [
        '<position name="drive" tendon="cable" kp="20" kv="0.5" forcerange="-6 6"/>',
        '<velocity name="drive" joint="hinge" kv="20" forcerange="-6 6"/>',
    ],
)
def test_saturation_counts_the_feedback_of_any_servo(tmp_path, actuator):
    tendon = '<tendon><fixed name="cable"><joint joint="hinge" coef="1"/></fixed></tendon>'
    model = pendulum(actuator=actuator, extra=tendon)
    commands = 0.6 * np.sin(np.arange(4000) * 0.004)[:, None]
    run = rigs.simulate(model, commands)
    assert np.mean(np.abs(20 * commands) > 6) > 0.5 > 0.01 > np.mean(np.abs(run["force"]) > 5.9)
    assert named(tmp_path, rigs.table({"ctrl.drive": commands[:, 0], "qpos.hinge": run["qpos"][:, 0]}), model) == set()


def test_gravity_that_the_controller_cancels(tmp_path):
    cancelled = servo().replace('<body name="arm"', '<body name="arm" gravcomp="1"')
    log = pendulum_log(cancelled, size=0.5)
    assert named(tmp_path, log, servo()) == {("gravity_compensated", "ctrl.drive")}
    assert named(tmp_path, log, cancelled) == set()
    far_too_weak = servo(mass=3).replace('kp="20" kv="0.5"', 'kp="1" kv="0.025"')
    assert named(tmp_path, pendulum_log(servo(), size=0.5), far_too_weak) == set()


def box(floor):
    return f"""<mujoco><worldbody><geom type="plane" size="1 1 1" pos="0 0 {floor}"/>
      <body name="box" pos="0 0 0.4"><freejoint name="root"/><geom type="box" size="0.05 0.07 0.1"/>
      <site name="imu" euler="30 60 10"/></body></worldbody>
      <sensor><gyro name="gyro" site="imu"/><framequat name="up" objtype="xbody" objname="box"/></sensor></mujoco>"""


POSITION = [f"qpos.root.{axis}" for axis in "xyz"]
QUATERNION = [f"qpos.root.q{axis}" for axis in "wxyz"]
LINEAR = [f"qvel.root.v{axis}" for axis in "xyz"]
ANGULAR = [f"qvel.root.w{axis}" for axis in "xyz"]
IMU = [f"sensor.gyro.{k}" for k in range(3)] + [f"sensor.up.{k}" for k in range(4)]
MASS = {"parameters": {"body.box.mass": {}}}


def toss(floor):
    run = rigs.simulate(box(floor), np.zeros((1500, 0)), qvel=[1, -1, 0, 2, 1, 3])
    table = np.hstack([run["qpos"], run["qvel"], run["sensor"]])
    return rigs.table(dict(zip(POSITION + QUATERNION + LINEAR + ANGULAR + IMU, rigs.noisy(table, 2e-4).T, strict=True)))


@pytest.mark.parametrize(("unlogged", "quaternion"), [(IMU, QUATERNION), (QUATERNION + ANGULAR, IMU[3:])])
def test_a_quaternion_in_the_order_xyzw(tmp_path, unlogged, quaternion):
    log = toss(-100).drop(columns=unlogged)
    assert findings(tmp_path, log, box(-100), **MASS) == []
    log[quaternion] = np.roll(log[quaternion], -1, axis=1)
    [finding] = findings(tmp_path, log, box(-100), **MASS)
    assert (finding.code, finding.subjects) == ("quaternion_order", tuple(quaternion))
    assert findings(tmp_path, log, box(-100), **MASS, **pasted(finding)) == []


@pytest.mark.parametrize("velocity", [LINEAR, ANGULAR])
def test_a_velocity_in_the_other_frame(tmp_path, velocity):
    log = toss(-100)
    orientation = Rotation.from_quat(log[QUATERNION].to_numpy(copy=True), scalar_first=True)
    log[velocity] = orientation.apply(log[velocity].to_numpy(copy=True), inverse=velocity is LINEAR)
    assert named(tmp_path, log, box(-100), **MASS) == {("velocity_frame", velocity[0])}


def test_poses_inside_the_floor(tmp_path):
    log = toss(0)
    assert named(tmp_path, log, box(0), **MASS) == set()
    assert named(tmp_path, log, box(0.02), **MASS) == {("penetration", "qpos.root.x")}

    height_unknown = log.drop(columns=POSITION)
    assert named(tmp_path, height_unknown, box(0.5), **MASS) == set()


def test_a_mistake_late_in_a_long_log_is_met(tmp_path):
    time = np.arange(60_000) * 0.02
    position = np.sin(time) * np.where(time > 750, 0.5, 0.2)
    log = rigs.table({"ctrl.drive": position, "qpos.hinge": position}, dt=0.02)
    assert ("past_stop", "qpos.hinge") in named(tmp_path, log, servo('range="-15 15"'))
