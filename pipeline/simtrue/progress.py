"""Progress messages from long work. Silent unless someone listens."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)


def say(message: str) -> None:
    if listener := _listener.get():
        listener(message)


@contextmanager
def listen(listener: Callable[[str], None]) -> Iterator[None]:
    """Send the messages from within the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin each message with the subject, if there is one."""
    outer_listener = _listener.get()

    def relay(message: str) -> None:
        if outer_listener:
            outer_listener(f"{subject}: {message}" if subject else message)

    with listen(relay):
        yield
