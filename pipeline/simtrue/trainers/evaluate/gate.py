"""The gate before a hardware trial: what the scores inside the ranges come to."""

from __future__ import annotations

from typing import Literal

from simtrue.trainers.evaluate.plan import Plan
from simtrue.trainers.evaluate.scores import Figure, Score

TOLERATED_FAILURE_RATE = 0.05
"""Where the plan sets no limit on failures."""

Verdict = Literal["accepted", "rejected", "not_judged"]


def verdict(missed: list[str], defines_failure: bool) -> Verdict:
    """A task that defines no failure can be rejected, for diverging or for its return, but never accepted."""
    if missed:
        return "rejected"
    return "accepted" if defines_failure else "not_judged"


def shortfalls(inside: Score, plan: Plan, defines_failure: bool) -> list[str]:
    """A limit of the plan holds only if the whole interval clears it.

    Without a limit on failures, they fall short if their whole interval is above the tolerated rate. A limit on the
    return does not lift that, since a policy can earn its reward and still fall.
    """
    missed = []
    for name, figure, minimum in (
        ("mean return", inside.mean_return, plan.min_return),
        ("return of the worst 10%", inside.worst_return, plan.min_worst_return),
    ):
        if minimum is not None and figure.low < minimum:
            missed.append(f"Inside the ranges, the {name} may be as low as {figure.low:.4g}, below {minimum:g}.")

    rate = inside.failure_rate
    if plan.max_failure_rate is not None:
        if rate.high > plan.max_failure_rate:
            missed.append(_may_exceed(rate, plan.max_failure_rate))
    elif rate.low > TOLERATED_FAILURE_RATE:
        fail = "fail" if defines_failure else "diverge, or give an action or a reward that is not finite"
        missed.append(
            f"Inside the ranges, {rate.value:.1%} of the episodes {fail}. "
            f"That is clearly above {TOLERATED_FAILURE_RATE:.0%}."
        )
    return missed


def doubts(inside: Score, plan: Plan, defines_failure: bool) -> list[str]:
    """For a failure rate that is neither clearly above the tolerated one nor clearly below it."""
    rate = inside.failure_rate
    is_unclear = rate.low <= TOLERATED_FAILURE_RATE < rate.high
    if defines_failure and plan.max_failure_rate is None and is_unclear:
        return [_may_exceed(rate, TOLERATED_FAILURE_RATE)]
    return []


def _may_exceed(rate: Figure, maximum: float) -> str:
    message = f"Inside the ranges, the failure rate may be as high as {rate.high:.1%}, above {maximum:.1%}."
    if rate.value <= maximum:
        message += " More --episodes would narrow that."
    return message
