"""The time and peak memory of `simtrue import` on sources of random numbers; for bags, beside the released version.

python benchmarks/import_memory.py [--gigabytes 2] [csv | jsonl | npz | bag | db3 | mcap]...
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from rosbags import rosbag1, rosbag2, typesys

from experiment import markdown
from speed import alone

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import released

COLUMNS = 36
BAGS = ("bag", "db3", "mcap")
BLOCK = np.random.default_rng(0).normal(size=(5000, COLUMNS))
NAMES = [f"q{k}" for k in range(COLUMNS)]


def write_bag(path: Path, size: float) -> int:
    """JointState messages at 1 kHz. A ROS 2 bag is a folder."""
    old = path.suffix == ".bag"
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if old else typesys.Stores.LATEST)
    kind, serialize = "sensor_msgs/msg/JointState", store.serialize_ros1 if old else store.serialize_cdr
    stamp = store.types["builtin_interfaces/msg/Time"](0, 0)
    header = store.types["std_msgs/msg/Header"](*[0] * old, stamp, "")
    messages = [store.types[kind](header, NAMES[: COLUMNS // 3], *row.reshape(3, -1)) for row in BLOCK]
    rows = round(size / (len(serialize(messages[0], kind)) + 50))  # a record's own header takes about 50 bytes
    plugin = rosbag2.StoragePlugin.MCAP if path.suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if old else rosbag2.Writer(path.with_suffix(""), version=9, storage_plugin=plugin) as bag:
        connection = bag.add_connection("/joint_states", kind, typestore=store)
        for k in range(rows):
            stamp.sec, stamp.nanosec = divmod(ns := 10**18 + k * 10**6, 10**9)
            bag.write(connection, ns, serialize(messages[k % len(messages)], kind))
    return rows


def write(path: Path, size: float) -> int:
    """Return the number of rows."""
    if path.suffix[1:] in BAGS:
        return write_bag(path, size)
    if path.suffix == ".npz":
        repeats = round(size / BLOCK.nbytes)
        np.savez(path, time=np.arange(repeats * len(BLOCK)) / 1000, q=np.tile(BLOCK, (repeats, 1)))
        return repeats * len(BLOCK)
    as_csv, rows = path.suffix == ".csv", 0
    tails = [
        "," + (",".join(map(str, row)) if as_csv else json.dumps(dict(zip(NAMES, row, strict=True)))[1:]) + "\n"
        for row in BLOCK.tolist()
    ]
    with path.open("w") as file:
        file.write(",".join(["time", *NAMES]) + "\n" if as_csv else "")
        while file.tell() < size:
            head = "" if as_csv else '{"time": '
            file.writelines(f"{head}{(rows + k) / 1000}{tail}" for k, tail in enumerate(tails))
            rows += len(tails)
    return rows


def imported(program: list, source: Path, rows: int, **environment: str) -> tuple[float, float]:
    """The CPU seconds, and the peak memory in MB."""
    command = [*program, "import", source, "--to", "logs", "--force"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    usage = os.wait4(subprocess.Popen(command, cwd=source.parent, env=os.environ | environment, **quiet).pid, 0)[2]
    log = source.parent / "logs/run.parquet"
    assert pq.read_metadata(log).num_rows == rows
    log.unlink()
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("suffixes", nargs="*", default=["csv", "jsonl", "npz", *BAGS])
    parser.add_argument("--gigabytes", type=float, default=2.0)
    asked = parser.parse_args()
    print(markdown(["source", "rows", "CPU", "peak memory", "released: CPU"], []))
    for suffix in asked.suffixes:
        with tempfile.TemporaryDirectory() as folder:
            rows = alone(write, Path(folder, f"run.{suffix}"), 1e9 * asked.gigabytes)[0]
            [source] = Path(folder).iterdir()
            seconds, peak = imported([sys.executable, "-m", "simtrue_flows"], source, rows)
            beside = ""
            if suffix in BAGS:
                then, _ = imported(
                    [released.install(Path(folder, "released"), released.FIRST) / "simtrue"],
                    source,
                    rows,
                    PYTHONPATH="",
                )
                beside = f"{then:.0f} s, {then / seconds:.1f}×"
            print(f"| {suffix} | {rows / 1e6:.1f} M | {seconds:.0f} s | {peak:.0f} MB | {beside} |", flush=True)


if __name__ == "__main__":
    main()
