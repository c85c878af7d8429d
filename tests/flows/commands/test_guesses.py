"""What `init` writes for a LeRobot arm, and for motors that were sent positions."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import rigs
from simtrue import InputError
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.settings import load_project
from simtrue.verdict import slow_motion
from simtrue_flows.commands.guess.lerobot import read_calibration
from simtrue_flows.commands.guess.settings import guess_settings
from simtrue_flows.commands.guess.signals import signals_section_without_model
from simtrue_flows.commands.guess.speed_loops import speed_loops_section

ARM = """<mujoco><compiler angle="radian"/><worldbody><body><joint name="shoulder_pan" range="-1.92 1.92"/>
<geom size=".05"/><body pos=".2 0 0"><joint name="gripper" range="-0.17 1.75"/><geom size=".02"/></body></body>
</worldbody><actuator><position name="shoulder_pan" joint="shoulder_pan" kp="10"/>
<position name="gripper" joint="gripper" kp="1"/></actuator></mujoco>"""
COUNTS = {"shoulder_pan": (700, 3400), "gripper": (2030, 3480)}
TIME = np.arange(400) / 30
PAN, GRIP = 0.9 * np.sin(1.5 * TIME), 0.6 + 0.5 * np.sin(2.3 * TIME)


def as_lerobot_gives(in_degrees, whole_counts=True):
    """By the formulas of LeRobot's `_normalize`."""
    rounded = np.round if whole_counts else np.asarray
    (low, high), (closed, opened) = COUNTS.values()
    pan = rounded((low + high) / 2 + PAN * 4096 / (2 * np.pi))
    grip = rounded(closed + (GRIP + 0.17) * 4096 / (2 * np.pi))
    values = {
        "shoulder_pan": (pan - (low + high) / 2) * 360 / 4095 if in_degrees else (pan - low) / (high - low) * 200 - 100,
        "gripper": (grip - closed) / (opened - closed) * 100,
    }
    columns = {
        f"{role}.{m}.pos": x.astype("float32") for role in ("action", "observation.state") for m, x in values.items()
    }
    return pd.DataFrame({"time": TIME, **columns})


def guessed(folder, model, log, calibration=None):
    (folder / "logs").mkdir()
    log.to_parquet(folder / "logs/run.parquet")
    (folder / "rig.xml").write_text(model)
    (folder / "params.yaml").write_text(text := guess_settings(folder, "rig.xml", "logs", calibration))
    return text


def job_in(folder):
    return load_job(load_project(folder), "rig")


def is_in_radians(folder):
    [segment] = align(job_in(folder)).fit
    rows = len(segment.time)
    readings = segment.measured == approx(np.column_stack([PAN, GRIP])[:rows], abs=2e-3)
    return readings and segment.commands["ctrl.gripper"].values[:rows] == approx(GRIP[:rows], abs=2e-3)


@pytest.mark.parametrize("in_degrees", [True, False])
def test_the_units_and_the_travel_are_told_from_the_readings(tmp_path, in_degrees):
    assert "CHOOSE" not in guessed(tmp_path, ARM, as_lerobot_gives(in_degrees)) and is_in_radians(tmp_path)


def test_where_they_cannot_be_the_choice_is_named_and_the_calibration_is_taken(tmp_path):
    entries = {motor: {"range_min": low, "range_max": high, "drive_mode": 0} for motor, (low, high) in COUNTS.items()}
    (tmp_path / "arm.json").write_text(json.dumps(entries))
    text = guessed(tmp_path, ARM, as_lerobot_gives(True, whole_counts=False), read_calibration(tmp_path / "arm.json"))
    assert "CHOOSE" in text and is_in_radians(tmp_path)
    with pytest.raises(InputError, match=r"rig\.xml is no calibration"):
        read_calibration(tmp_path / "rig.xml")


def test_normalized_values_are_not_taken_for_degrees_or_radians(tmp_path):
    def settings(**unit):
        signals = {
            "ctrl.*": {"column": "action.*.pos", **unit},
            "qpos.*": {"column": "observation.state.*.pos", **unit},
        }
        return rigs.job(tmp_path, as_lerobot_gives(False), ARM, auto=True, signals=signals)

    with pytest.raises(InputError, match=r"qpos\.shoulder_pan, qpos\.gripper as normalized values"):
        align(settings(unit="deg"))
    with pytest.raises(InputError, match="would be read as radians"):
        align(settings())


def test_teleoperation_is_told_what_to_record_next(tmp_path):
    guessed(tmp_path, ARM, as_lerobot_gives(True))
    job = job_in(tmp_path)
    [finding] = slow_motion.findings(experiment_of(job, align(job)))
    assert "0.3 Hz" in finding.message and "simtrue excite rig --signal drives" in finding.message


@pytest.mark.parametrize("actuator", [rigs.MOTOR.replace("drive", "hinge"), ""])
@pytest.mark.parametrize("is_servoed", [True, False])
def test_a_motor_that_was_sent_positions_gets_a_loop_also_where_the_model_has_no_motor(tmp_path, actuator, is_servoed):
    log = rigs.pendulum_log(rigs.pendulum(actuator=rigs.SERVO if is_servoed else rigs.MOTOR))
    guessed(tmp_path, rigs.pendulum(actuator=actuator), log.rename(columns={"ctrl.drive": "ctrl.hinge"}))
    job = job_in(tmp_path)
    assert list(job.settings.rig.pd) == ["hinge"] * is_servoed and "ctrl.hinge" in align(job).columns


@pytest.mark.parametrize(("column", "fixed"), [("battery", ["trunk"]), ("imu.gyro.x", [])])
def test_a_floating_robot_is_on_a_stand_unless_a_column_tells_of_its_base(tmp_path, column, fixed):
    guessed(tmp_path, (rigs.ROOT / "models/quadruped.xml").read_text(), pd.DataFrame({"time": TIME, column: PAN}))
    assert list(job_in(tmp_path).settings.rig.fix) == fixed


def test_joints_whose_names_share_their_words_each_get_their_own_column(tmp_path):
    names = ["finger_1_link_2", "finger_2_link_1"]
    model = ARM.replace("shoulder_pan", names[0]).replace("gripper", names[1])
    columns = {
        f"{name}.{role}": x for name, x in zip(names, (PAN, GRIP), strict=True) for role in ("target", "position")
    }
    guessed(tmp_path, model, pd.DataFrame({"time": TIME, **columns}))
    found = align(job_in(tmp_path)).columns
    assert [found[f"qpos.{name}"] for name in names] == [f"{name}.position" for name in names]


WHEEL = rigs.pendulum(armature=0.01, damping=0.005, mass=1e-4)


@pytest.mark.parametrize(("column", "is_loop"), [("ctrl.drive", True), ("drive.cmd_vel", True), ("ctrl.drive", False)])
def test_a_motor_that_was_sent_speeds_gets_a_speed_loop(tmp_path, column, is_loop):
    log = rigs.pendulum_log(WHEEL.replace("<motor", '<velocity kv="0.3"') if is_loop else WHEEL, 4, size=0.5)
    text = guessed(tmp_path, WHEEL, log.rename(columns={"ctrl.drive": column}))
    (tmp_path / "params.yaml").write_text(text + "\n".join(speed_loops_section(load_project(tmp_path))))
    job = job_in(tmp_path)
    assert list(job.settings.speed_loops) == ["drive"] * is_loop and align(job).columns["ctrl.drive"] == column


@pytest.mark.parametrize(("filled", "taken"), [("position velocity", "position"), ("velocity",) * 2, ("effort",) * 2])
def test_of_a_commands_three_fields_one_that_is_filled_is_taken(tmp_path, filled, taken):
    log = rigs.pendulum_log(seconds=2)
    command = log.pop("ctrl.drive")
    fields = {f"joint_commands.{name}.hinge": command * (name in filled) for name in ("position", "velocity", "effort")}
    guessed(tmp_path, rigs.pendulum(), log.assign(**fields))
    assert align(job_in(tmp_path)).columns["ctrl.drive"] == f"joint_commands.{taken}.hinge"
    lines = signals_section_without_model(list(fields))
    assert [line.strip() for line in lines[1:] if "#" not in line] == ["ctrl.hinge: joint_commands.position.hinge"]
