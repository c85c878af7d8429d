"""What `auto` may choose from on one robot, and what it always fits."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from simtrue import patterns
from simtrue.errors import InputError
from simtrue.identify.auto import walks
from simtrue.inertia import MOMENTS
from simtrue.model.catalogue import Entry
from simtrue.model.parameters import resolve
from simtrue.model.selection import Term
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.select.candidates import Candidates, Terms
from simtrue.select.families import COMMAND_DELAY, COMPANIONS, FAMILIES, GAIN, PASSIVE, PREREQUISITES, STRENGTH
from simtrue.select.free import can_be_tried
from simtrue.select.off_joint import is_far_fetched


def candidates_of(stated: Experiment, also: Collection[str] = (), open_ended: Mapping[str, float] = {}) -> Candidates:
    """`stated` has the user's own entries, which always stand. `also` are parameters that are not usually tried."""
    written = resolve(stated.job.settings, stated.catalogue)
    allowed = _allowed(stated) & can_be_tried(stated, stated.space.at(stated.space.start)) - written.keys()
    entries = ((name, entry) for name, entry in stated.catalogue.entries.items() if name in allowed)
    properties = {name: entry.about for name, entry in entries if name in also or _may_show(stated, entry)}
    return Candidates(stated, properties, open_ended=open_ended)


def basic_terms(candidates: Candidates) -> Terms:
    """What a policy feels of its drives, and whatever friction or inertia the model guesses.

    A robot without any of that has its contacts, or else its joints' friction, or else its masses.
    """
    stated = candidates.base
    source = stated.source
    driven = {source.driven_joint(i) for i in range(source.model.nactuator)}

    def is_basic(entry: Entry) -> bool:
        is_driven = entry.kind.name == "joint" and entry.id in driven
        return entry.prop == "delay" or is_driven or entry.about.nominal > 0

    passive = [name for name, family in FAMILIES.items() if family.props[0] in PASSIVE]
    usual = terms_on(candidates, [*passive, COMMAND_DELAY], is_basic)
    if stated.job.settings.total_mass:
        usual |= terms_on(candidates, ["body.mass"], lambda entry: _is_root(source, entry))
    if walk := stated.aligned.walk:
        for family, wanted in walks.basic(source, walk).items():
            usual |= terms_on(candidates, [family], wanted)
    if usual or len(stated.space):
        return usual
    return (
        terms_on(candidates, ["geom.friction", "geom.contact_time", "geom.contact_damping"])
        or terms_on(candidates, ["joint.damping", "joint.frictionloss"])
        or terms_on(candidates, ["body.mass"])
    )


def with_earlier(candidates: Candidates, earlier: Collection[Term]) -> Terms:
    """The basic terms, and as much of an earlier choice as the model and the settings still allow."""
    terms = basic_terms(candidates)
    for term in earlier:
        if term.family == GAIN and STRENGTH not in (each.family for each in earlier):  # which does much the same
            terms.pop(STRENGTH, None)
        wanted = {*term.elements, *(terms[term.family].elements if term.family in terms else ())}
        if elements := tuple(each for each in candidates.elements.get(term.family, ()) if each in wanted):
            terms[term.family] = replace(term, elements=elements)
    return terms


def _is_root(source: Source, entry: Entry) -> bool:
    """Whether it is the robot's base, which on a stand takes up what the scales show and the links do not."""
    return bool(entry.id == source.model.body_rootid[source.model.jnt_bodyid[0]])


def terms_on(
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
    if entry.about.by_name or entry.prop in MOMENTS or is_far_fetched(experiment, entry):
        return False
    if entry.kind.name == "signal":
        if (
            (walk := experiment.aligned.walk)
            and entry.prop == "bias"
            and entry.element.startswith(f"sensor.{walk.gyro}.")
        ):
            return False  # a walk's balance reads only the gyro's derivative
        return entry.about.suspect and entry.element in experiment.aligned.signals
    if entry.kind.name in ("geom", "site") and (walk := experiment.aligned.walk):
        return walks.may_show(experiment.source, walk, entry)
    if entry.kind.name == "site":
        return False
    if entry.kind.name == "geom":
        body = model.geom_bodyid[entry.id]
        return bool(model.body_weldid[body]) and any(body in pair for pair in experiment.plant.contact_pairs)
    if entry.kind.name == "body" and not entry.prop.startswith("tilt"):
        is_weighed = entry.prop == "mass" and experiment.job.settings.total_mass and _is_root(experiment.source, entry)
        return bool(model.body_weldid[entry.id] or is_weighed)
    if entry.prop in ("kp", "kd"):
        return entry.about.nominal > 0 and f"ctrl.{entry.element}.{entry.prop}" not in experiment.aligned.columns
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
        elif name.prop in PREREQUISITES:
            allowed.add(name.sibling(PREREQUISITES[name.prop]))
        elif family and family.is_nonsmooth:
            allowed.update(map(name.sibling, family.props))
    return allowed
