"""Services that do not answer."""

from __future__ import annotations

import threading
from collections.abc import Callable

from simtrue.errors import SimtrueError
from simtrue_flows.addresses import redacted

PROBE_TIMEOUT = 6.0
"""Seconds that a service has to answer. The libraries would otherwise retry for minutes, in silence."""
_MAX_CAUSE_LENGTH = 300
"""Characters of a library's error that are quoted, so that the advice after it is still seen."""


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
    thread.join(PROBE_TIMEOUT)
    return outcome[0] if outcome else f"no answer in {PROBE_TIMEOUT:g} s"


def brief(text: object) -> str:
    """On one short line, and without passwords."""
    return one_line(redacted(str(text)))[:_MAX_CAUSE_LENGTH].rstrip(".")


def one_line(text: object) -> str:
    return " ".join(str(text).split())
