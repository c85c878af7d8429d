"""The `publish` stage, the only writer to MLflow: one run per robot and set of inputs."""

from __future__ import annotations

import csv
import hashlib
import json
import re
import time
import unicodedata
from collections.abc import Iterator
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from simtrue import manifest
from simtrue.errors import InputError, SimtrueError
from simtrue.job import Job
from simtrue.stages.provenance import digest, fingerprint
from simtrue_flows import dvcfile, tracking
from simtrue_flows.environment import state_folder

FINGERPRINT = "simtrue.fingerprint"


def publish(job: Job) -> str:
    """Return the run's id. A finished run of the same inputs is reused."""
    result = manifest.load(job.results)
    if result["provenance"]["fingerprint"] != fingerprint(job):
        raise InputError(f"results/{job.name}/manifest.json was made from other inputs. Run `simtrue run {job.name}`.")
    try:
        with FileLock(
            state_folder(job.root) / "mlflow.lock"
        ):  # MLflow's first use of a store is not safe twice at once
            return _publish(MlflowClient(tracking.uri(job.root)), job, result)
    except MlflowException as error:
        raise SimtrueError(
            f"MLflow did not take the run: {' '.join(str(error).split())[:300]}. The results are kept. "
            "Check MLFLOW_TRACKING_URI and the server; the next run publishes them."
        ) from None


def _publish(client: MlflowClient, job: Job, result: manifest.Manifest) -> str:
    experiment, mark = _experiment(client, job), result["provenance"]["fingerprint"]
    for earlier in client.search_runs([experiment], f"tags.`{FINGERPRINT}` = '{mark}'"):
        if earlier.info.status == "FINISHED":
            return str(earlier.info.run_id)
        client.delete_run(earlier.info.run_id)  # left half-written by a run that was killed
    run = client.create_run(experiment, tags={FINGERPRINT: mark}, run_name=f"{job.name}-{mark[:7]}").info.run_id
    logs = dvcfile.logs_digest(job.root, job.name) or digest(job.logs)[:32]
    tags = {
        "robot": job.name,
        "verdict": "accepted" if result.accepted else "rejected",
        "findings": ", ".join(sorted({finding["code"] for finding in result.findings})),
        "logs_digest": logs,
        "simtrue.version": result["provenance"]["versions"]["simtrue"],
    } | dict(_flat("metadata", job.settings.metadata))
    settings = job.settings.model_dump(mode="json", exclude={"parameters", "signals", "metadata", "excite"})
    settings |= {key: result["provenance"]["settings"].get(key, {}) for key in ("parameters", "signals")}
    client.log_batch(
        run,
        metrics=list(_metrics(job, result)),
        params=[Param(key(name), value) for name, value in [("robot", job.name), *_flat("", settings)]],
        tags=[RunTag(key(name), value) for name, value in tags.items()],
    )
    dataset = Dataset(f"{job.name} logs", logs, "local", json.dumps({"uri": job.settings.logs}))
    client.log_inputs(run, [DatasetInput(dataset, [InputTag("mlflow.data.context", "identification")])])
    for name in ("manifest.json", "metrics.json", "report.html"):
        client.log_artifact(run, str(job.results / name))
    client.log_artifacts(run, str(job.results / "model"), "model")
    client.set_terminated(run)
    return str(run)


def _experiment(client: MlflowClient, job: Job) -> str:
    _, name = tracking.destination()
    if (experiment := client.get_experiment_by_name(name)) is None:
        kind = {"mlflow.experimentKind": "custom_model_development"}  # opens the UI on runs, not on traces
        return str(client.create_experiment(name, tracking.artifacts(job.root), kind))
    if experiment.lifecycle_stage == "deleted":  # its name cannot be used again
        client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


def _metrics(job: Job, result: manifest.Manifest) -> Iterator[Metric]:
    now = int(time.time() * 1000)
    numbers = json.loads((job.results / "metrics.json").read_bytes())
    for name, entry in result.parameters.items():
        if entry["source"] != "measured" or entry["interval"] or name.endswith(".noise"):
            numbers[name] = entry["value"]
        for part in ("interval", "range") if entry["treatment"] != "fixed" else ():
            numbers |= dict(zip((f"{name}.{part}_low", f"{name}.{part}_high"), entry[part] or (), strict=False))
    yield from (Metric(key(name), value, now, 0) for name, value in numbers.items() if value is not None)
    with (job.results / "plots" / "cost.csv").open(encoding="utf-8") as file:
        yield from (Metric("cost", float(row["nrmse"]), now, int(row["iteration"])) for row in csv.DictReader(file))


def _flat(prefix: str, value: Any) -> Iterator[tuple[str, str]]:
    """Nested settings under dotted keys. An entry of `parameters` or `signals` stays whole."""
    if isinstance(value, dict) and not prefix.startswith(("parameters.", "signals.")):
        for name, item in value.items():
            yield from _flat(f"{prefix}.{name}" if prefix else name, item)
    elif value is not None:
        yield prefix, (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:5000]


def key(name: str) -> str:
    """A key that MLflow accepts; one bad key would lose its whole batch. Different names keep different keys."""
    plain = unicodedata.normalize("NFC", name).replace("*", "ALL")
    safe = re.sub(r"[^\w.\- :/]|^[./]|/$|/(?=[./])", "_", plain)[:230]
    unchanged = safe == name.replace("*", "ALL") and "ALL" not in name.split(".")
    return safe if unchanged else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
