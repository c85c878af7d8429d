"""The errors that simtrue raises on purpose."""

from __future__ import annotations

import difflib
import traceback
from collections.abc import Iterable

_MIN_LIKENESS = 0.6
"""difflib's usual cutoff. A name that is less alike is no misspelling, and a list of names helps more."""
_MAX_CHOICES = 12
"""The most names that are offered, so that a message stays a few lines long."""


class SimtrueError(Exception):
    """A failure whose message is complete: it is shown without a traceback."""


class InputError(SimtrueError):
    """Bad settings, model or logs. The message names the file, the cause and the cure."""


class Contradicted(InputError):
    """The logs cannot mean what `signals` says that they do."""


class InDegrees(Contradicted):
    """A hinge's readings are far too large for radians."""


class InputsChanged(SimtrueError):
    """A file changed while it was in use, so the work was dropped. Starting again cures it."""


def raised(error: Exception, what: str, file: str, shown_as: str) -> InputError:
    """The error to show for an exception in a user's own code. It names the last line that ran in `file`."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == file]
    place = f"{shown_as}, line {lines[-1]}" if lines else shown_as
    return InputError(f"{place}: {what} raised {type(error).__name__}: {error}. Correct it.")


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists some."""
    names = sorted(set(valid))
    if not names:
        return "There is none to choose from."
    if nearest := difflib.get_close_matches(name, names, n=1, cutoff=_MIN_LIKENESS):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listed(names, _MAX_CHOICES)}."


def listed(names: Iterable[str], most: int = 6) -> str:
    """The first few names, for a message."""
    all_names = list(names)
    shown = ", ".join(all_names[:most])
    if len(all_names) <= most:
        return shown
    return f"{shown} and {len(all_names) - most} more"
