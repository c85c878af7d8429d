"""The score test: how much of the error each parameter that is not being fitted would remove.

No interval covers the bias of a wrong model. One more Jacobian, over the rest of the catalogue, finds it.
The three strongest suspects are then really fitted, on a part of the data.
"""

from __future__ import annotations

import json
import re

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.identify import nearby
from simtrue.identify.estimate import Estimate
from simtrue.identify.normal import bounded_step
from simtrue.identify.setup import Setup
from simtrue.intervals import jackknife
from simtrue.manifest.schema import Suspect
from simtrue.model.catalogue import Catalogue
from simtrue.model.rig import rigged
from simtrue.model.source import Source

WORTH_TELLING = 0.1
_SECONDS = 8.0
_SIGNIFICANT = 1e-4
"""The chance, per suspect, that noise alone passes the test."""


def suspects(setup: Setup, estimate: Estimate) -> list[Suspect]:
    """The strongest first. A property is tried on each element alone, and on all elements together."""
    if estimate.rough or not estimate.converged:
        return []
    progress.say("verdict: looking for parameters that are missing")
    entries, listed = setup.catalogue.entries, setup.space.parameters
    edited = _edited_by_plugins(setup, estimate)
    tried = {
        name: entry.about
        for name, entry in entries.items()
        if entry.about.suspect
        and all(_same_nominal(plant.catalogue, name, entry.about.nominal) for plant in setup.plants.values())
        and (entry.kind.name, entry.element) not in edited
        and not (name in listed and listed[name].entry.fitted)
        and (entry.kind.name != "signal" or entry.element in setup.aligned.channels)
    }
    around = nearby.look(setup, estimate, tried, _SECONDS)
    if not np.isfinite(total := around.costs.sum()) or total < 1:
        return []
    place = {coordinate.moves[0]: j for j, coordinate in enumerate(around.space.coordinates)}
    test = _Test(around, [place[coordinate.moves[0]] for coordinate in setup.space.coordinates])
    sets = {name: [place[name]] for name in tried}
    for name in tried:
        sets.setdefault(f"{entries[name].kind.name}.*.{entries[name].prop}", []).append(place[name])
    found = [
        Suspect(parameter=name, share=min(share, 1.0))
        for name, members in sets.items()
        if (name in tried or len(members) > 1) and (share := test.gain(members, WORTH_TELLING * total) / total) > 0
    ]
    strongest = sorted(found, key=lambda suspect: -suspect.share)[:3]
    for suspect in strongest:  # slopes alone misjudge what is far from linear, as friction is
        names = [around.space.coordinates[j].moves[0] for j in sets[suspect.parameter]]
        suspect.share = nearby.refit_share(setup, estimate, {name: tried[name] for name in names}, _SECONDS)
    return sorted((s for s in strongest if s.share >= WORTH_TELLING), key=lambda suspect: -suspect.share)


def _same_nominal(catalogue: Catalogue, name: str, nominal: float) -> bool:
    """Trying a value that a condition's model changes would undo that change."""
    return name in catalogue.entries and catalogue.entries[name].about.nominal == nominal


def _edited_by_plugins(setup: Setup, estimate: Estimate) -> set[tuple[str, str]]:
    """Trying one of these elements' parameters would undo the plug-in's edit."""
    if not setup.job.editors:
        return set()
    spec, values = rigged(setup.job.bundle, setup.job.settings.rig)[0], setup.space.at(estimate.point)
    for name, plugin in setup.job.editors.items():
        plugin.load()(spec, values[name])
    after = Catalogue(Source(spec.compile(), setup.source.pd)).entries
    changed = (
        e
        for name, e in setup.catalogue.entries.items()
        if name not in after or after[name].about.nominal != e.about.nominal
    )
    return {(entry.kind.name, entry.element) for entry in changed}


class _Test:
    def __init__(self, around: nearby.Nearby, fitted: list[int]) -> None:
        space, curvature = around.space, around.curvature
        self.lower, self.upper = np.maximum(space.lower - space.start, -10), np.minimum(space.upper - space.start, 10)
        free = [j for j in fitted if self.lower[j] < -1e-9 and self.upper[j] > 1e-9]
        hessian = curvature.hessians.sum(axis=0)
        inverse = jackknife.solve(hessian[np.ix_(free, free)] + np.eye(len(free)), np.eye(len(free)))
        follow, refit = inverse @ hessian[free], np.zeros(len(space))
        refit[free] = -inverse @ curvature.gradients[:, free].sum(axis=0)
        gradients = curvature.shifted(refit).gradients
        self.hessian = hessian - hessian[:, free] @ follow + np.eye(len(space))
        self.scores: Array = gradients - gradients[:, free] @ follow
        """Per window, with the fitted parameters free to make up for the suspect."""

    def gain(self, members: list[int], least: float) -> float:
        """The fall in cost; 0 if it is below `least`, or if the windows do not agree on it."""
        hessian, scores = self.hessian[np.ix_(members, members)], self.scores[:, members]
        step = bounded_step(hessian, scores.sum(axis=0), self.lower[members], self.upper[members])
        gain = float(-step @ (2 * scores.sum(axis=0) + hessian @ step))
        if gain < least:
            return 0.0
        votes = -scores @ step
        needed = jackknife.student(len(votes), 1 - _SIGNIFICANT) + np.sqrt(len(members)) - 1
        overwhelming = gain > max(5 * least, 30 + 3 * len(members))
        return gain if overwhelming or votes.sum() > needed * votes.std(ddof=1) * np.sqrt(len(votes)) else 0.0


def findings(setup: Setup, found: list[Suspect]) -> list[Finding]:
    result = []
    for suspect in found:
        name = suspect.parameter
        kind, prop = name.partition(".")[0], name.rpartition(".")[2]
        family = [
            n for n, e in setup.catalogue.entries.items() if "*" in name and (e.kind.name, e.prop) == (kind, prop)
        ]
        key = name if re.fullmatch(r"[\w.*/-]+", name) else json.dumps(name, ensure_ascii=False)
        verb = (
            "Change its entry in params.yaml to"
            if name in setup.space.parameters
            else "Add to parameters in params.yaml:"
        )
        message = f"Fitting {name} would remove about {suspect.share:.0%} of the squared error. {verb} `{key}: {{}}`"
        result.append(Finding("missing_parameter", tuple(family) or (name,), message))
    return result
