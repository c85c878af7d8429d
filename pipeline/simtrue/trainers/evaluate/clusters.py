"""The parameters on which failures cluster, and what to do about each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from simtrue.arrays import Array
from simtrue.trainers import Dynamics

FALSE_ALARMS = 0.01
"""The chance of naming any parameter, if the bad episodes depend on none."""
_TESTS_PER_PARAMETER = 6
"""For Bonferroni's correction: high, low and extreme values, each inside the ranges and outside them."""
_MAX_CLUSTERS = 5
"""The strongest few, which are as many as a user will act on."""
_END = 0.5
"""A normalized draw beyond ± this is at an end: in an outer quarter of its range, or past it."""
_BOTH_ENDS_RATIO = 4
"""Episodes go wrong at both ends if the rates there differ by less than this factor."""
_MOSTLY = 0.5
"""A range with a greater share of its variance from estimation is one that more data would narrow."""
_NO_ROOM = 0.05
"""Of a range's width. An end that is so near to a physical limit cannot be moved to any purpose."""
_LEAST_VARIANCE = 1e-12
"""Gives a score of 0, not 0 / 0, where no episode went wrong or all did."""

Side = Literal["low", "high", "both"]


@dataclass(frozen=True)
class Cluster:
    parameter: str
    side: Side
    action: Literal["widen", "identify_better", "adapt", "retrain"]
    message: str


@dataclass(frozen=True)
class _Region:
    draws: Array
    """(episode, parameter), where -1 and 1 are the ends of each range."""
    is_bad: Array
    """Per episode."""


def clusters(dynamics: Dynamics, draws: Mapping[str, Array], bad: Mapping[str, Array], subject: str) -> list[Cluster]:
    """The strongest first, and those inside the ranges before those that show only outside them.

    By region, `draws` are the normalized draws, and `bad` marks the episodes that went wrong. `subject` names these
    episodes, to begin each message.
    """
    regions = {name: _Region(draws[name], bad[name]) for name in draws}
    inside = [region for name, region in regions.items() if name != "outside"]
    outside = [region for name, region in regions.items() if name == "outside"]
    by_parameter: dict[str, Cluster] = {}
    for group, is_inside in ((inside, True), (outside, False)):
        for name, side in _significant_sides(group, dynamics.names).items():
            if name not in by_parameter:
                by_parameter[name] = advice(dynamics, [name], name, side, is_inside, subject)
    return list(by_parameter.values())[:_MAX_CLUSTERS]


def _significant_sides(regions: list[_Region], names: Sequence[str]) -> dict[str, Side]:
    """The parameters that the bad episodes cluster on, the strongest first, each with the end where they do."""
    high_scores, extreme_scores = _rank_sum_scores(regions, len(names))
    threshold = ndtri(1 - FALSE_ALARMS / _TESTS_PER_PARAMETER / max(len(names), 1))
    strengths = np.maximum(np.abs(high_scores), extreme_scores)
    sides: dict[str, Side] = {}
    for i in np.argsort(-strengths, kind="stable"):
        if extreme_scores[i] > threshold and _is_bad_at_both_ends(regions, i):
            sides[names[i]] = "both"
        elif strengths[i] > threshold:
            sides[names[i]] = "high" if high_scores[i] > 0 else "low"
    return sides


def _rank_sum_scores(regions: list[_Region], parameters: int) -> Array:
    """(2, parameter): Wilcoxon's rank-sum z of the bad episodes, for high values and for values far from the middle.

    Regions are ranked apart, since one with more failures also has more extreme values of every parameter. That is
    van Elteren's stratified test: in a region of n episodes of which m are bad, the scores are r = rank / (n + 1) - ½,
    and their sum over the bad episodes has by chance the mean 0 and the variance m (n - m) / (n - 1) × var(r).
    """
    sums = np.zeros((2, parameters))
    variances = np.full((2, parameters), _LEAST_VARIANCE)
    for region in regions:
        episodes = len(region.draws)
        bad_episodes = region.is_bad.sum()
        ranks = rankdata([region.draws, np.abs(region.draws)], axis=1)  # (2, episode, parameter)
        scores = ranks / (episodes + 1) - 0.5
        sums += scores[:, region.is_bad].sum(axis=1)
        variances += bad_episodes * (episodes - bad_episodes) / (episodes - 1) * scores.var(axis=1)
    return np.asarray(sums / np.sqrt(variances))


def _is_bad_at_both_ends(regions: list[_Region], parameter: int) -> bool:
    draws = np.concatenate([region.draws[:, parameter] for region in regions])
    is_bad = np.concatenate([region.is_bad for region in regions])
    rates = [is_bad[at_end].mean() if at_end.any() else 0.0 for at_end in (draws < -_END, draws > _END)]
    return bool(min(rates) > max(rates) / _BOTH_ENDS_RATIO)


def advice(dynamics: Dynamics, names: Sequence[str], label: str, side: Side, is_inside: bool, subject: str) -> Cluster:
    """For the parameters `names`, which are called `label`. What it says holds for all of them."""
    entries = [dynamics.manifest.parameters[name] for name in names]
    ends = "both ends" if side == "both" else f"the {side} end"
    opening = f"{subject} cluster at {ends} of {label}"
    has_room = any(
        _has_room(entry, dynamics.limits.get(name), side) for name, entry in zip(names, entries, strict=True)
    )
    if is_inside and all(map(_is_mostly_estimation_error, entries)):
        message = (
            f"{opening}, whose range is mostly estimation error. Identify it better: "
            "`simtrue excite --optimize` aims at it."
        )
        return Cluster(label, side, "identify_better", message)
    if is_inside and (side == "both" or all(map(_is_left_to_the_policy, entries))):
        message = f"{opening}, and more data would not narrow its range. Adapt online, from a history of observations."
        return Cluster(label, side, "adapt", message)
    if not has_room:
        message = (
            f"{opening}, where its range reaches what is physically possible. Train over the ranges, or for longer."
        )
        return Cluster(label, side, "retrain", message)
    if not is_inside:
        message = f"{opening}, but only outside its range. Widen the range if you want more margin."
        return Cluster(label, side, "widen", message)
    message = f"{opening}, inside its range. Train over the ranges; if you did, widen the range on that side."
    return Cluster(label, side, "widen", message)


def _has_room(entry: Mapping[str, Any], limits: tuple[float, float] | None, side: Side) -> bool:
    """Whether its range could be widened on that side."""
    if limits is None or side == "both":
        return True
    low, high = entry["range"]
    return bool((low - limits[0] if side == "low" else limits[1] - high) > _NO_ROOM * (high - low))


def _is_mostly_estimation_error(entry: Mapping[str, Any]) -> bool:
    return entry["source"] == "estimated" and (entry.get("shares") or {}).get("estimation", 0.0) > _MOSTLY


def _is_left_to_the_policy(entry: Mapping[str, Any]) -> bool:
    recommendation = entry.get("recommendation") or {}
    return entry["treatment"] == "adapt" or recommendation.get("action") == "adapt"
