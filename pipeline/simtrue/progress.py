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
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin each message with the subject, if there is one."""
    outer = _listener.get()
    with listen(lambda message: outer(f"{subject}: {message}" if subject else message) if outer else None):
        yield
