"""`simtrue check`: what would be fitted, from what."""

from __future__ import annotations

import string
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from simtrue import patterns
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
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.report.summary import set_command
from simtrue.settings import Project, load_project
from simtrue.solve import feedback
from simtrue.trainers.evaluate.walks import check_policy
from simtrue.verdict import slow_motion, unmeasured
from simtrue.verdict.checks import check_limits
from simtrue.verdict.feedback import of_a_replay
from simtrue_flows import terminal
from simtrue_flows.versioning import freshness

_FEW = 3
"""So many rows that are alike are shown. More are folded into one, unless the details are asked for."""


def check(robots: list[str], details: bool = False) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(project.select(robots), lambda robot: _check_robot(project, robot, details))


def _check_robot(project: Project, robot: str, details: bool) -> int:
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
        _show_channels(kind.aligned, kind.source, details)
    _show_parameters(experiment.space.parameters, details)
    if is_modelled := feedback.is_modelled(experiment):
        terminal.out.print("  The commands answer to the motion, so they would not be replayed.")
    if job.settings.chooses and not is_modelled and (families := candidates_of(experiment).elements):
        terminal.out.print(f"  auto would choose more from: {listed(families, len(families) if details else 8)}.")
    for line in dict.fromkeys(line for kind in kinds for line in _remarks(robot, kind)):
        terminal.out.print(f"  {line}")
    return terminal.DONE


def _remarks(robot: str, kind: Experiment) -> Iterator[str]:
    yield from unmeasured.described(kind)
    likely_mistakes = mistakes(kind.source, kind.aligned, kind.space.parameters)
    for finding in (*likely_mistakes, *kind.aligned.findings, *slow_motion.findings(kind), *of_a_replay(kind)):
        yield f"{finding.code}: {finding.message}"
        if finding.paste:
            yield f"  {set_command(robot, finding.paste)}"


def _show_channels(aligned: Aligned, source: Source, details: bool) -> None:
    uses = {}
    for name, weight in zip(aligned.channels, aligned.weights, strict=True):
        role = "fitted" if weight else "starts windows"
        period = aligned.sampling[name].period
        rate = f"{1 / period:.4g} Hz" if period else "only in the held-out data"
        uses[name] = f"{role}, {rate}"
    uses |= {
        name: "command" for name in aligned.columns if name not in source.channels or source.channels[name].is_command
    }
    alike: dict[object, list[str]] = {}
    for name in filter(uses.__contains__, aligned.columns):
        alike.setdefault((name.partition(".")[0], uses[name]), []).append(name)
    rows = []
    for own in _folded(alike.values(), details):
        rows.append([_label(own), _pattern([aligned.columns[name] for name in own]), uses[own[0]]])
    terminal.table(["  channel", "column", "use"], rows)


def _show_parameters(parameters: Mapping[str, Resolved], details: bool) -> None:
    alike: dict[object, list[str]] = {}
    for name, parameter in zip(map(ParameterName, parameters), parameters.values(), strict=True):
        alike.setdefault((name.kind, name.prop, parameter.about.unit, _plan(parameter)), []).append(name)
    rows = []
    for own in _folded(alike.values(), details):
        nominal = dict.fromkeys(f"{end(parameters[name].about.nominal for name in own):.4g}" for end in (min, max))
        first = parameters[own[0]]
        rows.append([_label(own), " to ".join(nominal), first.about.unit, _plan(first)])
    terminal.table(["  parameter", "nominal", "unit", "plan"], rows)


def _folded(groups: Iterable[list[str]], details: bool) -> Iterator[list[str]]:
    """The names of each row."""
    for names in groups:
        yield from [[name] for name in names] if details or len(names) <= _FEW else [names]


def _pattern(names: list[str]) -> str:
    """The words that they all begin and end with."""
    if len(set(names)) == 1:
        return names[0]
    start = patterns.common_start(names).rstrip(string.digits)
    start = start.rstrip(string.ascii_letters) or start
    end = patterns.common_start([name.removeprefix(start)[::-1] for name in names])[::-1]
    return f"{start}*{end.lstrip(string.ascii_letters + string.digits)}"


def _label(names: list[str]) -> str:
    count = f" ({len(names)})" if len(names) > 1 else ""
    return f"  {_pattern(names)}{count}"


def _plan(parameter: Resolved) -> str:
    entry = parameter.entry
    if entry.tie:
        return f"tied to {entry.tie.to}"
    if parameter.is_moment:
        return "fit, kept physical"
    if entry.fitted:
        low, high = parameter.bounds
        shared = ", shared" if entry.shared else ", pooled" if entry.pooled else ""
        return f"fit in {low:.4g} to {high:.4g}{shared}" if parameter.stated_bounds else f"fit{shared}"
    if entry.span:
        low, high = entry.span
        treatment = "adapt" if entry.adapt else "randomize"
        return f"{treatment} over {low:g} to {high:g}"
    source = "fixed" if entry.fixed is not None else "measured"
    return f"{source} at {parameter.known_value:g}"
