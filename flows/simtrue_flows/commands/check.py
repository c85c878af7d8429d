"""`simtrue check`: what would be fitted, from what."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from simtrue.errors import listed
from simtrue.fleet import units
from simtrue.identify.auto.basic import candidates_of
from simtrue.identify.auto.entries import with_basic_terms
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.data import Aligned, seconds
from simtrue.logs.mistakes import mistakes
from simtrue.model.parameters import Resolved
from simtrue.model.source import Source
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.settings import Project, load_project
from simtrue.solve import feedback
from simtrue.trainers.evaluate.walks import check_policy
from simtrue.verdict import slow_motion, unmeasured
from simtrue.verdict.checks import check_limits
from simtrue.verdict.feedback import of_a_replay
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
    kinds = [experiment, *(experiment.of(kind, experiment.structure) for kind in aligned.others)]
    fitted, held_out = (sum(seconds(getattr(kind, part)) for kind in aligned.kinds) for part in ("fit", "holdout"))
    terminal.out.print(
        f"{robot}: {len(experiment.space)} values would be fitted to {fitted:.3g} s of data, "
        f"with {held_out:.3g} s held out. Logs: {len(aligned.logs)}."
    )
    for unit in job.settings.fleet:
        use = f"{seconds(data_by_unit[unit].fit):.3g} s fitted" if unit in data_by_unit else "not fitted"
        terminal.out.print(f"  Unit {unit}: {use}.")
    for kind in kinds:
        if aligned.others:
            logs = dict.fromkeys(segment.log for segment in (*kind.aligned.fit, *kind.aligned.holdout))
            terminal.out.print(f"  On one rig: {listed(logs)}.")
        _show_channels(kind.aligned, kind.source)
    _show_parameters(experiment.space.parameters)
    if is_modelled := feedback.is_modelled(experiment):
        terminal.out.print("  The commands answer to the motion, so they would not be replayed.")
    if job.settings.chooses and not is_modelled and (families := candidates_of(experiment).elements):
        terminal.out.print(f"  auto would choose more from: {', '.join(families)}.")
    for line in dict.fromkeys(line for kind in kinds for line in _remarks(kind)):
        terminal.out.print(f"  {line}")
    return terminal.DONE


def _remarks(kind: Experiment) -> list[str]:
    likely_mistakes = mistakes(kind.source, kind.aligned, kind.space.parameters)
    findings = (*likely_mistakes, *kind.aligned.findings, *slow_motion.findings(kind), *of_a_replay(kind))
    return [*unmeasured.described(kind), *(f"{finding.code}: {finding.message}" for finding in findings)]


def _show_channels(aligned: Aligned, source: Source) -> None:
    uses = {}
    for name, weight in zip(aligned.channels, aligned.weights, strict=True):
        role = "fitted" if weight else "starts windows"
        period = aligned.sampling[name].period
        rate = f"{1 / period:.4g} Hz" if period else "only in the held-out data"
        uses[name] = f"{role}, {rate}"
    uses |= {
        name: "command" for name in aligned.columns if name not in source.channels or source.channels[name].is_command
    }
    rows = [[f"  {name}", column, uses[name]] for name, column in aligned.columns.items() if name in uses]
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
