"""`simtrue evaluate`: run a policy over the ranges, print its scores, and keep them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from simtrue.files import json_bytes, write_file
from simtrue.settings import Project, load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate import suite, timing
from simtrue.trainers.evaluate.deployed.task import is_deployed, load_deployed
from simtrue.trainers.evaluate.plan import Plan
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.suite import Evaluation
from simtrue.trainers.evaluate.task import load_task
from simtrue.trainers.staleness import job_as_fitted
from simtrue_flows import evaluation_page, terminal
from simtrue_flows.versioning import freshness

FILE = "evaluation.json"
PAGE = "evaluation.html"
_STYLES = {"good": "bold green", "caution": "bold yellow", "rejected": "bold red", "neutral": "bold"}


def evaluate(robot: str, policy: str, reward: str | None, plan: Plan, stale: bool = False) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(
        project.select([robot]), lambda robot: _evaluate_robot(project, robot, policy, reward, plan, stale)
    )


def _evaluate_robot(project: Project, robot: str, policy: str, reward: str | None, plan: Plan, stale: bool) -> int:
    changes = freshness.require(project, robot, allow_stale=stale).changes
    dynamics = Dynamics(project.root / "results" / robot / "manifest.json", stale=True)  # `require` has seen to that
    job = job_as_fitted(project.root, robot, dynamics.manifest)
    terminal.show_caution(dynamics.manifest)
    if is_deployed(policy):
        simulator = Simulator(job, dynamics.manifest, plan.rate, plan.on_rig)
        task = load_deployed(policy, reward, simulator.source, simulator.logged_gains)
    else:
        task = load_task(Path.cwd(), policy, reward)
    evaluation = suite.evaluate(job, dynamics, task, plan)
    _show(robot, evaluation, changes)

    settings = {"robot": robot, "policy": policy, "reward": reward, **asdict(plan)}
    fingerprint = dynamics.manifest["provenance"]["fingerprint"]
    record = {"fingerprint": fingerprint, "stale": changes, "settings": settings}
    found = asdict(evaluation)
    del found["draws"], found["episodes"]
    write_file(job.results / FILE, json_bytes(record | _without_infinities(found)))
    write_file(job.results / PAGE, evaluation_page.page(robot, policy, dynamics, evaluation, changes).encode())

    from simtrue_flows.tracking.evaluations import log_evaluation  # late, since MLflow takes seconds to import

    files = [job.results / FILE, job.results / PAGE]
    place = log_evaluation(project.root, files, fingerprint, settings, evaluation, changes)
    terminal.out.print(f"  This is in results/{robot}/{PAGE} and {FILE}, and in MLflow, {place}.")
    return terminal.REJECTED if evaluation.verdict == "rejected" else terminal.DONE


def _show(robot: str, evaluation: Evaluation, stale: Sequence[str]) -> None:
    terminal.out.print(f"{robot}: in simulation, with 95% intervals")
    header, *rows = (
        [f"  {label}", *cells]
        for label, *cells in [evaluation_page.header(evaluation), *evaluation_page.rows(evaluation)]
    )
    terminal.table(header, rows)
    for cluster in evaluation.clusters:
        terminal.out.print(f"  {cluster.message}")
    for note in [timing.in_words(evaluation.timing), *evaluation.notes]:
        terminal.out.print(f"  {note}")
    style = _STYLES[evaluation_page.tone(evaluation, stale)]
    terminal.out.print(f"{robot}: the policy is {evaluation_page.outcome(evaluation, stale)}", style=style)
    for line in [evaluation_page.answer(evaluation), *evaluation_page.caveats(evaluation, stale)]:
        terminal.out.print(f"  {line}")
    for shortfall in evaluation.shortfalls:
        terminal.out.print(f"  Failed: {shortfall}", style="bold red")


def _without_infinities(tree: Any) -> Any:
    """Strict JSON has no infinity, so "never" is null."""
    if isinstance(tree, dict):
        return {key: _without_infinities(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [_without_infinities(item) for item in tree]
    if isinstance(tree, float) and not math.isfinite(tree):
        return None
    return tree
