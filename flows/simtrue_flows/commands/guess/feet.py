"""The entries of `signals` for the feet's forces, which the model's `touch` sensors read."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from simtrue.logs import naming
from simtrue.logs.read import ColumnKey
from simtrue.model.source import Source
from simtrue_flows.commands.guess.base import floating_base, site_sensors
from simtrue_flows.commands.guess.recordings import Recording, columns_in, entries_of, samples_in
from simtrue_flows.commands.guess.text import comment, entry, words_of

_FORCE = re.compile(r"\b((foot|feet|contact|normal)\b.*\bforces?|forces?\b.*\b(foot|feet)|footforce|grf|touch)\b")
_NO_NORMAL_FORCE = {"x", "y", "est", "threshold"}
_UNITREES_FEET = ("FR", "FL", "RR", "RL")
_SIDES = {
    "l": "left", "left": "left", "r": "right", "right": "right", "front": "front", "fore": "front", "rear": "rear",
    "hind": "rear", "back": "rear", "heel": "heel", "toe": "toe",
    "fl": "front left", "lf": "front left", "fr": "front right", "rf": "front right",
    "rl": "rear left", "hl": "rear left", "lh": "rear left", "bl": "rear left",
    "rr": "rear right", "hr": "rear right", "rh": "rear right", "br": "rear right",
}  # fmt: skip
_WEIGHT_TOLERANCE = 1.5
"""A factor between the sum of the feet's forces and the model's weight. A payload or a rough model leaves less."""


def feet_lines(source: Source, on_ground: Sequence[Recording], is_unitrees: bool) -> list[str]:
    """Entries only if the names tell which foot is which, and the forces add up to the robot's weight."""
    base = floating_base(source)
    columns = columns_in(on_ground)
    sensors = {site: channel for site, [channel] in site_sensors(source, "touch").items()}
    forces = [column for column in columns if column not in source.channels and _is_foot_force(column)]
    if base is None or not sensors or not forces or not set(columns).isdisjoint(sensors.values()):
        return []
    sides = _sides_of_columns(on_ground, forces, is_unitrees)
    keys = _matched(source, sensors, sides)
    if not keys:
        unmatched = [entry(channel, "COLUMN", is_on=False) for channel in sensors.values()]
        return [comment("The logs have foot forces, but their names do not tell which sensor each is of"), *unmatched]

    model = source.model
    weight = model.body_subtreemass[base] * np.linalg.norm(model.opt.gravity)
    totals = [log.values.sum(axis=1) for log in samples_in(on_ground, list(keys.values()))]
    total = np.mean(np.concatenate(totals)) if totals else 0.0
    is_in_newtons = bool(weight / _WEIGHT_TOLERANCE < total < weight * _WEIGHT_TOLERANCE)
    heading = f"The feet's forces add up to {total:.0f}, and the model weighs {weight:.0f} N"
    if not is_in_newtons:
        heading += ". They are left out until you give each a scale and an offset to newtons"
    entries = [entry(channel, column, index=index, is_on=is_in_newtons) for channel, (column, index) in keys.items()]
    return [comment(heading), *entries]


def _is_foot_force(column: str) -> bool:
    words = words_of(column)
    is_measured = _NO_NORMAL_FORCE.isdisjoint(words) and "target" not in naming.roles(column)
    return is_measured and bool(_FORCE.search(" ".join(words)))


def _side(name: str) -> frozenset[str]:
    """`FL_foot` and `left_front_force` both give front and left."""
    return frozenset(part for word in words_of(name) for part in _SIDES.get(word, "").split())


def _sides_of_columns(
    recordings: Sequence[Recording], forces: Sequence[str], is_unitrees: bool
) -> dict[ColumnKey, frozenset[str]]:
    """Numbers tell the side only in Unitree's messages. Other topics than `lowstate` repeat its forces."""
    keys = [key for column in forces for key in entries_of(recordings, column) or [(column, None)]]
    if is_unitrees:
        keys = sorted(keys, key=lambda key: (len(key[0]), key[0]))[: len(_UNITREES_FEET)]
        if len(keys) == len(_UNITREES_FEET) and not any(_side(column) for column, _ in keys):
            return dict(zip(keys, map(_side, _UNITREES_FEET), strict=True))
    return {key: _side(key[0]) for key in keys}


def _matched(source: Source, sensors: dict[int, str], sides: dict[ColumnKey, frozenset[str]]) -> dict[str, ColumnKey]:
    """Each column by its sensor's channel; empty unless each has a side of its own, and one sensor on that side."""
    model = source.model
    sensor_sides = {}
    for site, channel in sensors.items():
        names = (channel, model.site(site).name, model.body(model.site_bodyid[site]).name)
        sensor_sides[channel] = _side(" ".join(names))
    keys = {}
    for key, side in sides.items():
        channels = [channel for channel, own in sensor_sides.items() if side and own == side]
        if len(channels) != 1 or channels[0] in keys:
            return {}
        keys[channels[0]] = key
    return keys
