"""A policy's evaluation in words and as a page. The terminal and MLflow show the same words and tone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy.stats import rankdata

from simtrue import patterns, wording
from simtrue.report.template import fill
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate import timing
from simtrue.trainers.evaluate.plan import MIN_EPISODES
from simtrue.trainers.evaluate.scores import Score
from simtrue.trainers.evaluate.suite import Evaluation

_PARAMETERS = 6
_EPISODES = 500
"""Of each region, in a plot."""
_REFERENCES = {"vendor": "vendor's model", "twin": "twin"}
_OUTCOMES = {"good": "accepted", "caution": "accepted, with caution", "rejected": "rejected", "neutral": "not judged"}


def tone(evaluation: Evaluation, stale: Sequence[str]) -> Literal["good", "caution", "rejected", "neutral"]:
    """`stale` are the changes to the project since the fit."""
    if evaluation.verdict == "rejected":
        return "rejected"
    if evaluation.verdict == "not_judged":
        return "neutral"
    is_troubled = evaluation.clusters or any(curve.breaks_at for curve in evaluation.timing)
    return "caution" if is_troubled or caveats(evaluation, stale) else "good"


def outcome(evaluation: Evaluation, stale: Sequence[str]) -> str:
    return _OUTCOMES[tone(evaluation, stale)]


def answer(evaluation: Evaluation) -> str:
    if not evaluation.defines_failure:
        return (
            "The task defines no failure, so this says nothing about safety. "
            "Give it a function failed(state), or limits under task in the policy's YAML."
        )
    rates = {region: wording.percent(score.failure_rate.value) for region, score in evaluation.scores.items()}
    on_boundary = f", and {rates['boundary']} on their boundary" if "boundary" in rates else ""
    return f"Episodes that fail: {rates['inside']} inside the ranges{on_boundary}."


def caveats(evaluation: Evaluation, stale: Sequence[str]) -> list[str]:
    if not stale:
        return evaluation.doubts
    return [*evaluation.doubts, f"The fit was out of date: since it was made, {'; '.join(stale)}."]


def page(robot: str, policy: str, dynamics: Dynamics, evaluation: Evaluation, stale: Sequence[str] = ()) -> str:
    data = {
        "parameters": [_against(name, dynamics, evaluation) for name in _that_matter(dynamics, evaluation)],
        "on_time": evaluation.scores["inside"].mean_return.value,
        "timing": [
            {
                "fault": curve.fault,
                "latency": [1000 * level.latency for level in curve.levels],
                "labels": [level.label for level in curve.levels],
                "returns": [level.score.mean_return.value for level in curve.levels],
            }
            for curve in evaluation.timing
        ],
    }
    return fill(
        "evaluation",
        robot=robot,
        policy=policy,
        fit_name=f"{robot}-{dynamics.manifest['provenance']['fingerprint'][:7]}",
        tone=tone(evaluation, stale),
        outcome=outcome(evaluation, stale),
        answer=answer(evaluation),
        caveats=caveats(evaluation, stale),
        evaluation=evaluation,
        timing=timing.in_words(evaluation.timing),
        header=header(evaluation),
        rows=rows(evaluation),
        data=data,
    )


def header(evaluation: Evaluation) -> list[str]:
    return ["dynamics", *_columns(evaluation), "episodes"]


def rows(evaluation: Evaluation) -> list[list[str]]:
    """Under `header`, with 95% intervals."""
    scores = {_REFERENCES[name]: score for name, score in evaluation.references.items()} | evaluation.scores
    scores |= {f"+{delay * 1000:g} ms delay": score for delay, score in evaluation.by_delay.items() if delay}
    scores |= {
        f"{curve.fault}, {level.label}": level.score for curve in evaluation.timing[1:] for level in curve.levels
    }
    columns = _columns(evaluation).values()
    return [
        [label, *(_cell(score, *column) for column in columns), str(score.episodes)] for label, score in scores.items()
    ]


def _columns(evaluation: Evaluation) -> dict[str, tuple[str, str]]:
    """By title: the score's figure, and its format. A task under which nothing ever settles gets no such column."""
    columns = {"mean return": ("mean_return", ".4g"), "worst 10%": ("worst_return", ".4g")}
    columns["failures" if evaluation.defines_failure else "diverged"] = ("failure_rate", ".1%")
    if evaluation.scores["inside"].tracking_error:
        columns["tracking error"] = ("tracking_error", ".3g")
    times = [score.settling_time for score in (evaluation.references | evaluation.scores).values()]
    if any(time and math.isfinite(time.low) for time in times):
        columns["settling, s"] = ("settling_time", ".2f")
    return columns


def _cell(score: Score, key: str, number_format: str) -> str:
    if key == "worst_return" and score.episodes < MIN_EPISODES:
        return "–"
    figure = getattr(score, key)

    def text(number: float) -> str:
        return format(number, number_format) if math.isfinite(number) else "never"

    if not math.isfinite(figure.low):
        return "never"
    return f"{text(figure.value)} ({text(figure.low)} to {text(figure.high)})"


def _that_matter(dynamics: Dynamics, evaluation: Evaluation) -> list[str]:
    """Those that were named as causes, and then by how their ranks go with the return's, within each region."""
    agreement = np.zeros(len(dynamics.names))
    for region, samples in evaluation.draws.items():
        returns = rankdata(evaluation.episodes[region].returns)
        agreement += (returns - returns.mean()) @ rankdata(dynamics.normalize(samples), axis=0)
    ranked = [dynamics.names[j] for j in np.argsort(-np.abs(agreement), kind="stable")]
    named = [patterns.select(cluster.parameter, ranked)[0] for cluster in evaluation.clusters]
    by_draws: dict[bytes, str] = {}  # a shared value stands once
    for name in (*named, *ranked):
        by_draws.setdefault(evaluation.draws["inside"][name].round(9).tobytes(), name)
    return list(by_draws.values())[:_PARAMETERS]


def _against(name: str, dynamics: Dynamics, evaluation: Evaluation) -> dict[str, Any]:
    def joined(columns: list[Any]) -> list[float]:
        return [float(f"{x:.5g}") for column in columns for x in column[:_EPISODES]]

    episodes = [evaluation.episodes[region] for region in evaluation.draws]
    entry = dynamics.manifest.parameters[name]
    return {
        "name": name,
        "unit": entry["unit"],
        "range": entry["range"],
        "values": joined([samples[name] for samples in evaluation.draws.values()]),
        "returns": joined([own.returns for own in episodes]),
        "failed": joined([own.failed for own in episodes]),
    }
