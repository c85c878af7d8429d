"""The causes of failure, by experiment: episodes are run again with some parameters at one end of their ranges.

On the boundary every parameter is at an end. Where any of several ends is fatal, nearly all episodes fail there, and
their draws say nothing. Moving one kind of parameter, and then one of its members, tells the causes apart.
"""

from __future__ import annotations

import math

import numpy as np

from simtrue import progress
from simtrue.names import ParameterName
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.clusters import Cluster, Side, advice
from simtrue.trainers.evaluate.episodes import Episodes
from simtrue.trainers.evaluate.scores import is_clearly_worse
from simtrue.trainers.evaluate.trials import Trials
from simtrue.trainers.regions import Samples

_EPISODES = 32
"""Of each probe. A third of them failing anew is then beyond chance."""
_KINDS_FOLLOWED = 2

_Probe = tuple[str, Side]
"""A name or a pattern, and the end at which it is held."""


def causes(trials: Trials, dynamics: Dynamics, samples: Samples, usual: Episodes, subject: str) -> list[Cluster]:
    """`usual` are the episodes of `samples`. A kind is named whole unless some member does the harm alone."""
    kinds: dict[str, list[str]] = {}
    for name in map(ParameterName, dynamics.names):
        kinds.setdefault(str(name if name.is_custom else ParameterName.of(name.kind, "*", name.prop)), []).append(
            str(name)
        )
    progress.say("evaluating: each kind of parameter at its ends")
    sides: tuple[Side, ...] = ("low", "high")
    probes = {(kind, side): names for kind, names in kinds.items() for side in sides}

    found = []
    for kind, side in _harmful(trials, dynamics, samples, usual, probes)[:_KINDS_FOLLOWED]:
        members = {(name, side): [name] for name in kinds[kind]}
        alone = list(members) if len(members) == 1 else _harmful(trials, dynamics, samples, usual, members)
        for label, _ in alone or [(kind, side)]:
            found.append(advice(dynamics, [label] if alone else kinds[kind], label, side, True, subject))
    return found


def _harmful(
    trials: Trials, dynamics: Dynamics, samples: Samples, usual: Episodes, probes: dict[_Probe, list[str]]
) -> list[_Probe]:
    """The worst first. The probes share out the episodes of as many runs as they need."""
    count = len(usual.returns)
    per_run = max(count // _EPISODES, 1)
    losses = {}
    for run in range(math.ceil(len(probes) / per_run)):
        own = list(probes)[run * per_run : (run + 1) * per_run]
        shares = dict(zip(own, np.array_split(np.arange(count), len(own)), strict=True))
        moved = {name: np.array(column) for name, column in samples.items()}
        for (label, side), rows in shares.items():
            for name in probes[label, side]:
                moved[name][rows] = dynamics.manifest.parameters[name]["range"][side == "high"]
        episodes = trials.run(dynamics.manifest.law.physical(moved))
        for probe, rows in shares.items():
            probed, before = episodes.among(rows), usual.among(rows)
            if is_clearly_worse(probed, before, tests=len(probes)):
                losses[probe] = (probed.failed.mean(), np.mean(before.returns - probed.returns))
    return sorted(losses, key=lambda probe: losses[probe], reverse=True)
