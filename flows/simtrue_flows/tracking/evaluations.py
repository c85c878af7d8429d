"""A policy's evaluation as an MLflow run, nested under the fit that it ran on."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param

from simtrue.trainers.evaluate.scores import Score
from simtrue.trainers.evaluate.suite import Evaluation
from simtrue_flows import evaluation_page
from simtrue_flows.tracking import appearance, runs, store
from simtrue_flows.tracking.contents import now_in_milliseconds


def log_evaluation(
    root: Path,
    files: list[Path],
    fingerprint: str,
    settings: dict[str, Any],
    evaluation: Evaluation,
    stale: Sequence[str],
) -> str:
    """Say where it is. `stale` are the changes to the project since the fit."""
    metrics = list(_metrics(evaluation))
    params = [Param(key, str(value)) for key, value in settings.items() if value is not None]
    headline = f"**{evaluation_page.outcome(evaluation, stale).upper()}.**"
    facts = [evaluation_page.answer(evaluation), *evaluation.shortfalls, *evaluation_page.caveats(evaluation, stale)]
    tags = {
        "robot": settings["robot"],
        "kind": "evaluation",
        "verdict": evaluation.verdict,
        appearance.COLOUR_TAG: appearance.COLOURS[evaluation_page.tone(evaluation, stale)],
        appearance.DESCRIPTION_TAG: appearance.description(headline, facts),
        "failures_cluster_on": ", ".join(cluster.parameter for cluster in evaluation.clusters),
        "breaks_with": ", ".join(curve.fault for curve in evaluation.timing if curve.breaks_at is not None),
    }
    subject = f"{Path(settings['policy']).name}, {datetime.datetime.now(datetime.UTC):%m-%d %H:%M:%S}"
    name = runs.name_under_fit(settings["robot"], fingerprint, subject)
    with store.connected(root) as client:
        parent, place = runs.under_fit(client, fingerprint)
        experiment_id = runs.ensure_experiment(client, root)
        run_id = client.create_run(experiment_id, tags=tags | parent, run_name=name).info.run_id
        client.log_batch(run_id, metrics, params)
        for file in files:
            client.log_artifact(run_id, str(file))
        client.set_terminated(run_id)
    return place


def _metrics(evaluation: Evaluation) -> Iterator[Metric]:
    """The scores for each kind of dynamics, and curves whose step is the added delay."""
    timestamp = now_in_milliseconds()
    for region, score in (evaluation.references | evaluation.scores).items():
        for key, value in _finite_numbers(score, evaluation.defines_failure):
            yield Metric(f"{region}.{key}", value, timestamp, 0)
    for delay, score in evaluation.by_delay.items():
        milliseconds = round(delay * 1000)
        for key, value in _finite_numbers(score, evaluation.defines_failure):
            yield Metric(f"by_delay_ms.{key}", value, timestamp, milliseconds)


def _finite_numbers(score: Score, defines_failure: bool) -> Iterator[tuple[str, float]]:
    """Each figure and the ends of its interval. MLflow would store an infinity as the largest float."""
    figures = {name: figure for name, figure in asdict(score).items() if isinstance(figure, dict)}
    yield "episodes", score.episodes
    if not defines_failure:
        figures["divergence_rate"] = figures.pop("failure_rate")
    for name, figure in figures.items():
        numbers = {name: figure["value"], f"{name}.low": figure["low"], f"{name}.high": figure["high"]}
        for key, value in numbers.items():
            if math.isfinite(value):
                yield key, value
