"""`simtrue evaluate`: what it tells the user, and its run in MLflow."""

from __future__ import annotations

import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from simtrue.files import json_bytes, write_file
from simtrue.job import load_job
from simtrue.settings import Project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.scores import Figure, Score
from simtrue.trainers.evaluate.suite import Evaluation, Plan, evaluate
from simtrue.trainers.evaluate.task import load_task
from simtrue_flows import terminal
from simtrue_flows.tracking import store as tracking

FILE = "evaluation.json"


def run(project: Project, robot: str, policy: str, reward: str | None, plan: Plan) -> int:
    job = load_job(project, robot, with_logs=False)
    dynamics = Dynamics(job.results / "manifest.json")
    found = evaluate(job, dynamics, load_task(Path.cwd(), policy, reward), plan)
    _show(robot, found)
    settings = {"robot": robot, "policy": policy, "reward": reward, **asdict(plan)}
    fingerprint = dynamics.manifest["provenance"]["fingerprint"]
    write_file(
        job.results / FILE, json_bytes({"fingerprint": fingerprint, "settings": settings} | _finite(asdict(found)))
    )
    _log(project.root, job.results / FILE, fingerprint, settings, found)
    return terminal.REJECTED if found.shortfalls else terminal.DONE


def _show(robot: str, found: Evaluation) -> None:
    def cell(figure: Figure, form: str) -> str:
        value, low, high = (format(x, form) if math.isfinite(x) else "never" for x in asdict(figure).values())
        return f"{value} ({low} to {high})"

    def row(name: str, own: Score) -> list[str]:
        returns = [cell(figure, ".4g") for figure in (own.mean_return, own.worst_return)]
        return [f"  {name}", *returns, cell(own.failure_rate, ".1%"), cell(own.settling_time, ".2f")]

    terminal.out.print(f"{robot}: in simulation, with 95% intervals")
    rows = [row(name, own) for name, own in found.scores.items()]
    rows += [row(f"+{extra * 1000:g} ms delay", own) for extra, own in found.by_delay.items() if extra]
    terminal.table(["  dynamics", "mean return", "worst 10%", "failures", "settling, s"], rows)
    for line in (*(cluster.message for cluster in found.clusters), *found.notes):
        terminal.out.print(f"  {line}")
    for line in found.shortfalls:
        terminal.out.print(f"  Failed: {line}", style="bold red")


def _finite(tree: Any) -> Any:
    """Strict JSON has no infinity, so "never" is null."""
    if isinstance(tree, dict):
        return {key: _finite(item) for key, item in tree.items()}
    return None if isinstance(tree, float) and not math.isfinite(tree) else tree


def _log(root: Path, file: Path, fingerprint: str, settings: dict[str, Any], found: Evaluation) -> None:
    from mlflow.entities import Metric, Param

    from simtrue_flows.tracking import publish, runs

    now, metrics = int(time.time() * 1000), []
    series = [(name, 0, own) for name, own in found.scores.items()]
    for name, step, own in series + [
        ("by_delay_ms", round(extra * 1000), own) for extra, own in found.by_delay.items()
    ]:
        for key, figure in asdict(own).items():
            numbers = {f"{name}.{key}" + f".{end}" * (end != "value"): x for end, x in figure.items()}
            metrics += [Metric(label, x, now, step) for label, x in numbers.items() if math.isfinite(x)]
    tags = {
        "robot": settings["robot"],
        "kind": "evaluation",
        "verdict": "rejected" if found.shortfalls else "accepted",
        "failures_cluster_on": ", ".join(cluster.parameter for cluster in found.clusters),
        runs.EVALUATED: fingerprint,
    }
    with tracking.connected(root) as client:
        fits = runs.fits(client, f"tags.`{runs.FINGERPRINT}` = '{fingerprint}'", 1)
        tags |= {runs.PARENT: fits[0].info.run_id} if fits else {}
        name = f"{settings['robot']}-{fingerprint[:7]} {settings['policy']}"[:240]
        own_run = client.create_run(publish.experiment_id(client, root), tags=tags, run_name=name).info.run_id
        client.log_batch(own_run, metrics, [Param(key, str(x)) for key, x in settings.items() if x is not None])
        client.log_artifact(own_run, str(file))
        client.set_terminated(own_run)
    link = f"under {fits[0].info.run_name}" if fits else "and joins the fit's run once `simtrue run` has published that"
    terminal.out.print(f"  This is in results/{settings['robot']}/{FILE}, and in MLflow, {link}.")
