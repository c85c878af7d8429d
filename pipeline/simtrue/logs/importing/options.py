"""The flags of `simtrue import`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    rate: float | None = None
    """Samples per second, for sources without a clock."""
    time: str | None = None
    """The column that holds the time, if it is not recognized."""
    decimal: str | None = None
    """The decimal mark, if a comma could also separate thousands."""
    separate: bool = False
    """Do not put sources without a clock side by side."""
    force: bool = False
    """Replace a log that exists with other content."""
    messages: Path | None = None
    """A folder of `.msg` files, for a bag that does not define its types."""
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    """Patterns of topics, arrays or columns."""
