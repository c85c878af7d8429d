"""Recordings as newcomers bring them, through `import`, `init` and `set`."""

import gzip
import json
import shlex
import shutil

import mujoco
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import rigs
import simtrue
from released_surface import invoke
from simtrue import InputError
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.importing import Options, import_logs
from simtrue.settings import load_project
from simtrue.settings.editing import edited
from simtrue_flows.commands.guess.settings import guess_settings

LOG = rigs.pendulum_log(seconds=2)
LINK = '<body><joint name="{0}_joint" axis="0 1 0"/><inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/></body>'
SERVO = '<position name="{0}" joint="{0}_joint" kp="20"/>'
LIMBS = ("hip", "knee", "ankle")
LEG = f"<mujoco><worldbody>{''.join(map(LINK.format, LIMBS))}</worldbody><actuator>{''.join(map(SERVO.format, LIMBS))}</actuator></mujoco>"


def guessed(folder, logs, model=None):
    (folder / "logs").mkdir()
    for name, log in (logs if isinstance(logs, dict) else {"run": logs}).items():
        log.to_parquet(folder / f"logs/{name}.parquet")
    (folder / "rig.xml").write_text(model or rigs.pendulum())
    (folder / "params.yaml").write_text(guess_settings(folder, "rig.xml", "logs"))
    return load_job(load_project(folder), "rig")


def imported(folder, **options):
    logs = import_logs([folder / "raw"], folder / "logs", Options(**options))
    return {log.name: pd.read_parquet(folder / f"logs/{log.name}.parquet") for log in logs}


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    return tmp_path / "raw"


@pytest.mark.parametrize(
    "described", [{"robot": "arm"}, {"kp": [10, 20, 30]}, {"joints": [{"name": "hip", "kp": k} for k in range(30)]}]
)
def test_a_folders_descriptions_are_passed_over_and_named(tmp_path, raw, described):
    LOG.to_csv(raw / "run.csv", index=False)
    (raw / "metadata.json").write_text(json.dumps(described))
    (raw / "README.txt").write_text("Recorded on the bench.\n")
    assert "raw/README.txt, raw/metadata.json." in " ".join(invoke(tmp_path, "import raw --to logs").split())
    assert [path.name for path in (tmp_path / "logs").iterdir()] == ["run.parquet"]
    with pytest.raises(InputError, match=r"metadata\.json"):
        import_logs([raw / "run.csv", raw / "metadata.json"], tmp_path / "other", Options())


def test_compressed_text_and_numpy_files_give_the_same_log(tmp_path, raw):
    (raw / "packed.csv.gz").write_bytes(gzip.compress(LOG.to_csv(index=False).encode("utf-16")))
    np.save(raw / "table.npy", LOG.to_records(index=False))
    np.save(raw / "plain.npy", LOG[["time", "qpos.hinge"]].to_numpy())
    (raw / "apart").mkdir()
    for name, column in LOG.items():
        np.save(raw / f"apart/{name}.npy", column.to_numpy())
    logs = imported(tmp_path)
    assert logs.pop("plain")[["time", "column_1"]].to_numpy() == approx(LOG[["time", "qpos.hinge"]].to_numpy())
    assert set(logs) == {"packed", "table", "apart"}
    for log in logs.values():
        assert log[LOG.columns].to_numpy() == approx(LOG.to_numpy())


@pytest.mark.parametrize("name", ["run.csv.gz", "run.npy"])
def test_a_damaged_one_is_refused_by_name(tmp_path, raw, name):
    LOG.to_csv(raw / "sound.csv", index=False)
    LOG.to_csv(raw / name, index=False) if name.endswith("gz") else np.save(raw / name, LOG.to_numpy())
    (raw / name).write_bytes((raw / name).read_bytes()[:2000])
    with pytest.raises(InputError, match=f"{name}: it cannot be read"):
        imported(tmp_path)


@pytest.mark.parametrize(("dead", "live"), [("tau_cmd", "tau_est"), ("effort", "torque"), ("torque_enable", "torque")])
def test_a_live_torque_is_taken_over_zeros_and_over_a_switch(tmp_path, dead, live):
    log = LOG.rename(columns={"ctrl.drive": live}).assign(**{dead: float("enable" in dead)})
    assert align(guessed(tmp_path, log)).columns["ctrl.drive"] == live
    assert dead not in invoke(tmp_path, "import logs --to again").partition("For params.yaml")[2]


def test_a_servo_that_holds_zero_keeps_that_target(tmp_path):
    log = LOG.rename(columns={"ctrl.drive": "torque"}).assign(target=0.0)
    assert align(guessed(tmp_path, log, rigs.pendulum(actuator=rigs.SERVO))).columns["ctrl.drive"] == "target"


@pytest.mark.parametrize(("actuator", "command"), [("drive", "drive"), ("hinge", "hinge_cmd")])
def test_columns_may_be_named_as_their_actuator_and_their_joint(tmp_path, actuator, command):
    log = LOG.rename(columns={"ctrl.drive": command, "qpos.hinge": "hinge"})
    columns = align(guessed(tmp_path, log, rigs.pendulum().replace("drive", actuator))).columns
    assert (columns[f"ctrl.{actuator}"], columns["qpos.hinge"]) == (command, "hinge")


@pytest.mark.parametrize(("unit", "per_second"), [("ms", 1e3), ("us", 1e6), ("ns", 1e9)])
def test_the_velocities_tell_the_unit_of_an_integer_clock(tmp_path, unit, per_second):
    log = LOG.assign(time=np.round((LOG.time + 12) * per_second).astype(int))
    assert guessed(tmp_path, log).settings.time.unit == unit


def test_a_row_number_is_given_no_unit(tmp_path):
    assert guessed(tmp_path, LOG.assign(time=np.arange(len(LOG)))).settings.time.unit is None


def test_one_pattern_stands_for_the_columns_that_are_named_alike(tmp_path):
    columns = {f"{name}_cmd": f"ctrl.{name}" for name in LIMBS} | {f"q.{name}": f"qpos.{name}_joint" for name in LIMBS}
    columns["ankle_joint_angle_deg"] = columns.pop("q.ankle")
    log = pd.DataFrame({"time": LOG.time} | dict.fromkeys(columns, LOG["qpos.hinge"]))
    job = guessed(tmp_path, log, LEG)
    assert set(job.settings.signals) == {"ctrl.*", "qpos.*_joint", "qpos.ankle_joint"}
    assert align(job).columns == {channel: column for column, channel in columns.items()}


@pytest.mark.parametrize("in_name", [1, 40])
def test_a_benchs_gains_are_read_from_its_files_names(tmp_path, in_name):
    logs = {}
    for seed, kp in enumerate((10, 20, 40)):
        true = rigs.pendulum(0.03, 0.17, actuator=rigs.SERVO.replace('"20"', f'"{kp}"'))
        log = rigs.pendulum_log(true, seconds=4, seed=seed).drop(columns="qvel.hinge")
        logs[f"sweep_kp{in_name * kp}"] = log.rename(columns={"ctrl.drive": "target", "qpos.hinge": "position"})
    guessed(tmp_path, logs, rigs.pendulum(actuator=rigs.SERVO))
    manifest = simtrue.fit(tmp_path, "rig")
    assert manifest.grade == "good" and rigs.value(manifest, "joint.hinge.damping") == approx(0.17, rel=0.1)


def test_one_joints_logs_beside_a_whole_robot_get_a_model_that_works(tmp_path):
    log = LOG.drop(columns="qvel.hinge").rename(columns={"ctrl.drive": "target", "qpos.hinge": "position"})
    with pytest.raises(InputError, match=r"hip\.parquet holds one joint") as refusal:
        guessed(tmp_path, {"hip": log}, LEG)
    (tmp_path / "bench").mkdir()
    job = guessed(tmp_path / "bench", log, str(refusal.value).rpartition("--model: ")[2])
    assert align(job).columns == {"ctrl.shaft": "target", "qpos.shaft": "position"}


def test_a_urdf_without_masses_gets_the_line_to_add(tmp_path):
    joint = '<joint name="hinge" type="continuous"><parent link="base"/><child link="arm"/></joint>'
    urdf = f'<robot name="r"><link name="base"/><link name="arm">INERTIAL</link>{joint}</robot>'
    with pytest.raises(InputError, match="no mass to the moving links arm") as refusal:
        guessed(tmp_path, LOG, urdf.replace("INERTIAL", ""))
    (tmp_path / "mended").mkdir()
    log = LOG.rename(columns={"ctrl.drive": "ctrl.hinge"})
    job = guessed(tmp_path / "mended", log, urdf.replace("INERTIAL", str(refusal.value).rpartition("corrects: ")[2]))
    assert job.bundle.spec().compile().body("arm").mass == 1


SETTINGS = """# Our lab
robots:
  rig:
    model: rig.xml  # from CAD
    logs: "0042"
    signals: &signals
      qpos.hinge: {column: angle, unit: deg}
      ctrl.drive: u
    auto: true
    holdout: 0.2
"""


def test_a_change_is_merged_and_the_rest_stays_as_it_was_written(tmp_path):
    (tmp_path / "params.yaml").write_text(SETTINGS)
    change = "{signals: {qpos.hinge: {column: angle, scale: -1}}, rig: {contacts: none}, holdout: null}"
    (tmp_path / "params.yaml").write_bytes(content := edited(load_project(tmp_path), "rig", change))
    robot = load_project(tmp_path).robot("rig")
    assert (robot.signals["qpos.hinge"].unit, robot.signals["qpos.hinge"].scale) == (None, -1)
    assert (robot.signals["ctrl.drive"].column, robot.rig.contacts, robot.holdout) == ("u", "none", 0.3)
    assert content.decode().startswith(SETTINGS.partition("    signals")[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [("{holdot: 1}", "Nothing was changed"), ("auto", "must be a YAML mapping"), ("signals: {ctrl.drive: v}", "alias")],
)
def test_a_change_that_is_wrong_or_would_reach_another_robot_is_refused(tmp_path, change, message):
    (tmp_path / "params.yaml").write_text(SETTINGS + "  twin: {model: a.xml, logs: a, auto: true, signals: *signals}")
    with pytest.raises(InputError, match=message):
        edited(load_project(tmp_path), "rig", change)


def initialized(folder, log, model):
    (folder / "logs").mkdir()
    log.to_parquet(folder / "logs/run.parquet")
    (folder / "rig.xml").write_text(model)
    invoke(folder, "init --model rig.xml --logs logs")


def swinging_leg(names, size=1.0):
    """Each joint trails its target a little."""
    targets = rigs.tones(4, channels=3, size=0.5) * size
    columns = {}
    for limb, target in zip(LIMBS, targets.T, strict=True):
        trailing = rigs.noisy(np.roll(target, 5), 1e-4 * size, 0)
        columns |= {names[0].format(limb): target, names[1].format(limb): trailing}
    return rigs.table(columns).iloc[5:]


def test_a_column_may_have_a_word_of_its_own_and_capitals(tmp_path):
    log = swinging_leg(["TargetSent_{}", "pos_meas_{}"])
    assert align(guessed(tmp_path, log, LEG)).columns["qpos.knee_joint"] == "pos_meas_knee"


def test_a_choice_among_commands_is_left_to_the_user_with_its_lines(tmp_path):
    log = swinging_leg(["goal_asked_{}", "pos_{}"])
    log = log.join(log.filter(like="asked").rename(columns=lambda name: name.replace("asked", "safe")))
    with pytest.raises(InputError, match=r"`ctrl.\*: goal_asked_\*`, `ctrl.\*: goal_safe_\*`"):
        initialized(tmp_path, log, LEG)
    settings = tmp_path / "params.yaml"
    settings.write_text(settings.read_text().replace("# ctrl.*: goal_safe", "ctrl.*: goal_safe"))
    assert "goal_safe_knee" in invoke(tmp_path, "check")


@pytest.mark.parametrize("stops", ["", 'range="-70 70"'], ids=["free", "with stops"])
def test_degrees_are_told_by_the_readings(tmp_path, stops):
    log = swinging_leg(["goal.{}", "pos.{}"], size=180 / np.pi)
    initialized(tmp_path, log, LEG.replace('axis="0 1 0"', f'axis="0 1 0" {stops}'))
    seen = simtrue.aligned_logs(tmp_path, "rig")
    for channel, column in {"qpos.knee_joint": "pos.knee", "ctrl.hip": "goal.hip"}.items():
        assert seen[channel].std() == approx(np.radians(log[column].std()), rel=0.01)


def test_a_torque_without_a_sign_is_left_out(tmp_path):
    log = swinging_leg(["goal.{}", "pos.{}"])
    torques = {f"effort.{limb}": 20 * (log[f"goal.{limb}"] - log[f"pos.{limb}"]) for limb in LIMBS}
    torques["effort.knee"] = torques["effort.knee"].abs()
    channels = align(guessed(tmp_path, log.assign(**torques), LEG)).channels
    assert "force.hip" in channels and "force.knee" not in channels


def test_the_cure_that_check_prints_can_be_pasted_and_keeps_the_unit(tmp_path):
    log = swinging_leg(["ctrl.{}", "qpos.{}_joint"])
    log["turned"] = -np.degrees(np.gradient(log["ctrl.hip"], log["time"]))
    rigs.project(tmp_path, log, LEG, auto=True, signals={"qvel.hip_joint": {"column": "turned", "unit": "deg/s"}})
    [cure] = [line.strip() for line in invoke(tmp_path, "check").splitlines() if "simtrue set" in line]
    invoke(tmp_path, shlex.split(cure)[1:])
    assert "flipped_sign" not in invoke(tmp_path, "check")
    speeds = simtrue.aligned_logs(tmp_path, "rig")["qvel.hip_joint"].dropna().to_numpy()
    assert speeds[:100] == approx(-np.radians(log["turned"].to_numpy()[:100]))


def test_check_folds_the_rows_of_like_joints(tmp_path):
    shutil.copy(rigs.ROOT / "models/arm.xml", tmp_path / "arm.xml")
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "arm.xml"))
    motion = rigs.tones(2, channels=model.nu, size=0.1).T
    columns = {f"goal.{model.actuator(i).name}": x for i, x in enumerate(motion)}
    columns |= {f"qpos.{model.joint(i).name}": x for i, x in enumerate(motion)}
    rigs.project(
        tmp_path, rigs.table(columns), (tmp_path / "arm.xml").read_text(), auto=True, signals={"ctrl.*": "goal.*"}
    )
    folded, whole = (invoke(tmp_path, line) for line in ("check", "check --details"))
    assert f"ctrl.* ({model.nu}) goal.* command" in " ".join(folded.split())
    assert all(column in whole for column in columns) and len(folded.splitlines()) < 20


@pytest.mark.parametrize(("steps", "is_fitted"), [(0, False), (10, True)])
def test_speeds_that_trail_the_positions_get_a_delay_to_fit(tmp_path, steps, is_fitted):
    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, actuator=rigs.SERVO), size=0.5)
    log["qvel.hinge"] = log["qvel.hinge"].shift(steps)
    job = guessed(tmp_path, log, rigs.pendulum(actuator=rigs.SERVO))
    assert ("signal.qvel.*.delay" in job.settings.parameters) == is_fitted
    if is_fitted:
        assert rigs.value(simtrue.fit(tmp_path, "rig"), "signal.qvel.hinge.delay") == approx(0.02, abs=0.002)


def test_radians_with_another_zero_are_not_taken_for_degrees(tmp_path):
    log = swinging_leg(["goal.{}", "pos.{}"], size=0.3)
    log[log.columns.drop("time")] += 3
    with pytest.raises(InputError, match="far outside"):
        initialized(tmp_path, log, LEG.replace('axis="0 1 0"', 'axis="0 1 0" range="-20 20"'))
    assert "unit: deg" not in (tmp_path / "params.yaml").read_text()
