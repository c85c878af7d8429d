"""ROS 1 bags, ROS 2 bags and MCAP files."""

import contextlib
import json
import re
import sqlite3

import mujoco
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, duration_pb2
from mcap.writer import Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import rigs
from imported_logs import imported
from released_surface import invoke
from simtrue import InputError
from simtrue.logs.formats.bags import ros1
from simtrue.manifest import load
from simtrue.model.source import Source
from simtrue.settings import load_project
from simtrue_flows.commands.guess.columns import column_of

CONTROLLER_STATE = """
std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference
trajectory_msgs/JointTrajectoryPoint feedback
"""
OWN_TYPES = {
    "control_msgs/msg/JointTrajectoryControllerState": CONTROLLER_STATE,
    "control_msgs/msg/InterfaceValue": "string[] interface_names\nfloat64[] values",
    "control_msgs/msg/DynamicJointState": "std_msgs/Header header\nstring[] joint_names\nInterfaceValue[] interface_values",
    "unitree_go/msg/MotorCmd": "uint8 mode\nfloat32 q\nfloat32 dq\nfloat32 tau\nfloat32 kp\nfloat32 kd",
    "unitree_go/msg/MotorState": "uint8 mode\nfloat32 q\nfloat32 dq",
    "unitree_go/msg/LowCmd": "MotorCmd[20] motor_cmd",
    "unitree_go/msg/LowState": "MotorState[20] motor_state",
    "lab/msg/Mixed": "string label\nbool a\nint8 b\nuint8 c\nint16 d\nuint32 e\nint64 f\nfloat32 g\nint16[2] pair\nfloat64[] tail",
}


def write_bag(path, make):
    """`make(types, header)` yields (topic, nanoseconds at which it was received, message)."""
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    for name, text in OWN_TYPES.items():
        store.register(get_types_from_msg(text, name))
    types = {
        name.rpartition("/")[2]: kind
        for name, kind in store.types.items()
        if name not in ("std_msgs/msg/Time", "std_msgs/msg/Duration")
    }

    def header(ns):
        sequence = {"seq": 0} if is_ros1 else {}
        return types["Header"](**sequence, stamp=types["Time"](ns // 10**9, ns % 10**9), frame_id="")

    serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as bag:
        connections = {}
        for topic, ns, message in make(types, header):
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=store)
            bag.write(connections[topic], ns, serialize(message, message.__msgtype__))
    return next(path.glob("*.mcap")) if "mcap" in path.name else path


START = 1_790_000_000 * 10**9
EMPTY = np.zeros(0)


@pytest.mark.parametrize("name", ["one.bag", "two", "two_mcap"])
def test_bags(tmp_path, name):
    def make(types, header):
        yield (
            "/joint_states",
            START + 50,
            types["JointState"](header(START + 1), ["a", "b"], np.array([1.0, 2]), EMPTY, EMPTY),
        )
        yield (
            "/joint_states",
            START + 60,
            types["JointState"](header(START + 2), ["b", "a"], np.array([4.0, 3]), np.array([np.nan, 5]), EMPTY),
        )
        pose = types["Pose"](types["Point"](1, 2, 3), types["Quaternion"](x=0.6, y=0, z=0, w=0.8))
        yield "/mocap/pose", START + 70, types["PoseStamped"](header(0), pose)
        yield (
            "/arm/commands",
            START + 80,
            types["Float64MultiArray"](types["MultiArrayLayout"]([], 0), np.array([7.0, 8])),
        )

    [frame] = imported(tmp_path, write_bag(tmp_path / name, make))[0].values()
    assert (frame.time.astype("int64") - START).tolist() == [1, 2, 70, 80]
    assert frame["qpos.a"][:2].tolist() == [1, 3]
    assert frame["qpos.b"][:2].tolist() == [2, 4]
    assert frame["qvel.a"][1] == 5
    assert frame["mocap.pose.pose.orientation.w"][2] == 0.8
    assert frame["arm.commands.data.1"][3] == 8


def test_a_ros1_bag_read_in_slices_gives_every_message_once_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(ros1, "CHUNKS_PER_SLICE", 2)
    store = get_typestore(Stores.ROS1_NOETIC)
    random = np.random.default_rng(0)
    with rosbag1.Writer(tmp_path / "a.bag") as bag:
        bag.chunk_threshold = 500
        topics = [bag.add_connection(name, "std_msgs/msg/Float64", typestore=store) for name in ("/a", "/b")]
        for k in range(400):  # the chunks overlap, and many times are equal
            bag.write(topics[random.integers(2)], START + k // 4 + int(random.integers(9)), np.float64(k).tobytes())

    def read(reader):
        with reader(tmp_path / "a.bag") as bag:
            assert len(bag.chunk_infos) > 20
            return [(connection.topic, ns, raw) for connection, ns, raw in bag.messages()]

    assert read(ros1.SlicedReader) == read(rosbag1.Reader)
    assert len(imported(tmp_path, tmp_path / "a.bag")[0]["a"]) == 400


@pytest.mark.parametrize("name", ["one.bag", "two_mcap"])
def test_imu_odometry_and_controller_states(tmp_path, name):
    def make(types, header):
        def point(*positions):
            return types["JointTrajectoryPoint"](
                np.array(positions, float), EMPTY, EMPTY, EMPTY, types["Duration"](0, 0)
            )

        turn = types["Quaternion"](x=0, y=0.6, z=0, w=0.8)
        spin = types["Vector3"](1, 2, 3)
        covariance = np.zeros(9)
        yield (
            "/imu",
            START,
            types["Imu"](header(START), turn, covariance, spin, covariance, types["Vector3"](0, 0, 9.8), covariance),
        )
        pose = types["PoseWithCovariance"](types["Pose"](types["Point"](4, 5, 6), turn), np.zeros(36))
        twist = types["TwistWithCovariance"](types["Twist"](types["Vector3"](7, 8, 9), spin), np.zeros(36))
        yield "/odom", START + 1, types["Odometry"](header(START + 1), "base", pose, twist)
        state = types["JointTrajectoryControllerState"]
        yield "/arm/state", START + 2, state(header(START + 2), ["a", "b"], point(1, 2), point(3, 4))
        yield "/arm/state", START + 3, state(header(START + 3), ["b", "a"], point(6, 5), point(8, 7))

    [frame] = imported(tmp_path, write_bag(tmp_path / name, make))[0].values()
    expected = {
        "imu.orientation.y": [0.6],
        "imu.orientation.w": [0.8],
        "imu.linear_acceleration.z": [9.8],
        "odom.pose.pose.position.y": [5],
        "odom.twist.twist.linear.z": [9],
        "arm.state.reference.positions.a": [1, 5],
        "arm.state.feedback.positions.b": [4, 8],
    }
    assert {column: frame[column].dropna().tolist() for column in expected} == expected


@pytest.mark.xdist_group("lab")
def test_a_bag_with_shuffled_joints_goes_through_import_init_and_run(tmp_path, simtrue):
    def arm(first, second):
        link = '<body pos="0 0 -0.3"><joint name="{}" axis="0 1 0" armature="{}" damping="{}" frictionloss="{}"/><geom size="0.04" pos="0 0 -0.3"/>'
        servos = "".join(
            f'<position name="{name}_servo" joint="{name}" kp="15" kv="0.3"/>' for name in ("shoulder", "elbow")
        )
        bodies = link.format("shoulder", *first) + link.format("elbow", *second) + "</body></body>"
        return f'<mujoco><option integrator="implicitfast"/><worldbody>{bodies}</worldbody><actuator>{servos}</actuator></mujoco>'

    truth = [(0.03, 0.4, 0.1), (0.02, 0.15, 0.05)]  # armature, damping and friction of each joint
    commands = rigs.tones(seconds=6, channels=2, size=0.5)
    random = np.random.default_rng(0)
    qpos = rigs.noisy(rigs.simulate(arm(*truth), commands)["qpos"], 1e-4)

    def make(types, header):
        for k in range(len(qpos)):
            for topic, values in (("/joint_commands", commands), ("/joint_states", qpos)):
                order = random.permutation(2)
                ns = START + 2_000_000 * k
                names = [("shoulder", "elbow")[j] for j in order]
                yield (
                    topic,
                    ns + int(random.integers(10**6)),
                    types["JointState"](header(ns), names, values[k, order], EMPTY, EMPTY),
                )

    write_bag(tmp_path / "bag", make)
    (tmp_path / "arm.xml").write_text(arm((0.01, 0.1, 0.02), (0.01, 0.1, 0.02)))
    assert "ctrl.elbow: joint_commands.position.elbow" in simtrue(tmp_path, "import bag --to logs")
    simtrue(tmp_path, "init")
    simtrue(tmp_path, "run")
    manifest = load(tmp_path / "results/arm")
    identified = [
        [rigs.value(manifest, f"joint.{j}.{p}") for p in ("armature", "damping", "frictionloss")]
        for j in ("shoulder", "elbow")
    ]
    np.testing.assert_allclose(identified, truth, rtol=0.02)


def without_definitions(bag):
    """As ROS 2 Humble records them."""
    with contextlib.closing(sqlite3.connect(next(bag.glob("*.db3")))) as database:
        database.executescript("drop table message_definitions; update schema set schema_version = 3")
    metadata = bag / "metadata.yaml"
    metadata.write_text(re.sub(r"\n\s*type_description_hash:\s*\S+", "", metadata.read_text()))
    return bag


def joint_states(types, header, k, x, names=("a",)):
    return types["JointState"](header(START + k), list(names), np.array(x, float), EMPTY, EMPTY)


@pytest.mark.parametrize("name", ["one.bag", "two"])
def test_every_number_type_is_read_as_the_library_reads_it(tmp_path, name):
    random = np.random.default_rng(0)
    sent = []

    def make(types, header):
        for k in range(12):
            numbers = [bool(k % 2), -k, 200 + k, -300 * k, 70_000 * k, 2**40 + k, k / 4]
            tail = random.normal(size=k % 3)
            sent.append([*numbers, k, *tail])
            yield "/m", START + k, types["Mixed"]("x" * (k % 5), *numbers, np.array([k, 0], np.int16), tail)

    [frame] = imported(tmp_path, write_bag(tmp_path / name, make))[0].values()
    assert [row.dropna().tolist() for _, row in frame.drop(columns=["time", "m.pair.1"]).iterrows()] == sent


@pytest.mark.parametrize(
    ("topics", "measured"),
    [
        (["/leader/joint_states", "/follower_arm/joint_states"], [1]),
        (["/left/joint_states", "/right_arm/joint_states"], []),
        (["/a/joint_states", "/joint_states"], [1]),
        (["/joint_states", "/follower/joint_states"], [1]),
        (["/joint_ref", "/reflex_hand/state"], [1]),
    ],
)
def test_the_measurement_is_never_guessed_in_silence(tmp_path, topics, measured):
    def make(types, header):
        return ((topic, START + k, joint_states(types, header, k, [k])) for k, topic in enumerate(topics))

    frames, notes = imported(tmp_path, write_bag(tmp_path / "bag", make))
    assert (frames["bag"]["qpos.a"].dropna().tolist() if "qpos.a" in frames["bag"] else []) == measured
    assert all(topic in notes for topic in topics)


@pytest.mark.parametrize(
    ("stamp", "note"),
    [
        (lambda ns: START - 5, "/joint_states never changes"),
        (lambda ns: ns - 90 * 10**9, "/joint_states is 90.0 s behind that of /volts"),
        (lambda ns: ns - 10**7, None),
    ],
)
def test_stamps_that_make_no_clock_are_named_with_their_cure(tmp_path, stamp, note):
    arrivals = (START + 10**7 * np.arange(20)).tolist()

    def make(types, header):
        for ns in arrivals:
            yield "/joint_states", ns, joint_states(types, header, stamp(ns) - START, [1])
            yield "/volts", ns + 1, types["Float64"](24.0)

    bag = write_bag(tmp_path / "bag", make)
    notes = imported(tmp_path, bag)[1]
    assert note in notes if note else "--time" not in notes
    frame = imported(tmp_path, bag, time="received", force=True)[0]["bag"]
    assert frame.dropna(subset="qpos.a").time.astype("int64").tolist() == arrivals


def test_dynamic_joint_states_go_by_joint_and_interface(tmp_path):
    def make(types, header):
        values = [types["InterfaceValue"](["velocity", "position"], np.array([10.0 * k, k])) for k in (1, 2)]
        yield "/dynamic", START, types["DynamicJointState"](header(START), ["hip", "knee"], values)

    [frame] = imported(tmp_path, write_bag(tmp_path / "bag", make))[0].values()
    expected = {"hip.velocity": 10, "hip.position": 1, "knee.velocity": 20, "knee.position": 2}
    assert frame.drop(columns="time").iloc[0].to_dict() == {f"dynamic.{key}": x for key, x in expected.items()}


def test_a_bulky_topic_is_left_out_and_patterns_choose(tmp_path):
    def make(types, header):
        yield "/joint_states", START, joint_states(types, header, 0, [1, 2], "ab")
        pose = types["Pose"](types["Point"](1, 2, 3), types["Quaternion"](0, 0, 0, 1))
        yield "/particles", START + 1, types["PoseArray"](header(START), [pose] * 200)
        yield "/volts", START + 2, types["Float64"](24.0)

    bag = write_bag(tmp_path / "one.bag", make).rename(tmp_path / "one.bag.active")

    def columns(**options):
        frames, notes = imported(tmp_path, bag, force=True, **options)
        return list(frames["one.bag"])[1:], "/particles was left out" in notes

    assert columns() == (["qpos.a", "qpos.b", "volts.data"], True)
    assert columns(skip=("/particles", "*.b")) == (["qpos.a", "volts.data"], False)
    assert columns(only=("/joint_states",)) == (["qpos.a", "qpos.b"], False)
    with pytest.raises(InputError, match="no samples"):
        columns(only=("/nothing",))


@pytest.mark.parametrize("profile", ["", "ros2"])
@pytest.mark.parametrize("encoding", ["json", "protobuf", "ros1"])
def test_mcap_in_other_encodings(tmp_path, encoding, profile):
    store = get_typestore(Stores.ROS1_NOETIC)
    files = descriptor_pb2.FileDescriptorSet()
    duration_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    schema, encode = {
        "json": (("State", "jsonschema", b"{}"), lambda k: json.dumps({"x": k}).encode()),
        "protobuf": (
            ("google.protobuf.Duration", "protobuf", files.SerializeToString()),
            lambda k: duration_pb2.Duration(seconds=k).SerializeToString(),
        ),
        "ros1": (
            ("std_msgs/Float64", "ros1msg", b"float64 data"),
            lambda k: bytes(store.serialize_ros1(store.types["std_msgs/msg/Float64"](k), "std_msgs/msg/Float64")),
        ),
    }[encoding]
    with (tmp_path / "run.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start(profile)
        channel = writer.register_channel("/state", encoding, writer.register_schema(*schema))
        other = writer.register_channel("/other", "cbor", 0)
        for k in range(3):
            writer.add_message(channel, START + k, encode(k), START + k)
        writer.add_message(other, START, b"?", START)
        writer.finish()
    frames, notes = imported(tmp_path, tmp_path / "run.mcap")
    assert frames["run"].iloc[:, 1].tolist() == [0, 1, 2] and "/other was left out" in notes


def test_numbers_that_come_as_text_get_a_note(tmp_path):
    def make(types, header):
        yield "/volts", START, types["Float64"](24.0)
        yield "/status", START + 1, types["String"]('{"q": 1.5}')

    assert "no numbers: /status" in imported(tmp_path, write_bag(tmp_path / "bag", make))[1]


@pytest.mark.parametrize(("name", "cure"), [("one.bag", "rosbag reindex"), ("two_mcap", "mcap recover")])
def test_a_bag_that_was_cut_off_is_told_its_cure(tmp_path, name, cure):
    bag = write_bag(tmp_path / name, lambda types, _: (("/v", START + k, types["Float64"](k)) for k in range(500)))
    bag.write_bytes(bag.read_bytes()[: bag.stat().st_size // 2])
    with pytest.raises(InputError, match=cure):
        imported(tmp_path, bag)


def test_a_labs_own_metadata_makes_no_bag(tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "day/metadata.yaml").write_text("operator: Jane")
    (tmp_path / "day/run.csv").write_text("time,q\n0,1\n")
    assert list(imported(tmp_path, tmp_path / "day")[0]) == ["run"]


def test_a_humble_bag_of_a_unitree_quadruped_goes_on_to_init(tmp_path):
    """The motors' order is not the model's, and their gains are logged."""
    joints = [f"{leg}_{part}" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
    bodies = "".join(
        f'<body><joint name="{name}_joint"/><geom size="0.1" contype="0"/></body>' for name in sorted(joints)
    )
    motors = "".join(f'<motor name="{name}" joint="{name}_joint"/>' for name in sorted(joints))
    model = f'<mujoco><worldbody><body name="base"><freejoint/><geom size="0.1"/>{bodies}</body></worldbody><actuator>{motors}</actuator></mujoco>'
    (tmp_path / "go.xml").write_text(model)

    def make(types, header):
        for k in range(600):
            q = 0.01 * np.arange(20) + 0.2 * np.sin(k / 30)
            ns = START + 2_000_000 * k
            yield "/lowcmd", ns, types["LowCmd"]([types["MotorCmd"](1, x, 0, 0, 25, 0.5) for x in q])
            yield (
                "/lowstate",
                ns + 1000,
                types["LowState"]([types["MotorState"](1, x, np.cos(k / 30) / 0.3) for x in q]),
            )
        yield "/sonar", START, types["Float32"](1.0)

    without_definitions(write_bag(tmp_path / "bag", make))
    assert "--messages" in invoke(tmp_path, "import bag --to partly")
    (tmp_path / "unitree_go/msg").mkdir(parents=True)
    for name, text in OWN_TYPES.items():
        if name.startswith("unitree_go"):
            (tmp_path / f"{name}.msg").write_text(text)
    invoke(tmp_path, "import bag --to logs --messages unitree_go")
    invoke(tmp_path, "init --logs logs")
    robot = load_project(tmp_path).robot("go")
    assert robot.signals["qpos.FL_hip_joint"].column == "lowstate.motor_state.3.q"
    assert robot.signals["ctrl.RL_calf.kp"].column == "lowcmd.motor_cmd.11.kp"
    assert list(robot.rig.fix) == ["base"] and list(robot.rig.pd) == ["*"]
    invoke(tmp_path, "check")


def test_a_controllers_state_gives_the_command_and_the_measurement():
    fields = ("reference", "desired", "feedback", "actual", "error", "output")
    columns = [
        f"effort_controller.state.{field}.{kind}.hinge" for field in fields for kind in ("positions", "velocities")
    ]
    source = Source(mujoco.MjModel.from_xml_string(rigs.pendulum(actuator=rigs.SERVO)))
    guessed = [column_of(source, channel, columns) for channel in ("ctrl.drive", "qpos.hinge", "qvel.hinge")]
    assert guessed == [columns[0], columns[4], columns[5]]
