"""Simulated logs of the example quadruped, on a stand and on the ground, and what `init` makes of them."""

import functools
import re

import mujoco
import numpy as np
import pandas as pd

import rigs
from simtrue import patterns
from simtrue.job import load_job
from simtrue.logs.read import LogFile
from simtrue.logs.signals import feeds
from simtrue.model.rig import rigged
from simtrue.settings import load_project
from simtrue_flows.commands.guess.settings import guess_settings

LEGS = ("FL", "FR", "RL", "RR")
JOINTS = [f"{leg}_{part}" for leg in LEGS for part in ("hip", "thigh", "calf")]
SENSORS = {"orientation": slice(0, 4), "gyro": slice(4, 7), "accelerometer": slice(7, 10)}
PLAIN = (rigs.ROOT / "models/quadruped.xml").read_text()
WITHOUT_SENSORS = re.sub(r"<sensor>.*</sensor>", "", PLAIN, flags=re.DOTALL)
WITH_TOUCH = re.sub(
    r'<geom name="(\w+)_foot" class="foot"/>', r'\g<0><site name="\1" pos="0 0 -.2" size=".04"/>', PLAIN
)
WITH_TOUCH = WITH_TOUCH.replace(
    "</sensor>", "".join(f'<touch name="{leg}_touch" site="{leg}"/>' for leg in LEGS) + "</sensor>"
)
STANCE = np.tile([0, 0.7, -1.4], 4)
SECONDS, STEP = 8, 0.002
_MOUNTS = {
    "stand": "",
    "shaky stand": '<joint type="ball" stiffness="1000" damping="5"/><joint type="slide" axis="0 0 1" stiffness="5e4"/>',
}


def _offsets(motion):
    time = np.arange(0, SECONDS, STEP)[:, None]
    bend = np.tile([0, 1, -2], 4)
    if motion == "trot":
        return 0.2 * bend * np.maximum(0, np.sin(15 * time + np.repeat([0, np.pi, np.pi, 0], 3)))
    if motion == "lean":
        return 0.06 * bend * np.repeat([1, -1, 1, -1], 3) * np.sin(1.5 * time)
    if motion == "squat":
        return 0.2 * bend * np.sin(2.5 * time)
    if motion == "rest":
        return 0 * bend * time
    return rigs.tones(SECONDS, 12, size=0.2)


@functools.cache
def simulated(motion, heading=0.8):
    """At 100 Hz, under a PD loop, with a noisy and biased IMU."""
    xml = WITH_TOUCH
    if motion in _MOUNTS:
        xml = xml.replace('<freejoint name="base"/>', _MOUNTS[motion]).replace("0 0 0.42", "0 0 1")
    model = mujoco.MjModel.from_xml_string(xml)
    qpos = model.qpos0.copy()
    qpos[-12:] = STANCE
    if motion not in _MOUNTS:
        qpos[2:7] = 0.325, np.cos(heading / 2), 0, 0, np.sin(heading / 2)
    targets = STANCE + _offsets(motion)

    def servo(k, model, data):
        data.ctrl[:] = 60 * (targets[k] - data.qpos[-12:]) - 1.5 * data.qvel[-12:]

    run = rigs.simulate(model, 0 * targets, qpos, each_step=servo) | {"target": targets}
    run = {name: values[500::5] for name, values in run.items()}
    imu = rigs.noisy(run["sensor"][:, :10], np.repeat([0.001, 0.02, 0.2], [4, 3, 3])) + np.repeat(
        [0, 0.01, 0.1], [4, 3, 3]
    )
    return run | {name: imu[:, part] for name, part in SENSORS.items()} | {"touch": run["sensor"][:, 10:]}


def named(template, parts, values):
    return {template.format(part): column for part, column in zip(parts, values.T, strict=True)}


def imu_columns(run, gyro="imu_gyro_{}", acc="imu_acc_{}", quat="imu_quat_{}"):
    columns = named(gyro, "xyz", run["gyro"]) | named(acc, "xyz", run["accelerometer"])
    return columns | named(quat, "wxyz", run["orientation"])


def log(run, columns=None):
    """The joints' targets and positions, with these columns or else an IMU's."""
    joints = named("q_des.{}", JOINTS, run["target"]) | named("q.{}", JOINTS, run["qpos"][:, -12:])
    return rigs.table(joints | (imu_columns(run) if columns is None else columns), dt=0.01)


def write(folder, logs, model=PLAIN):
    for name, table in ({"run": logs} if isinstance(logs, pd.DataFrame) else logs).items():
        path = folder / f"logs/{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_parquet(path)
    (folder / "dog.xml").write_text(model)


def guessed(folder, logs, model=PLAIN):
    write(folder, logs, model)
    (folder / "params.yaml").write_text(text := guess_settings(folder, "dog.xml", "logs"))
    return text


def settings_in(folder):
    return load_project(folder).robot("dog")


def read(folder, prefix):
    """In SI, the channels of the log `run` that begin so, as the settings have them read; None if there are none."""
    job = load_job(load_project(folder), "dog")
    _, source = rigged(job.bundle.lean, job.settings.rig)
    assert all(patterns.select(pattern, source.channels) for pattern in job.settings.signals)
    file = LogFile(folder / "logs/run.parquet", "run")
    found = feeds(job.settings.signals, source.channels, file.columns)
    columns = [
        feed.to_si(file.numbers(*feed.key), source, name) for name, feed in found.items() if name.startswith(prefix)
    ]
    return np.column_stack(columns) if columns else None
