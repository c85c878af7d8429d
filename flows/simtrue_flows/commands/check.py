"""`simtrue check`: what would be fitted, from what."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from simtrue.fleet import units
from simtrue.identify.auto.basic import candidates_of
from simtrue.identify.auto.entries import with_basic_terms
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.data import Aligned, seconds
from simtrue.logs.mistakes import mistakes
from simtrue.model.parameters import Resolved
from simtrue.problem.experiment import experiment_of
from simtrue.settings import Project, load_project
from simtrue.trainers.evaluate.walks import check_policy
from simtrue.verdict import slow_motion, unmeasured
from simtrue.verdict.checks import check_limits
from simtrue_flows import terminal
from simtrue_flows.versioning import freshness


def check(robots: list[str]) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(project.select(robots), lambda robot: _check_robot(project, robot))


def _check_robot(project: Project, robot: str) -> int:
    freshness.review(project, robot).show()
    job = load_job(project, robot)
    check_policy(job)
    aligned = align(job)
    experiment = experiment_of(with_basic_terms(job, aligned), aligned)
    check_limits(job.settings.verdict, aligned)
    data_by_unit = units.split(job, aligned)
    terminal.out.print(
        f"{robot}: {len(experiment.space)} values would be fitted to {seconds(aligned.fit):.3g} s of data, "
        f"with {seconds(aligned.holdout):.3g} s held out. Logs: {len(aligned.logs)}."
    )
    for unit in job.settings.fleet:
        use = f"{seconds(data_by_unit[unit].fit):.3g} s fitted" if unit in data_by_unit else "not fitted"
        terminal.out.print(f"  Unit {unit}: {use}.")
    _show_channels(aligned)
    _show_parameters(experiment.space.parameters)
    if job.settings.chooses and (families := candidates_of(experiment).elements):
        terminal.out.print(f"  auto would choose more from: {', '.join(families)}.")
    for line in unmeasured.described(experiment):
        terminal.out.print(f"  {line}")
    likely_mistakes = mistakes(experiment.source, aligned, experiment.space.parameters)
    for finding in (*likely_mistakes, *aligned.findings, *slow_motion.findings(experiment)):
        terminal.out.print(f"  {finding.code}: {finding.message}")
    return terminal.DONE


def _show_channels(aligned: Aligned) -> None:
    uses = {}
    for name, weight in zip(aligned.channels, aligned.weights, strict=True):
        role = "fitted" if weight else "starts windows"
        period = aligned.sampling[name].period
        rate = f"{1 / period:.4g} Hz" if period else "only in the held-out data"
        uses[name] = f"{role}, {rate}"
    rows = [[f"  {name}", column, uses.get(name, "command")] for name, column in aligned.columns.items()]
    terminal.table(["  channel", "column", "use"], rows)


def _show_parameters(parameters: Mapping[str, Resolved]) -> None:
    rows = []
    for name, parameter in parameters.items():
        rows.append([f"  {name}", f"{parameter.about.nominal:.4g}", parameter.about.unit, _plan(parameter)])
    terminal.table(["  parameter", "nominal", "unit", "plan"], rows)


def _plan(parameter: Resolved) -> str:
    entry = parameter.entry
    if entry.tie:
        return f"tied to {entry.tie.to}"
    if parameter.is_moment:
        return "fit, kept physical"
    if entry.fitted:
        low, high = parameter.bounds
        shared = ", shared" if entry.shared else ", pooled" if entry.pooled else ""
        return f"fit in {low:.4g} to {high:.4g}{shared}"
    if entry.span:
        low, high = entry.span
        treatment = "adapt" if entry.adapt else "randomize"
        return f"{treatment} over {low:g} to {high:g}"
    source = "fixed" if entry.fixed is not None else "measured"
    return f"{source} at {parameter.known_value:g}"
