"""The parameter whose change best explains a new log, by one step of forward selection from the fit's values."""

from __future__ import annotations

from dataclasses import dataclass

from simtrue.model.selection import Term
from simtrue.names import ParameterName
from simtrue.select.fits import THOROUGH, Proposal, Sample
from simtrue.select.forward import Challenger, challenge

_TOGETHER = 1.5
"""Several elements are named as one change if they remove this many times what the best one does alone."""
_NEARLY = 0.9
"""Another parameter is a rival if it removes this share of what the best one does."""


@dataclass(frozen=True)
class Change:
    parameter: str
    """A name, or a pattern for one property of several elements."""
    values: dict[str, tuple[float, float]]
    """By name: the fit's value, and roughly the new log's."""
    share: float
    """Of the cost since the onset, the share that the change removes."""
    rivals: list[str]
    """Other parameters that explain nearly as much."""
    log: str
    time: float | None = None
    """Seconds into that log at which it began; None if it is there from the start."""
    beyond_ranges: bool = False


def likeliest_cause(sample: Sample, contenders: list[str], significant: list[str]) -> Change:
    """A Newton step misjudges what is far from linear, as friction is. So the `contenders` are really fitted.

    The best one's property is then fitted on all the elements on which it is `significant`.
    """
    log = sample.windows[0].segment.log
    unchanged = sample.fit({}, {})
    challengers = challenge(unchanged, [_freeing([name]) for name in contenders], THOROUGH) if unchanged else []
    if not challengers:
        return Change(significant[0], {}, 0.0, [], log)

    best = challengers[0]
    first = ParameterName(_label(best))
    alike = [name for name in significant if ParameterName(name).is_a(first.kind, first.prop)]
    for together in challenge(best.incumbent, [_freeing(alike)] if len(alike) > 1 else [], THOROUGH):
        if together.gain.share > _TOGETHER * best.gain.share:
            best = together
    [term] = best.fit.terms.values()
    values = {name: (best.incumbent.values[name], best.fit.values[name]) for name in sample.candidates.names(term)}
    rivals = [
        _label(other) for other in challengers if other is not best and other.gain.share > _NEARLY * best.gain.share
    ]
    return Change(_label(best), values, max(best.gain.share, 0.0), rivals, log)


def _freeing(names: list[str]) -> Proposal:
    """They are of one property."""
    parsed = [ParameterName(name) for name in names]
    family = f"{parsed[0].kind}.{parsed[0].prop}"
    return Proposal({family: Term(family, tuple(name.element for name in parsed))})


def _label(challenger: Challenger) -> str:
    return challenger.fit.candidates.label(*challenger.fit.terms.values())
