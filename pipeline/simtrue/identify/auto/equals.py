"""Other terms that follow the data as well as the chosen ones, and so leave the values open."""

from __future__ import annotations

import math
from dataclasses import replace

from simtrue.identify.auto.basic import terms_on
from simtrue.model.selection import Equal, Term
from simtrue.names import ParameterName
from simtrue.select.candidates import Terms, without_families
from simtrue.select.families import GAIN, PASSIVE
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
_SPRINGS = ("joint.stiffness", "tendon.stiffness")


def equal_of(chosen: Fit, other: Fit) -> Equal:
    entries = chosen.candidates.base.catalogue.entries
    own = tuple(str(name) for name in chosen.values if name not in other.values)
    theirs = {name: entries[name].about.nominal for name in own if entries[name].kind.in_mjcf} | other.values
    ours = {name: entries[name].about.nominal for name in other.values if name in entries} | chosen.values
    shifts = {str(name): theirs[name] - value for name, value in ours.items() if name in theirs}
    return Equal(own, tuple(str(name) for name in other.values if name not in chosen.values), shifts)


def among(accepted: list[Challenger]) -> list[Equal]:
    """The challengers that tie with the first, by other terms."""
    best, *others = accepted
    ours = best.fit.values.keys()
    equals = []
    for other in others:
        theirs = other.fit.values.keys()
        if ours - theirs and theirs - ours and best.gain.size - other.gain.size < _TIE:
            equals.append(equal_of(best.fit, other.fit))
    return equals


def of_the_gain(fit: Fit) -> list[Equal]:
    """A servo moves the same when its gain, load, inertia and friction are all scaled. Only the load pins that scale.

    So a gain of k times the model's may be the model's own gain under 1/k of the load. A force limit also pins it, but
    a higher gain under the same limit is how a fit imitates a weak drive.
    """
    candidates = fit.candidates
    entries = candidates.base.catalogue.entries
    scale = _scale(fit)
    scaled = {name: scale * value for name, value in fit.values.items() if name.endswith(".frictionloss")}
    equals = []
    for family in (name for name in _LOADS if name in candidates.elements and (name == _MASS or name not in fit.terms)):
        term = Term(family, candidates.elements[family], shared=family != _MASS)
        present = {name: fit.values.get(name, entries[name].about.nominal) for name in candidates.names(term)}
        load = {name: scale * value if family == _MASS else 1 - scale for name, value in present.items()}
        if candidates.is_far_off(load) or min(load.values()) < 0:
            continue
        other = fit.refitted(without_families(fit.terms, GAIN) | {family: term}, scaled | load, THOROUGH)
        if other and _does_as_well(other, fit):
            equals.append(replace(equal_of(fit, other), other=tuple(load)))
    return equals


def by_the_springs(fit: Fit, locked: Terms) -> Fit | None:
    """A fit that does as well with the model's own gain, and with its springs scaled. They are a load too.

    The gain is fitted first, so it stands in for the springs, and the terms on the bodies then make up for the gain.
    So this is tried without those, and then with them.
    """
    candidates = fit.candidates
    springs = terms_on(candidates, _SPRINGS, lambda entry: entry.about.nominal > 0)
    if GAIN in locked or not springs or not fit.terms.keys().isdisjoint(springs):
        return None
    springs = {family: replace(term, shared=True) for family, term in springs.items()}
    present = {
        name: candidates.properties[name].nominal for term in springs.values() for name in candidates.names(term)
    }
    present |= {name: value for name, value in fit.values.items() if ParameterName(name).prop in PASSIVE}
    scaled = {name: _scale(fit) * value for name, value in present.items()}
    of_bodies = tuple(name for name in fit.terms if candidates.families[name].kind == "body" and name not in locked)
    for dropped in dict.fromkeys([of_bodies, ()]):
        other = fit.refitted(without_families(fit.terms, GAIN, *dropped) | springs, scaled, THOROUGH)
        if other and _does_as_well(other, fit):
            return other
    return None


def _scale(fit: Fit) -> float:
    """The model's gain over the fitted one."""
    names = fit.candidates.names(fit.terms[GAIN])
    return sum(fit.candidates.properties[name].nominal for name in names) / sum(fit.values[name] for name in names)


def _does_as_well(other: Fit, fit: Fit) -> bool:
    return gain_of(fit, other).size < (_WITHIN_THE_ERROR if fit.leaves_error else _SAME_LAW)
