"""The recorded motion, with the nominal and the identified model laid over it."""

from __future__ import annotations

import base64
import importlib.util
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.job import Job
from simtrue.model.rig import rigged
from simtrue.predict.forecast import Forecast
from simtrue.problem.packs import simulate_one
from simtrue.problem.windows import Window
from simtrue.verdict.evidence import HeldOut

FPS = 20
SECONDS = 5.0
"""A short clip is enough to show a model that strays, and keeps the report small."""
_TIMEOUT_SECONDS = 120
"""A graphics driver that hangs must not hold up the results."""
_MAX_CAUSE_LENGTH = 200
"""The characters of a renderer's error that fit in a sentence of the report."""


@dataclass(frozen=True)
class Video:
    webm: str = ""
    """In base 64."""
    excuse: str = ""
    """Why a video that was asked for is missing."""


def film(job: Job, held_out: HeldOut | None) -> Video:
    """A video of the first held-out forecasts, or the reason that there is none."""
    if held_out is None:
        return Video(excuse="nothing was held out")
    if not importlib.util.find_spec("av"):
        return Video(excuse="it needs simtrue's `video` extra")
    progress.say("rendering the video")
    _, source = rigged(job.bundle, job.settings.rig)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mujoco.mj_saveModel(source.model, str(folder / "model.mjb"))
        np.save(folder / "poses.npy", _poses(held_out))
        return _render(folder)


def _render(folder: Path) -> Video:
    """Try each graphics back end in a process of its own, since a faulty driver crashes its host."""
    command = [sys.executable, "-m", "simtrue.report.camera", str(folder), str(FPS)]
    cause = ""
    for backend in _backends():
        environment = os.environ | {"MUJOCO_GL": backend}
        try:
            process = subprocess.run(
                command, env=environment, cwd=folder, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return Video(excuse=f"rendering took more than {_TIMEOUT_SECONDS} s")
        if process.returncode == 0:
            webm = (folder / "video.webm").read_bytes()
            return Video(webm=base64.b64encode(webm).decode())
        error_lines = process.stderr.strip().splitlines()
        cause = error_lines[-1][:_MAX_CAUSE_LENGTH] if error_lines else ""
    return Video(excuse=f"rendering failed ({cause}). Without a screen it needs EGL or OSMesa")


def _backends() -> list[str]:
    if chosen := os.environ.get("MUJOCO_GL"):
        return [chosen]
    by_platform = {"linux": ["egl", "osmesa"], "darwin": ["cgl"]}
    return by_platform.get(sys.platform, ["glfw"])


def _poses(held_out: HeldOut) -> Array:
    """(recorded or nominal or identified, frame, qpos) of the first forecasts, end to end."""
    pieces = []
    seconds_left = SECONDS
    for index, window in enumerate(held_out.identified.windows):
        times = np.arange(0, min(window.duration, seconds_left), 1 / FPS)
        nominal = _simulated_poses(held_out.nominal, index, times)
        identified = _simulated_poses(held_out.identified, index, times)
        recorded = _recorded_poses(held_out.identified, window, times, unmeasured=identified)
        pieces.append([recorded, nominal, identified])
        seconds_left -= window.duration
        if seconds_left <= 0:
            break
    return np.concatenate(pieces, axis=1)


def _simulated_poses(forecast: Forecast, window_index: int, times: Array) -> Array:
    """(frame, qpos), at these times from the window's start."""
    experiment = forecast.experiment
    steps = np.round(times / experiment.plant.dt).astype(int)
    start = forecast.setup.guesses[window_index]
    trajectory = simulate_one(experiment, forecast.windows[window_index], start, ("qpos",), steps[-1] + 2)
    return trajectory.fields["qpos"][0, steps]


def _recorded_poses(forecast: Forecast, window: Window, times: Array, unmeasured: Array) -> Array:
    """(frame, qpos), from each channel's next sample. Joints that no channel reads keep their place in `unmeasured`."""
    poses = unmeasured.copy()
    measured = window.measured
    for channel, readings in zip(forecast.experiment.outputs.channels, measured.T, strict=True):
        sampled = np.isfinite(readings)
        if not channel.state or not sampled.any():
            continue
        field, index = channel.state
        if field == "qpos":
            following = np.searchsorted(window.time[sampled], window.start + times)
            poses[:, index] = readings[sampled][np.minimum(following, sampled.sum() - 1)]
    return poses
