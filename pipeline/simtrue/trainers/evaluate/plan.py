"""How long and how often a policy is run, and the limits that it must meet."""

from __future__ import annotations

import math
from dataclasses import dataclass

from simtrue.errors import InputError
from simtrue.trainers.evaluate.task import Task

MIN_EPISODES = 20
"""With fewer, the worst tenth is hardly more than one episode."""
MAX_EPISODES = 20_000
MAX_SECONDS = 600
MAX_STEPS = 50_000_000
"""Episodes times the policy's steps. These three bound the memory, since every step's reward is kept."""


@dataclass(frozen=True)
class Plan:
    episodes: int = 256
    seconds: float = 5.0
    rate: float = 50.0
    seed: int = 0
    on_rig: bool = False
    min_return: float | None = None
    min_worst_return: float | None = None
    max_failure_rate: float | None = None


def validate(plan: Plan, task: Task) -> None:
    valid_episodes = MIN_EPISODES <= plan.episodes <= MAX_EPISODES
    valid_seconds = 0 < plan.seconds <= MAX_SECONDS
    valid_rate = 0 < plan.rate < math.inf
    if not (valid_episodes and valid_seconds and valid_rate):
        raise InputError(
            f"--episodes must be from {MIN_EPISODES} to {MAX_EPISODES:,}, "
            f"--seconds above 0 and at most {MAX_SECONDS}, and --rate above 0."
        )
    if plan.episodes * plan.seconds * plan.rate > MAX_STEPS:
        raise InputError(f"--episodes × --seconds × --rate is above {MAX_STEPS:,}. Lower one of them.")
    for threshold in (plan.min_return, plan.min_worst_return, plan.max_failure_rate):
        if threshold is not None and not math.isfinite(threshold):
            raise InputError("A threshold is not a finite number. Correct it.")
    if plan.max_failure_rate is not None and task.failed is None:
        raise InputError("--max-failure-rate needs a function failed(state), beside the policy or the reward. Add it.")
    if plan.seconds <= task.judged_from:
        raise InputError(
            f"task.max_error applies after task.settle, {task.judged_from:g} s, and the episodes end by then. "
            "Raise --seconds."
        )
