"""The `publish` stage, the only writer to MLflow: one run per robot and set of inputs."""

from __future__ import annotations

import csv
import hashlib
import json
import re
import tempfile
import time
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunInfo, RunTag
from mlflow.exceptions import MlflowException

from simtrue import manifest
from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.settings import Project
from simtrue.stages.provenance import digest, fingerprint
from simtrue_flows.tracking import archive, registry
from simtrue_flows.tracking import store as tracking
from simtrue_flows.tracking.runs import EVALUATED, FINGERPRINT, PARENT
from simtrue_flows.versioning import dvcfile

T = TypeVar("T")


def publish(project: Project, job: Job) -> dict[str, Any]:
    """Return the receipt. A finished run of the same inputs is reused."""
    result = manifest.load(job.results)
    if result["provenance"]["fingerprint"] != fingerprint(job):
        raise InputError(f"results/{job.name}/manifest.json was made from other inputs. Run `simtrue run {job.name}`.")
    with tracking.connected(job.root) as client:
        run = _again_if_overtaken(lambda: _the_one_run(client, project, job, result))
        notes = _again_if_overtaken(lambda: registry.register(client, job, result, run.run_id))
    url = tracking.link(job.root, run.experiment_id, run.run_id)
    return {"run_id": run.run_id, "name": run.run_name, "url": url, "notes": notes}


def _again_if_overtaken(step: Callable[[], T]) -> T:
    """Another machine with the same inputs may delete our run, or write the same tag or alias in the same instant."""
    try:
        return step()
    except MlflowException:
        return step()


def _the_one_run(client: MlflowClient, project: Project, job: Job, result: manifest.Manifest) -> RunInfo:
    """The first to finish. Any other was left half-written by a kill, or has lost a race."""
    experiment, mark = experiment_id(client, job.root), result["provenance"]["fingerprint"]

    def alike() -> list[RunInfo]:
        found = [run.info for run in client.search_runs([experiment], f"tags.`{FINGERPRINT}` = '{mark}'")]
        return sorted(found, key=lambda run: (run.status != "FINISHED", run.end_time or 0, run.run_id))

    if not (found := alike()) or found[0].status != "FINISHED":
        with tempfile.TemporaryDirectory() as scratch:
            archive.snapshot(project, job, inputs := Path(scratch, archive.FOLDER))
            run = client.create_run(experiment, tags={FINGERPRINT: mark}, run_name=f"{job.name}-{mark[:7]}").info.run_id
            client.log_artifacts(run, str(inputs), archive.FOLDER)
        _fill(client, job, result, run)
        found = alike()
    for other in found[1:]:
        client.delete_run(other.run_id)
    for evaluation in client.search_runs([experiment], f"tags.`{EVALUATED}` = '{mark}'"):
        if evaluation.data.tags.get(PARENT) != found[0].run_id:  # it came before this fit was published
            client.set_tag(evaluation.info.run_id, PARENT, found[0].run_id)
    return found[0]


def _fill(client: MlflowClient, job: Job, result: manifest.Manifest, run: str) -> None:
    logs = dvcfile.logs_digest(job.root, job.name) or digest(job.logs)[:32]
    tags = {
        "robot": job.name,
        "verdict": "accepted" if result.accepted else "rejected",
        "findings": ", ".join(sorted({finding["code"] for finding in result.findings})),
        "kind": "fit",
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


def experiment_id(client: MlflowClient, root: Path) -> str:
    _, name = tracking.destination()
    if (experiment := client.get_experiment_by_name(name)) is None:
        kind = {"mlflow.experimentKind": "custom_model_development"}  # opens the UI on runs, not on traces
        try:
            return str(client.create_experiment(name, tracking.artifacts(root), kind))
        except MlflowException:  # another machine may have made it first
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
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
    for unit, own in result.get("fleet", {}).items():
        numbers |= {f"{name}/{unit}": entry["value"] for name, entry in own["parameters"].items()}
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
