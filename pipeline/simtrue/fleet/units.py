"""Which logs belong to which unit."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from simtrue import patterns
from simtrue.errors import InputError, listed, suggest
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.logs.sampling import sampling_of
from simtrue.model.parameters import log_weight

ALONE = ""
"""The one unit of a robot that is no fleet."""
TYPICAL = ALONE
"""Among a fleet's stored ranges, the key of those that ship."""


class _Claim(NamedTuple):
    """A unit's pattern that matches a log."""

    pattern: str
    unit: str


def split(job: Job, aligned: Aligned) -> dict[str, Aligned]:
    """The data of each unit that has some to fit. A unit that is held out whole only tests the ranges."""
    if not job.settings.fleet:
        return {ALONE: aligned}
    if aligned.others:
        raise InputError(
            "params.yaml, conditions: a fleet's logs must all be from one rig. Fit each unit as a robot of its own."
        )
    owners = _owners(job, aligned)
    units = {}
    for unit in job.settings.fleet:
        fit = tuple(segment for segment in aligned.fit if owners[segment.log] == unit)
        holdout = tuple(segment for segment in aligned.holdout if owners[segment.log] == unit)
        if any(log_weight(job.settings, segment.log, job.logs) for segment in fit):
            sampling = {name: sampling_of(fit, column) for column, name in enumerate(aligned.channels)}
            units[unit] = replace(aligned, fit=fit, holdout=holdout, sampling=sampling, findings=())
    if len(units) < 2:
        raise InputError(
            "params.yaml, fleet: at least two units need data that is not held out. Add one, or drop fleet."
        )
    return units


def _owners(job: Job, aligned: Aligned) -> dict[str, str]:
    """The unit of each log. Every log needs exactly one unit, and every unit a log."""
    claims = _claims(job, aligned)
    unclaimed = [log for log in claims if not claims[log]]
    if unclaimed:
        raise InputError(
            f"params.yaml, fleet: no unit has the log {listed(unclaimed)}. Add its unit, or remove the log."
        )
    owners = {log: _most_specific_unit(log, claims[log]) for log in claims}
    without_logs = [unit for unit in job.settings.fleet if unit not in owners.values()]
    if without_logs:
        raise InputError(
            f"params.yaml, fleet: more specific patterns take every log of {listed(without_logs)}. Correct them."
        )
    return owners


def _claims(job: Job, aligned: Aligned) -> dict[str, list[_Claim]]:
    aliases = {log: patterns.log_names(log, job.logs) for log in aligned.logs}
    claims: dict[str, list[_Claim]] = {log: [] for log in aligned.logs}
    for unit, unit_patterns in job.settings.fleet.items():
        for pattern in unit_patterns:
            matched = [log for log, names in aliases.items() if patterns.select(pattern, names)]
            if not matched:
                raise InputError(f"params.yaml, fleet.{unit}: no log is named '{pattern}'. {suggest(pattern, aliases)}")
            for log in matched:
                claims[log].append(_Claim(pattern, unit))
    return claims


def _most_specific_unit(log: str, claims: list[_Claim]) -> str:
    winner = patterns.most_specific((claim.pattern for claim in claims), log, "params.yaml, fleet")
    units = sorted({claim.unit for claim in claims if claim.pattern == winner})
    if len(units) > 1:
        raise InputError(f"params.yaml, fleet: {listed(units)} each claim the log {log}. Give it to one of them.")
    return units[0]
