"""The notice that a report is out of date: a script beside the project's other private files, which the page loads.

It lies outside `results/`, which DVC tracks and bad input must leave untouched. It names the fit that it is about,
so that a report which is pulled later never shows it.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from simtrue.files import write_file

_FOLDER = ".simtrue/stale"


def url(robot: str) -> str:
    """Relative to `results/<robot>/report.html`."""
    return f"../../{_FOLDER}/{quote(robot)}.js"


def post(root: Path, robot: str, fingerprint: str, message: str) -> None:
    _write(root, robot, f"showStale({json.dumps(fingerprint)}, {json.dumps(message)});\n")


def withdraw(root: Path, robot: str) -> None:
    """The file stays, empty, since a browser logs an error for a script that is missing."""
    _write(root, robot, "")


def _write(root: Path, robot: str, script: str) -> None:
    with suppress(OSError):  # a project that is read-only can still be checked and exported
        write_file(root / _FOLDER / f"{robot}.js", script.encode())
