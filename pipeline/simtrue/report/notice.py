"""What a report cannot know when it is written: that it is out of date, or that the robot has left its trained ranges.

Each notice is a script beside the project's other private files, which the page loads. It lies outside `results/`,
which DVC tracks and bad input must leave untouched. It names the fit that it is about, so that a report which is pulled
later never shows it.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from jinja2.utils import htmlsafe_json_dumps

from simtrue.files import write_file

_STALE = ".simtrue/stale"
_LEFT_RANGES = ".simtrue/left_ranges"


def urls(robot: str) -> list[str]:
    """Relative to `results/<robot>/report.html`."""
    return [f"../../{folder}/{quote(robot)}.js" for folder in (_STALE, _LEFT_RANGES)]


def post(root: Path, robot: str, fingerprint: str, message: str) -> None:
    _write(root / _STALE, robot, _call("showStale", fingerprint, message))
    _leave_an_empty_script(root, robot)


def withdraw(root: Path, robot: str) -> None:
    _write(root / _STALE, robot, "")
    _leave_an_empty_script(root, robot)


def post_left_ranges(root: Path, robot: str, fingerprint: str, message: str) -> None:
    _write(root / _LEFT_RANGES, robot, _call("showLeftRanges", fingerprint, message) if message else "")


def with_left_ranges(report: str, fingerprint: str, message: str) -> str:
    """For a copy of the report that lies outside the project."""
    before, end, after = report.rpartition("</body>")
    return f"{before}<script>{_call('showLeftRanges', fingerprint, message)}</script>{end}{after}"


def _call(function: str, fingerprint: str, message: str) -> str:
    return f"{function}({htmlsafe_json_dumps(fingerprint)}, {htmlsafe_json_dumps(message)});\n"


def _leave_an_empty_script(root: Path, robot: str) -> None:
    """A browser logs an error for one that is missing."""
    if not (root / _LEFT_RANGES / f"{robot}.js").exists():
        _write(root / _LEFT_RANGES, robot, "")


def _write(folder: Path, robot: str, script: str) -> None:
    with suppress(OSError):  # a project that is read-only can still be checked and exported
        write_file(folder / f"{robot}.js", script.encode())
