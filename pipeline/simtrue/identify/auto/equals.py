"""Other terms that follow the data as well as the chosen ones, and so leave the values open."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from simtrue.model.selection import Equal, Term
from simtrue.select.backward import eliminate
from simtrue.select.candidates import Terms, without_families
from simtrue.select.families import GAIN
from simtrue.select.fits import THOROUGH, Fit
from simtrue.select.forward import Challenger
from simtrue.solve.comparison import gain_of

_TIE = 0.03
"""Fits whose gains differ by less cannot be told apart."""
_SAME_LAW = 0.1
"""The same for two forms of one law, which only the integrator and the search's end set apart."""
_WITHIN_THE_ERROR = math.log(2)
"""The same where error is unexplained. A fit may absorb as much as it leaves, so the truth may cost twice that."""
_MASS = "body.mass"
_LOADS = (_MASS, "body.gravcomp")


@dataclass(frozen=True)
class Rival:
    equal: Equal
    terms: Terms
    """Earlier terms that only it needs. They are fitted all the same, so that the ranges can hold its values."""


def equal_of(chosen: Fit, other: Fit) -> Equal:
    entries = chosen.candidates.base.catalogue.entries
    own = tuple(str(name) for name in chosen.values if name not in other.values)
    theirs = {name: entries[name].about.nominal for name in own if entries[name].kind.in_mjcf} | other.values
    ours = {name: entries[name].about.nominal for name in other.values if name in entries} | chosen.values
    shifts = {str(name): theirs[name] - value for name, value in ours.items() if name in theirs}
    return Equal(own, tuple(str(name) for name in other.values if name not in chosen.values), shifts)


def among(accepted: list[Challenger], locked: Terms) -> tuple[Fit, list[Rival]]:
    """The likeliest of the challengers, and those that tie with it by other terms.

    One that explains everything may make an earlier term needless, as the right springs do a gain that stood in for
    them. It must not pay for that term. So those that tie are first rid of what they do not need, and ranked again.
    """
    incumbent = accepted[0].incumbent
    tied = [each for each in accepted if accepted[0].gain.size - each.gain.size < _TIE]
    if not accepted[0].fit.leaves_error and any(_differ(tied[0].fit, each.fit) for each in tied):
        tied = sorted((_pruned(each, locked) for each in tied), key=lambda each: -each.net_gain)
    best, *others = (each.fit for each in tied)
    rivals = []
    for other in (other for other in others if _differ(best, other)):
        dropped = {name: term for name, term in other.terms.items() if name in incumbent.terms.keys() - best.terms}
        rivals.append(Rival(equal_of(best, other), dropped))
    return best, rivals


def _differ(fit: Fit, other: Fit) -> bool:
    """Whether each has a parameter that the other lacks."""
    return bool(fit.values.keys() - other.values.keys() and other.values.keys() - fit.values.keys())


def _pruned(challenger: Challenger, locked: Terms) -> Challenger:
    earlier = [name for name in challenger.incumbent.terms if name in challenger.fit.terms and name not in locked]
    fit, _ = eliminate(challenger.fit, earlier, locked)
    return Challenger.against(fit, challenger.incumbent)


def of_the_gain(fit: Fit) -> list[Equal]:
    """A servo moves the same when its gain, load, inertia and friction are all scaled. Only the load pins that scale.

    So a gain of k times the model's may be the model's own gain under 1/k of the load. A force limit also pins it, but
    a higher gain under the same limit is how a fit imitates a weak drive.
    """
    candidates = fit.candidates
    names = candidates.names(fit.terms[GAIN])
    entries = candidates.base.catalogue.entries
    scale = sum(entries[name].about.nominal for name in names) / sum(fit.values[name] for name in names)
    scaled = {name: scale * value for name, value in fit.values.items() if name.endswith(".frictionloss")}
    equals = []
    for family in (name for name in _LOADS if name in candidates.elements and (name == _MASS or name not in fit.terms)):
        term = Term(family, candidates.elements[family], shared=family != _MASS)
        present = {name: fit.values.get(name, entries[name].about.nominal) for name in candidates.names(term)}
        load = {name: scale * value if family == _MASS else 1 - scale for name, value in present.items()}
        if candidates.is_far_off(load) or min(load.values()) < 0:
            continue
        other = fit.refitted(without_families(fit.terms, GAIN) | {family: term}, scaled | load, THOROUGH)
        if other and gain_of(fit, other).size < (_WITHIN_THE_ERROR if fit.leaves_error else _SAME_LAW):
            equals.append(replace(equal_of(fit, other), other=tuple(load)))
    return equals
