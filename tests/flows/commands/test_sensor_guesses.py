"""`init` maps an IMU, torques and the feet's forces. What is read must be what MuJoCo simulated."""

import re

import numpy as np
import pytest
from pytest import approx

import rigs
from legged_logs import (
    JOINTS,
    LEGS,
    PLAIN,
    SENSORS,
    WITH_TOUCH,
    WITHOUT_SENSORS,
    guessed,
    imu_columns,
    log,
    named,
    read,
    settings_in,
    simulated,
)

XYZW = [1, 2, 3, 0]
TWO_IMUS = PLAIN.replace('<joint name="FL_hip"', '<site name="imu_in_shoulder"/><joint name="FL_hip"').replace(
    "<sensor>",
    '<sensor><gyro name="g2" site="imu_in_shoulder"/><accelerometer name="a2" site="imu_in_shoulder"/>'
    '<framequat name="q2" objtype="site" objname="imu_in_shoulder"/>',
)


def assert_imu_is_read(folder, run, sensors=tuple(SENSORS)):
    for sensor, kind in zip(sensors, SENSORS, strict=True):
        assert read(folder, f"sensor.{sensor}.") == approx(run[kind])


@pytest.mark.parametrize(
    "names",
    [
        ("imu_gyro_{}", "imu_acc_{}", "imu_quat_{}"),
        ("gyro_{}", "accel.{}", "base_quat_{}"),
        ("angular_velocity.{}", "linear_acceleration.{}", "orientation.{}"),
        ("imu.data.angularVelocity.{}", "imu.data.linearAcceleration.{}", "imu.data.orientation.{}"),
        ("g{}", "a{}", "imu_q{}"),
        ("imu.w{}", "imu.a{}", "imu.q{}"),
        ("{}gyro", "{}acc", "trunk_quaternion_{}"),
        ("Gyr_{} (rad/s)", "acc_{}_m_s2", "Quat_{}"),
    ],
)
def test_common_names_are_mapped(tmp_path, names):
    run = simulated("trot")
    guessed(tmp_path, log(run, imu_columns(run, *names)))
    assert_imu_is_read(tmp_path, run)


def test_what_only_resembles_an_imu_is_not_mapped(tmp_path):
    run = simulated("trot")
    columns = imu_columns(run, "imu.gyro_bias_{}", "acc_cmd_{}", "tool.orientation.{}")
    guessed(tmp_path, log(run, columns | named("joint_acc.{}", range(3), run["accelerometer"])))
    assert read(tmp_path, "sensor.") is None


@pytest.mark.parametrize("order", [range(4), XYZW])
@pytest.mark.parametrize(
    ("beside", "heading", "as_lists"),
    [
        (["gyro", "accelerometer"], 0.8, True),
        (["gyro", "accelerometer"], np.pi, False),
        (["gyro"], 0.8, False),
        (["accelerometer"], 0.8, False),
        ([], 0.8, True),
    ],
)
def test_a_numbered_quaternions_order_is_told_by_the_data(tmp_path, order, beside, heading, as_lists):
    run = simulated("trot", heading)
    columns = {}
    for name, values in ({kind: run[kind] for kind in beside} | {"quaternion": run["orientation"][:, order]}).items():
        columns |= (
            {f"imu_state.{name}": list(values)}
            if as_lists
            else named(f"imu_state.{name}.{{}}", range(values.shape[1]), values)
        )
    text = guessed(tmp_path, log(run, columns))
    assert read(tmp_path, "sensor.orientation") == approx(run["orientation"]) and "confirm the order" not in text


@pytest.mark.parametrize("motion", ["trot", "lean"])
def test_g_and_degrees_are_told_by_the_data(tmp_path, motion):
    run = simulated(motion)
    logged = run | {"gyro": np.degrees(run["gyro"]), "accelerometer": run["accelerometer"] / 9.80665}
    guessed(tmp_path, log(logged))
    assert_imu_is_read(tmp_path, run)


def test_units_are_told_also_where_the_first_logs_are_all_from_a_stand(tmp_path):
    stand, ground = (run | {"gyro": np.degrees(run["gyro"])} for run in map(simulated, ("stand", "trot")))
    guessed(tmp_path, {f"air{k}": log(stand) for k in range(10)} | {"run": log(ground), "run2": log(ground)})
    assert_imu_is_read(tmp_path, simulated("trot"))
    assert list(settings_in(tmp_path).conditions) == ["air*"]


def test_readings_that_are_not_what_the_sensors_give_are_left_out(tmp_path):
    run = simulated("trot")
    logged = run | {"orientation": 0 * run["orientation"], "accelerometer": run["accelerometer"] - [0, 0, 9.81]}
    text = guessed(tmp_path, log(logged))
    assert read(tmp_path, "sensor.") == approx(run["gyro"]) and "never changes" in text and "gravity reads" in text


@pytest.mark.parametrize(("prefix", "sensors"), [("imu", tuple(SENSORS)), ("shoulder_imu", ("q2", "g2", "a2"))])
def test_of_two_imus_the_named_one_is_taken_and_else_the_bases(tmp_path, prefix, sensors):
    run = simulated("trot")
    text = guessed(
        tmp_path, log(run, imu_columns(run, *(f"{prefix}.{kind}.{{}}" for kind in ("gyro", "acc", "quat")))), TWO_IMUS
    )
    assert_imu_is_read(tmp_path, run, sensors)
    assert read(tmp_path, "sensor.").shape[1] == 10 and ("the floating base" in text) == (prefix == "imu")


def test_without_sensors_the_free_joint_is_mapped_and_the_lines_to_add_work(tmp_path):
    run = simulated("trot")
    text = guessed(tmp_path, log(run), WITHOUT_SENSORS)
    assert read(tmp_path, "qpos.base") == approx(run["orientation"]) and read(tmp_path, "qvel.base") == approx(
        run["gyro"]
    )

    sensors = "".join(re.findall(r"<sensor>.*</sensor>", text))
    (tmp_path / "dog.xml").write_text(WITHOUT_SENSORS.replace("</mujoco>", f"{sensors}</mujoco>"))
    (tmp_path / "params.yaml").write_text(text.replace("# sensor.", "sensor."))
    assert_imu_is_read(tmp_path, run, ("imu_framequat", "imu_gyro", "imu_accelerometer"))


@pytest.mark.parametrize("name", ["tau.{}", "{}_tau_est", "torque_{}", "effort.{}"])
def test_a_servos_torque_is_mapped(tmp_path, name):
    run = simulated("stand")
    others = named("tau_ff.{}", JOINTS, run["target"]) | named("tau_ext.{}", JOINTS, run["target"])
    guessed(tmp_path, log(run, named(name, JOINTS, run["force"]) | others))
    assert read(tmp_path, "force.") == approx(run["force"])


def test_a_torque_is_taken_to_be_behind_the_gear(tmp_path):
    run = simulated("stand")
    guessed(
        tmp_path, log(run, named("tau.{}", JOINTS, run["force"])), PLAIN.replace("<motor ctrl", '<motor gear="4" ctrl')
    )
    assert read(tmp_path, "force.") == approx(run["force"] / 4)


@pytest.mark.parametrize(("scale", "reason"), [(0, "never changes"), (1000, "needs a scale")])
def test_an_effort_that_is_no_torque_is_left_out(tmp_path, scale, reason):
    run = simulated("stand")
    assert reason in guessed(tmp_path, log(run, named("effort.{}", JOINTS, scale * run["force"])))
    assert read(tmp_path, "force.") is None


def test_a_motors_torque_is_its_command_alone(tmp_path):
    run = simulated("stand")
    guessed(tmp_path, rigs.table(named("tau.{}", JOINTS, run["force"]) | named("q.{}", JOINTS, run["qpos"])))
    assert read(tmp_path, "ctrl.") == approx(run["force"]) and read(tmp_path, "force.") is None


@pytest.mark.parametrize(
    ("feet", "scale", "is_mapped"),
    [
        (LEGS, 1, True),
        (("left_front", "right_front", "LH", "RH"), 1, True),
        (range(4), 1, False),
        (LEGS, 5, False),
    ],
)
def test_foot_forces_are_mapped_where_foot_and_unit_are_certain(tmp_path, feet, scale, is_mapped):
    run = simulated("trot")
    columns = dict(reversed(named("foot_force_{}", feet, scale * run["touch"]).items()))
    text = guessed(tmp_path, log(run, imu_columns(run) | columns), WITH_TOUCH)
    assert ("# sensor.FL_touch" in text) != is_mapped
    if is_mapped:
        assert read(tmp_path, ("sensor.F", "sensor.R")) == approx(run["touch"])


@pytest.mark.parametrize("motion", ["trot", "stand"])
def test_unitrees_messages(tmp_path, motion):
    """The SDK's order is FR, FL, RR, RL."""
    run = simulated(motion)
    slots = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    columns = named("lowcmd.motor_cmd.{}.q", slots, run["target"])
    columns |= named("lowstate.motor_state.{}.q", slots, run["qpos"][:, -12:])
    columns |= named("lowstate.motor_state.{}.tau_est", slots, run["force"])
    columns |= named("lowstate.foot_force.{}", [1, 0, 3, 2], run["touch"])
    columns |= named("lowstate.foot_force_est.{}", range(4), 0 * run["touch"])
    for field, kind in {"quaternion": "orientation", "gyroscope": "gyro", "accelerometer": "accelerometer"}.items():
        for topic, sign in (("lf.lowstate", -1), ("lowstate", 1)):
            columns |= named(f"{topic}.imu_state.{field}.{{}}", range(run[kind].shape[1]), sign * run[kind])
    guessed(tmp_path, rigs.table(columns, dt=0.01), WITH_TOUCH)
    assert read(tmp_path, "force.") == approx(run["force"])
    if motion == "stand":
        assert list(settings_in(tmp_path).rig.fix) == ["trunk"] and read(tmp_path, "sensor.") is None
    else:
        assert read(tmp_path, "sensor.") == approx(np.hstack([run[kind] for kind in (*SENSORS, "touch")]))
