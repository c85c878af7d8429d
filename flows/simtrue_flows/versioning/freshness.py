"""Results that are older than their project: finding that out, saying it, and refusing them. It imports no DVC."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from simtrue import manifest
from simtrue.errors import InputError, listed
from simtrue.report import notice
from simtrue.settings import Project
from simtrue.trainers.staleness import Differences, differences, the_logs
from simtrue_flows import terminal
from simtrue_flows.versioning import dvcfile, pointers


@dataclass(frozen=True)
class Freshness:
    robot: str
    changes: tuple[str, ...] = ()
    """Since the fit. The results are stale if there is any."""
    not_compared: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        return (
            f"The results are out of date: since the fit, {'; '.join(self.changes)}. "
            f"Run `simtrue fit {self.robot}` or `simtrue run {self.robot}`."
        )

    def show(self) -> None:
        if self.changes:
            terminal.out.print(f"{self.robot}: {self.message}", style="yellow")
        if self.not_compared:
            absent = listed(self.not_compared)
            terminal.out.print(f"{self.robot}: not on this machine, so not compared with the fit: {absent}.")


def review(project: Project, robot: str) -> Freshness:
    """Compare the robot's results, if it has any, with the project. Post or withdraw the notice on its report."""
    try:
        fit = manifest.load(project.root / "results" / robot)
    except InputError:
        return Freshness(robot)
    if not {"fingerprint", "settings", "models", "plugins", "logs"} <= fit.get("provenance", {}).keys():
        return Freshness(robot)  # a damaged manifest must not stop the fit that replaces it
    found = differences(project, robot, fit)
    if found.absent_logs:
        _explain_absent_logs(project.root, robot, found)
    freshness = Freshness(robot, tuple(found.changes), tuple(found.not_compared))
    if freshness.changes:
        notice.post(project.root, robot, fit["provenance"]["fingerprint"], freshness.message)
    else:
        notice.withdraw(project.root, robot)
    return freshness


def require(project: Project, robot: str, allow_stale: bool) -> Freshness:
    """For a command that uses the results."""
    freshness = review(project, robot)
    if freshness.changes and not allow_stale:
        raise InputError(f"{freshness.message} To use them as they are, pass --stale.")
    freshness.show()
    return freshness


def _explain_absent_logs(root: Path, robot: str, found: Differences) -> None:
    """They were removed, or else not pulled. In that case DVC's pointer may say whether they are those of the fit."""
    pointer = f"{Path(found.logs).as_posix()}.dvc"
    pointed = pointers.hash_in((root / pointer).read_text("utf-8", "replace")) if (root / pointer).is_file() else None
    fitted = dvcfile.fitted_logs_digest(root, robot) if pointed else None
    if not found.has_logs:
        if fitted is None:
            found.not_compared.append(f"the logs in {found.logs}")
        elif fitted != pointed:
            found.changes.append(f"the logs that {pointer} points to changed")
        return
    awaits_pull = fitted is not None and fitted == pointed and pointers.bases(root).get(pointer) != pointed
    if awaits_pull:
        found.not_compared.append(the_logs(found.absent_logs))
    else:
        found.changes.append(f"{the_logs(found.absent_logs)} went missing")
