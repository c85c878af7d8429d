"""The commands on which users wait, each beside one plain MuJoCo replay of the robot's logs.

python benchmarks/waits.py [--only ROW...] [--beside COMMIT]

SIMTRUE_SHARED names the folder of the recordings. Times are CPU seconds on one thread, with those of any server that
the command starts. `--beside` runs an earlier commit on the same projects too.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import mujoco
import numpy as np

import projects  # it puts tests/support on the path
import released
from experiment import markdown
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.model.rig import rigged
from simtrue.settings import load_project

OURS = [sys.executable, "-m", "simtrue_flows"]
_MEASURING = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
"""A process between this one and the command, which would otherwise inherit this one's peak memory."""
_TIME_LEFT = re.compile(r"about (\d+) (s|min) left")
_TOO_SOON_TO_TELL = 5.0
"""Seconds before the end. The time left is rounded to that."""
HEADER = ["command", "CPU", "in replays", "peak memory", "held-out error", "coverage", "time left is within 2×"]


@dataclass(frozen=True)
class Row:
    build: Callable[[Path, Path, projects.Simtrue], None]
    """From a new folder, the shared one, and a way to run simtrue there."""
    command: tuple[str, ...] = ("fit",)


def _real(name: str, auto: bool) -> Row:
    return Row(lambda folder, shared, _: projects.real_robot(folder, shared, name, auto))


def _pendulums(count: int) -> Row:
    return Row(lambda folder, _, simtrue: projects.pendulums(folder, simtrue, count), ("run", "rig0"))


ROWS = {
    "scene": Row(partial(projects.so101_scene, log="friction_gravity")),
    "evaluate": Row(projects.walking_go1, ("evaluate", "go1", "--policy", "policy.onnx", "--episodes", "32")),
    "so101": _real("so101", auto=True),
    "biped": _real("biped", auto=True),
    "tx40": _real("tx40", auto=True),
    "cube": _real("cube", auto=False),
    "run": _pendulums(1),
    "among-50": _pendulums(50),
}


@dataclass(frozen=True)
class Timed:
    cpu: float
    wall: float
    megabytes: float
    forecasts: list[float]
    """Each time left that was shown, over the true one."""


def timed(program: list, arguments: tuple[str, ...], folder: Path, threads: int = 1) -> Timed:
    environment = os.environ | {"SIMTRUE_THREADS": str(threads)} | ({} if program == OURS else {"PYTHONPATH": ""})
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", _MEASURING, *program, *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    lines = [(time.perf_counter(), line) for line in process.stderr]
    status, cpu, kilobytes = map(float, process.communicate()[0].split())
    ended = time.perf_counter()
    assert status in (0, 3), lines
    shown = ((at, _TIME_LEFT.search(line)) for at, line in lines if ended - at > _TOO_SOON_TO_TELL)
    forecasts = [int(left[1]) * (60 if left[2] == "min" else 1) / (ended - at) for at, left in shown if left]
    return Timed(cpu, ended - began, kilobytes / 1024, forecasts)


def replay_seconds(folder: Path) -> float:
    """Of the first robot's own model on its rig, from each segment's first logged pose, under its commands."""
    project = load_project(folder)
    job = load_job(project, project.select([])[0])
    aligned = align(job)
    source = rigged(job.bundle, job.settings.rig)[1]
    model = source.model
    seconds = 0.0
    for segment in (*aligned.fit, *aligned.holdout):
        data = mujoco.MjData(model)
        for name, value in zip(aligned.channels, segment.measured[0], strict=True):
            if (state := source.channels[name].state) and np.isfinite(value):
                getattr(data, state[0])[state[1]] = value
        times = np.arange(segment.time[0], segment.time[-1], model.opt.timestep)
        controls = np.zeros((len(times), model.nu))
        for name, channel in source.channels.items():
            if channel.field == "ctrl" and channel.owner not in source.pd and name in segment.commands:
                controls[:, channel.index] = segment.commands[name].held_at(times)
        began = time.process_time()
        for data.ctrl[:] in controls:
            mujoco.mj_step(model, data)
        seconds += time.process_time() - began
    return seconds


def cells(name: str, program: list, folder: Path, shared: Path) -> list[str]:
    row = ROWS[name]
    row.build(folder, shared, lambda *arguments: timed(program, arguments, folder))
    found = timed(program, row.command, folder)
    figures = ["", ""]
    if row.command == ("fit",):
        metrics = json.loads(next(folder.glob("results/*/metrics.json")).read_text())
        figures = [f"{metrics[key] or 0:.1%}" for key in ("holdout_nrmse", "range_coverage")]
        figures[0] += "" if metrics["accepted"] else ", rejected"
    is_near = [1 / 2 <= ratio <= 2 for ratio in found.forecasts]
    replays = f"{found.cpu / replay_seconds(folder):.0f}" if row.command == ("fit",) else ""
    progress = f"{sum(is_near)} of {len(is_near)}" if is_near else ""
    return [f"{found.cpu:.1f} s", replays, f"{found.megabytes:.0f} MB", *figures, progress]


def second_thread(folder: Path, shared: Path) -> str:
    projects.real_robot(folder, shared, "so101", auto=True)
    one, two = (timed(OURS, ("fit",), folder, threads).wall for threads in (1, 2))
    return (
        f"`auto` on the SO-101 takes {one:.1f} s on one thread and {two:.1f} s on two: {one / two:.2f} times as fast."
    )


def main() -> None:
    if not (shared := os.environ.get("SIMTRUE_SHARED")):
        sys.exit("Skipped: SIMTRUE_SHARED does not name the folder of real recordings.")
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", nargs="+", choices=[*ROWS, "threads"], default=[*ROWS, "threads"])
    parser.add_argument("--beside")
    asked = parser.parse_args()
    print(markdown(HEADER, []))
    with tempfile.TemporaryDirectory() as scratch:
        programs = {"": OURS}
        if asked.beside:
            programs[f", at {asked.beside}"] = [released.install(Path(scratch, "earlier"), asked.beside) / "simtrue"]
        for name in (name for name in asked.only if name in ROWS):
            for number, (label, program) in enumerate(programs.items()):
                found = cells(name, program, Path(scratch, f"{name}{number}", "project"), Path(shared))
                print("| " + " | ".join([name + label, *found]) + " |", flush=True)
        if "threads" in asked.only:
            print(f"\n{second_thread(Path(scratch, 'threads'), Path(shared))}")


if __name__ == "__main__":
    main()
