"""Which column feeds which channel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.findings import Finding
from simtrue.model.channels import EXTRA_INPUT, Channel
from simtrue.model.source import Source
from simtrue.settings import Signal
from simtrue.settings.units import SIGNAL_UNITS

PREFIXES = ("ctrl.", "qpos.", "qvel.", "force.", "sensor.")


@dataclass(frozen=True)
class Feed:
    column: str
    signal: Signal

    @property
    def key(self) -> tuple[str, int | None]:
        return self.column, self.signal.index

    def to_si(self, raw: Array, source: Source, channel: str) -> Array:
        signal = self.signal
        unit = SIGNAL_UNITS[signal.unit] if signal.unit else 1.0
        if signal.span and signal.to:
            low, high = _range_of(source, channel) / unit if signal.to == "range" else signal.to
            raw = low + (raw - signal.span[0]) * (high - low) / (signal.span[1] - signal.span[0])
        return raw * (unit * signal.scale) + signal.offset if (unit, signal.scale, signal.offset) != (1, 1, 0) else raw


def _range_of(source: Source, name: str) -> Array:
    model, channel, joint = source.model, source.channels.get(name), None
    if channel and channel.field == "ctrl":
        if model.actuator_ctrllimited[channel.index] and channel.owner not in source.pd:
            return np.asarray(model.actuator_ctrlrange[channel.index])
        joint = source.servo_joint(channel.owner)
    elif channel and channel.state and channel.state[0] == "qpos":
        joint = int(np.searchsorted(model.jnt_qposadr, channel.state[1], side="right")) - 1
    if joint is None or not model.jnt_limited[joint]:
        raise InputError(f"params.yaml, signals: the model gives {name} no range. Write it out, as to: [low, high].")
    return np.asarray(model.jnt_range[joint])


def feeds(signals: Mapping[str, Signal], channels: Mapping[str, Channel], columns: list[str]) -> dict[str, Feed]:
    """The channels that one file has: those mapped, and columns that are already named as channels."""
    found, present = {}, set(columns)
    extra = [name for name in (*signals, *columns) if name.startswith(EXTRA_INPUT) and "*" not in name]
    for name in dict.fromkeys([*channels, *extra]):
        for alias in _aliases(name, channels):
            pattern = patterns.winner(signals, alias, "params.yaml, signals")
            signal = signals[pattern] if pattern else Signal()
            column = patterns.carry(pattern, alias, signal.column) if pattern and signal.column else alias
            if column in present or (alias in present and "*" in (pattern or "")):
                found[name] = Feed(column, signal) if column in present else Feed(alias, Signal())
                break
    return found


def _aliases(name: str, channels: Mapping[str, Channel]) -> list[str]:
    """An actuator's first input also goes by the actuator's plain name."""
    channel, plain = channels.get(name), name.rpartition(".")[0]
    siblings = [c for c in channels.values() if c.field == "ctrl" and channel and c.owner == channel.owner]
    first = channel is not None and channel.field == "ctrl" and len(siblings) > 1 and siblings[0] is channel
    return [name, plain] if first and plain not in channels else [name]


def check_mapping(
    signals: Mapping[str, Signal], channels: Mapping[str, Channel], columns: list[str], logs: str
) -> None:
    """Refuse an entry of `signals` that finds no channel, or no column in any log."""
    names = [alias for name in channels for alias in _aliases(name, channels)]
    for pattern, signal in signals.items():
        named = [pattern] if pattern.startswith(EXTRA_INPUT) else [n for n in names if patterns.matches(pattern, n)]
        if not named:
            raise InputError(f"params.yaml, signals: the model has no channel '{pattern}'. {suggest(pattern, names)}")
        wanted = [patterns.carry(pattern, name, signal.column or name) for name in named]
        if not set(wanted) & set(columns):
            raise InputError(
                f"params.yaml, signals.{pattern}: no log in {logs} has a column '{wanted[0]}'. "
                + suggest(wanted[0], columns)
            )


def unused(channels: Mapping[str, Channel], columns: list[str], used: set[str]) -> list[Finding]:
    """Columns that look like channels, but belong to nothing in the model."""
    strays = [c for c in columns if c.startswith(PREFIXES) and c not in used and c not in channels]
    return [
        Finding("dropped_channel", (c,), f"The column {c} is ignored: the model, as rigged, has no such channel. "
                + suggest(c, channels))
        for c in strays
    ]  # fmt: skip
