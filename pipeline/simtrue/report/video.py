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
from simtrue.identify.forecast import Forecast
from simtrue.identify.rollout import roll
from simtrue.identify.windows import Window, pack
from simtrue.job import Job
from simtrue.model.rig import rigged
from simtrue.verdict.evidence import HeldOut

FPS, SECONDS = 20, 5.0
_PATIENCE = 120


@dataclass(frozen=True)
class Video:
    webm: str = ""
    """In base 64."""
    excuse: str = ""
    """Why a video that was asked for is missing."""


def film(job: Job, held: HeldOut | None) -> Video:
    if held is None:
        return Video(excuse="nothing was held out")
    if not importlib.util.find_spec("av"):
        return Video(excuse="it needs simtrue's `video` extra")
    progress.say("rendering the video")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mujoco.mj_saveModel(rigged(job.bundle, job.settings.rig)[1].model, str(folder / "model.mjb"))
        np.save(folder / "poses.npy", _poses(held))
        cause = ""
        for backend in _backends():  # in a process of its own, since a faulty graphics driver crashes its host
            command = [sys.executable, "-m", "simtrue.report.camera", name, str(FPS)]
            try:
                environment = os.environ | {"MUJOCO_GL": backend}
                done = subprocess.run(
                    command, env=environment, cwd=name, capture_output=True, text=True, timeout=_PATIENCE
                )
            except subprocess.TimeoutExpired:
                return Video(excuse=f"rendering took more than {_PATIENCE} s")
            if done.returncode == 0:
                return Video(base64.b64encode((folder / "video.webm").read_bytes()).decode())
            cause = "".join(done.stderr.strip().splitlines()[-1:])[:200]
    return Video(excuse=f"rendering failed ({cause}). Without a screen it needs EGL or OSMesa")


def _backends() -> list[str]:
    usual = ["egl", "osmesa"] if sys.platform == "linux" else ["cgl" if sys.platform == "darwin" else "glfw"]
    return [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else usual


def _poses(held: HeldOut) -> Array:
    """(recorded or nominal or identified, frame, qpos) of the first forecasts, end to end."""
    pieces, left = [], SECONDS
    for w, window in enumerate(held.identified.windows):
        times = np.arange(0, min(window.duration, left), 1 / FPS)
        nominal, identified = (_simulated(forecast, w, times) for forecast in (held.nominal, held.identified))
        pieces.append([_recorded(held.identified, window, times, identified), nominal, identified])
        if (left := left - window.duration) <= 0:
            break
    return np.concatenate(pieces, axis=1)


def _simulated(forecast: Forecast, w: int, times: Array) -> Array:
    setup, rows = forecast.setup, np.round(times / forecast.setup.plant.dt).astype(int)
    [one] = pack(setup, [forecast.windows[w]])
    values, start = setup.per_window(setup.space.values(np.zeros((1, 0))), one.logs, 1), forecast.problem.guesses[w]
    return roll(setup, one, values, start[None, None], ("qpos",), one.plant.dt, rows[-1] + 2).fields["qpos"][0, rows]


def _recorded(forecast: Forecast, window: Window, times: Array, otherwise: Array) -> Array:
    """The joints that no channel reads are drawn where the identified model has them."""
    poses, measured = otherwise.copy(), window.segment.measured[window.first : window.end]
    for channel, column in zip(forecast.setup.channels, measured.T, strict=True):
        if channel.state and channel.state[0] == "qpos" and (rows := np.isfinite(column)).any():
            nearest = np.minimum(np.searchsorted(window.time[rows], window.start + times), rows.sum() - 1)
            poses[:, channel.state[1]] = column[rows][nearest]
    return poses
