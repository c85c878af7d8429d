"""The answer of a validation, for each log and for all of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from simtrue.predict.forecast import Forecast
from simtrue.validation.causes import Change
from simtrue.validation.envelope import Excess
from simtrue.validation.errors import ChannelError

Verdict = Literal["changed", "cannot_tell", "matches"]
GRAVEST_FIRST: tuple[Verdict, ...] = ("changed", "cannot_tell", "matches")


@dataclass(frozen=True)
class Judgement:
    """Of one log."""

    log: str
    sha256: str
    unit: str
    seconds: float
    change: Change | None = None
    errors: list[ChannelError] = field(default_factory=list)
    excesses: list[Excess] = field(default_factory=list)
    diverged: bool = False
    unknown_conditions: str = ""
    """Why the log was not replayed at all."""
    untested: list[str] = field(default_factory=list)
    """The parts of the robot in which it could not have shown a change."""
    not_shown: list[str] = field(default_factory=list)
    """The fitted parameters that the fit's data showed, and this log does not."""
    first_shown: list[str] = field(default_factory=list)
    """The parameters that this log shows, and the fit's data did not."""

    @property
    def has_left_ranges(self) -> bool:
        return self.change is not None and self.change.beyond_ranges

    @property
    def verdict(self) -> Verdict:
        if self.has_left_ranges or self.diverged or any(error.is_far_worse for error in self.errors):
            return "changed"
        if self.unknown_conditions or self.untested:
            return "cannot_tell"
        return "matches"

    @property
    def matches(self) -> bool:
        return self.verdict == "matches"


@dataclass(frozen=True)
class Validation:
    judgements: list[Judgement]
    untested: list[str]
    """The parts that no log of some unit tests. Logs may share the work, as when each moves one joint."""
    notes: list[str]
    forecasts: dict[str, Forecast]
    """By log, for those that were replayed."""

    @property
    def verdict(self) -> Verdict:
        if any(own.verdict == "changed" for own in self.judgements):
            return "changed"
        if self.untested or any(own.unknown_conditions for own in self.judgements):
            return "cannot_tell"
        return "matches"

    @property
    def matches(self) -> bool:
        return self.verdict == "matches"

    @property
    def gravest_first(self) -> list[Judgement]:
        def gravity(own: Judgement) -> tuple[int, bool, float]:
            error = max((error.rms / error.limit for error in own.errors), default=0.0)
            return GRAVEST_FIRST.index(own.verdict), not own.unknown_conditions, -error

        return sorted(self.judgements, key=gravity)
