"""Ranking parameters that are not being fitted, by the score test."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from simtrue.identify import neighbourhood
from simtrue.identify.estimate import Estimate
from simtrue.model.catalogue.base import Property
from simtrue.names import ParameterName
from simtrue.shooting.experiment import Experiment
from simtrue.verdict.score import Scores

EXPLAINS = 0.9
"""The true cause removes all of the error but what a few steps on a sample leave. Less is what an imitation does."""
WORTH_TELLING = 0.1
"""The least share of the squared error for which a suspect is reported."""
BEYOND_CHANCE = 0.5
"""A real fit that removes this share needs no significance test. Those miss an error on one channel of many."""
SECONDS = 8.0
"""Of the fit data that the test and each refit simulate. The Jacobian has a column for most of the catalogue."""
_CLOSE = 0.9
"""More are fitted while they score that near to the best, since the cause may be any of them."""
_FAR_BEHIND = 0.1
"""One that scores less than this share of the best is not."""


@dataclass(frozen=True)
class Scored:
    label: str
    """A name, or a pattern for one property on all its elements."""
    extra: dict[str, Property]
    reduction: float
    """The fall in cost that the score predicts."""
    is_significant: bool


def scored(
    experiment: Experiment, estimate: Estimate, candidates: Mapping[str, Property]
) -> tuple[list[Scored], float]:
    """Each candidate alone and each property on all its elements, the strongest first; and the cost as it is."""
    extended = neighbourhood.look(experiment, estimate, candidates, SECONDS)
    cost = float(extended.costs.sum())
    if not 0 < cost < float("inf"):
        return [], cost
    index_of = {coordinate.moves[0]: j for j, coordinate in enumerate(extended.space.coordinates)}
    fitted = [index_of[coordinate.moves[0]] for coordinate in experiment.space.coordinates]
    scores = Scores(extended.space, extended.equations, fitted)

    found = []
    for label, names in _hypotheses(list(candidates)).items():
        members = [index_of[name] for name in names]
        is_significant = scores.is_significant(members, least=WORTH_TELLING * cost)
        extra = {name: candidates[name] for name in names}
        found.append(Scored(label, extra, scores.predicted_reduction(members), is_significant))
    return sorted(found, key=lambda hypothesis: -hypothesis.reduction), cost


def strongest(ranked: list[Scored], fewest: int, most: int) -> list[Scored]:
    """Those that are worth a real fit. The score alone misjudges what is far from linear, as friction is."""
    ranked = [hypothesis for hypothesis in ranked if hypothesis.reduction > _FAR_BEHIND * ranked[0].reduction]
    close = [hypothesis for hypothesis in ranked if hypothesis.reduction >= _CLOSE * ranked[0].reduction]
    return ranked[: max(fewest, min(len(close), most))]


def _hypotheses(candidates: list[str]) -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for name in map(ParameterName, candidates):
        families.setdefault(str(ParameterName.of(name.kind, "*", name.prop)), []).append(str(name))
    alone = {name: [name] for name in candidates}
    together = {pattern: names for pattern, names in families.items() if len(names) > 1}
    return alone | together
