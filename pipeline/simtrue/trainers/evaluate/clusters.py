"""The parameters on which failures cluster, and what to do about each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from simtrue.arrays import Array
from simtrue.trainers import Dynamics

FALSE_ALARMS = 0.01
_SHOWN = 5


@dataclass(frozen=True)
class Cluster:
    parameter: str
    side: Literal["low", "high", "both"]
    action: Literal["widen", "identify_better", "adapt"]
    message: str


def clusters(dynamics: Dynamics, places: Mapping[str, Array], bad: Mapping[str, Array], what: str) -> list[Cluster]:
    """`places` are the normalized draws of each region, and `bad` marks its episodes that went wrong."""
    within = [region for region in places if region != "outside"]
    found: dict[str, Cluster] = {}
    for regions in (within, [region for region in places if region == "outside"]):
        up, out = _scores([places[r] for r in regions], [bad[r] for r in regions], len(dynamics.names))
        needed = ndtri(1 - FALSE_ALARMS / 6 / max(len(dynamics.names), 1))
        for i in np.argsort(-np.maximum(np.abs(up), out), kind="stable"):
            if max(abs(up[i]), out[i]) > needed and (name := dynamics.names[i]) not in found:
                ends = [np.concatenate([bad[r][sign * places[r][:, i] > 0.5] for r in regions]) for sign in (-1, 1)]
                rates = [end.mean() if len(end) else 0.0 for end in ends]
                side = "both" if out[i] > needed and min(rates) > max(rates) / 4 else "high" if up[i] > 0 else "low"
                found[name] = _advice(name, dynamics.manifest.parameters[name], side, regions is within, what)
    return list(found.values())[:_SHOWN]


def _scores(places: list[Array], bad: list[Array], count: int) -> Array:
    """Rank-sum scores of the bad episodes, for high values and for values far from the middle.

    Regions are ranked apart, since one with more failures also has more extreme values of every parameter.
    """
    sums, variances = np.zeros((2, count)), np.full((2, count), 1e-12)
    for own, marks in zip(places, bad, strict=True):
        ranks = rankdata([own, np.abs(own)], axis=1) / (len(own) + 1) - 0.5
        sums += ranks[:, marks].sum(axis=1)
        variances += marks.sum() * (~marks).sum() / (len(own) - 1) * ranks.var(axis=1)
    return np.asarray(sums / np.sqrt(variances))


def _advice(name: str, entry: Mapping[str, Any], side: Any, within: bool, what: str) -> Cluster:
    where = f"{what} cluster at {'both ends' if side == 'both' else f'the {side} end'} of {name}"
    if not within:
        return Cluster(
            name, side, "widen", f"{where}, but only outside its range. Widen the range if you want more margin."
        )
    if entry["source"] == "estimated" and (not entry["determined"] or entry["shares"]["estimation"] > 0.5):
        return Cluster(
            name,
            side,
            "identify_better",
            f"{where}, whose range is mostly estimation error. Identify it better: "
            "`simtrue excite --optimize` aims at it.",
        )
    if side == "both" or "adapt" in (entry["treatment"], (entry.get("recommendation") or {}).get("action")):
        return Cluster(
            name,
            side,
            "adapt",
            f"{where}, and more data would not narrow its range. Adapt online, from a history of observations.",
        )
    return Cluster(name, side, "widen", f"{where}, inside its range. Widen the range on that side, and train again.")
