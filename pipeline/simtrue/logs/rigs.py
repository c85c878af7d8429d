"""A rig per log: the kinds of log, each with the rig that it was recorded on."""

from __future__ import annotations

from collections.abc import Iterable

from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.model.parameters import condition_key
from simtrue.settings import Rig, RigChanges, Robot


def rig_of(settings: Robot, aligned: Aligned) -> Rig:
    return RigChanges.model_validate_json(aligned.rig_changes).applied_to(settings.rig)


def widest_rig(settings: Robot) -> Rig:
    """One on which the model has the channels of every rig."""
    rigs = [settings.rig, *(condition.rig.applied_to(settings.rig) for condition in settings.conditions.values())]
    always_fixed = {name: pose for name, pose in settings.rig.fix.items() if all(name in rig.fix for rig in rigs)}
    loops = {pattern: gains for rig in reversed(rigs) for pattern, gains in rig.pd.items()}
    return settings.rig.model_copy(update={"fix": always_fixed, "pd": loops})


def logs_by_rig(job: Job, logs: Iterable[str]) -> dict[str, list[str]]:
    """By `Aligned.rig_changes`, with the robot's own rig first."""
    settings = job.settings
    by_rig: dict[str, list[str]] = {}
    for log in logs:
        key = condition_key(settings, log, job.logs)
        rig = settings.conditions[key].rig.applied_to(settings.rig) if key else settings.rig
        changes = RigChanges(**{name: value for name, value in rig if value != getattr(settings.rig, name)})
        by_rig.setdefault(changes.model_dump_json(exclude_none=True), []).append(log)
    return dict(sorted(by_rig.items(), key=lambda pair: len(pair[0])))
