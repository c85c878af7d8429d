"""A simulated experiment with known answers, and simtrue's fit of it."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from simtrue.identify.stage import identify
from simtrue.intervals.stage import intervals
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.settings import load_project


@dataclass
class Experiment:
    xml: str
    """The first guess."""
    truth: dict[str, float]
    commands: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray | None
    start: np.ndarray
    """The true initial qpos. Only the peer is told."""
    inertial_bodies: list[str] = field(default_factory=list)

    def write(self, folder: Path, holdout: float = 0.0) -> Path:
        model = mujoco.MjModel.from_xml_string(self.xml)
        columns = {"time": np.arange(len(self.commands)) * model.opt.timestep}
        columns |= {f"ctrl.{model.actuator(i).name}": column for i, column in enumerate(self.commands.T)}
        for kind, table in (("qpos", self.qpos), ("qvel", self.qvel)):
            if table is not None:
                columns |= {f"{kind}.{model.joint(j).name}": column for j, column in enumerate(table.T)}
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / "log.parquet", row_group_size=100_000)
        (folder / "model.xml").write_text(self.xml)
        names = [*self.truth, *(f"body.{body}.inertia" for body in self.inertial_bodies)]
        robot = {"model": "model.xml", "logs": "log.parquet", "parameters": {n: {} for n in names}, "holdout": holdout}
        (folder / "params.yaml").write_text(json.dumps({"robots": {"robot": robot}}))
        return folder


@dataclass
class Result:
    values: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    """Only for the parameters that got an interval."""
    seconds: float
    steps: int
    cpu_seconds: float = 0.0


def ours(folder: Path, robot: str = "robot") -> Result:
    """The time is that of `identify` and `intervals` together."""
    job = load_job(load_project(folder), robot)
    with threadpool_limits(1):
        aligned = align(job)
        began = time.process_time()
        estimate = identify(job, aligned)
        found = intervals(job, aligned, estimate)
    edges = zip(found.values - found.below, found.values + found.above, strict=True)
    given = {n: pair for n, pair, firm in zip(found.names, edges, found.determined, strict=True) if firm}
    values = dict(zip(found.names, found.values, strict=True))
    return Result(
        values, given, estimate.seconds + found.seconds, estimate.steps + found.steps, time.process_time() - began
    )


def true_model(xml: str, truth: dict[str, float]) -> mujoco.MjModel:
    model = mujoco.MjModel.from_xml_string(xml)
    for name, value in truth.items():
        kind, element, prop = name.split(".")
        if kind == "joint":
            getattr(model.joint(element), prop)[:] = value
        else:
            model.body(element).inertia[:] *= value / model.body(element).mass[0]
            model.body(element).mass[:] = value
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def play(
    model: mujoco.MjModel, commands: np.ndarray, start: np.ndarray, each_step: Callable | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A plain `mj_step` loop."""
    data = mujoco.MjData(model)
    qpos, qvel = np.empty((len(commands), model.nq)), np.empty((len(commands), model.nv))
    data.qpos[:] = start
    for k, command in enumerate(commands):
        qpos[k], qvel[k], data.ctrl[:] = data.qpos, data.qvel, command
        if each_step:
            each_step(k, data)
        mujoco.mj_step(model, data)
    return qpos, qvel


def multisine(steps: int, dt: float, channels: int, random: np.random.Generator) -> np.ndarray:
    """Six tones from 0.3 to 4 Hz per channel, within about ±1."""
    times, total = np.arange(steps)[:, None] * dt, np.zeros((steps, channels))
    for hertz in np.geomspace(0.3, 4, 6):
        phase = hertz * random.uniform(0.85, 1.15, channels) * times + random.random(channels)
        total += np.sin(2 * np.pi * phase) / np.sqrt(hertz / 0.3) / 2.5
    return total


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])
