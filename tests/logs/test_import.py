import json

import h5py
import numpy as np
import pandas as pd
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.io import savemat

import rigs
from simtrue import InputError
from simtrue.logs.formats import chunks, delimited, records, ros1
from simtrue.logs.importing import Options, import_logs
from simtrue.manifest import load

CLEAN = "time,q,u\n0.0,1.5,-2\n0.5,1234.25,\n1.0,-0.125,4\n"
EXPECTED = pd.DataFrame({"time": [0, 0.5, 1], "q": [1.5, 1234.25, -0.125], "u": [-2, np.nan, 4]})


def imported(folder, *paths, **options):
    logs = import_logs(paths, folder / "out", Options(**options))
    frames = {log.name: pd.read_parquet(folder / "out" / f"{log.name}.parquet") for log in logs}
    return frames, " ".join(note for log in logs for source in log.sources for note in source.notes)


def from_text(folder, text, name="run.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    frames, notes = imported(folder, folder / name, **options)
    return frames["run"], notes


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"').replace("-2", "−2"),
        CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        ("Prüfstand 3, run 12\n\n" + CLEAN).encode("cp1252"),
        "sep=,\n# comment\n" + CLEAN.replace("1.0,", "time,q,u\n1.0,"),
        CLEAN + "1.5,0.2",
        CLEAN + "End of export\n",
        CLEAN.rstrip(),
        "time,q,u\n0.0,1.5,-2\n0.5,1234.25,#DIV/0!\n1.0,-0.125,4\n",
        "time,field,value\n0,q,1.5\n0,u,-2\n0.5,q,1234.25\n1,u,4\n1,q,-0.125\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    pd.testing.assert_frame_equal(from_text(tmp_path, text)[0], EXPECTED)


def test_units_in_the_header_or_under_it(tmp_path):
    frame, _ = from_text(tmp_path, "Time,qpos.a,Angle\nms,deg,deg\n0,180,1\n250,90,2\n")
    assert frame[["time", "qpos.a", "Angle (deg)"]].to_numpy() == pytest.approx(
        np.array([[0, np.pi, 1], [0.25, np.pi / 2, 2]])
    )


def test_a_row_that_starts_with_a_spreadsheets_error_is_no_comment(tmp_path):
    assert from_text(tmp_path, "q,time\n#N/A,0\n1,1\n#DIV/0!,2\n3,3\n")[0].time.tolist() == [0, 1, 2, 3]


def test_iso_and_epoch_times_keep_their_nanoseconds(tmp_path):
    frame, _ = from_text(tmp_path, "stamp;q\n2026-03-01T12:00:00.000000001+01:00;1\n2026-03-01 11:00:00,5Z;2\n")
    assert frame.time.diff()[1].value == 499_999_999
    frame, _ = from_text(tmp_path, "time,q\n1790000000000000001,1\n1790000000000000002,2\n", force=True)
    assert frame.time.tolist() == [1790000000000000001, 1790000000000000002]


def test_files_without_a_header_or_a_clock(tmp_path):
    assert from_text(tmp_path, CLEAN.partition("\n")[2])[0].time.tolist() == [0, 0.5, 1]
    for name, text in {"arm_pos.csv": "a,b\n1,2\n3,4\n", "arm_tau.csv": "a,b\n5,6\n7,8\n"}.items():
        (tmp_path / name).write_text(text)
    frames, _ = imported(tmp_path, tmp_path / "arm_pos.csv", tmp_path / "arm_tau.csv", rate=4)
    assert frames["arm"].to_dict("list") == {
        "time": [0, 0.25],
        "pos.a": [1, 3],
        "pos.b": [2, 4],
        "tau.a": [5, 7],
        "tau.b": [6, 8],
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.csv", CLEAN.replace("1234.25", "oops"), "line 3: 'oops' under 'q'"),
        ("run.csv", "time;q\n0;1,234\n1;2,500\n", "--decimal"),
        ("run.csv", "a,b\n1,2\n1,2\n", "--rate"),
        ("run.csv", "time,q\n01/02/2026 10:00:00,1\n", "ISO 8601"),
        ("run.csv", "", "no row of numbers"),
        ("run.csv", "time" + ",c" * 6000 + "\n" + "0" + ",1" * 6000 + "\n", "5,000 columns"),
        ("run.jsonl", '{"t": 0}\nnonsense\n{"t": 1}\n', "line 2"),
        *(
            (f"run.{suffix}", "nonsense" * 40, rf"run\.{suffix}")
            for suffix in ("npz", "mat", "bag", "mcap", "json", "h5", "parquet", "xls")
        ),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_source_is_named_and_nothing_is_written(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text, name)
    assert not list(tmp_path.glob("out/*"))


def test_an_existing_log_is_not_replaced_unasked(tmp_path):
    from_text(tmp_path, CLEAN)
    from_text(tmp_path, CLEAN)
    with pytest.raises(InputError, match="--force"):
        from_text(tmp_path, CLEAN.replace("1.5", "7"))


RECORDS = [{"time": 0.0, "q": 1.5, "u": -2}, {"time": 0.5, "q": 1234.25}, {"u": 4, "time": 1, "q": -0.125}]
JSONS = {
    "list": json.dumps(RECORDS),
    "text": json.dumps([{key: str(x) for key, x in ({"time": 0, "q": 0, "u": "n/a"} | r).items()} for r in RECORDS]),
    "wrapped": json.dumps({"mass": 1, "entries": RECORDS}, indent=1),
    "lines": "\n".join(map(json.dumps, RECORDS)) + '\n{"time": 1.5, "q',
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("form", JSONS)
def test_json_records(tmp_path, monkeypatch, form, streamed):
    monkeypatch.setattr(records, "_STREAM_ABOVE", 0 if streamed else 10**6)
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 1 if streamed else 10**6)
    pd.testing.assert_frame_equal(from_text(tmp_path, JSONS[form], "run.json")[0], EXPECTED)


def test_chunks_do_not_show(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_VALUES", 1)
    pd.testing.assert_frame_equal(from_text(tmp_path, CLEAN.replace("0.0", "0"))[0], EXPECTED)


def test_matlab_structs_and_hdf5(tmp_path):
    time, angles = np.arange(5) / 10, np.arange(10.0).reshape(5, 2)
    savemat(tmp_path / "a.mat", {"log": {"t": time, "q": angles.T}, "note": "text"})
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["log/t"], file["log/q"] = time, angles
    for frame in imported(tmp_path, tmp_path / "a.mat", tmp_path / "b.h5")[0].values():
        np.testing.assert_array_equal(frame[["time", "log.q.0", "log.q.1"]], np.column_stack([time, angles]))


def test_matlab_version_7_3(tmp_path):
    """It is HDF5 behind a header of 512 bytes, with every array transposed."""
    with h5py.File(tmp_path / "run.mat", "w", userblock_size=512) as file:
        file["time"], file["log/q"] = [[0, 0.5, 1]], [[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]
    with (tmp_path / "run.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    frame = imported(tmp_path, tmp_path / "run.mat")[0]["run"]
    assert (frame.time.tolist(), frame["log.q.1"].tolist()) == ([0, 0.5, 1], [4, 5, 6])


def test_edens_episodes_and_environments_and_no_pickle(tmp_path):
    random = np.random.default_rng(0)
    arrays = {"times": np.arange(6) / 50, "dof_names": np.array(["hip", "knee"]), "base_quat": random.random((6, 2, 4))}
    arrays |= {key: random.random((6, 2, 2)) for key in ("action", "dofs_pos", "dofs_vel")}
    trap = {"trap": np.array([{"a": 1}], object)}
    np.savez_compressed(
        tmp_path / "e.npz", **{f"demo_{k}/sysid/{key}": a for k in (0, 1) for key, a in arrays.items()}, **trap
    )
    frames, notes = imported(tmp_path, tmp_path / "e.npz")
    assert set(frames) == {f"e/demo_{k}_env_{world}" for k in (0, 1) for world in (0, 1)}
    expected = [arrays["times"], arrays["action"][:, 1, 0], arrays["dofs_pos"][:, 1, 1], arrays["base_quat"][:, 1, 0]]
    np.testing.assert_array_equal(
        frames["e/demo_1_env_1"][["time", "ctrl.hip", "qpos.knee", "base_quat.w"]].T, expected
    )
    assert "pickled" in notes


@pytest.mark.parametrize("version", [2, 3])
def test_lerobot(tmp_path, version):
    root, names = tmp_path / "set", {"motors": ["pan", "lift"]} if version == 2 else ["pan", "lift"]
    (root / "meta").mkdir(parents=True)
    (root / "data/chunk-000").mkdir(parents=True)
    (root / "meta/info.json").write_text(
        json.dumps({"fps": 30, "features": {"action": {"dtype": "float32", "names": names}}})
    )
    frame = pd.DataFrame(
        {"episode_index": [0, 0, 1, 1, 1], "frame_index": [0, 1, 0, 1, 2], "action": [[k, -k] for k in range(5)]}
    )
    frame["timestamp"] = (frame.frame_index / 30).astype("float32")
    for k, part in frame.groupby(frame.episode_index * (version == 2)):
        part.to_parquet(root / f"data/chunk-000/file-{k}.parquet", index=False)
    assert "frame ÷ fps" in imported(tmp_path, root)[1]
    frames, notes = imported(tmp_path, root, rate=25, force=True)
    assert frames["set/episode_000001"][["time", "action.lift"]].to_dict("list") == {
        "time": [0, 0.04, 0.08],
        "action.lift": [-2, -3, -4],
    }
    assert not notes


CONTROLLER_STATE = """
std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference
trajectory_msgs/JointTrajectoryPoint feedback
"""


def write_bag(path, make):
    """`make(types, header)` yields (topic, nanoseconds at which it was received, message)."""
    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.LATEST)
    store.register(get_types_from_msg(CONTROLLER_STATE, "control_msgs/msg/JointTrajectoryControllerState"))
    types = {
        name.rpartition("/")[2]: kind
        for name, kind in store.types.items()
        if name not in ("std_msgs/msg/Time", "std_msgs/msg/Duration")
    }

    def header(ns):
        return types["Header"](**{"seq": 0} if old else {}, stamp=types["Time"](ns // 10**9, ns % 10**9), frame_id="")

    plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if old else rosbag2.Writer(path, version=9, storage_plugin=plugin) as bag:
        connections = {}
        for topic, ns, message in make(types, header):
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=store)
            bag.write(
                connections[topic],
                ns,
                (store.serialize_ros1 if old else store.serialize_cdr)(message, message.__msgtype__),
            )
    return next(path.glob("*.mcap")) if "mcap" in path.name else path


START, NONE = 1_790_000_000 * 10**9, np.zeros(0)


@pytest.mark.parametrize("name", ["one.bag", "two", "two_mcap"])
def test_bags(tmp_path, name):
    def make(t, header):
        yield (
            "/joint_states",
            START + 50,
            t["JointState"](header(START + 1), ["a", "b"], np.array([1.0, 2]), NONE, NONE),
        )
        yield (
            "/joint_states",
            START + 60,
            t["JointState"](header(START + 2), ["b", "a"], np.array([4.0, 3]), np.array([np.nan, 5]), NONE),
        )
        pose = t["Pose"](t["Point"](1, 2, 3), t["Quaternion"](x=0.6, y=0, z=0, w=0.8))
        yield "/mocap/pose", START + 70, t["PoseStamped"](header(0), pose)
        yield "/arm/commands", START + 80, t["Float64MultiArray"](t["MultiArrayLayout"]([], 0), np.array([7.0, 8]))

    [frame] = imported(tmp_path, write_bag(tmp_path / name, make))[0].values()
    assert (frame.time.astype("int64") - START).tolist() == [1, 2, 70, 80]
    assert (frame["qpos.a"][:2].tolist(), frame["qpos.b"][:2].tolist(), frame["qvel.a"][1]) == ([1, 3], [2, 4], 5)
    assert (frame["mocap.pose.pose.orientation.w"][2], frame["arm.commands.data.1"][3]) == (0.8, 8)


def test_a_ros1_bag_read_in_slices_gives_every_message_once_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(ros1, "CHUNKS_PER_SLICE", 2)
    store, random = get_typestore(Stores.ROS1_NOETIC), np.random.default_rng(0)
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
    def make(t, header):
        def point(*positions):
            return t["JointTrajectoryPoint"](np.array(positions, float), NONE, NONE, NONE, t["Duration"](0, 0))

        turn, spin, nine = t["Quaternion"](x=0, y=0.6, z=0, w=0.8), t["Vector3"](1, 2, 3), np.zeros(9)
        yield "/imu", START, t["Imu"](header(START), turn, nine, spin, nine, t["Vector3"](0, 0, 9.8), nine)
        pose = t["PoseWithCovariance"](t["Pose"](t["Point"](4, 5, 6), turn), np.zeros(36))
        twist = t["TwistWithCovariance"](t["Twist"](t["Vector3"](7, 8, 9), spin), np.zeros(36))
        yield "/odom", START + 1, t["Odometry"](header(START + 1), "base", pose, twist)
        state = t["JointTrajectoryControllerState"]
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

    truth, commands, random = [(0.03, 0.4, 0.1), (0.02, 0.15, 0.05)], rigs.tones(6, 2, 0.5), np.random.default_rng(0)
    qpos = rigs.noisy(rigs.simulate(arm(*truth), commands)["qpos"], 1e-4)

    def make(t, header):
        for k in range(len(qpos)):
            for topic, values in (("/joint_commands", commands), ("/joint_states", qpos)):
                order, ns = random.permutation(2), START + 2_000_000 * k
                names = [("shoulder", "elbow")[j] for j in order]
                yield (
                    topic,
                    ns + int(random.integers(10**6)),
                    t["JointState"](header(ns), names, values[k, order], NONE, NONE),
                )

    write_bag(tmp_path / "bag", make)
    (tmp_path / "arm.xml").write_text(arm((0.01, 0.1, 0.02), (0.01, 0.1, 0.02)))
    assert "ctrl.elbow: joint_commands.position.elbow" in simtrue(tmp_path, "import bag --to logs")
    simtrue(tmp_path, "init")
    simtrue(tmp_path, "run")
    manifest = load(tmp_path / "results/arm")
    found = [
        [rigs.value(manifest, f"joint.{j}.{p}") for p in ("armature", "damping", "frictionloss")]
        for j in ("shoulder", "elbow")
    ]
    np.testing.assert_allclose(found, truth, rtol=0.02)


def test_real_recordings_import_whole(tmp_path, shared):
    folder = shared / "formats"
    frames, _ = imported(tmp_path, folder, rate=5000)
    pendulum = pd.read_csv(folder / "double_pendulum.csv")
    pd.testing.assert_frame_equal(frames["double_pendulum"], pendulum)
    np.testing.assert_array_equal(frames["tx40"].filter(like="torques."), pd.read_csv(folder / "tx40_torques.csv"))
    entries = pd.DataFrame(json.loads((folder / "xl330_lift_and_drop.json").read_text())["entries"]).astype(float)
    pd.testing.assert_frame_equal(frames["xl330_lift_and_drop"].drop(columns="time"), entries)
