"""A validation as MLflow runs under the fit's, one for each log, so that a robot's history shows when it changed."""

from __future__ import annotations

from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric

from simtrue.validation import words
from simtrue.validation.judgement import Judgement
from simtrue_flows.tracking import appearance, runs, store
from simtrue_flows.tracking.contents import now_in_milliseconds
from simtrue_flows.validations import Record

_DIGEST_TAG = "log.sha256"
_SAME_ANSWER = ("unit", "firmware", "verdict")


def log_validation(root: Path, record: Record) -> str:
    """Say where it is. A log that got the same verdict against this fit and unit before gets no second run."""
    with store.connected(root) as client:
        experiment_id = runs.ensure_experiment(client, root)
        parent, place = runs.under_fit(client, record.fingerprint)
        has_files = False
        for judgement in record.validation.gravest_first:
            tags = parent | _tags(record, judgement)
            if _is_logged(client, experiment_id, tags):
                continue
            name = runs.name_under_fit(record.robot, record.fingerprint, Path(judgement.log).name)
            run_id = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
            client.log_batch(run_id, _metrics(judgement))
            client.log_artifact(run_id, str(record.json))
            if not has_files:  # the page is some megabytes, and covers every log
                client.log_artifact(run_id, str(record.page))
                has_files = True
            client.set_terminated(run_id)
    return place


def _tags(record: Record, judgement: Judgement) -> dict[str, str]:
    return {
        "robot": record.robot,
        "kind": "validation",
        "verdict": judgement.verdict,
        "unit": judgement.unit,
        "firmware": record.firmware,
        "log": judgement.log,
        _DIGEST_TAG: judgement.sha256,
        "likeliest": judgement.change.parameter if judgement.change else "",
        appearance.COLOUR_TAG: appearance.COLOURS[words.tone([judgement])],
        appearance.DESCRIPTION_TAG: "\n".join(f"    {sentence}" for sentence in words.sentences(judgement)),
    }


def _is_logged(client: MlflowClient, experiment_id: str, tags: dict[str, str]) -> bool:
    query = " and ".join(runs.tag_is(tag, tags[tag]) for tag in (runs.EVALUATED_TAG, _DIGEST_TAG))
    earlier = client.search_runs([experiment_id], f"attributes.status = 'FINISHED' and {query}")
    return any(all(run.data.tags.get(tag, "") == tags[tag] for tag in _SAME_ANSWER) for run in earlier)


def _metrics(judgement: Judgement) -> list[Metric]:
    """A log that was not replayed has no error, rather than one of 0."""
    figures: dict[str, float] = {"matches": judgement.matches}
    if judgement.errors:
        figures["error_over_limit"] = max(error.rms / error.limit for error in judgement.errors)
        figures["beyond_recorded"] = len(judgement.excesses)
    return [Metric(f"validation.{key}", float(value), now_in_milliseconds(), 0) for key, value in figures.items()]
