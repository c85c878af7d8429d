"""What `auto` may choose from on one robot, and what it always fits."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np

from simtrue import patterns
from simtrue.errors import InputError
from simtrue.model.catalogue import Entry
from simtrue.model.parameters import resolve
from simtrue.model.selection import Term
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.select.candidates import Candidates, Terms
from simtrue.select.families import COMMAND_DELAY, COMPANIONS, FAMILIES, PASSIVE
from simtrue.select.free import can_be_tried


def candidates_of(stated: Experiment) -> Candidates:
    """`stated` has the user's own entries, which always stand."""
    written = resolve(stated.job.settings, stated.catalogue)
    allowed = _allowed(stated) & can_be_tried(stated, stated.space.at(stated.space.start)) - written.keys()
    entries = stated.catalogue.entries.items()
    properties = {name: entry.about for name, entry in entries if name in allowed and _may_show(stated, entry)}
    return Candidates(stated, properties)


def basic_terms(candidates: Candidates) -> Terms:
    """What a policy feels of its drives, and whatever friction or inertia the model guesses.

    A robot without any of that has its contacts, or else its joints' friction, or else its masses. On the ground,
    like joints share their values, since contacts leave too little to tell them apart.
    """
    stated = candidates.base
    source = stated.source
    driven = {source.driven_joint(i) for i in range(source.model.nactuator)}

    def is_basic(entry: Entry) -> bool:
        is_driven = entry.kind.name == "joint" and entry.id in driven
        return entry.prop == "delay" or is_driven or entry.about.nominal > 0

    passive = [name for name, family in FAMILIES.items() if family.props[0] in PASSIVE]
    usual = _terms(candidates, [*passive, COMMAND_DELAY], is_basic)
    if usual and stated.unseen_heights:
        return {name: replace(term, shared=True) for name, term in usual.items()} | _of_walking(candidates)
    if usual or len(stated.space):
        return usual
    return (
        _terms(candidates, ["geom.friction", "geom.contact_time", "geom.contact_damping"])
        or _terms(candidates, ["joint.damping", "joint.frictionloss"])
        or _terms(candidates, ["body.mass"])
    )


def with_earlier(candidates: Candidates, earlier: Iterable[Term]) -> Terms:
    """The basic terms, and as much of an earlier choice as the model and the settings still allow."""
    terms = basic_terms(candidates)
    for term in earlier:
        wanted = {*term.elements, *(terms[term.family].elements if term.family in terms else ())}
        if elements := tuple(each for each in candidates.elements.get(term.family, ()) if each in wanted):
            terms[term.family] = replace(term, elements=elements)
    return terms


def _of_walking(candidates: Candidates) -> Terms:
    """The trunk's load and the feet's grip."""
    model = candidates.base.source.model
    trunks = model.jnt_bodyid[np.isin(model.jnt_qposadr + 2, candidates.base.unseen_heights)]
    load = _terms(candidates, ["body.mass", "body.com_x"], lambda entry: entry.id in trunks)
    return load | _terms(candidates, ["geom.friction"])


def _terms(
    candidates: Candidates, families: Collection[str], wanted: Callable[[Entry], bool] = lambda _: True
) -> Terms:
    terms = {}
    for name in (name for name in families if name in candidates.elements):
        entries = (candidates.base.catalogue.entries[each] for each in candidates.names(candidates.on_all(name)))
        if elements := tuple(dict.fromkeys(entry.element for entry in entries if wanted(entry))):
            terms[name] = Term(name, elements, shared=FAMILIES[name].kind in ("actuator", "geom"))
    return terms


def _may_show(experiment: Experiment, entry: Entry) -> bool:
    """Whether the logs could tell it, and nothing likelier says the same."""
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
        elif family and family.is_nonsmooth:
            allowed.update(map(name.sibling, family.props))
    return allowed
