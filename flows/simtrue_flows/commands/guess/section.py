"""A guess, and what it leaves to the user."""

from __future__ import annotations

from dataclasses import dataclass

from simtrue.errors import InputError


@dataclass(frozen=True)
class Section:
    lines: list[str]
    question: str = ""
    """What only the user can tell. The lines are then a draft, which no command accepts until it is filled in."""


class Undecided(InputError):
    """The settings cannot be guessed whole."""

    def __init__(self, question: str, draft: str) -> None:
        super().__init__(question)
        self.draft = draft
