"""Things that a user should know about a fit."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    code: str
    subjects: tuple[str, ...]
    """The parameters, channels or logs concerned."""
    message: str
