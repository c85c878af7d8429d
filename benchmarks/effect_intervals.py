"""Whether the effects' 95% intervals hold the truth, on simulated arms that are not MuJoCo's.

python benchmarks/effect_intervals.py [--seeds 10] [--first-seed 0] [--only TEXT] [--jobs J] [--keep FOLDER]

Each arm of tests/support/own_plant.py has one effect, which is listed with `{}` beside the usual parameters.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from experiment import markdown
from hidden_faults import share
from simtrue.identify.stage import identify
from simtrue.intervals.stage import intervals
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.settings import load_project

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from own_plant import EFFECTS, ROBOT, write


@dataclass(frozen=True)
class Found:
    """One parameter of one fit."""

    fault: str
    prop: str
    error: float
    half_width: float | None
    """These two are over the true value. Without an interval, the second is None."""
    covered: bool


def run(task: tuple[str, int], keep: Path | None) -> list[Found]:
    fault, seed = task
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()), threadpool_limits(1):
        folder = keep / f"{fault}-{seed}" if keep else Path(scratch)
        answer = write(folder, fault, seed, listed=True)
        job = load_job(load_project(folder), ROBOT)
        aligned = align(job)
        uncertainty = intervals(job, aligned, replace(identify(job, aligned), plain=None))
    found = []
    for name, true in answer.effect.items():
        i = uncertainty.names.index(name)
        value, below, above = uncertainty.values[i], uncertainty.below[i], uncertainty.above[i]
        half_width = float(below + above) / 2 / abs(true) if uncertainty.determined[i] else None
        covered = bool(value - below <= true <= value + above)
        found.append(Found(fault, name.rpartition(".")[2], float(value / true - 1), half_width, covered))
        print(f"seed {seed}: {found[-1]}", file=sys.stderr, flush=True)
    return found


def row(label: list[str], group: list[Found]) -> list[str]:
    with_interval = [found for found in group if found.half_width is not None]
    errors = [abs(found.error) for found in with_interval]
    half_widths = [found.half_width for found in with_interval]
    return [
        *label,
        share([found.covered for found in with_interval]),
        str(len(group) - len(with_interval)),
        *(f"{statistics.median(sizes):.1%}" if sizes else "" for sizes in (errors, half_widths)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the effects whose name holds this text; several with commas")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, help="save each project here")
    asked = parser.parse_args()
    faults = [fault for fault in EFFECTS if any(text in fault for text in asked.only.split(","))]
    tasks = [(fault, asked.first_seed + k) for fault in faults for k in range(asked.seeds)]
    os.environ["SIMTRUE_THREADS"] = "1"
    with ProcessPoolExecutor(asked.jobs) as pool:
        everything = [found for of_fit in pool.map(partial(run, keep=asked.keep), tasks) for found in of_fit]

    groups: dict[tuple[str, str], list[Found]] = {}
    for found in everything:
        groups.setdefault((found.fault, found.prop.replace("range_low", "range_high")), []).append(found)
    header = ["plant", "parameter", "interval holds", "no interval", "median error", "median half-width"]
    print(markdown(header, [*(row(list(key), group) for key, group in groups.items()), row(["all", ""], everything)]))


if __name__ == "__main__":
    main()
