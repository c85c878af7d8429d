"""Silence for MuJoCo's warnings, for as long as simtrue works and no longer.

MuJoCo prints, and writes a log file, whenever a trial candidate diverges. Its handler belongs to the whole process.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

import mujoco

_lock = threading.Lock()
_outer_handlers: list[Callable[[str], None] | None] = []
"""One for each block that is running, on any thread. Only the first is the user's."""


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Blocks may nest and overlap. The user's handler is back when the last of them ends."""
    with _lock:
        _outer_handlers.append(mujoco.get_mju_user_warning())
        mujoco.set_mju_user_warning(_ignore)
    try:
        yield
    finally:
        with _lock:
            mujoco.set_mju_user_warning(_outer_handlers.pop())


def _ignore(_warning: str) -> None:
    pass
