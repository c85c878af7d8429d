"""`simtrue validate`: replay new logs through the current fit, and say whether it is still that robot."""

from __future__ import annotations

from pathlib import Path

from simtrue import manifest
from simtrue.settings import Project, load_project
from simtrue.validation import words
from simtrue.validation.data import named_logs
from simtrue_flows import terminal, validations

_STATUSES = {"matches": terminal.DONE, "cannot_tell": terminal.BAD_INPUT, "changed": terminal.REJECTED}
_STYLES = {"matches": "bold green", "cannot_tell": "bold yellow", "changed": "bold red"}


def validate(robot: str, logs: list[Path], unit: str | None, firmware: str | None) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(
        project.select([robot]), lambda robot: _validate(project, robot, logs, unit, firmware)
    )


def _validate(project: Project, robot: str, logs: list[Path], unit: str | None, firmware: str | None) -> int:
    fit = manifest.load(project.root / "results" / robot)
    record = validations.make(project, robot, fit, named_logs(project, robot, logs), unit, firmware)
    validation = record.validation
    terminal.out.print(words.headline(robot, validation), style=_STYLES[validation.verdict])
    for judgement in validation.judgements:
        terminal.out.print(f"  {judgement.log}: {words.VERDICTS[judgement.verdict]}")
        for sentence in words.sentences(judgement):
            terminal.out.print(f"    {sentence.replace('`', '')}")
    for note in filter(None, [*validation.notes, words.advice(robot, validation)]):
        terminal.out.print(f"  {note.replace('`', '')}")
    terminal.out.print(f"  The page is {record.page.relative_to(project.root)}.")

    from simtrue_flows.tracking.validations import log_validation  # late, since MLflow takes seconds to import

    terminal.out.print(f"  It is in MLflow, {log_validation(project.root, record)}.")
    return _STATUSES[validation.verdict]
