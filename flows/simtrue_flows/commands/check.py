"""`simtrue check`: what would be fitted, from what."""

from __future__ import annotations

from simtrue.fleet import units
from simtrue.identify.setup import Setup
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.data import seconds
from simtrue.logs.mistakes import mistakes
from simtrue.model.parameters import Resolved
from simtrue.settings import Project
from simtrue.verdict.checks import check_limits
from simtrue_flows import terminal


def show(project: Project, robot: str) -> int:
    job = load_job(project, robot)
    aligned = align(job)
    setup = Setup(job, aligned)
    check_limits(job.settings.verdict, aligned)
    fitted = units.split(job, aligned)
    terminal.out.print(
        f"{robot}: {len(setup.space)} values would be fitted to {seconds(aligned.fit):.3g} s of data, "
        f"with {seconds(aligned.holdout):.3g} s held out. Logs: {len(aligned.logs)}."
    )
    for unit in job.settings.fleet:
        use = f"{seconds(fitted[unit].fit):.3g} s fitted" if unit in fitted else "not fitted"
        terminal.out.print(f"  Unit {unit}: {use}.")
    roles = {
        name: f"{'fitted' if weight else 'starts windows'}, {_rate(aligned.sampling[name].period)}"
        for name, weight in zip(aligned.channels, aligned.weights, strict=True)
    }
    rows = [[f"  {name}", column, roles.get(name, "command")] for name, column in aligned.columns.items()]
    terminal.table(["  channel", "column", "use"], rows)
    rows = [
        [f"  {name}", f"{p.about.nominal:.4g}", p.about.unit, _plan(p)] for name, p in setup.space.parameters.items()
    ]
    terminal.table(["  parameter", "nominal", "unit", "plan"], rows)
    for finding in (*mistakes(setup.source, aligned), *aligned.findings):
        terminal.out.print(f"  {finding.code}: {finding.message}")
    return terminal.DONE


def _rate(period: float) -> str:
    return f"{1 / period:.4g} Hz" if period else "only in the held-out data"


def _plan(p: Resolved) -> str:
    entry = p.entry
    if entry.tie:
        return f"tied to {entry.tie.to}"
    if p.is_moment:
        return "fit, kept physical"
    if entry.fitted:
        return f"fit in {p.bounds[0]:.4g} to {p.bounds[1]:.4g}" + ", shared" * entry.shared
    if entry.span:
        return f"{'adapt' if entry.adapt else 'randomize'} over {entry.span[0]:g} to {entry.span[1]:g}"
    return f"{'fixed' if entry.fixed is not None else 'measured'} at {p.known_value:g}"
