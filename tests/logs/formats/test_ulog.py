"""PX4's ULog files."""

import re
import struct
import sys
import textwrap
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

import simtrue
from imported_logs import from_text
from released_surface import invoke
from simtrue import InputError
from simtrue.logs.formats.chunks import Source
from simtrue.logs.formats.ulog.parsing import parsed_topics
from ulog_files import SYNC, data, definitions, message, subscription

GYRO = "sensor_gyro:uint64_t timestamp;uint64_t timestamp_sample;float x;"
MOTORS = "actuator_motors:uint64_t timestamp;uint64_t timestamp_sample;float[4] control;"


def read(folder, content, **options):
    return from_text(folder, content, "run.ulg", **options)


def samples(log, column):
    return log[["time", column]].dropna().to_numpy().tolist()


def gyro(counts):
    """Message k is sampled at 2 + k / 8 seconds, is published 500 µs later, and holds k."""
    return b"".join(data(0, "QQf", 2_000_500 + 125_000 * k, 2_000_000 + 125_000 * k, k) for k in counts)


def gyro_file(counts, **flags):
    return definitions(GYRO, **flags) + subscription(0, "sensor_gyro") + gyro(counts)


def several_topics():
    formats = definitions(
        GYRO,
        "esc_status:uint64_t timestamp;esc_report[2] esc;char[4] label;bool armed;double[2] load;uint8_t[3] _padding0;",
        "esc_report:int32_t rpm;uint8_t[4] _padding0;",
        "time_estimate:uint64_t timestamp;float time_left;uint8_t[300] dump;",
    )
    topics = [(0, "sensor_gyro"), (1, "sensor_gyro", 1), (2, "esc_status"), (3, "time_estimate")]
    return b"".join(
        [
            formats,
            *(subscription(*topic) for topic in topics),
            gyro([0]),
            data(1, "QQf", 2_000_700, 2_000_100, -1.5),
            message("L", b"6" + struct.pack("<Q", 2_000_800) + b"Takeoff"),
            data(2, "Qi4xi4x4s?dd", 2_100_000, 4000, -5000, b"quad", True, 0.1, np.nan),
            gyro([1, 2]),
            data(1, "QQf", 2_250_700, 2_250_100, -2.5),
            data(3, "Qf300x", 2_500_000, 60),
        ]
    )


def test_every_topic_instance_and_entry_is_a_column_at_its_own_times(tmp_path):
    log, notes = read(tmp_path, several_topics())
    assert {name: samples(log, name) for name in log.columns[1:]} == {
        "sensor_gyro.x": [[2, 0], [2.125, 1], [2.25, 2]],
        "sensor_gyro.1.x": [[2.0001, -1.5], [2.2501, -2.5]],
        "esc_status.esc.0.rpm": [[2.1, 4000]],
        "esc_status.esc.1.rpm": [[2.1, -5000]],
        "esc_status.armed": [[2.1, 1]],
        "esc_status.load.0": [[2.1, 0.1]],
        "time_estimate.time_left": [[2.5, 60]],
    }
    assert "too long to be signals: esc_status.label, time_estimate.dump." in notes
    assert "always NaN: esc_status.load.1." in notes
    assert not re.search("padding|damaged|ends in|beyond", notes)


@pytest.mark.parametrize(
    ("options", "columns", "parsed"),
    [
        ({"only": ("sensor_gyro",)}, ["sensor_gyro.x", "sensor_gyro.1.x"], {"sensor_gyro"}),
        ({"only": ("esc_status.esc.*.rpm",)}, ["esc_status.esc.0.rpm", "esc_status.esc.1.rpm"], {"esc_status"}),
        ({"skip": ("esc_*", "time_*", "sensor_gyro.1")}, ["sensor_gyro.x"], {"sensor_gyro"}),
    ],
)
def test_only_the_chosen_topics_are_parsed(tmp_path, options, columns, parsed):
    log, _ = read(tmp_path, several_topics(), **options)
    assert list(log) == ["time", *columns]
    assert {topic.name for topic in parsed_topics(Source(tmp_path / "run.ulg", tmp_path, **options))} == parsed


@pytest.mark.parametrize(
    ("sampled", "options", "expected"),
    [
        ([1.9, 2.9, 3.9], {}, [1.9, 2.9, 3.9]),
        ([0, 2.9, 3.9], {}, [2, 2.9, 3.9]),
        ([1.9, 2.9, 3.9], {"time": "timestamp"}, [2, 3, 4]),
        ([0, 0, 0], {}, [2, 3, 4]),
        ([2, 2, 2], {}, [2, 3, 4]),
        ([0.1, 0.2, 0.3], {}, [2, 3, 4]),
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 2], {}, [2, 3, 4]),
    ],
    ids=["valid", "unset at first", "declined", "unset", "stuck", "far behind", "since 1970"],
)
def test_a_measurement_stands_at_its_sample_time_if_that_is_valid(tmp_path, sampled, options, expected):
    messages = (data(0, "QQf", (2 + k) * 10**6, round(time * 1e6), k) for k, time in enumerate(sampled))
    log, notes = read(tmp_path, gyro_file([]) + b"".join(messages), **options)
    assert log["time"].tolist() == expected
    assert ("timestamp_sample" in notes) == (expected != [2, 3, 4])


def test_a_motor_command_stands_where_it_was_published_and_a_stop_is_zero(tmp_path):
    content = definitions(MOTORS) + subscription(0, "actuator_motors")
    for k, thrust in enumerate([0.5, 0.75, np.nan]):
        content += data(0, "QQ4f", (2 + k) * 10**6, (2 + k) * 10**6 - 900, thrust, np.nan, np.nan, np.nan)
    log, notes = read(tmp_path, content)
    assert log.to_dict("list") == {"time": [2, 3, 4], "actuator_motors.control.0": [0.5, 0.75, 0]}
    assert "became 0" in notes


def test_a_message_that_was_never_stamped_has_no_time(tmp_path):
    log, _ = read(tmp_path, gyro_file([]) + data(0, "QQf", 0, 0, 7) + gyro([0, 1]))
    np.testing.assert_array_equal(log, [[np.nan, 7], [2, 0], [2.125, 1]])


def with_crash_report():
    torn = len(gyro_file(range(5))) - 6
    key = b"char[5] hardfault_plain"
    report = message("M", bytes([0, len(key)]) + key + b"stack")
    return gyro_file(range(5), incompatible=1, appended_at=torn)[:torn] + report


@pytest.mark.parametrize(
    ("content", "kept", "note"),
    [
        *((gyro_file(range(5))[:-cut], [0, 1, 2, 3], "middle of a message") for cut in (1, 3, 22, 24)),
        (gyro_file(range(3)) + bytes(4096), [0, 1, 2], "It is damaged"),
        (gyro_file([0, 1]) + bytes(40) + SYNC + gyro([5, 6]), [0, 1, 5, 6], "It is damaged"),
        (gyro_file([0, 1]) + data(9, "Q", 1) + gyro([2]), [0, 1, 2], "It is damaged"),
        (gyro_file([0, 1]) + message("O", b"wrong") + gyro([2]), [0, 1], "cannot be read beyond byte"),
        (gyro_file([0, 1]) + message("O", struct.pack("<H", 375)) + gyro([5]), [0, 1, 5], "lost 375 ms"),
        (with_crash_report(), [0, 1, 2, 3], "appended"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_gives_what_can_be_read_with_a_note(tmp_path, capfd, content, kept, note):
    log, notes = read(tmp_path, content)
    assert samples(log, "sensor_gyro.x") == [[2 + k / 8, k] for k in kept]
    assert note in notes
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", {}, "it is empty"),
        (b"time,x\n0,1\n1,2\n2,3\n", {}, "no ULog file"),
        (gyro_file([]), {}, "no samples.*Record it again"),
        (definitions(GYRO)[:-9], {}, "no samples.*again"),
        (definitions(*[GYRO] * 200) + struct.pack("<HB", 10_001, 1), {}, "no samples.*damaged.*Copy it again"),
        (definitions(GYRO) + b"\xff" * 50, {}, "no samples.*damaged.*Copy it again"),
        (gyro_file([0], incompatible=2), {}, "upgrade pyulog"),
        (definitions("a:float x;") + subscription(0, "a") + data(0, "f", 1), {}, "have no timestamp: a"),
        (gyro_file([0]), {"only": ("gps",)}, "--only and --skip leave none"),
        (gyro_file([0]), {"time": "t"}, "Give --time timestamp"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_without_samples_is_refused_with_its_cause(tmp_path, capfd, content, options, cause):
    with pytest.raises(InputError, match=rf"run\.ulg: .*{cause}"):
        read(tmp_path, content, **options)
    assert capfd.readouterr() == ("", "")


def test_without_the_library_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyulog", None)
    with pytest.raises(InputError, match=r"needs pyulog.*'formats' extra"):
        read(tmp_path, gyro_file([0]))


def test_many_slow_topics_do_not_break_a_log_into_many_row_groups(tmp_path):
    content = definitions(GYRO, "status:uint64_t timestamp;float[200] value;") + subscription(0, "sensor_gyro")
    for instance in range(5):
        content += subscription(1 + instance, "status", instance) + data(1 + instance, "Q200f", 10**6, *range(200))
    log, _ = read(tmp_path, content + gyro(range(10_000)))
    assert log["sensor_gyro.x"].dropna().tolist() == list(range(10_000))
    assert samples(log, "status.4.value.199") == [[1, 199]]
    assert pq.read_metadata(tmp_path / "out" / "run.parquet").num_row_groups == 1


QUADROTOR = """
<mujoco>
  <worldbody><body pos="0 0 5"><freejoint name="base"/><geom size="0.1" mass="1"/><site name="imu"/></body></worldbody>
  <actuator>{motors}</actuator>
  <sensor><gyro name="gyro" site="imu"/><accelerometer name="accel" site="imu"/></sensor>
</mujoco>
""".format(motors="".join(f'<motor name="motor{k}" site="imu" gear="0 0 5 0 0 0"/>' for k in range(4)))


def flight(time, forward, right, down):
    """It turns steadily about a fixed axis and accelerates evenly. Body and world axes agree at time 0."""
    axes = np.array([forward, right, down])
    rate = np.array([0.1, 0.2, -0.3]) @ axes
    acceleration = np.array([0.2, 0.4, -0.6]) @ axes
    attitude = Rotation.from_rotvec(np.outer(time, rate))
    return {
        "gyro": np.tile(rate, (len(time), 1)),
        "accel": attitude.inv().apply(acceleration - 9.81 * axes[2]),
        "attitude": attitude.as_quat(scalar_first=True),
        "position": np.outer(time**2 / 2, acceleration) - 5 * axes[2],
        "motors": 0.5 + 0.1 * np.sin(np.outer(time, [1, 2, 3, 4])),
    }


def flight_file():
    """In FRD and NED, from 100 s after the start, with a dropout from 2 to 2.5 s."""
    topics = [
        ("actuator_motors", "float[4] control", "motors", 5, 0),
        ("vehicle_angular_velocity", "float[3] xyz", "gyro", 5, 300),
        ("vehicle_acceleration", "float[3] xyz", "accel", 10, 700),
        ("vehicle_attitude", "float[4] q", "attitude", 20, 4000),
        ("vehicle_local_position", "float x;float y;float z", "position", 100, 9000),
    ]
    content = definitions(*(f"{name}:uint64_t timestamp;uint64_t timestamp_sample;{f};" for name, f, *_ in topics))
    messages = [(102 * 10**6, message("O", struct.pack("<H", 500)))]
    for number, (name, _, quantity, period_ms, latency_us) in enumerate(topics):
        content += subscription(number, name)
        ms = np.r_[0:2000:period_ms, 2500:6000:period_ms]
        rows = flight(ms / 1000, *np.eye(3))[quantity]
        for stamp, row in zip(10**8 + 1000 * ms, rows, strict=True):
            messages.append((stamp + latency_us, data(number, f"QQ{len(row)}f", stamp + latency_us, stamp, *row)))
    return content + b"".join(raw for _, raw in sorted(messages))


def test_the_documented_example_brings_a_flight_to_a_model_with_z_up(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "recording.md").read_text()
    command, signals = re.findall(r"```\w+\n(.*?)```", page.partition("### PX4")[2], re.DOTALL)[:2]
    monkeypatch.chdir(tmp_path)
    Path("flights").mkdir()
    Path("flights/hover.ulg").write_bytes(flight_file())
    Path("quad.xml").write_text(QUADROTOR)
    invoke(tmp_path, command.replace("\\\n", "").removeprefix("simtrue "))
    robot = "model: quad.xml\nlogs: logs\nauto: true\n" + signals
    Path("params.yaml").write_text("robots:\n  quad:\n" + textwrap.indent(robot, "    "))

    aligned = simtrue.aligned_logs(tmp_path, "quad")
    expected = flight(aligned["time"].to_numpy(), forward=[1, 0, 0], right=[0, -1, 0], down=[0, 0, -1])
    channels = {
        "gyro": [f"sensor.gyro.{k}" for k in range(3)],
        "accel": [f"sensor.accel.{k}" for k in range(3)],
        "attitude": [f"qpos.base.q{axis}" for axis in "wxyz"],
        "position": [f"qpos.base.{axis}" for axis in "xyz"],
        "motors": [f"ctrl.motor{k}" for k in range(4)],
    }
    for quantity, names in channels.items():
        is_sampled = aligned[names].notna().all(axis=1)
        assert is_sampled.sum() >= 50
        np.testing.assert_allclose(aligned[names][is_sampled], expected[quantity][is_sampled], atol=1e-5)
    assert aligned.groupby("segment")["time"].diff().max() < 0.01, "the dropout is not bridged"
