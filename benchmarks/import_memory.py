"""The peak memory of `simtrue import` on sources of 2 GB, filled with random numbers.

python benchmarks/import_memory.py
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

from experiment import markdown
from speed import alone

SIZE, COLUMNS = 2e9, 36
BLOCK = np.random.default_rng(0).normal(size=(5000, COLUMNS))
NAMES = [f"q{k}" for k in range(COLUMNS)]


def write(path: Path) -> int:
    """Return the number of rows."""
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


def main() -> None:
    print(markdown(["source", "rows", "time", "peak memory"], []))
    for suffix in ("csv", "jsonl", "npz"):
        with tempfile.TemporaryDirectory() as folder:
            rows, began = alone(write, Path(folder, f"run.{suffix}"))[0], time.perf_counter()
            command = [sys.executable, "-m", "simtrue_flows", "import", f"run.{suffix}", "--to", "logs"]
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            peak = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
            assert pq.read_metadata(Path(folder, "logs/run.parquet")).num_rows == rows
            print(
                f"| {suffix} | {rows / 1e6:.1f} M | {time.perf_counter() - began:.0f} s | {peak:.0f} MB |", flush=True
            )


if __name__ == "__main__":
    main()
