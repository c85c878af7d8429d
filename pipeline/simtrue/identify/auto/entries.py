"""A selection as entries of `params.yaml`, and the job and the data that they make."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from simtrue import patterns
from simtrue.identify.auto import disturbed
from simtrue.identify.auto.basic import basic_terms, candidates_of
from simtrue.identify.pooling import FEWEST_ALIKE
from simtrue.inertia import MOMENTS
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.logs.walks.balance import balance_of
from simtrue.manifest import Manifest
from simtrue.model.catalogue import Catalogue
from simtrue.model.selection import Selection
from simtrue.names import ParameterName
from simtrue.problem.experiment import experiment_of
from simtrue.select.candidates import Candidates, Terms
from simtrue.select.families import FAMILIES, INERTIA, PASSIVE
from simtrue.settings import Parameter

_LINE_WIDTH = 1000
"""So that no entry is folded."""


def of(candidates: Candidates, terms: Terms, only_plain: Terms) -> dict[str, Any]:
    """By name or pattern. Any joint may also have a random torque, if the `ranges` stage finds that it helps."""
    by_name = {name: _written(entry) for name, entry in candidates.entries(terms | only_plain).items()}
    for name in (name for term in only_plain.values() for name in candidates.names(term)):
        if "tie" not in by_name[name]:
            by_name[name]["plain_only"] = True
    for term in terms.values():
        family = FAMILIES[term.family]
        has_like_joints = max(map(len, candidates.groups(replace(term, shared=True)))) >= FEWEST_ALIKE
        if family.kind == "joint" and family.props[0] in PASSIVE and not term.shared and has_like_joints:
            by_name |= {name: {"pooled": True} for name in candidates.names(term)}
    for body in (terms | only_plain)[INERTIA].elements if INERTIA in terms | only_plain else ():
        by_name = {name: entry for name, entry in by_name.items() if name not in _moments_of(body)}
        by_name[str(ParameterName.of("body", body, "inertia"))] = {}
    torques = (str(ParameterName.of("joint", joint, "disturbance")) for joint in candidates.base.aligned.motions)
    by_name |= {name: {} for name in torques if name in candidates.properties}
    return _with_patterns(candidates.base.catalogue, by_name)


def _moments_of(body: str) -> list[str]:
    return [ParameterName.of("body", body, prop) for prop in MOMENTS]


def _written(entry: Parameter) -> dict[str, Any]:
    return entry.model_dump(mode="json", exclude_defaults=True)


def _with_patterns(catalogue: Catalogue, by_name: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """A property that every element has alike gets one entry."""
    by_pattern: dict[str, list[str]] = {}
    for name in map(ParameterName, by_name):
        by_pattern.setdefault(str(ParameterName.of(name.kind, "*", name.prop)), []).append(str(name))
    entries = {}
    for pattern, (first, *others) in by_pattern.items():
        is_on_all = others and catalogue.matching(pattern) == {first, *others}
        if is_on_all and all(by_name[name] == by_name[first] for name in others):
            entries[pattern] = by_name[first]
        elif is_on_all and all(by_name[name] == {"tie": {"to": first}} for name in others):
            entries[pattern] = by_name[first] | {"shared": True}
        else:
            entries |= {name: by_name[name] for name in (first, *others)}
    return entries


def applied(selection: Selection | None, job: Job, aligned: Aligned) -> tuple[Job, Aligned]:
    """The job as if the user had written the selection, and the data without the disturbed stretches."""
    if selection is None:
        return job, aligned
    settings = job.settings
    chosen = {pattern: Parameter(**entry) for pattern, entry in selection.parameters.items()}
    changes = {
        "parameters": chosen | settings.parameters,
        "identify": settings.identify.model_copy(update={"friction": _friction(selection)}),
    }
    chosen_job = replace(job, settings=settings.model_copy(update=changes), written=job.written or settings)
    chosen_job = chosen_job.with_encoders(selection.encoder)
    left_out = (*selection.disturbed, *selection.surplus)
    return chosen_job, aligned.each(lambda kind: replace(kind, fit=disturbed.without(kind.fit, left_out)))


def with_basic_terms(job: Job, aligned: Aligned) -> Job:
    """Before anything is chosen: with what `auto` always fits."""
    if not job.settings.chooses:
        return job
    candidates = candidates_of(experiment_of(job, balance_of(aligned.kinds[-1])))
    sticks = job.settings.identify.friction == "sticks"
    return applied(Selection(of(candidates, basic_terms(candidates), {}), {}, sticks, ()), job, aligned)[0]


def as_chosen_in(fit: Manifest | None, job: Job, aligned: Aligned) -> Job:
    """With what `auto` chose in an earlier fit, or else with its basic terms."""
    selection = fit["evidence"]["selection"] if fit and job.settings.chooses else None
    if fit is None or selection is None:
        return with_basic_terms(job, aligned)
    parameters = YAML(typ="safe").load(selection["settings"])["parameters"]
    of_signals = [name for name in map(ParameterName, parameters) if name.is_signal]
    unlogged = [name for name in of_signals if not patterns.select(name.element, aligned.columns)]
    parameters = {name: entry for name, entry in parameters.items() if name not in unlogged}
    structure = fit["structure"]
    return applied(Selection(parameters, structure["encoder"], structure["friction"] == "sticks", ()), job, aligned)[0]


def _friction(selection: Selection) -> str:
    return "sticks" if selection.sticks else "creeps"


def block(selection: Selection, job: Job, with_torques: bool) -> str:
    """YAML that repeats the choice without choosing. It goes beside `model`, in place of `auto` and `parameters`."""
    written = job.written or job.settings
    entries = {pattern: _written(entry) for pattern, entry in written.parameters.items()}
    entries |= {
        key: entry for key, entry in selection.parameters.items() if with_torques or not key.endswith(".disturbance")
    }
    document: dict[str, Any] = {"parameters": {pattern: _on_one_line(entry) for pattern, entry in entries.items()}}
    if selection.encoder:
        document["rig"] = _on_one_line(job.settings.rig.model_dump(mode="json", exclude_defaults=True))
    identify = written.identify.model_dump(mode="json", exclude_defaults=True)
    document["identify"] = _on_one_line(identify | {"friction": _friction(selection)})
    if selection.disturbed:
        document["auto"] = []
    text = io.StringIO()
    yaml = YAML()
    yaml.width = _LINE_WIDTH
    yaml.dump(document, text)
    return text.getvalue()


def _on_one_line(mapping: dict[str, Any]) -> CommentedMap:
    inline = CommentedMap(mapping)
    inline.fa.set_flow_style()
    return inline
