"""Columns that are not what they seem: raw actions, motors' targets, speeds, a turned IMU, and integers that overflow."""

import re

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

import own_plant
import rigs
import simtrue
import trot
from own_log_faults import LOG_FAULTS
from simtrue import InputError
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.mistakes import mistakes
from simtrue.model.rig import rigged
from simtrue.settings import load_project


def read(folder):
    """The aligned logs, and the warnings of `simtrue check`."""
    job = load_job(load_project(folder), "rig")
    aligned = align(job)
    found = [*mistakes(rigged(job.bundle, job.settings.rig)[1], aligned), *aligned.findings]
    return aligned, [finding for finding in found if finding.severity == "warning"]


def add_settings(folder, settings):
    document = yaml.safe_load((folder / "params.yaml").read_text())
    for key, entries in settings.items():
        document["robots"]["rig"][key] = document["robots"]["rig"].get(key, {}) | entries
    (folder / "params.yaml").write_text(yaml.safe_dump(document))


def cured(folder, code):
    """The aligned logs after the only warning's advice is followed."""
    _, [finding] = read(folder)
    assert finding.code == code
    add_settings(folder, yaml.safe_load(finding.paste))
    aligned, left = read(folder)
    assert not left
    return aligned


def own_arm(folder, fault, seed):
    """A project whose logs are not MuJoCo's, with the fault."""
    case = own_plant.Case(fault, seed, seconds=8)
    LOG_FAULTS[fault](case)
    rigs.project(folder, case.log(), own_plant.mjcf(case.guess, 0.002), case.parameters)
    return case


def assert_right(folder, case):
    manifest = simtrue.fit(folder, "rig")
    assert manifest.verdict["accepted"]
    for name in (name for name in case.truth if not name.endswith("delay")):
        low, high = manifest.parameters[name]["range"]
        assert 0.3 * case.truth[name] < low < case.truth[name] < high < 2 * case.truth[name]


@pytest.mark.parametrize(
    ("fault", "code"), [("raw_actions", "command_scale"), ("motor_space_commands", "mixed_commands")]
)
def test_the_advice_for_misread_commands_gives_the_targets_and_a_right_fit(tmp_path, fault, code):
    case = own_arm(tmp_path, fault, seed=2)
    [segment] = cured(tmp_path, code).fit
    for name, targets in zip(case.names, case.commands.T, strict=True):
        np.testing.assert_allclose(segment.commands[f"ctrl.{name}"].values, targets, atol=0.015)
    assert_right(tmp_path, case)


SERVO = rigs.pendulum(actuator=rigs.SERVO)
SERVO_LOG = rigs.pendulum_log(SERVO, size=0.3)


@pytest.mark.parametrize(("scale", "offset"), [(0.25, 0.0), (1.0, 0.8), (2.0, -0.5)])
def test_the_advice_builds_on_the_entry_that_is_there(tmp_path, scale, offset):
    stiff = rigs.pendulum(actuator='<position name="drive" joint="hinge" kp="300" kv="6"/>')
    sound = rigs.pendulum_log(stiff, size=0.3)
    actions = np.degrees((sound["ctrl.drive"] - offset) / scale) / 2
    log = sound.drop(columns="ctrl.drive").assign(action=[[0.0, action] for action in actions])
    entry = {"column": "action", "index": 1, "unit": "deg", "scale": 2}
    rigs.project(tmp_path, log, stiff, signals={"ctrl.drive": entry})
    [segment] = cured(tmp_path, "command_scale").fit
    np.testing.assert_allclose(segment.commands["ctrl.drive"].values, sound["ctrl.drive"], atol=0.005)


def test_a_spring_that_makes_up_for_a_scale_is_not_graded_good(tmp_path):
    wheel = rigs.pendulum(mass=1e-3, actuator=rigs.SERVO)
    log = rigs.pendulum_log(wheel, size=0.6, sent=lambda commands: commands / 2)
    manifest = rigs.fit(tmp_path, log, wheel, rigs.BASIC | {"joint.hinge.stiffness": {}})
    assert manifest.warnings[0]["code"] == "doubtful_commands"


def test_a_weak_servo_under_a_heavy_load_is_not_misread(tmp_path):
    true = rigs.pendulum(mass=3, actuator=rigs.SERVO.replace('kp="20"', 'kp="7"'))
    assert not read(rigs.project(tmp_path, rigs.pendulum_log(true, size=0.4), SERVO))[1]


def test_columns_are_added_under_a_pattern(tmp_path):
    log = SERVO_LOG.assign(**{"a.drive": 1.0, "b.drive": 3.0})
    entry = {"column": "a.*", "scale": 2, "offset": 0.5, "plus": {"column": "b.*", "scale": -1}}
    [segment] = rigs.aligned(tmp_path, log, signals={"ctrl.*": entry}).fit
    assert (segment.commands["ctrl.drive"].values == 2 - 3 + 0.5).all()
    with pytest.raises(InputError, match=r"no column 'b\.drive'"):
        rigs.aligned(tmp_path, log.drop(columns="b.drive"), signals={"ctrl.*": entry})


def test_speed_targets_are_named_and_fitted_under_their_loop(tmp_path):
    case = own_arm(tmp_path, "speed_commands", seed=7)
    _, [finding] = read(tmp_path)
    assert finding.code == "speed_commands"
    add_settings(tmp_path, yaml.safe_load(finding.paste))
    assert [finding.code for finding in read(tmp_path)[1]] == ["speed_gain_guessed"]
    add_settings(tmp_path, {"speed_loops": {name: {"kd": case.sizes[f"kd of {name}"]} for name in case.names}})
    assert not read(tmp_path)[1]
    assert_right(tmp_path, case)


def test_speed_targets_that_fit_as_torques_are_not_graded_good(tmp_path):
    wheel = rigs.pendulum(armature=0.01, damping=0.005, mass=1e-4)
    log = rigs.pendulum_log(wheel.replace("<motor", '<velocity kv="0.3"'), size=5)
    manifest = rigs.fit(tmp_path, log, wheel)
    assert [finding["code"] for finding in manifest.warnings] == ["speed_commands"]


def test_a_damped_wheel_under_torques_is_believed(tmp_path):
    wheel = rigs.pendulum(armature=0.03, damping=1.0, mass=1e-4)
    assert not read(rigs.project(tmp_path, rigs.pendulum_log(wheel, size=5), wheel))[1]


def test_a_speed_loop_needs_a_motor(tmp_path):
    with pytest.raises(InputError, match="speed_loops: 'drive' is not a plain motor"):
        rigs.job(tmp_path, SERVO_LOG, SERVO, speed_loops=["drive"])


IMU_ARM = rigs.pendulum(
    actuator=rigs.SERVO,
    inside='<site name="imu" pos="0.05 0 -0.3" quat="0.8 0.6 0 0"/>',
    extra='<sensor><gyro name="g" site="imu"/><accelerometer name="a" site="imu"/><framequat name="q" objtype="site" objname="imu"/></sensor>',
)
IMU_COLUMNS = [f"sensor.{name}.{k}" for name, size in (("g", 3), ("a", 3), ("q", 4)) for k in range(size)]


def imu_log(model):
    commands = rigs.tones(4, size=0.5)
    run = rigs.simulate(model, commands)
    readings = dict(zip(IMU_COLUMNS, rigs.noisy(run["sensor"], 2e-3).T, strict=True))
    return rigs.table({"ctrl.drive": commands[:, 0], "qpos.hinge": rigs.noisy(run["qpos"][:, 0], 2e-4), **readings})


def site_quat(turn):
    return np.roll((Rotation.from_quat([0.6, 0, 0, 0.8]) * turn).as_quat(), 1)


TURNS = [*Rotation.create_group("O"), Rotation.from_euler("z", 45, degrees=True)]


@pytest.mark.parametrize("turn", [turn for turn in TURNS if turn.magnitude() > 0.1])
def test_a_turned_imu_is_named_and_both_cures_undo_it(tmp_path, turn):
    true = IMU_ARM.replace("0.8 0.6 0 0", " ".join(map(str, site_quat(turn))))
    rigs.project(tmp_path, imu_log(true), IMU_ARM)
    advised = re.search('quat="(.*?)"', read(tmp_path)[1][0].message)[1]
    assert abs(np.array(advised.split(), float) @ site_quat(turn)) > 0.9999
    aligned = cured(tmp_path, "imu_turned")
    measured = aligned.fit[0].measured[:, [aligned.channels.index(name) for name in IMU_COLUMNS]]
    expected = imu_log(IMU_ARM)[IMU_COLUMNS].to_numpy()[: len(measured)]
    np.testing.assert_allclose(measured[:, :6], expected[:, :6], atol=0.02 * np.abs(expected).max())
    assert np.abs(np.sum(measured[:, 6:] * expected[:, 6:], axis=1)).min() > 0.99


def test_a_slight_tilt_is_no_turn(tmp_path):
    true = IMU_ARM.replace("0.8 0.6 0 0", " ".join(map(str, site_quat(Rotation.from_euler("x", 0.1)))))
    assert not read(rigs.project(tmp_path, imu_log(true), IMU_ARM))[1]


@pytest.fixture(scope="module")
def walk():
    model, _, random = trot.robot(1)
    return trot.log(model, random, 8)


def walker(folder, log):
    trot.write(folder, 1, seconds=0.1)
    log.to_parquet(folder / "logs/run.parquet")
    return folder


def test_a_sound_walk_has_no_warning_and_raw_actions_are_named(tmp_path, walk):
    assert not read(walker(tmp_path, walk))[1]
    poses = {f"ctrl.{leg}_{part}": x for leg in trot.LEGS for part, x in zip(trot.PARTS, (0, 0.8, -1.5), strict=True)}
    actions = walk.assign(**{name: (walk[name] - pose) / 0.25 for name, pose in poses.items()})
    assert read(walker(tmp_path, actions))[1][0].code == "command_scale"


@pytest.mark.parametrize(("axis", "degrees"), [("z", 180), ("z", 90), ("x", 180)])
def test_a_walkers_legs_tell_that_its_imu_is_turned(tmp_path, walk, axis, degrees):
    turn, log = Rotation.from_euler(axis, degrees, degrees=True), walk.copy()
    gyro, accelerometer, orientation = (list(walk.filter(like=name)) for name in ("gyro", "accel", "orientation"))
    for columns in (gyro, accelerometer):
        log[columns] = turn.inv().apply(walk[columns].to_numpy(copy=True))
    log[orientation] = np.roll((Rotation.from_quat(np.roll(walk[orientation], -1, axis=1)) * turn).as_quat(), 1, axis=1)
    aligned = cured(walker(tmp_path, log), "imu_turned")
    [segment, *_] = aligned.fit
    rows = np.round(segment.time / trot.TIMESTEP).astype(int)
    np.testing.assert_allclose(segment.measured[:, aligned.channels.index(gyro[0])], walk[gyro[0]][rows], atol=1e-9)


LOG = rigs.pendulum_log(seconds=6, size=2)


def in_counts(name, reach, kind):
    """The column as an integer holds it, and the size of a count. `reach` is its peak over a signed integer's limit."""
    count = LOG[name].abs().max() / reach / 2 ** (np.iinfo(kind).bits - 1)
    return np.round(LOG[name] / count).astype(np.int64).astype(kind), count


@pytest.mark.parametrize("name", ["qpos.hinge", "qvel.hinge"])
@pytest.mark.parametrize(
    ("reach", "kind", "is_scaled"),
    [(1.3, np.int16, False), (4, np.int16, True), (0.1, np.uint16, True), (0.5, np.uint32, False), (2, np.int8, False)],
)
def test_an_overflow_is_repaired(tmp_path, name, reach, kind, is_scaled):
    counts, count = in_counts(name, reach, kind)
    log = LOG.assign(**{name: (counts * count).astype(np.float32) if is_scaled else counts})
    settings = {"signals": {name: {"scale": 1 if is_scaled else count}}, "align": {"remove_repeats": False}}
    aligned = rigs.aligned(tmp_path, log, holdout=0, **settings)
    assert [finding.code for finding in aligned.findings] == ["repaired"]
    assert f"{np.iinfo(kind).bits} bits" in aligned.findings[0].message
    np.testing.assert_allclose(aligned.fit[0].measured[:, aligned.channels.index(name)], LOG[name], atol=count)


def test_an_overflow_that_the_log_cannot_undo_is_named(tmp_path):
    counts, count = in_counts("qvel.hinge", 30, np.int16)
    log = LOG.assign(**{"qvel.hinge": counts})[::10]
    aligned = rigs.aligned(tmp_path, log, signals={"qvel.hinge": {"scale": count}})
    assert "integer_overflow" in [finding.code for finding in aligned.findings]


def test_a_reading_that_leaps_between_its_limits_is_no_overflow(tmp_path):
    saturated = np.clip(np.round(rigs.noisy(2e6 * LOG["ctrl.drive"], 60)), -32_768, 32_767)
    log = LOG.assign(**{"force.drive": saturated})
    aligned = rigs.aligned(tmp_path, log, signals={"force.drive": {"scale": 1e-4}}, align={"remove_repeats": False})
    assert not aligned.findings
