"""Writing a signal and its plot. They replace only an earlier signal and plot, as these were written."""

from __future__ import annotations

from pathlib import Path

import mujoco
import numpy as np

from simtrue.errors import InputError
from simtrue.excite import plot, table
from simtrue.excite.design import Design
from simtrue.excite.envelope import HINGE_TOLERANCE, SLIDE_TOLERANCE, Envelope
from simtrue.excite.rehearsal import Rehearsal
from simtrue.files import digest_of, write_file

_MARK = "simtrue-signal-"
"""The id of a plot's figure is this, and then the SHA-256 of the file that the plot shows."""


def check_replaceable(file: Path) -> None:
    table.check_suffix(file)
    page = _plot_file(file)
    shown = page.read_bytes() if page.is_file() else b""
    if file.exists() and not (file.is_file() and _figure_id(file).encode() in shown):
        raise InputError(
            f"{file} exists, and no plot beside it shows that it is a signal as `simtrue excite` wrote it. "
            "Choose another file with --to, or remove it."
        )
    if page.exists() and _MARK.encode() not in shown:
        raise InputError(f"The signal's plot would overwrite {page}. Choose another file with --to, or remove it.")


def write(file: Path, design: Design) -> Path:
    """Returns the plot's file."""
    check_replaceable(file)
    rehearsal = design.rehearsal
    columns = {"time": rehearsal.time}
    for channel, commands in zip(rehearsal.commands, design.commands.T, strict=True):
        columns[channel.name] = commands
    table.write(file, columns, _envelope(rehearsal))
    write_file(_plot_file(file), plot.page(design, _figure_id(file)).encode())
    return _plot_file(file)


def _plot_file(file: Path) -> Path:
    return file.with_suffix(".html")


def _figure_id(file: Path) -> str:
    return _MARK + digest_of(file)


def _envelope(rehearsal: Rehearsal) -> Envelope:
    """A joint begins near the centre, or near where some robot sags to from there."""
    limits = rehearsal.limits
    is_hinge = rehearsal.experiment.plant.model.jnt_type[limits.joints] == mujoco.mjtJoint.mjJNT_HINGE
    tolerance = np.where(is_hinge, HINGE_TOLERANCE, SLIDE_TOLERANCE)
    poses = np.vstack([limits.centre, rehearsal.positions_at_rest])
    lowest = np.maximum(poses.min(axis=0) - tolerance, limits.low)
    highest = np.minimum(poses.max(axis=0) + tolerance, limits.high)
    start = {}
    bounds = {}
    for k, joint in enumerate(limits.names):
        start[f"qpos.{joint}"] = (lowest[k], highest[k])
        bounds[f"qpos.{joint}"] = (limits.low[k], limits.high[k])
        bounds[f"qvel.{joint}"] = (-limits.velocity[k], limits.velocity[k])
    for actuator, (kp, _) in rehearsal.experiment.source.pd.items():
        bounds[f"{rehearsal.commands[actuator].name}.kp"] = (0.0, kp)
    return Envelope(start, bounds)
