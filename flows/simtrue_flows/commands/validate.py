"""`simtrue validate`: replay new logs through the current fit, and say whether it is still that robot."""

from __future__ import annotations

from pathlib import Path

from simtrue import manifest
from simtrue.settings import Project, load_project
from simtrue.validation import words
from simtrue.validation.data import named_logs
from simtrue_flows import terminal, validations


def validate(robot: str, logs: list[Path], unit: str | None, firmware: str | None) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(
        project.select([robot]), lambda robot: _validate(project, robot, logs, unit, firmware)
    )


def _validate(project: Project, robot: str, logs: list[Path], unit: str | None, firmware: str | None) -> int:
    fit = manifest.load(project.root / "results" / robot)
    record = validations.make(project, robot, fit, named_logs(project, robot, logs), unit, firmware)
    validation = record.validation
    terminal.out.print(words.headline(robot, validation), style="bold green" if validation.matches else "bold red")
    for judgement in validation.judgements:
        terminal.out.print(f"  {judgement.log}: {'matches' if judgement.matches else 'does not match'}")
        for sentence in words.sentences(judgement):
            terminal.out.print(f"    {sentence}")
    for note in filter(None, [*validation.notes, words.advice(robot, validation)]):
        terminal.out.print(f"  {note.replace('`', '')}")
    terminal.out.print(f"  The page is {record.page.relative_to(project.root)}.")

    from simtrue_flows.tracking.validations import log_validation  # late, since MLflow takes seconds to import

    terminal.out.print(f"  It is in MLflow, {log_validation(project.root, record)}.")
    return terminal.DONE if validation.matches else terminal.REJECTED
