"""Which logs belong to which unit."""

from __future__ import annotations

from dataclasses import replace

from simtrue import patterns
from simtrue.errors import InputError, listed, suggest
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.logs.sampling import sampling_of
from simtrue.model.parameters import condition_key

ALONE = ""
"""The one unit of a robot that is no fleet."""


def split(job: Job, aligned: Aligned) -> dict[str, Aligned]:
    """The data of each unit that has some to fit. A unit that is held out whole only tests the ranges."""
    if not job.settings.fleet:
        return {ALONE: aligned}
    owners, units = _owners(job, aligned), {}
    for unit in job.settings.fleet:
        fit, held = (tuple(s for s in part if owners[s.log] == unit) for part in (aligned.fit, aligned.holdout))
        if any(_weight(job, segment.log) for segment in fit):
            sampling = {name: sampling_of(fit, column) for column, name in enumerate(aligned.channels)}
            units[unit] = replace(aligned, fit=fit, holdout=held, sampling=sampling, findings=())
    if len(units) < 2:
        raise InputError(
            "params.yaml, fleet: at least two units need data that is not held out. Add one, or drop fleet."
        )
    return units


def _weight(job: Job, log: str) -> float:
    key = condition_key(job.settings, log, job.logs)
    return 1.0 if key is None else job.settings.conditions[key].weight


def _owners(job: Job, aligned: Aligned) -> dict[str, str]:
    aliases = {log: patterns.log_names(log, job.logs) for log in aligned.logs}
    claims: dict[str, list[tuple[str, str]]] = {log: [] for log in aligned.logs}
    for unit, wanted in job.settings.fleet.items():
        for pattern in wanted:
            if not (logs := [log for log, names in aliases.items() if patterns.select(pattern, names)]):
                raise InputError(f"params.yaml, fleet.{unit}: no log is named '{pattern}'. {suggest(pattern, aliases)}")
            for log in logs:
                claims[log].append((pattern, unit))
    if strays := [log for log, own in claims.items() if not own]:
        raise InputError(f"params.yaml, fleet: no unit has the log {listed(strays)}. Add its unit, or remove the log.")
    owners = {}
    for log, own in claims.items():
        best = patterns.most_specific((pattern for pattern, _ in own), log, "params.yaml, fleet")
        if len(units := sorted({unit for pattern, unit in own if pattern == best})) > 1:
            raise InputError(f"params.yaml, fleet: {listed(units)} each claim the log {log}. Give it to one of them.")
        owners[log] = units[0]
    if empty := [unit for unit in job.settings.fleet if unit not in owners.values()]:
        raise InputError(f"params.yaml, fleet: more specific patterns take every log of {listed(empty)}. Correct them.")
    return owners
