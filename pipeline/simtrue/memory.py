"""Handing freed memory back. MuJoCo frees a mesh in many small pieces, which glibc would keep for the process."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Around work on a model with all its meshes. What went before is released too, since that work is the peak."""
    _trim()
    yield
    _trim()


def _trim() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
