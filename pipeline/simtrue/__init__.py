"""Identify a MuJoCo model from robot logs, and say which ranges to train a policy over."""

from __future__ import annotations

from os import PathLike

from simtrue import manifest
from simtrue.errors import InputError, SimtrueError

__version__ = "0.1.0"
__all__ = ["InputError", "SimtrueError", "fit", "manifest"]


def fit(project: str | PathLike[str], robot: str) -> manifest.Manifest:
    """Run every stage but `publish` for one robot, write `results/<robot>/`, and return the manifest.

    Raises `InputError` on bad settings, models or logs. A rejected fit is no error: see `Manifest.accepted`.
    """
    from simtrue.settings import load_project  # imported late: reading a manifest needs only NumPy
    from simtrue.stages import fit_robot

    return fit_robot(load_project(project), robot)
