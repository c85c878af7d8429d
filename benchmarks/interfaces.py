"""Every command and every Python interface, on a small and a large simulated robot, and on few and many robots.

python benchmarks/interfaces.py [commands | python | robots]... [--keep FOLDER]

The small robot has 3 joints and 30 s of logs. The large one has 29 joints and 300 s. Both go from CSV files through
`init`, and so are fitted under `auto`. Times are by the clock, on two threads.
"""

from __future__ import annotations

import argparse
import runpy
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pandas as pd
from gymnasium.envs.mujoco import MujocoEnv
from mujoco.batch import Batch

import projects
import simtrue
from experiment import markdown
from simtrue.trainers import Dynamics
from simtrue.trainers.gym import RandomizeDynamics
from waits import OURS, timed
from workloads import workload

THREADS = 2
SIZES = {"small": ("3 joints", 1), "large": ("humanoid", 10)}
"""The workload, and how many logs of 30 s."""
COMMANDS = [
    "--help",
    "import recordings --to logs",
    "init --model robot.xml --logs logs",
    "set robot '{metadata: {firmware: a}}'",
    "check",
    "fit",
    "run",
    "compare robot",
    "export robot --for standalone --to standalone",
    "export robot --for mjlab --to mjlab",
    "validate robot later/log.parquet",
    "evaluate robot --policy policy.py:act --episodes 32",
    "excite robot",
    "excite robot --optimize",
]
FOR_ALL_ROBOTS = ["init", "check", "fit", "run", "compare"]
POLICY = """import numpy as np
def act(state): return 0.3 * np.sin(3 * state.time) + 0 * state.qpos
def reward(state, action): return -np.abs(state.qpos - action).mean(axis=1)
def failed(state): return np.abs(state.qpos).max(axis=1) > 1
"""


def write_recordings(folder: Path, name: str, logs: int) -> None:
    """The last 30 s are a later log, to validate."""
    made = workload(name, 30.0 * (logs + 1), seed=1)
    table = pd.read_parquet(made.write(folder / "later") / "log.parquet")
    *parts, later = (table.iloc[rows] for rows in np.array_split(np.arange(len(table)), logs + 1))
    later.to_parquet(folder / "later/log.parquet")
    (folder / "recordings").mkdir()
    for number, part in enumerate(parts):
        part.to_csv(folder / f"recordings/{number}.csv", index=False)
    (folder / "robot.xml").write_text(made.xml)
    (folder / "policy.py").write_text(POLICY)


def command_seconds(folder: Path, commands: list[str]) -> dict[str, str]:
    found = {}
    for command in commands:
        run = timed(OURS, tuple(shlex.split(command)), folder, THREADS)
        found[f"`{command}`"] = f"{run.wall:.1f} s, {run.megabytes:.0f} MB"
        print(command, found[f"`{command}`"], file=sys.stderr, flush=True)
    return found


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - began) / repeats


class Reaching(MujocoEnv):
    """The least that an environment does: ten physics steps to an action."""

    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def __init__(self, file: Path) -> None:
        size = 2 * mujoco.MjModel.from_xml_path(str(file)).nv
        super().__init__(str(file), 10, gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float64))

    def reset_model(self) -> np.ndarray:
        return self.state_vector()

    def step(self, action: np.ndarray) -> tuple:
        self.do_simulation(action, self.frame_skip)
        return self.state_vector(), 0.0, False, False, {}


def python_seconds(folder: Path) -> dict[str, str]:
    """Steps are given beside the same steps without simtrue."""
    results = folder / "results/robot"
    manifest = simtrue.manifest.load(results)
    calls = {
        "`simtrue.fit`": lambda: simtrue.fit(folder, "robot"),
        "`simtrue.aligned_logs`": lambda: simtrue.aligned_logs(folder, "robot"),
        "`simtrue.forecasts`": lambda: simtrue.forecasts(folder, "robot"),
        "`manifest.sample(4096)`": lambda: manifest.sample(4096, seed=0),
        "`Dynamics(…)`": lambda: Dynamics(results),
    }
    found = {name: f"{seconds(call):.2g} s" for name, call in calls.items()}

    twin = runpy.run_path(str(results / "model/twin.py"))["Twin"]()
    model = mujoco.MjModel.from_xml_path(str(results / "model/model.xml"))
    data = mujoco.MjData(model)
    command = np.full(model.nu, 0.2)
    data.ctrl[:] = command

    bare_env = Reaching(results / "model/model.xml")
    env = RandomizeDynamics(Reaching(results / "model/model.xml"), results)
    bare_env.reset(seed=0), env.reset(seed=0)

    dynamics = Dynamics(results)
    bare_batch = Batch(dynamics.model(), 1024, THREADS)
    robots = dynamics.robots(Batch(dynamics.model(), 1024, THREADS))
    samples = dynamics.sample(1024, seed=0)
    found["`robots.reset`, of 1024"] = f"{seconds(lambda: robots.reset(samples)):.2g} s"
    commands = np.tile(command, (1024, 1))
    bare_batch.bind("ctrl")[:] = commands

    pairs = {
        "A step of the twin": (lambda: twin.step(command), lambda: mujoco.mj_step(model, data), 2000),
        "A step of the wrapper": (lambda: env.step(command), lambda: bare_env.step(command), 200),
        "A reset of the wrapper": (env.reset, bare_env.reset, 256),
        "`robots.step`, of 1024": (lambda: robots.step(commands), bare_batch.step, 50),
    }
    for name, (ours, bare, repeats) in pairs.items():
        with_ours, without = seconds(ours, repeats), seconds(bare, repeats)
        found[name] = f"{1000 * with_ours:.2g} ms, {with_ours / without:.1f}×"
    return found


def for_robots(folder: Path, count: int) -> dict[str, str]:
    projects.write_pendulums(folder, count)
    return command_seconds(folder, FOR_ALL_ROBOTS)


def show(columns: dict[str, dict[str, str]]) -> None:
    names = next(iter(columns.values()))
    print(markdown(["", *columns], [[name, *(column[name] for column in columns.values())] for name in names]), "\n")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["commands", "python", "robots"])
    parser.add_argument("--keep", type=Path, help="Work here. `python` needs the projects that `commands` leaves.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = asked.keep or Path(scratch)
        if "commands" in asked.parts:
            for size, (name, logs) in SIZES.items():
                write_recordings(root / size / "robot", name, logs)
            show({size: command_seconds(root / size / "robot", COMMANDS) for size in SIZES})
        if "python" in asked.parts:
            show({size: python_seconds(root / size / "robot") for size in SIZES})
        if "robots" in asked.parts:
            show({f"{count} robots": for_robots(root / f"robots{count}", count) for count in (3, 30)})


if __name__ == "__main__":
    main()
