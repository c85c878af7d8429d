"""`init` on an imported ULog of a simulated flight, which is known in closed form in the model's own frames."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import simtrue
from released_surface import invoke
from simtrue import InputError
from simtrue_flows.commands.guess.section import Undecided
from simtrue_flows.commands.guess.settings import guess_settings
from ulog_files import data, definitions, subscription

RATE = np.array([0.1, 0.2, -0.3])
ACCELERATION = np.array([0.2, 0.4, 0.6])
FORWARD_RIGHT_DOWN = NORTH_EAST_DOWN = np.array([[1, 0, 0], [0, -1, 0], [0, 0, -1]])
"""As rows, in the model's body and in its world."""
CORNERS = {"fl": (0.1, 0.1, 1), "rl": (-0.1, 0.1, -1), "rr": (-0.1, -0.1, 1), "fr": (0.1, -0.1, -1)}
"""Forward, left, and the sign of the torque."""
PLUS = {"fl": (0.1, 0, 1), "rl": (0, 0.1, -1), "rr": (-0.1, 0, 1), "fr": (0, -0.1, -1)}
PX4_ORDER = ("fr", "rl", "fl", "rr")
FULL_THRUST = 6.0


def model(rotors=CORNERS, imu="0 0 0", joint='name="base"'):
    sites = "".join(f'<site name="{name}" pos="{x} {y} 0"/>' for name, (x, y, _) in rotors.items())
    motor = f'<motor name="{{0}}" site="{{0}}" gear="0 0 1 0 0 {{1}}" ctrlrange="0 {FULL_THRUST}"/>'
    motors = "".join(motor.format(name, 0.02 * sign) for name, (*_, sign) in rotors.items())
    return f"""<mujoco><worldbody><body pos="0 0 5" euler="0 0 90"><freejoint {joint}/><geom size="0.1" mass="1"/>
      <site name="imu" euler="{imu}"/>{sites}</body></worldbody>
      <actuator>{motors}</actuator><sensor><accelerometer name="acc" site="imu"/></sensor></mujoco>"""


def flight(time):
    """From a heading to the west, it turns steadily about an axis of its own, and accelerates evenly."""
    attitude = Rotation.from_euler("z", 90, degrees=True) * Rotation.from_rotvec(np.outer(time, RATE))
    return {
        "attitude": attitude,
        "position": np.outer(time**2 / 2, ACCELERATION) + np.array([1, 2, 5]),
        "velocity": np.outer(time, ACCELERATION),
        "gyro": np.tile(RATE, (len(time), 1)),
        "accel": attitude.inv().apply(ACCELERATION + np.array([0, 0, 9.81])),
        "thrust": 3 + np.sin(np.outer(time, [1, 2, 3, 4])),
        "volts": 16 - 0.1 * time[:, None],
    }


def as_px4_has_it(time):
    """By topic: its fields, its period in ms, and its rows."""
    own = flight(time)
    body_to_world = NORTH_EAST_DOWN @ own["attitude"].as_matrix() @ FORWARD_RIGHT_DOWN.T
    gyro, accel = own["gyro"] @ FORWARD_RIGHT_DOWN.T, own["accel"] @ FORWARD_RIGHT_DOWN.T
    motion = np.hstack([own["position"] @ NORTH_EAST_DOWN.T, own["velocity"] @ NORTH_EAST_DOWN.T])
    unused = np.full((len(time), 8), np.nan)
    return {
        "actuator_motors": ("float[12] control", 10, np.hstack([own["thrust"] / FULL_THRUST, unused])),
        "vehicle_attitude": ("float[4] q", 20, Rotation.from_matrix(body_to_world).as_quat(scalar_first=True)),
        "vehicle_local_position": ("float x;float y;float z;float vx;float vy;float vz", 100, motion),
        "vehicle_angular_velocity": ("float[3] xyz", 20, gyro),
        "vehicle_acceleration": ("float[3] xyz", 50, accel),
        "sensor_combined": ("float[3] gyro_rad;float[3] accelerometer_m_s2", 5, np.hstack([gyro, accel])),
        "battery_status": ("float voltage_v", 200, own["volts"]),
    }


def imported(folder, xml, without=""):
    milliseconds = np.arange(6000)
    topics = {name: topic for name, topic in as_px4_has_it(milliseconds / 1000).items() if name != without}
    content = definitions(*(f"{name}:uint64_t timestamp;{fields};" for name, (fields, *_) in topics.items()))
    for number, (name, (_, period, rows)) in enumerate(topics.items()):
        content += subscription(number, name)
        for ms in milliseconds[::period]:
            content += data(number, f"Q{rows.shape[1]}f", 10**8 + 1000 * ms, *rows[ms])
    (folder / "flight.ulg").write_bytes(content)
    (folder / "quad.xml").write_text(xml)
    invoke(folder, "import flight.ulg --to logs")


def guessed(folder):
    return guess_settings(folder, "quad.xml", "logs")


def assert_is_the_flight(folder, imu=(0, 0, 0)):
    aligned = simtrue.aligned_logs(folder, "quad")
    time = aligned["time"].to_numpy()
    own = flight(time)
    to_imu = Rotation.from_euler("XYZ", imu, degrees=True).inv()
    expected = {
        ("qpos.base.x", "qpos.base.y", "qpos.base.z"): own["position"],
        ("qpos.base.qx", "qpos.base.qy", "qpos.base.qz", "qpos.base.qw"): own["attitude"].as_quat(),
        ("qvel.base.vx", "qvel.base.vy", "qvel.base.vz"): own["velocity"],
        ("qvel.base.wx", "qvel.base.wy", "qvel.base.wz"): own["gyro"],
        ("sensor.acc.0", "sensor.acc.1", "sensor.acc.2"): to_imu.apply(own["accel"]),
        tuple(f"ctrl.{name}" for name in PX4_ORDER): flight((time + 1e-6) // 0.01 * 0.01)["thrust"],
        ("input.battery",): flight((time + 1e-6) // 0.2 * 0.2)["volts"],
    }
    for channels, values in expected.items():
        found = aligned[list(channels)].to_numpy()
        is_sampled = np.isfinite(found).all(axis=1)
        assert is_sampled.sum() >= 25
        np.testing.assert_allclose(found[is_sampled], values[is_sampled], atol=1e-5, err_msg=channels[0])


@pytest.fixture(autouse=True)
def in_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_init_brings_a_flight_to_the_models_frames(tmp_path):
    imported(tmp_path, model())
    invoke(tmp_path, "init")
    assert_is_the_flight(tmp_path)
    text = (tmp_path / "params.yaml").read_text()
    assert "sensor.acc.0: sensor_combined" in text, "it has the most samples"
    assert "_KM" not in text


def test_the_accelerometer_follows_its_site_and_the_topics_that_are_there(tmp_path):
    imported(tmp_path, model(imu="90 0 90"), without="sensor_combined")
    (tmp_path / "params.yaml").write_text(guessed(tmp_path))
    assert_is_the_flight(tmp_path, imu=(90, 0, 90))


def test_an_oblique_accelerometer_and_rotors_that_spin_the_other_way_are_named(tmp_path):
    imported(tmp_path, model({name: (x, y, -sign) for name, (x, y, sign) in CORNERS.items()}, imu="0 0 45"))
    text = guessed(tmp_path)
    assert "sensor.acc" not in text
    assert "The accelerometer is left out" in text
    assert text.count("_KM") == 4


def test_on_another_airframe_the_user_numbers_the_motors(tmp_path):
    imported(tmp_path, model(PLUS))
    with pytest.raises(Undecided, match=r"Replace each <n>.*actuator_motors.control.3") as undecided:
        guessed(tmp_path)
    draft = undecided.value.draft
    (tmp_path / "params.yaml").write_text(draft)
    with pytest.raises(InputError, match="<n>"):
        simtrue.aligned_logs(tmp_path, "quad")
    for name in PLUS:
        draft = draft.replace("<n>", str(PX4_ORDER.index(name)), 1)
    (tmp_path / "params.yaml").write_text(draft)
    assert_is_the_flight(tmp_path)


def test_a_free_joint_needs_a_name(tmp_path):
    imported(tmp_path, model(joint=""))
    with pytest.raises(InputError, match="free joint has no name"):
        guessed(tmp_path)
