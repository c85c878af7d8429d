"""`simtrue export`: write the model and its ranges for a trainer, and say what that cannot express."""

from __future__ import annotations

import textwrap
from pathlib import Path

from simtrue.settings import Project, load_project
from simtrue.trainers import Dynamics
from simtrue.trainers import export as exports
from simtrue_flows import terminal
from simtrue_flows.versioning import freshness

_MAX_LIMITATION_LENGTH = 300
"""Characters. One may name every joint, and the exported module has it in full."""


def export(robot: str, target: str, to: Path, stale: bool = False) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(
        project.select([robot]), lambda robot: _export_robot(project, robot, target, to, stale)
    )


def _export_robot(project: Project, robot: str, target: str, to: Path, stale: bool) -> int:
    freshness.require(project, robot, allow_stale=stale)
    dynamics = Dynamics(project.root / "results" / robot / "manifest.json", stale=True)  # `require` has seen to that
    terminal.show_caution(dynamics.manifest)
    limitations = exports.export(dynamics, target, to)
    terminal.out.print(f"{robot}: wrote {to / exports.MODULE} and {to / 'model'}.")
    if limitations:
        terminal.out.print(f"What {target} cannot express, which the module lists in full as NOT_EXPRESSED:")
    for limitation in limitations:
        terminal.out.print("  " + textwrap.shorten(limitation, _MAX_LIMITATION_LENGTH, placeholder=" …"))
    return terminal.DONE
