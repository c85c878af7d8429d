"""The peak memory of `simtrue import` on sources of 2 GB, filled with random numbers.

python benchmarks/import_memory.py [csv | jsonl | npz | bag | db3 | mcap]...
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from rosbags import rosbag1, rosbag2, typesys

from experiment import markdown
from speed import alone

SIZE, COLUMNS = 2e9, 36
BLOCK = np.random.default_rng(0).normal(size=(5000, COLUMNS))
NAMES = [f"q{k}" for k in range(COLUMNS)]


def write_bag(path: Path) -> int:
    """JointState messages at 1 kHz. A ROS 2 bag is a folder."""
    old = path.suffix == ".bag"
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if old else typesys.Stores.LATEST)
    kind, serialize = "sensor_msgs/msg/JointState", store.serialize_ros1 if old else store.serialize_cdr
    stamp = store.types["builtin_interfaces/msg/Time"](0, 0)
    header = store.types["std_msgs/msg/Header"](*[0] * old, stamp, "")
    messages = [store.types[kind](header, NAMES[: COLUMNS // 3], *row.reshape(3, -1)) for row in BLOCK]
    rows = round(SIZE / (len(serialize(messages[0], kind)) + 50))  # a record's own header takes about 50 bytes
    plugin = rosbag2.StoragePlugin.MCAP if path.suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if old else rosbag2.Writer(path.with_suffix(""), version=9, storage_plugin=plugin) as bag:
        connection = bag.add_connection("/joint_states", kind, typestore=store)
        for k in range(rows):
            stamp.sec, stamp.nanosec = divmod(ns := 10**18 + k * 10**6, 10**9)
            bag.write(connection, ns, serialize(messages[k % len(messages)], kind))
    return rows


def write(path: Path) -> int:
    """Return the number of rows."""
    if path.suffix in (".bag", ".db3", ".mcap"):
        return write_bag(path)
    if path.suffix == ".npz":
        repeats = round(SIZE / BLOCK.nbytes)
        np.savez(path, time=np.arange(repeats * len(BLOCK)) / 1000, q=np.tile(BLOCK, (repeats, 1)))
        return repeats * len(BLOCK)
    as_csv, rows = path.suffix == ".csv", 0
    tails = [
        "," + (",".join(map(str, row)) if as_csv else json.dumps(dict(zip(NAMES, row, strict=True)))[1:]) + "\n"
        for row in BLOCK.tolist()
    ]
    with path.open("w") as file:
        file.write(",".join(["time", *NAMES]) + "\n" if as_csv else "")
        while file.tell() < SIZE:
            head = "" if as_csv else '{"time": '
            file.writelines(f"{head}{(rows + k) / 1000}{tail}" for k, tail in enumerate(tails))
            rows += len(tails)
    return rows


def main(suffixes: list[str]) -> None:
    print(markdown(["source", "rows", "time", "peak memory"], []))
    for suffix in suffixes:
        with tempfile.TemporaryDirectory() as folder:
            rows, began = alone(write, Path(folder, f"run.{suffix}"))[0], time.perf_counter()
            command = [sys.executable, "-m", "simtrue_flows", "import", *Path(folder).iterdir(), "--to", "logs"]
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            peak = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
            assert pq.read_metadata(Path(folder, "logs/run.parquet")).num_rows == rows
            print(
                f"| {suffix} | {rows / 1e6:.1f} M | {time.perf_counter() - began:.0f} s | {peak:.0f} MB |", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["csv", "jsonl", "npz", "bag", "db3", "mcap"])
