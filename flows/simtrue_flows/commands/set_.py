"""`simtrue set`: make a change to `params.yaml` that a warning advises."""

from __future__ import annotations

from pathlib import Path

from simtrue.files import write_file
from simtrue.settings import FILE, load_project
from simtrue.settings.editing import edited
from simtrue_flows import terminal


def set_(robot: str, change: str) -> None:
    project = load_project(Path.cwd())
    write_file((project.root / FILE).resolve(), edited(project, robot, change))
    terminal.out.print(f"Changed {robot} in {FILE}. Next: `simtrue fit {robot}`.")
