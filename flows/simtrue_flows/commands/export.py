"""`simtrue export`: what it writes, and what it tells the user."""

from __future__ import annotations

import textwrap
from pathlib import Path

from simtrue.settings import Project
from simtrue.trainers import Dynamics
from simtrue.trainers import export as exports
from simtrue_flows import terminal


def export(project: Project, robot: str, target: str, to: Path) -> int:
    limits = exports.export(Dynamics(project.root / "results" / robot / "manifest.json"), target, to)
    terminal.out.print(f"{robot}: wrote {to / exports.MODULE} and {to / 'model'}.")
    if limits:
        terminal.out.print(f"What {target} cannot express, which the module lists in full as NOT_EXPRESSED:")
    for limit in limits:
        terminal.out.print("  " + textwrap.shorten(limit, 300, placeholder=" …"))
    return terminal.DONE
