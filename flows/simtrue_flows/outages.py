"""Services that do not answer."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable

from simtrue.errors import SimtrueError

PATIENCE = 6.0
"""Seconds. The libraries would otherwise retry for minutes, in silence."""


class Unreachable(SimtrueError):
    """A fault that may pass, so that it is worth another try."""


def fault_of(probe: Callable[[], object]) -> str | None:
    """Why the probe failed or took too long; None if it went well."""
    outcome: list[str | None] = []

    def attempt() -> None:
        try:
            probe()
            outcome.append(None)
        except Exception as error:
            outcome.append(brief(error))

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return outcome[0] if outcome else f"no answer in {PATIENCE:g} s"


def brief(text: object) -> str:
    """On one line, and without the passwords in its addresses."""
    return re.sub(r"(?<=://)[^/@\s]*@", "", " ".join(str(text).split()))[:300].rstrip(".")
