"""Identify a MuJoCo model from robot logs, and say which ranges to train a policy over."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from simtrue import manifest
from simtrue.errors import InputError, SimtrueError

if TYPE_CHECKING:
    import pandas

__version__ = "0.1.0"
__all__ = ["InputError", "SimtrueError", "aligned_logs", "fit", "forecasts", "manifest"]


def fit(project: str | PathLike[str], robot: str) -> manifest.Manifest:
    """Run every stage but `publish` for one robot, write `results/<robot>/`, and return the manifest.

    Raises `InputError` on bad settings, models or logs. A rejected fit is no error: see `Manifest.accepted`.
    """
    from simtrue.settings import load_project  # imported late: reading a manifest needs only NumPy
    from simtrue.stages import fit_robot

    return fit_robot(load_project(project), robot)


def aligned_logs(project: str | PathLike[str], robot: str) -> pandas.DataFrame:
    """The logs as a fit sees them: repaired, in SI, and with a column per channel. NaN means not sampled.

    The other columns are `log`, `segment` (a stretch without gaps), `held_out` and `time`.
    """
    from simtrue.stages import frames

    return frames.aligned_logs(project, robot)


def forecasts(project: str | PathLike[str], robot: str) -> pandas.DataFrame:
    """The current fit's forecasts of the held-out data, with a row per sample of each channel.

    The columns are `log`, `time`, `ahead` (seconds since the forecast began), `channel`, `measured`, `predicted` and
    `error`. Raises `InputError` if there is no fit, or if it was made from other inputs.
    """
    from simtrue.stages import frames

    return frames.forecasts(project, robot)
