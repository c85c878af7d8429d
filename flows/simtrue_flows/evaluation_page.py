"""The page of a policy's evaluation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.stats import rankdata

from simtrue import patterns
from simtrue.report.template import fill
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate import timing
from simtrue.trainers.evaluate.scores import Figure, Score
from simtrue.trainers.evaluate.suite import Evaluation

HEADER = ["dynamics", "mean return", "worst 10%", "failures", "settling, s"]
_PARAMETERS = 6
_EPISODES = 500
"""Of each region, in a plot."""


def page(robot: str, policy: str, dynamics: Dynamics, evaluation: Evaluation) -> str:
    is_troubled = evaluation.clusters or any(curve.breaks_at for curve in evaluation.timing)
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
        tone="rejected" if evaluation.shortfalls else "caution" if is_troubled else "good",
        evaluation=evaluation,
        timing=timing.in_words(evaluation.timing),
        header=HEADER,
        rows=rows(evaluation),
        data=data,
    )


def rows(evaluation: Evaluation) -> list[list[str]]:
    """Under `HEADER`, with 95% intervals."""
    scores = dict(evaluation.scores)
    scores |= {f"+{delay * 1000:g} ms delay": score for delay, score in evaluation.by_delay.items() if delay}
    scores |= {
        f"{curve.fault}, {level.label}": level.score for curve in evaluation.timing[1:] for level in curve.levels
    }
    return [[label, *_cells(score)] for label, score in scores.items()]


def _cells(score: Score) -> list[str]:
    return [
        _cell(score.mean_return, ".4g"),
        _cell(score.worst_return, ".4g"),
        _cell(score.failure_rate, ".1%"),
        _cell(score.settling_time, ".2f"),
    ]


def _cell(figure: Figure, number_format: str) -> str:
    def text(number: float) -> str:
        return format(number, number_format) if math.isfinite(number) else "never"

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
