"""Whether the fit knows what a new log was recorded under. If not, a known difference would pass for a change."""

from __future__ import annotations

from collections.abc import Container, Iterable

from simtrue.errors import listed
from simtrue.model.parameters import condition_key
from simtrue.settings import Robot
from simtrue.settings.schema import Condition


def unknown_conditions(log: str, files: Container[str], fitted_logs: Iterable[str], fitted: Robot, today: Robot) -> str:
    """The cause and the cure, or nothing if the log's conditions are known. `fitted` are the fit's settings.

    A log that matches no entry of `conditions` is an ordinary one, provided that the fit had an ordinary one too.
    """
    key = condition_key(today, log, files)
    if key and key not in fitted.conditions and _states_something(today.conditions[key]):
        return f"{log} matches '{key}' under `conditions` in params.yaml, which is newer than the fit. Fit again first."

    own = _condition_of(fitted, log, files)
    if not own.weight:
        return f"{log} has the weight 0 under `conditions` in params.yaml, so it is not judged. Give it another name."
    others = [_condition_of(fitted, other, files) for other in fitted_logs]
    if _states_something(own) or not all(_states_something(other) for other in others if other.weight):
        return ""
    keys = [f"'{key}'" for key, condition in fitted.conditions.items() if _states_something(condition)]
    return (
        f"Every fitted log has its values under `conditions` in params.yaml, and the name {log} has none there. "
        f"Rename the log to match what it was recorded under: {listed(keys)}."
    )


def _condition_of(settings: Robot, log: str, files: Container[str]) -> Condition:
    key = condition_key(settings, log, files)
    return settings.conditions[key] if key else Condition()


def _states_something(condition: Condition) -> bool:
    return bool(condition.model_dump(exclude={"weight"}, exclude_defaults=True))
