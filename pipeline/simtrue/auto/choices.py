"""The terms that one robot may have, and the parameters that a set of them stands for."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from simtrue import patterns
from simtrue.auto.families import COMMAND_DELAY, COMPANIONS, FAMILIES, PASSIVE, Family
from simtrue.errors import InputError
from simtrue.model.catalogue import Entry
from simtrue.model.likeness import like_groups
from simtrue.model.parameters import resolve
from simtrue.model.selection import Term
from simtrue.names import ParameterName
from simtrue.settings import Parameter
from simtrue.settings.schema import Prior, Tie
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.owners import measured_joints
from simtrue.sim.effect_kinds import is_effect
from simtrue.verdict.missing import can_be_tried
from simtrue.verdict.plausibility import WELL_KNOWN

Terms = dict[str, Term]
"""By family."""

_PER_SIGMA_SQUARED = 0.005
"""What a value adds to the price for lying one sigma of its prior from the model's. A mass that is 70% off then costs
more than any effect, and is still kept where it removes much of the error."""
_FAR_OFF = 2.0
_FAR_OFF_PRICE = 0.7
"""A value so many times off on the sample may, on all the data, reach where the verdict rejects it. So it must halve
the squared error."""
_FEW_JOINTS = 3


class Choices:
    def __init__(self, stated: Experiment) -> None:
        """`stated` has the user's own entries, which always stand."""
        self.stated = stated
        self.catalogue = stated.catalogue
        self._groups: dict[Term, list[list[str]]] = {}
        self.joints = max(len(measured_joints(stated)), 1)
        written = resolve(stated.job.settings, self.catalogue)
        allowed = _allowed(stated) & can_be_tried(stated, stated.space.at(stated.space.start)) - written.keys()
        self._open = {name for name in allowed if self._may_show(self.catalogue.entries[name])}

    @property
    def fits_are_cheap(self) -> bool:
        return self.joints <= _FEW_JOINTS

    def is_open(self, name: str) -> bool:
        return name in self._open

    def is_effect(self, family: str) -> bool:
        return is_effect(self.catalogue, self.first_of(family).name)

    def is_in_mjcf(self, family: str) -> bool:
        return self.first_of(family).kind.in_mjcf

    def first_of(self, family: str) -> Entry:
        return self.catalogue.entries[self.names(Term(family, self.elements[family]))[0]]

    @cached_property
    def elements(self) -> dict[str, tuple[str, ...]]:
        """By family, the elements that could have it. A family with none is left out."""
        found: dict[str, list[str]] = {}
        for name, entry in self.catalogue.entries.items():
            family = FAMILIES.get(f"{entry.kind.name}.{entry.prop}")
            if family and name in self._open:
                found.setdefault(family.name, []).append(entry.element)
        return {name: tuple(found[name]) for name in FAMILIES if name in found}

    @cached_property
    def basic(self) -> Terms:
        """What is always fitted: what a policy feels of its drives, and whatever friction or inertia the model guesses.

        A robot without any of that has its contacts, or else its joints' friction, or else its masses. On the ground,
        like joints share their values, since contacts leave too little to tell them apart.
        """
        source = self.stated.source
        driven = {source.driven_joint(i) for i in range(source.model.nactuator)}

        def is_basic(entry: Entry) -> bool:
            is_driven = entry.kind.name == "joint" and entry.id in driven
            return entry.prop == "delay" or is_driven or entry.about.nominal > 0

        passive = [name for name, family in FAMILIES.items() if family.props[0] in PASSIVE]
        usual = self._terms([*passive, COMMAND_DELAY], is_basic)
        if usual and self.stated.unseen_heights:
            return {name: replace(term, shared=True) for name, term in usual.items()} | self._of_walking()
        if usual or len(self.stated.space):
            return usual
        contacts = ("geom.friction", "geom.contact_time", "geom.contact_damping")
        return (
            self._terms(contacts) or self._terms(["joint.damping", "joint.frictionloss"]) or self._terms(["body.mass"])
        )

    def _of_walking(self) -> Terms:
        """The trunk's load and the feet's grip."""
        model = self.stated.source.model
        trunks = model.jnt_bodyid[np.isin(model.jnt_qposadr + 2, self.stated.unseen_heights)]
        return self._terms(["body.mass", "body.com_x"], lambda entry: entry.id in trunks) | self._terms(
            ["geom.friction"]
        )

    def usable(self, terms: Iterable[Term]) -> Terms:
        """The basic terms, and as much of these as the model and the settings still allow."""
        usable = dict(self.basic)
        for term in terms:
            wanted = {*term.elements, *(usable[term.family].elements if term.family in usable else ())}
            if elements := tuple(each for each in self.elements.get(term.family, ()) if each in wanted):
                usable[term.family] = replace(term, elements=elements)
        return usable

    def names(self, term: Term) -> list[str]:
        family = FAMILIES[term.family]
        names = (ParameterName.of(family.kind, element, prop) for element in term.elements for prop in family.props)
        return [str(name) for name in names if name in self._open]

    def groups(self, term: Term) -> list[list[str]]:
        """Its parameters, in groups that have one value."""
        if term not in self._groups:
            names = self.names(term)
            self._groups[term] = like_groups(self.catalogue, names) if term.shared else [[name] for name in names]
        return self._groups[term]

    def companions(self, terms: Terms) -> list[list[str]]:
        names = (ParameterName(name) for term in terms.values() for name in self.names(term))
        needed = {name.sibling(COMPANIONS[name.prop]) for name in names if name.prop in COMPANIONS}
        return like_groups(self.catalogue, sorted(map(str, needed & self._open)))

    def entries(self, terms: Terms) -> dict[str, Parameter]:
        """By name. The first of each group leads it."""
        entries = {}
        for term in terms.values():
            for leader, *followers in self.groups(term):
                entries[leader] = Parameter(prior=self._prior(FAMILIES[term.family], leader))
                entries |= dict.fromkeys(followers, Parameter(tie=Tie(to=leader)))
        for leader, *followers in self.companions(terms):
            entries[leader] = Parameter()
            entries |= dict.fromkeys(followers, Parameter(tie=Tie(to=leader)))
        return entries

    def price(self, terms: Terms) -> float:
        """Σ p (1 + m/n) / 2 over the terms, with m values each on a robot of n joints.

        The cost is the joints' mean, so a term on one joint of many can buy only little. But it was picked among many
        such. So a term on only some elements pays p/√n for each of them, up to the price of all.
        """
        total = 0.0
        for term in terms.values():
            family = FAMILIES[term.family]
            on_all = replace(term, elements=self.elements[term.family])
            values = len(self.groups(on_all)) / len(family.props)
            of_all = (1 + values / self.joints) / 2
            total += family.price * min(of_all, len(term.elements) / math.sqrt(self.joints))
        return total

    def implausibility(self, values: Mapping[str, float]) -> float:
        """In the units of `price`."""
        squares = (
            ((values.get(name, nominal) - nominal) / sigma) ** 2 for name, (nominal, sigma) in self._priors.items()
        )
        return _PER_SIGMA_SQUARED * sum(squares) / self.joints + _FAR_OFF_PRICE * bool(self.far_off(values))

    def far_off(self, values: Mapping[str, float]) -> set[str]:
        """The families with a mass or a strength that lies far from the model's."""
        return {
            family
            for name, (family, nominal) in self._well_known.items()
            if not nominal / _FAR_OFF <= values.get(name, nominal) <= nominal * _FAR_OFF
        }

    @cached_property
    def _well_known(self) -> dict[str, tuple[str, float]]:
        families = {f"{kind}.{prop}" for kind, prop in WELL_KNOWN} & self.elements.keys()
        return {
            name: (family, self.catalogue.entries[name].about.nominal)
            for family in families
            for name in self.names(Term(family, self.elements[family]))
        }

    @cached_property
    def _priors(self) -> dict[str, tuple[float, float]]:
        priors = {}
        for family, elements in self.elements.items():
            for name in self.names(Term(family, elements)):
                if prior := self._prior(FAMILIES[family], name):
                    priors[name] = (self.catalogue.entries[name].about.nominal, prior.sigma)
        return priors

    def _prior(self, family: Family, name: str) -> Prior | None:
        sigma = family.sigma * self.catalogue.entries[name].about.typical
        return Prior(sigma=float(f"{sigma:.2g}")) if sigma else None

    def _terms(self, families: Collection[str], wanted: Callable[[Entry], bool] = lambda _: True) -> Terms:
        terms = {}
        for name in families:
            family = FAMILIES[name]
            entries = (self.catalogue.entries[each] for each in self.names(Term(name, self.elements.get(name, ()))))
            if elements := tuple(dict.fromkeys(entry.element for entry in entries if wanted(entry))):
                terms[name] = Term(name, elements, shared=family.kind in ("actuator", "geom"))
        return terms

    def _may_show(self, entry: Entry) -> bool:
        """Whether the logs could tell it, and nothing likelier says the same."""
        experiment = self.stated
        model = experiment.source.model
        if entry.about.by_name:
            return False
        if entry.kind.name == "signal":
            return entry.about.suspect and entry.element in experiment.aligned.channels
        if entry.kind.name == "geom":
            body = model.geom_bodyid[entry.id]
            return bool(model.body_weldid[body]) and any(body in pair for pair in experiment.plant.contact_pairs)
        if entry.kind.name == "body" and not entry.prop.startswith("tilt"):
            return bool(model.body_weldid[entry.id])
        if entry.prop == "kp":
            return entry.about.nominal > 0 and f"ctrl.{entry.element}.kp" not in experiment.aligned.columns
        if entry.kind.name == "joint" and entry.kind.opt_in:
            return entry.element in experiment.aligned.motions
        return True


def without_families(terms: Terms, *families: str) -> Terms:
    return {name: term for name, term in terms.items() if name not in families}


def _allowed(stated: Experiment) -> set[str]:
    """By the setting `auto`."""
    catalogue = stated.catalogue
    setting = stated.job.settings.auto
    if setting is True:
        return set(catalogue.entries)
    if setting == "plain":
        return {name for name, entry in catalogue.entries.items() if entry.kind.in_mjcf}

    allowed: set[str] = set()
    for pattern in setting or ():
        names = [name for name in catalogue.entries if patterns.select(pattern, catalogue.aliases(name))]
        if not names:
            raise InputError(f"params.yaml, auto, '{pattern}': {catalogue.explain_absence(pattern)}")
        allowed.update(names)
    for name in map(ParameterName, list(allowed)):  # what a property means nothing without comes with it
        family = FAMILIES.get(f"{name.kind}.{name.prop}")
        if name.prop in COMPANIONS:
            allowed.add(name.sibling(COMPANIONS[name.prop]))
        elif family and family.is_abrupt:
            allowed.update(map(name.sibling, family.props))
    return allowed
