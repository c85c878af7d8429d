"""`simtrue evaluate`: run a policy over the ranges, print its scores, and keep them."""

from __future__ import annotations

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from simtrue.files import json_bytes, write_file
from simtrue.settings import Project, load_project
from simtrue.stages.staleness import job_as_fitted
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate import suite
from simtrue.trainers.evaluate.scores import Figure, Score
from simtrue.trainers.evaluate.suite import Evaluation, Plan
from simtrue.trainers.evaluate.task import load_task
from simtrue_flows import terminal
from simtrue_flows.versioning import freshness

FILE = "evaluation.json"


def evaluate(robot: str, policy: str, reward: str | None, plan: Plan, stale: bool = False) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(
        project.select([robot]), lambda robot: _evaluate_robot(project, robot, policy, reward, plan, stale)
    )


def _evaluate_robot(project: Project, robot: str, policy: str, reward: str | None, plan: Plan, stale: bool) -> int:
    changes = freshness.require(project, robot, allow_stale=stale).changes
    dynamics = Dynamics(project.root / "results" / robot / "manifest.json")
    job = job_as_fitted(project.root, robot, dynamics.manifest)
    terminal.show_caution(dynamics.manifest)
    task = load_task(Path.cwd(), policy, reward)
    evaluation = suite.evaluate(job, dynamics, task, plan)
    _show(robot, evaluation)

    settings = {"robot": robot, "policy": policy, "reward": reward, **asdict(plan)}
    fingerprint = dynamics.manifest["provenance"]["fingerprint"]
    record = {"fingerprint": fingerprint, "stale": changes, "settings": settings}
    record |= _without_infinities(asdict(evaluation))
    write_file(job.results / FILE, json_bytes(record))

    from simtrue_flows.tracking.evaluations import log_evaluation  # late, since MLflow takes seconds to import

    fit_name = log_evaluation(project.root, job.results / FILE, fingerprint, settings, evaluation)
    place = f"under {fit_name}" if fit_name else "and joins the fit's run once `simtrue run` has published that"
    terminal.out.print(f"  This is in results/{robot}/{FILE}, and in MLflow, {place}.")
    return terminal.REJECTED if evaluation.shortfalls else terminal.DONE


def _show(robot: str, evaluation: Evaluation) -> None:
    terminal.out.print(f"{robot}: in simulation, with 95% intervals")
    rows = [_row(region, score) for region, score in evaluation.scores.items()]
    for delay, score in evaluation.by_delay.items():
        if delay:
            rows.append(_row(f"+{delay * 1000:g} ms delay", score))
    terminal.table(["  dynamics", "mean return", "worst 10%", "failures", "settling, s"], rows)
    for cluster in evaluation.clusters:
        terminal.out.print(f"  {cluster.message}")
    for note in evaluation.notes:
        terminal.out.print(f"  {note}")
    for shortfall in evaluation.shortfalls:
        terminal.out.print(f"  Failed: {shortfall}", style="bold red")


def _row(label: str, score: Score) -> list[str]:
    return [
        f"  {label}",
        _cell(score.mean_return, ".4g"),
        _cell(score.worst_return, ".4g"),
        _cell(score.failure_rate, ".1%"),
        _cell(score.settling_time, ".2f"),
    ]


def _cell(figure: Figure, number_format: str) -> str:
    def text(number: float) -> str:
        return format(number, number_format) if math.isfinite(number) else "never"

    return f"{text(figure.value)} ({text(figure.low)} to {text(figure.high)})"


def _without_infinities(tree: Any) -> Any:
    """Strict JSON has no infinity, so "never" is null."""
    if isinstance(tree, dict):
        return {key: _without_infinities(item) for key, item in tree.items()}
    if isinstance(tree, float) and not math.isfinite(tree):
        return None
    return tree
