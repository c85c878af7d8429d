"""The terms that one robot may have, the parameters that a set of them stands for, and its penalty."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from simtrue.inertia import CENTRE_OF_MASS
from simtrue.logs.walks.feet import trunks_of
from simtrue.model.catalogue.base import Property
from simtrue.model.likeness import like_groups
from simtrue.model.parameters import Resolved
from simtrue.model.selection import Term
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.owners import measured_joints
from simtrue.select.families import COMPANIONS, FAMILIES, INERTIA, PREREQUISITES, WELL_KNOWN, Family
from simtrue.settings import Parameter
from simtrue.settings.schema import Prior, Tie
from simtrue.sim.effect_kinds import is_effect

Terms = dict[str, Term]
"""By family."""

FEW_JOINTS = 3
"""With no more, fits are cheap enough to try every term on every joint."""
_PER_SIGMA_SQUARED = 0.005
"""What a value adds to the penalty for lying one sigma of its prior from the model's. A mass that is 70% off then costs
more than any effect, and is still kept where it removes much of the error."""
_FAR_OFF = 2.0
_FAR_OFF_PENALTY = 0.7
"""A value so many times off on the sample may, on all the data, reach where the verdict rejects it. So it must halve
the squared error."""

_TRUNK_SIGMA = 0.5
"""A walker's trunk carries the battery, the computer and any payload, which its drawing often lacks."""
_ON_A_WALKER = {"body.mass": 0.08, "joint.encoder_bias": 0.2}
"""Its limbs are mostly motors of a known weight. With joints zeroed much worse than 0.02 rad, it would not walk."""
_ACCELEROMETER_SIGMA = 0.3
"""m/s². Data sheets of MEMS sensors allow a bias of some tens of milli-g."""


class Candidates:
    def __init__(
        self,
        base: Experiment,
        properties: Mapping[str, Property],
        families: Mapping[str, Family] = FAMILIES,
        open_ended: Mapping[str, float] = {},
    ) -> None:
        """`properties` has the parameters that may be fitted beside those of `base`, by name.

        Those that are `open_ended`, such as a payload, are not well known. Their priors have these sigmas.
        """
        self._open_ended = open_ended
        self.base = base
        self.properties = properties
        self.families = families
        self.joints = max(len(measured_joints(base)), 1)
        self._groups: dict[Term, list[list[str]]] = {}

    @property
    def is_small(self) -> bool:
        return self.joints <= FEW_JOINTS

    @cached_property
    def elements(self) -> dict[str, tuple[str, ...]]:
        """By family, the elements that could have it. A family with none is left out."""
        found: dict[str, list[str]] = {}
        for name in map(ParameterName, self.properties):
            found.setdefault(f"{name.kind}.{name.prop}", []).append(str(name.element))
        return {name: tuple(found[name]) for name in self.families if name in found}

    @property
    def smooth(self) -> list[str]:
        return [name for name in self.elements if not self.families[name].is_nonsmooth]

    @property
    def nonsmooth(self) -> list[str]:
        return [name for name in self.elements if self.families[name].is_nonsmooth]

    def on_all(self, family: str) -> Term:
        return Term(family, self.elements[family])

    def is_effect(self, family: str) -> bool:
        return is_effect(self.base.catalogue, self.names(self.on_all(family))[0])

    def names(self, term: Term) -> list[str]:
        family = self.families[term.family]
        names = (ParameterName.of(family.kind, element, prop) for element in term.elements for prop in family.props)
        return [str(name) for name in names if name in self.properties]

    def label(self, term: Term) -> str:
        """The name of its first parameter, or a pattern if it is on several elements."""
        family = self.families[term.family]
        return str(ParameterName.of(family.kind, term.elements[0] if len(term.elements) == 1 else "*", family.props[0]))

    def groups(self, term: Term) -> list[list[str]]:
        """Its parameters, in groups that have one value."""
        if term not in self._groups:
            names = self.names(term)
            self._groups[term] = like_groups(self.base.catalogue, names) if term.shared else [[name] for name in names]
        return self._groups[term]

    def entries(self, terms: Terms) -> dict[str, Parameter]:
        """As in `params.yaml`, by name. The first of each group leads it, and the others are tied to that."""
        groups = [group for term in terms.values() for group in self.groups(term)]
        entries = {}
        for leader, *followers in (*groups, *self._companions(groups)):
            entries[leader] = Parameter(prior=self._priors.get(leader))
            entries |= dict.fromkeys(followers, Parameter(tie=Tie(to=leader)))
        for body in terms[INERTIA].elements if INERTIA in terms else ():
            for name in (str(ParameterName.of("body", body, prop)) for prop in ("mass", *CENTRE_OF_MASS)):
                if name not in self.base.space.parameters:
                    entries.setdefault(name, Parameter(fixed=self.base.catalogue.entries[name].about.nominal))
        return entries

    def parameters(self, terms: Terms) -> dict[str, Resolved]:
        """Those of the base, and of the terms."""
        entries = self.entries(terms).items()
        chosen = {name: Resolved(name, "", entry, self._about(name)) for name, entry in entries}
        return self.base.space.parameters | chosen

    def penalty(self, terms: Terms, values: Mapping[str, float] = {}) -> float:
        """Σ p (1 + m/n) / 2 over the terms, with m values each on a robot of n joints; and more for unlikely values.

        The cost is the joints' mean, so a term on one joint of many can remove only little of it. But it was picked
        among many such. So a term on only some elements has p/√n for each of them, up to the penalty of all.
        """
        total = 0.0
        for term in terms.values():
            family = self.families[term.family]
            groups = self.groups(replace(term, elements=self.elements[term.family]))
            of_all = (1 + len(groups) / len(family.props) / self.joints) / 2
            total += family.penalty * min(of_all, len(term.elements) / math.sqrt(self.joints))
        for name in sorted(self._priors.keys() & values.keys()):
            sigmas = (values[name] - self.properties[name].nominal) / self._priors[name].sigma
            total += _PER_SIGMA_SQUARED * sigmas**2 / self.joints
        return total + _FAR_OFF_PENALTY * self.is_far_off(values)

    def is_far_off(self, values: Mapping[str, float]) -> bool:
        """Whether a mass or a strength lies far from the model's."""
        ratios = (values[name] / self.properties[name].nominal for name in self._well_known if name in values)
        return any(not 1 / _FAR_OFF <= ratio <= _FAR_OFF for ratio in ratios)

    def _about(self, name: str) -> Property:
        return self.properties.get(name) or self.base.catalogue.entries[name].about

    def _companions(self, groups: list[list[str]]) -> list[list[str]]:
        names = (ParameterName(name) for group in groups for name in group)
        others = COMPANIONS | PREREQUISITES
        needed = {str(name.sibling(others[name.prop])) for name in names if name.prop in others}
        return like_groups(self.base.catalogue, sorted(needed & self.properties.keys()))

    @cached_property
    def _well_known(self) -> list[str]:
        names = (name for family in WELL_KNOWN if family in self.elements for name in self.names(self.on_all(family)))
        return [name for name in names if name not in self._open_ended]

    @cached_property
    def _priors(self) -> dict[str, Prior]:
        priors = {}
        for family in self.elements:
            for name in self.names(self.on_all(family)):
                usual = self._sigma(name, self.families[family]) * self.properties[name].typical
                if sigma := self._open_ended.get(name, usual):
                    priors[name] = Prior(sigma=float(f"{sigma:.2g}"))
        return priors

    def _sigma(self, name: str, family: Family) -> float:
        """In typical sizes."""
        walk = self.base.aligned.walk
        entry = self.base.catalogue.entries[name]
        if (
            walk
            and family.sigma
            and entry.kind.name == "body"
            and entry.id in trunks_of(self.base.source, walk.stance.feet)
        ):
            return _TRUNK_SIGMA
        if walk and family.name in _ON_A_WALKER:
            return _ON_A_WALKER[family.name]
        if walk and family.name == "signal.bias" and entry.element.startswith(f"sensor.{walk.accelerometer}."):
            return _ACCELEROMETER_SIGMA
        return family.sigma


def without_families(terms: Terms, *families: str) -> Terms:
    return {name: term for name, term in terms.items() if name not in families}


def with_elements(terms: Terms, term: Term) -> Terms:
    """With the term's family on its elements too."""
    present = terms[term.family].elements if term.family in terms else ()
    return terms | {term.family: replace(term, elements=(*present, *term.elements))}
