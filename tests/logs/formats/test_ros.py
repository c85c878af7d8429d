"""ROS 1 bags, ROS 2 bags and MCAP files."""

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import rigs
from imported_logs import imported
from simtrue.logs.formats import ros1
from simtrue.manifest import load

CONTROLLER_STATE = """
std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference
trajectory_msgs/JointTrajectoryPoint feedback
"""


def write_bag(path, make):
    """`make(types, header)` yields (topic, nanoseconds at which it was received, message)."""
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    store.register(get_types_from_msg(CONTROLLER_STATE, "control_msgs/msg/JointTrajectoryControllerState"))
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
