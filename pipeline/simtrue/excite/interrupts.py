"""The operating system's signals while a robot moves. Each ends the run in good order, and none cuts the stop short."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from simtrue.errors import SimtrueError

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")
"""Those that would end or suspend the process with the last command still on the motors. No system has them all."""
_SHELL_STATUS = 128
"""A process that a signal ended exits with this, plus the signal's number."""


class Interrupts:
    """Inside its `with`, a signal raises only within `allowed`, and only once. A later one waits for the end.

    Python gives signals to the main thread alone, so on any other this does nothing.
    """

    def __init__(self) -> None:
        self._previous: dict[int, Any] = {}
        self._received: int | None = None
        self._may_raise = False
        self._has_timer = False
        """False on Windows, and where the program uses SIGALRM itself."""

    def __enter__(self) -> Interrupts:
        if threading.current_thread() is not threading.main_thread():
            return self
        for number in signal.Signals:
            is_ignored = signal.getsignal(number) in (signal.SIG_IGN, None)  # as `nohup` asks; None is C code's own
            if number.name in _NAMES and not is_ignored:
                self._previous[number] = signal.signal(number, self._receive)
        self._has_timer = hasattr(signal, "SIGALRM") and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
        if self._has_timer:
            self._previous[signal.SIGALRM] = signal.signal(signal.SIGALRM, self._receive)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.expect_progress(0)
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if self._received is None:
            return
        own_handler = self._previous[self._received]
        if callable(own_handler) and own_handler is not signal.default_int_handler:
            own_handler(self._received, None)
        if kind is None:
            self.check()

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        self._may_raise = True
        try:
            self.check()
            yield
        finally:
            self._may_raise = False
            self.expect_progress(0)

    def expect_progress(self, seconds: float) -> None:
        """Interrupt a call that hangs, unless this is called again within `seconds`. 0 switches that off."""
        if self._has_timer:
            signal.setitimer(signal.ITIMER_REAL, seconds)

    def check(self) -> None:
        """Raise for a signal that has come, also where the user's code caught what it first raised."""
        if self._received is None:
            return
        self._may_raise = False
        if self._received == signal.SIGINT:
            raise KeyboardInterrupt
        if self._has_timer and self._received == signal.SIGALRM:
            raise SimtrueError("The loop fell behind, since read or send did not return. Check the link to the robot.")
        raise SystemExit(_SHELL_STATUS + self._received)

    def _receive(self, number: int, _frame: FrameType | None) -> None:
        self._received = self._received or number
        if self._may_raise:
            self.check()
