"""Counts wrong results on every kind of simulated case, each with fresh true values, mechanisms and noise.

python benchmarks/fresh_cases.py [--seeds 0 1 2] [--kinds PATTERN...] [--jobs N] [--to results.jsonl] [--keep FOLDER]

It calls only `simtrue.fit` and reads only the manifest, so it runs against any version that is on PYTHONPATH.
fresh/kinds.py lists the kinds, and fresh/judge.py says what is wrong. Fits that the file of `--to` has are not
repeated. `--keep` keeps each project, with its true values in truth.yaml and what the fit printed in output.txt.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import tempfile
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

import simtrue
from fresh.case import ROBOT, Case
from fresh.judge import FAULTS, faults
from fresh.kinds import KINDS, generate


@dataclass
class Result:
    kind: str
    seed: int
    grade: str = "crashed"
    cpu_seconds: float = 0.0
    nrmse: float | None = None
    wrong: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        error = "-" if self.nrmse is None else f"{self.nrmse:.2%}"
        wrong = " | ".join(f"{fault}: {detail}" for fault, detail in self.wrong.items())
        return f"{self.kind:28} {self.seed:3} {self.grade:8} {self.cpu_seconds:5.1f} s {error:>7}  {wrong}"


def run(kind: str, seed: int, keep: Path | None) -> Result:
    case = generate(kind, seed)
    result = Result(kind, seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        case.write(folder)
        began = time.process_time()
        fit(case, folder, result)
        result.cpu_seconds = round(time.process_time() - began, 2)
        if keep:
            kept = keep / f"{kind.replace('/', '-')}-{seed}"
            shutil.rmtree(kept, ignore_errors=True)
            shutil.copytree(folder, kept)
    return result


def fit(case: Case, folder: Path, result: Result) -> None:
    """Fits the project in `folder`, and fills in `result`."""
    with (folder / "output.txt").open("w", encoding="utf-8") as output, contextlib.redirect_stderr(output):
        try:
            manifest = simtrue.fit(folder, ROBOT)
        except Exception as error:  # a crash is a result
            traceback.print_exc()
            result.wrong = {"crash": f"{type(error).__name__}: {error}"}
            return
    result.grade = manifest.verdict["grade"]
    result.nrmse = manifest["evidence"]["nrmse"]
    result.wrong = faults(case, manifest)
    result.warnings = [finding["code"] for finding in manifest.findings if finding["severity"] == "warning"]


def run_all(tasks: list[tuple[str, int]], jobs: int, keep: Path | None) -> Iterator[Result]:
    with ProcessPoolExecutor(jobs) as pool:
        futures = [pool.submit(run, kind, seed, keep) for kind, seed in tasks]
        try:
            for future in as_completed(futures):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def table(results: list[Result]) -> str:
    """By kind: the fits, those that are wrong in any way, those that are wrong in each way, and the CPU seconds."""
    rows = []
    for result in results:
        row = {"kind": result.kind, "fits": 1, "wrong": int(bool(result.wrong))}
        row |= {fault: int(fault in result.wrong) for fault in FAULTS}
        rows.append(row | {"CPU s": result.cpu_seconds})
    by_kind = pd.DataFrame(rows).groupby("kind", sort=False).sum()
    by_kind.loc["all"] = by_kind.sum()
    return by_kind.round().astype(int).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--kinds", nargs="+", default=["*"], metavar="PATTERN", help="such as gripper or '*/auto'")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--to", type=Path)
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()
    os.environ["SIMTRUE_THREADS"] = "1"

    kinds = [kind for kind in KINDS if any(fnmatchcase(kind, pattern) for pattern in asked.kinds)]
    if not kinds:
        parser.error(f"--kinds matches none of {', '.join(KINDS)}")
    tasks = [(kind, seed) for seed in asked.seeds for kind in kinds]

    done = {}
    if asked.to:
        asked.to.parent.mkdir(parents=True, exist_ok=True)
        asked.to.touch()
        for line in asked.to.read_text(encoding="utf-8").splitlines():
            result = Result(**json.loads(line))
            done[result.kind, result.seed] = result

    for result in run_all([task for task in tasks if task not in done], asked.jobs, asked.keep):
        done[result.kind, result.seed] = result
        print(result, flush=True)
        if asked.to:
            with asked.to.open("a", encoding="utf-8") as file:
                print(json.dumps(asdict(result)), file=file)
    print(table([done[task] for task in tasks]))


if __name__ == "__main__":
    main()
