"""Whether the header stamps of a bag's topics make one clock."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.logs.formats.chunks import Source

RECEIVED = "received"
"""As `--time`, it puts every topic on the recorder's clock."""
_CURE = f"With --time {RECEIVED}, all use the recorder's time."
_LONGEST_TRANSPORT = 1.0
"""Seconds. Topics whose quickest messages differ by more in their age are stamped by different clocks."""
_FEWEST_MESSAGES = 10
"""A latched topic has fewer, which are old when they arrive."""


@dataclass
class Stamps:
    """Of one topic."""

    messages: int = 0
    stamped: int = 0
    first: float = np.inf
    last: float = -np.inf
    least_age: float = np.inf
    """Seconds from a stamp to its message's arrival. Without a stamp, 0."""

    def add(self, stamps: Array, received: Array) -> Array:
        """The times of these messages, all in nanoseconds. A stamp of 0 is none."""
        times = np.where(stamps > 0, stamps, received)
        self.messages += len(times)
        self.stamped += int(np.sum(stamps > 0))
        self.first = min(self.first, int(times.min()))
        self.last = max(self.last, int(times.max()))
        self.least_age = min(self.least_age, (received - times).min() / 1e9)
        return times


def note_doubts(source: Source, by_topic: dict[str, Stamps]) -> None:
    if unstamped := sorted(name for name, topic in by_topic.items() if topic.stamped < topic.messages):
        caution = ", whose clock may differ from that of the others" if len(unstamped) < len(by_topic) else ""
        source.note(f"Without header stamps, these use the recorder's time{caution}: {', '.join(unstamped)}.")
    streams = {name: topic for name, topic in by_topic.items() if topic.messages >= _FEWEST_MESSAGES}
    if stuck := [name for name, topic in streams.items() if topic.first == topic.last]:
        source.note(f"The header stamp of {listed(stuck)} never changes. {_CURE}")
    ages = {name: topic.least_age for name, topic in streams.items() if name not in stuck}
    if ages and (apart := max(ages.values()) - min(ages.values())) > _LONGEST_TRANSPORT:
        behind, ahead = max(ages, key=ages.__getitem__), min(ages, key=ages.__getitem__)
        source.note(f"The clock of {behind} is {apart:,.1f} s behind that of {ahead}. {_CURE}")
