"""What a fit's run holds: parameters, metrics, tags, a data set and files."""

from __future__ import annotations

import csv
import hashlib
import json
import re
import time
import unicodedata
from collections.abc import Iterator
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from simtrue.files import digest
from simtrue.job import Job
from simtrue.manifest import Manifest
from simtrue.names import ParameterName
from simtrue_flows.tracking import appearance

_MAX_KEY_LENGTH = 230
"""MLflow takes 250 characters, and a key that was altered gains a hash."""
_MAX_VALUE_LENGTH = 5000
"""Below MLflow's limits for the values of parameters and of tags."""
_DIGEST_LENGTH = 32
"""As long as DVC's MD5. MLflow has no room for a whole SHA-256 as a data set's digest."""
_REFUSED_IN_KEYS = re.compile(
    r"""
      [^\w.\- /]     # a character that MLflow does not allow on every system
    | ^[./] | /$     # a key must also be a plain relative path
    | /(?=[./])
    """,
    re.VERBOSE,
)
_PATTERN_SECTIONS = ("parameters", "signals")
"""Their entries are logged as the user wrote them, one to a key. Other settings are logged with their defaults."""


def log_fit(client: MlflowClient, run_id: str, job: Job, result: Manifest, logs_digest: str | None = None) -> None:
    logs_digest = logs_digest or digest(job.logs)[:_DIGEST_LENGTH]
    params = [Param(safe_key(name), value) for name, value in _params(job, result)]
    tags = [RunTag(safe_key(name), value) for name, value in _tags(job, result, logs_digest).items()]
    client.log_batch(run_id, metrics=list(_metrics(job, result)), params=params, tags=tags)

    dataset = Dataset(f"{job.name} logs", logs_digest, "local", json.dumps({"uri": job.settings.logs}))
    client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "identification")])])

    for name in ("manifest.json", "metrics.json", "report.html"):
        client.log_artifact(run_id, str(job.results / name))
    client.log_artifacts(run_id, str(job.results / "model"), "model")


def safe_key(name: str) -> str:
    """A key that MLflow accepts; one bad key would lose its whole batch. Different names keep different keys."""
    spelled_out = name.replace("*", "ALL")
    composed = unicodedata.normalize("NFC", spelled_out)
    key = _REFUSED_IN_KEYS.sub("_", composed)[:_MAX_KEY_LENGTH]
    mimics_wildcard = "ALL" in name.split(".")
    if key == spelled_out and not mimics_wildcard:
        return key
    short_hash = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{key}-{short_hash}"


def now_in_milliseconds() -> int:
    return int(time.time() * 1000)


def _params(job: Job, result: Manifest) -> list[tuple[str, str]]:
    settings = job.settings.model_dump(mode="json", exclude={*_PATTERN_SECTIONS, "metadata", "excite"})
    for section in _PATTERN_SECTIONS:
        settings[section] = result["provenance"]["settings"].get(section, {})
    return [("robot", job.name), *_flattened("", settings)]


def _tags(job: Job, result: Manifest, logs_digest: str) -> dict[str, str]:
    finding_codes = {finding["code"] for finding in result.findings}
    return {
        "robot": job.name,
        "verdict": "accepted" if result.accepted else "rejected",
        "grade": result.verdict["grade"],
        **appearance.tags(result),
        "findings": ", ".join(sorted(finding_codes)),
        "kind": "fit",
        "logs_digest": logs_digest,
        "simtrue.version": result["provenance"]["versions"]["simtrue"],
        **dict(_flattened("metadata", job.settings.metadata)),
    }


def _flattened(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Nested settings as text, under dotted keys."""
    is_pattern_entry = any(key.startswith(f"{section}.") for section in _PATTERN_SECTIONS)
    if isinstance(value, dict) and not is_pattern_entry:
        for name, item in value.items():
            yield from _flattened(f"{key}.{name}" if key else name, item)
    elif value is not None:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield key, text[:_MAX_VALUE_LENGTH]


def _metrics(job: Job, result: Manifest) -> Iterator[Metric]:
    timestamp = now_in_milliseconds()
    summary = json.loads((job.results / "metrics.json").read_bytes())
    for name, value in (summary | _parameter_metrics(result)).items():
        if value is not None:
            yield Metric(safe_key(name), value, timestamp, 0)
    with (job.results / "plots" / "cost.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            yield Metric("cost", float(row["nrmse"]), timestamp, int(row["iteration"]))


def _parameter_metrics(result: Manifest) -> dict[str, float | None]:
    """Each parameter's value, the ends of its interval and range, and its value in each unit of a fleet."""
    metrics = {}
    for name, entry in result.parameters.items():
        if entry["source"] != "measured" or entry["interval"] or ParameterName(name).prop in ("noise", "disturbance"):
            metrics[name] = entry["value"]
        if entry["treatment"] == "fixed":
            continue
        for span in ("interval", "range"):
            if entry[span]:
                low, high = entry[span]
                metrics[f"{name}.{span}_low"] = low
                metrics[f"{name}.{span}_high"] = high
    for unit, unit_result in result["fleet"].items():
        for name, entry in unit_result["parameters"].items():
            metrics[f"{name}/{unit}"] = entry["value"]
    return metrics
