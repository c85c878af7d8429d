"""A validation in sentences, for the terminal, the page and MLflow alike."""

from __future__ import annotations

from collections.abc import Sequence

from simtrue import wording
from simtrue.errors import listed
from simtrue.validation.causes import Change
from simtrue.validation.envelope import Excess
from simtrue.validation.judgement import Judgement, Validation, Verdict

_SHOWN = 3
VERDICTS: dict[Verdict, str] = {"changed": "does not match", "cannot_tell": "cannot tell", "matches": "matches"}


def headline(robot: str, validation: Validation) -> str:
    judgements = validation.judgements
    if changed := [own.log for own in judgements if own.verdict == "changed"]:
        return f"{robot} no longer matches its fit, in {listed(changed)}."
    if unknown := [own.log for own in judgements if own.unknown_conditions]:
        return f"Cannot tell whether {robot} has changed: the conditions of {listed(unknown)} are unknown."
    if validation.untested:
        return f"Cannot tell whether {robot} has changed: nothing tests {listed(validation.untested, _SHOWN)}."
    if any(own.excesses for own in judgements):
        return f"{robot} still matches its fit, but the motion goes beyond what was recorded."
    return f"{robot} still matches its fit."


def tone(judgements: Sequence[Judgement]) -> str:
    """The colour, named as the grades' are. Green is for logs that all match, with no change and no new motion."""
    if any(own.verdict == "changed" for own in judgements):
        return "rejected"
    is_plain = all(own.matches and not own.excesses and not own.change for own in judgements)
    return "good" if is_plain else "caution"


def sentences(judgement: Judgement) -> list[str]:
    """The gravest first."""
    if judgement.unknown_conditions:
        return [judgement.unknown_conditions]
    found = ["The model diverges on this log, and not on those that were fitted."] * judgement.diverged
    errors = []
    for error in [error for error in judgement.errors if error.is_far_worse][:_SHOWN] or judgement.errors[:1]:
        how = "is predicted far worse" if error.is_far_worse else "has the error nearest to its limit"
        errors.append(
            f"{error.channel} {how}: {wording.sizes([error.rms_fitted, error.rms], error.unit)} from the fit's data "
            f"to this log, most at {error.time:.1f} s of {error.log}."
        )
    changes = [_of_change(judgement.change, judgement.first_shown)] if judgement.change else []
    blind = _of_blind_spots(judgement)
    if judgement.verdict == "cannot_tell":
        found += blind + changes + errors
    elif judgement.matches or judgement.has_left_ranges:
        found += changes + errors + blind
    else:
        found += errors + changes + blind
    found += [_of_excess(excess) for excess in judgement.excesses[:_SHOWN]]
    if others := judgement.excesses[_SHOWN:]:
        found.append(
            f"Also beyond the recordings: {listed([f'the {own.quantity} of {own.element}' for own in others])}."
        )
    return found


def advice(robot: str, validation: Validation) -> str:
    is_beyond = any(own.excesses for own in validation.judgements)
    refit = f"add the logs to the robot's, and run `simtrue run {robot}`"
    if validation.verdict == "cannot_tell":
        return "Validate a longer log in which the motors drive every joint." if validation.untested else ""
    if validation.verdict == "changed":
        caveat = " The new motion may be the cause, and not the robot." * is_beyond
        return f"Inspect the robot.{caveat} If it is to stay as it is now, {refit}; then train again."
    return f"The ranges were never tested on such motion. To cover it, {refit}." if is_beyond else ""


def _of_blind_spots(judgement: Judgement) -> list[str]:
    if names := judgement.untested or judgement.not_shown:
        return [f"{judgement.log} is too short or too still to have shown a change in {listed(names)}."]
    return []


def _of_change(change: Change, first_shown: list[str]) -> str:
    steps = [
        f"{'' if name == change.parameter else name + ' '}from {wording.number(old, 3, new)} "
        f"to about {wording.number(new, 2, old)}"
        for name, (old, new) in change.values.items()
    ]
    when = "from the start" if change.time is None else f"since about {change.time:.0f} s"
    where = "beyond what the ranges allow" if change.beyond_ranges else "within what the ranges allow"
    rivals = f" A change in {listed(change.rivals)} would look much the same." if change.rivals else ""
    is_first_seen = set(change.values) <= set(first_shown)
    what = "differs from the fit in something that the fit's data did not show" if is_first_seen else "has changed"
    return (
        f"The robot {what}, {where}, {when} of {change.log}. Likeliest is {change.parameter}, "
        f"{listed(steps, _SHOWN)}, which removes {wording.percent(change.share)} of the misfit.{rivals}"
    )


def _of_excess(excess: Excess) -> str:
    low, high = (wording.number(edge, 2) for edge in excess.recorded)
    recorded = f"{low} to {high}" if excess.quantity == "position" else f"up to {high}"
    return (
        f"The {excess.quantity} of {excess.element} reaches {wording.sizes([excess.value], excess.unit)} "
        f"at {excess.time:.0f} s of {excess.log}; the fit saw {recorded}."
    )
