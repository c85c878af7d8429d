"""The errors that simtrue raises on purpose."""

from __future__ import annotations

import difflib
import traceback
from collections.abc import Iterable


class SimtrueError(Exception):
    """A failure whose message is complete: it is shown without a traceback."""


class InputError(SimtrueError):
    """Bad settings, model or logs. The message names the file, the cause and the cure."""


class InputsChanged(SimtrueError):
    """A file changed while it was in use, so the work was dropped. Starting again cures it."""


def raised(error: Exception, what: str, file: str, shown_as: str) -> InputError:
    """For an exception in a user's own code, with its last line in that file."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = f"{shown_as}, line {lines[-1]}" if lines else shown_as
    return InputError(f"{place}: {what} raised {type(error).__name__}: {error}. Correct it.")


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists some."""
    names = sorted(set(valid))
    if nearest := difflib.get_close_matches(name, names, n=1, cutoff=0.6):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listed(names, 12)}." if names else "There is none to choose from."


def listed(names: Iterable[str], most: int = 6) -> str:
    """The first few names, for a message."""
    every = list(names)
    rest = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest
