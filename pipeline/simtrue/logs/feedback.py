"""Whether the logged commands answer to the motion, as a controller's do.

A command is predicted from the commands before it and from older readings, and then with the latest readings too
(Granger, 1969). Commands that were fixed beforehand gain nothing from those: all that is new in them is noise and
unknown forces. The test knows no model, so no bias of a fit can sway it.
"""

from __future__ import annotations

import numpy as np
from scipy.special import fdtri

from simtrue.arrays import Array
from simtrue.logs.data import Aligned, Segment
from simtrue.model.channels import Channel
from simtrue.model.source import Source

_BY_CHANCE = 1e-4
_LAGS = 10
_LATEST = 3
"""Samples of the past, and how many of them are the latest. A loop's delay is seldom longer."""
_STRIDES = (1, 4, 16)
_LONGEST_STEP = 0.025
"""A controller may run more slowly than its log. So samples are also skipped, up to these seconds."""
_MOST_ROWS = 4000
_ROWS_PER_REGRESSOR = 5
_STRETCH = 25
"""Rows that share a weight. A few violent moments would else be all that counts."""
_ROUNDING = 1e-5
"""Of a command's spread. A smaller surprise is the rounding of a smooth signal."""


def answering_commands(source: Source, aligned: Aligned) -> dict[str, float]:
    """By name: of the surprise in each, the share that the latest readings explain beyond chance.

    A servo's target is none: its loop is in the simulation.
    """
    commands = [each for each in source.channels.values() if each.field == "ctrl" and each.name in aligned.columns]
    columns = np.flatnonzero(aligned.weights > 0).tolist()
    period = min(aligned.sampling[aligned.channels[column]].period for column in columns)
    strides = [stride for stride in _STRIDES if stride == 1 or stride * period <= _LONGEST_STEP]

    groups: dict[tuple[int, ...], list[Channel]] = {}
    for command in (each for each in commands if source.servo_joint(each.owner) is None):
        joint = source.driven_joint(command.owner)
        own = [k for k in columns if joint is not None and source.channels[aligned.channels[k]].joint == joint]
        groups.setdefault(tuple(own if len(commands) > 1 and own else columns), []).append(command)

    shares: dict[str, float] = {}
    for seen, group in groups.items():
        names = [command.name for command in group]
        best = np.max([_shares(aligned.fit, names, list(seen), stride * period) for stride in strides], axis=0)
        shares |= {name: float(share) for name, share in zip(names, best, strict=True) if share > 0}
    return shares


def _shares(segments: tuple[Segment, ...], names: list[str], columns: list[int], step: float) -> Array:
    """(command,): the partial R² of the latest readings, or 0 where chance could give it."""
    every = 1 + int(sum(segment.duration for segment in segments) / step) // _MOST_ROWS
    tables = [_lagged(segment, names, columns, step, every) for segment in segments]
    commands, readings = (np.concatenate(parts) for parts in zip(*tables, strict=True))
    rows = len(commands)
    if not rows:
        return np.zeros(len(names))
    past = [commands[:, 1:].reshape(rows, -1), readings[:, _LATEST:].reshape(rows, -1), np.ones((rows, 1))]
    older = np.hstack(past)
    every_regressor = np.hstack([older, readings[:, :_LATEST].reshape(rows, -1)])
    if rows < _ROWS_PER_REGRESSOR * every_regressor.shape[1]:
        return np.zeros(len(names))

    now = commands[:, 0]
    stretches = np.arange(rows) // _STRETCH
    sizes = np.sqrt(np.bincount(stretches, np.sum(_left(older, now) ** 2, axis=1)) / np.bincount(stretches))
    floor = max(np.median(sizes), _ROUNDING * np.linalg.norm(now.std(axis=0)), np.finfo(np.float32).tiny)
    weights = floor / np.maximum(sizes, floor)[stretches, None]
    before, after = (np.sum(_left(each * weights, now * weights) ** 2, axis=0) for each in (older, every_regressor))

    added = every_regressor.shape[1] - older.shape[1]
    freedom = rows - every_regressor.shape[1]
    is_significant = (before - after) / added > fdtri(added, freedom, 1 - _BY_CHANCE) * after / freedom
    is_significant &= before > rows * (_ROUNDING * np.abs(now).max(axis=0)) ** 2
    return np.asarray(
        is_significant * (1 - after / np.where(is_significant, before, 1.0) * (freedom + added) / freedom)
    )


def _lagged(segment: Segment, names: list[str], columns: list[int], step: float, every: int) -> tuple[Array, Array]:
    """The commands and the readings, as (row, lag, column). A reading is the latest that the command could know."""
    first = np.searchsorted(segment.time, segment.time[0] + step * np.arange(_LAGS, segment.duration / step, every))
    has_all = all(name in segment.commands for name in names)
    times = segment.time[first[first < len(segment.time)] if has_all else first[:0], None] - step * np.arange(_LAGS + 1)
    period = segment.duration / len(segment.time)
    nearest = segment.time[np.searchsorted(segment.time, times - period / 2)]

    def held(stamps: Array, values: Array) -> Array:
        if not len(values):
            return np.zeros(times.shape)
        return np.asarray(values[np.maximum(np.searchsorted(stamps, nearest, side="right") - 1, 0)])

    sent = [segment.commands.get(name) for name in names]
    commands = [held(each.time, each.values) if each else np.zeros(times.shape) for each in sent]
    readings = [held(segment.time[np.isfinite(own)], own[np.isfinite(own)]) for own in segment.measured.T[columns]]
    return np.stack(commands, axis=-1), np.stack(readings, axis=-1)


def _left(regressors: Array, targets: Array) -> Array:
    """What least squares leaves."""
    scaled = regressors / np.maximum(np.linalg.norm(regressors, axis=0), np.finfo(float).tiny)
    return np.asarray(targets - scaled @ np.linalg.lstsq(scaled, targets, rcond=1e-9)[0])
