"""The whole command beside the released version, in CPU seconds on one thread, with the held-out figures of both.

python benchmarks/speed_released.py [run | robots/so101 | …]...

SIMTRUE_SHARED names the folder of the recordings.
"""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from experiment import markdown
from real_robots import copy_of

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import released
import rigs

CASES = ("robots/go2", "robots/so101", "robots/biped", "robots/cube")
OURS = [sys.executable, "-m", "simtrue_flows"]
WATCHED = [sys.executable, Path(__file__).with_name("in_step.py").resolve()]


def timed(program: list, command: str, folder: Path) -> tuple[float, str]:
    """Its CPU seconds, with those of what it starts, and its output."""
    environment = os.environ | {"SIMTRUE_THREADS": "1"} | ({} if program[0] == sys.executable else {"PYTHONPATH": ""})
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*program, command], cwd=folder, env=environment, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode in (0, 3), done.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def fit_row(case: Path, theirs: list, scratch: Path) -> list[str]:
    folders = [copy_of(case, scratch / name) for name in ("ours", "theirs")]
    (seconds, output), (then, _) = timed(WATCHED, "fit", folders[0]), timed(theirs, "fit", folders[1])
    metrics = [json.loads(next(folder.glob("results/*/metrics.json")).read_text()) for folder in folders]
    figures = [" / ".join(f"{own[key] or 0:.1%}" for own in metrics) for key in ("holdout_nrmse", "range_coverage")]
    share = float(output.split()[-1]) / seconds
    return [
        f"`fit`, {case.name}",
        f"{seconds:.0f} s / {then:.0f} s",
        f"{then / seconds:.1f}×",
        f"{share:.0%}",
        *figures,
    ]


def run_rows(theirs: list, scratch: Path) -> list[list[str]]:
    """On a pendulum, in a project whose stores exist: after a new log, and then with nothing to do."""
    seconds = []
    for name, program in (("ours", OURS), ("theirs", theirs)):
        folder = rigs.project(scratch / name)
        for command in ("init", "run"):
            timed(program, command, folder)
        rigs.pendulum_log(seed=1).to_parquet(folder / "logs/run.parquet")
        seconds.append([timed(program, "run", folder)[0] for _ in range(2)])
    return [
        [f"`run`, {work}", f"{now:.1f} s / {then:.1f} s", f"{then / now:.1f}×", "", "", ""]
        for work, now, then in zip(("one small robot", "nothing to do"), *seconds, strict=True)
    ]


def main(names: list[str]) -> None:
    shared = os.environ.get("SIMTRUE_SHARED")
    print(
        markdown(["command", "CPU: ours / released", "faster by", "CPU in the step", "held-out error", "coverage"], [])
    )
    with tempfile.TemporaryDirectory() as scratch:
        theirs = [released.install(Path(scratch, "released"), released.FIRST) / "simtrue"]
        for number, name in enumerate(names):
            folder = Path(scratch, str(number))
            if name != "run" and not shared:
                print(f"{name}: skipped, since SIMTRUE_SHARED is not set.")
                continue
            for row in run_rows(theirs, folder) if name == "run" else [fit_row(Path(shared, name), theirs, folder)]:
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["run", *CASES])
