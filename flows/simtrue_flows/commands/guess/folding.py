"""Entries of `signals` as few lines: one pattern stands for all the channels whose columns are named alike."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from simtrue import patterns
from simtrue_flows.commands.guess.text import entry

_TRIED = 4
"""A short name, such as 1, may stand in a column's name several times."""


class Reading(NamedTuple):
    column: str
    unit: str | None = None
    scale: float = 1


def folded_lines(readings: Mapping[str, Reading], channels: Collection[str], columns: Collection[str]) -> list[str]:
    """They feed the model's `channels` as the `readings` do. An exception gets its exact name, which wins."""
    left = dict(readings)
    governed: set[str] = set()
    lines = []
    while left:
        first = next(iter(left))
        best, read, reach = (first, left[first]), [first], [first]
        for pattern, reading in _generalized(first, left[first]):
            matched = patterns.select(pattern, channels)
            carried = {name: reading._replace(column=patterns.carry(pattern, name, reading.column)) for name in matched}
            fed = [name for name, own in carried.items() if left.get(name) == own]
            feeds_others = any(own.column in columns for name, own in carried.items() if name not in readings)
            if len(fed) > len(read) and not feeds_others and governed.isdisjoint(matched):
                best, read, reach = (pattern, reading), fed, matched
        channel, reading = best
        governed.update(reach if len(read) > 1 else ())
        lines.append(entry(channel, reading.column, unit=reading.unit, scale=reading.scale))
        left = {name: own for name, own in left.items() if name not in read}
    return lines


def _generalized(channel: str, reading: Reading) -> Iterator[tuple[str, Reading]]:
    """With a * for each stretch of the element's name that the column has too, the longest first."""
    field, _, element = channel.partition(".")
    column = reading.column
    if "*" in channel + column:
        return
    starts = ((k, at) for k in range(len(element)) for at in range(len(column)))
    shared = [(len(patterns.common_start([element[k:], column[at:]])), k, at) for k, at in starts]
    for length, k, at in sorted(shared, reverse=True)[:_TRIED]:
        if length:
            pattern = f"{field}.{element[:k]}*{element[k + length :]}"
            yield pattern, reading._replace(column=f"{column[:at]}*{column[at + length :]}")
