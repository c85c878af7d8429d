"""Which column feeds which channel."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.findings import Finding
from simtrue.logs import joints
from simtrue.logs.read import ColumnKey
from simtrue.model.channels import EXTRA_INPUT, Channel
from simtrue.model.source import Source
from simtrue.settings import Signal
from simtrue.settings.units import SIGNAL_UNITS

PREFIXES = ("ctrl.", "qpos.", "qvel.", "force.", "sensor.")
"""A column whose name begins so is meant as a channel."""


@dataclass(frozen=True)
class Feed:
    """The column behind a channel, and the entry of `signals` that says how to read it."""

    column: str
    signal: Signal

    @property
    def key(self) -> ColumnKey:
        return self.column, self.signal.index

    @property
    def terms(self) -> list[Feed]:
        """Itself and the columns under `plus`. The channel is the sum of their values in SI."""
        added = (
            Feed(term.column, self.signal.model_copy(update={"index": term.index, "scale": term.scale, "offset": 0.0}))
            for term in self.signal.plus
        )
        return [self, *added]

    def count(self, source: Source, channel: str) -> float:
        """What a step of 1 in the column stands for, in SI."""
        return float(np.ptp(self.to_si(np.array([0.0, 1.0]), source, channel)))

    def to_si(self, raw: Array, source: Source, channel: str) -> Array:
        """raw × unit × scale + offset, after normalized values are mapped linearly from `from` to `to`."""
        signal = self.signal
        unit = SIGNAL_UNITS[signal.unit] if signal.unit else 1.0
        if signal.span and signal.to:
            from_low, from_high = signal.span
            to_low, to_high = _range_of(source, channel) / unit if signal.to == "range" else signal.to
            raw = to_low + (raw - from_low) * (to_high - to_low) / (from_high - from_low)
        if unit == 1 and signal.scale == 1 and signal.offset == 0:
            return raw  # spares a copy
        return raw * (unit * signal.scale) + signal.offset


def _range_of(source: Source, name: str) -> Array:
    """What `to: range` stands for, in SI: a command's own limits, or else its joint's."""
    model = source.model
    channel = source.channels.get(name)
    joint = None
    if channel and channel.field == "ctrl":
        limits_the_force = channel.owner in source.pd  # under a PD loop, that is what `ctrlrange` does
        if model.actuator_ctrllimited[channel.index] and not limits_the_force:
            return np.asarray(model.actuator_ctrlrange[channel.index])
        joint = source.servo_joint(channel.owner)
    elif channel and channel.state and channel.state[0] == "qpos":
        joint = joints.joint_at(model, channel.state[1])
    if joint is None or not model.jnt_limited[joint]:
        raise InputError(f"params.yaml, signals: the model gives {name} no range. Write it out, as to: [low, high].")
    return np.asarray(model.jnt_range[joint])


def feeds(signals: Mapping[str, Signal], channels: Mapping[str, Channel], columns: list[str]) -> dict[str, Feed]:
    """The channels that one file has: those mapped, and columns that are already named as channels."""
    column_set = set(columns)
    plugin_inputs = [name for name in (*signals, *columns) if name.startswith(EXTRA_INPUT) and "*" not in name]
    feed_of = {}
    for name in dict.fromkeys([*channels, *plugin_inputs]):
        for alias in _aliases(name, channels):
            feed = _feed(alias, signals, column_set)
            if feed:
                feed_of[name] = feed
                break
    return feed_of


def _feed(name: str, signals: Mapping[str, Signal], columns: Container[str]) -> Feed | None:
    """The mapped column; or else the column of the channel's own name, unless the mapping names this very channel."""
    pattern = patterns.winner(signals, name, "params.yaml, signals")
    if pattern:
        signal = signals[pattern]
        column = patterns.carry(pattern, name, signal.column) if signal.column else name
        if column in columns:
            plus = (
                term.model_copy(update={"column": patterns.carry(pattern, name, term.column)}) for term in signal.plus
            )
            return Feed(column, signal.model_copy(update={"plus": tuple(plus)}))
        if "*" not in pattern:
            return None
    return Feed(name, Signal()) if name in columns else None


def _aliases(name: str, channels: Mapping[str, Channel]) -> list[str]:
    """The first of an actuator's several inputs also goes by the actuator's plain name."""
    channel = channels.get(name)
    if channel is None or channel.field != "ctrl":
        return [name]
    inputs = [other for other in channels.values() if other.field == "ctrl" and other.owner == channel.owner]
    plain_name = name.rpartition(".")[0]
    if len(inputs) > 1 and inputs[0] is channel and plain_name not in channels:
        return [name, plain_name]
    return [name]


def check_mapping(
    signals: Mapping[str, Signal], channels: Mapping[str, Channel], columns: list[str], logs: str
) -> None:
    """Refuse an entry of `signals` that finds no channel, or no column in any log."""
    names = [alias for name in channels for alias in _aliases(name, channels)]
    for pattern, signal in signals.items():
        matching = [pattern] if pattern.startswith(EXTRA_INPUT) else patterns.select(pattern, names)
        if not matching:
            raise InputError(f"params.yaml, signals: the model has no channel '{pattern}'. {suggest(pattern, names)}")
        wanted_columns = [patterns.carry(pattern, name, signal.column or name) for name in matching]
        if set(wanted_columns).isdisjoint(columns):
            raise InputError(
                f"params.yaml, signals.{pattern}: no log in {logs} has a column '{wanted_columns[0]}'. "
                + suggest(wanted_columns[0], columns)
            )


def stray_columns(channels: Mapping[str, Channel], columns: list[str], used: Container[str]) -> list[Finding]:
    """Columns that look like channels, but belong to nothing in the model."""
    stray = [name for name in columns if name.startswith(PREFIXES) and name not in used and name not in channels]
    if not stray:
        return []
    if len(stray) == 1:
        message = f"The column {stray[0]} is ignored: the model, as rigged, has no such channel."
    else:
        message = f"The columns {listed(stray)} are ignored: the model, as rigged, has no such channels. For the first:"
    return [Finding("dropped_channel", tuple(stray), f"{message} {suggest(stray[0], channels)}")]
