"""A robot's logs and forecasts as pandas tables, for users' own analysis."""

from __future__ import annotations

from os import PathLike

import pandas as pd

from simtrue import manifest
from simtrue.errors import InputError
from simtrue.history.replay import experiment_for, forecast_of
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.data import Aligned, Segment
from simtrue.manifest import Manifest
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.problem.predictors.base import LONGEST_HORIZON
from simtrue.problem.windows import cut, whole
from simtrue.settings import load_project
from simtrue.trainers.staleness import differences
from simtrue.verdict.evidence import holdout_segments

_FORECAST_COLUMNS = ["log", "time", "ahead", "channel", "measured", "predicted", "error"]


def aligned_logs(project: str | PathLike[str], robot: str) -> pd.DataFrame:
    aligned = align(load_job(load_project(project), robot))
    parts = [(kind, segment) for kind in aligned.kinds for segment in (*kind.fit, *kind.holdout)]
    parts.sort(key=lambda part: (part[1].log, part[1].time[0]))
    held_out = {id(segment) for kind in aligned.kinds for segment in kind.holdout}
    tables = [
        _table(kind, segment).assign(log=segment.log, segment=number, held_out=id(segment) in held_out)
        for number, (kind, segment) in enumerate(parts)
    ]
    table = pd.concat(tables, ignore_index=True)
    first = ["log", "segment", "held_out", "time"]
    return table[[*first, *(name for name in table.columns if name not in first)]]


def _table(aligned: Aligned, segment: Segment) -> pd.DataFrame:
    """Each command stands at the stamps of the measurements, as it is held then."""
    table = pd.DataFrame(segment.measured, columns=list(aligned.channels)).assign(time=segment.time)
    rows = {
        name: command.time.searchsorted(segment.time, side="right") - 1 for name, command in segment.commands.items()
    }
    held = {name: segment.commands[name].values[own.clip(0)] for name, own in rows.items()}
    return pd.concat([pd.DataFrame(held, index=table.index), table], axis=1)


def forecasts(project: str | PathLike[str], robot: str) -> pd.DataFrame:
    loaded = load_project(project)
    job = load_job(loaded, robot)
    fit = manifest.load(job.results)
    if changes := differences(loaded, robot, fit).changes:
        raise InputError(f"Since the fit of {robot}, {'; '.join(changes)}. Fit it again first.")
    tests = (fit["evidence"], *fit["evidence"].get("other_tests", ()))
    horizons = [test["horizon"] for test in tests if test.get("method") != "balance"]
    tables = []
    for kind, horizon in zip(align(job).kinds, horizons, strict=False):
        tables += _forecasts_of(experiment_of(job, kind), fit, horizon or LONGEST_HORIZON)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_FORECAST_COLUMNS)


def _forecasts_of(today: Experiment, fit: Manifest, horizon: float) -> list[pd.DataFrame]:
    segments = holdout_segments(today)
    if not segments:
        return []
    forecast = forecast_of(experiment_for(today, today.job.bundle, fit), fit, cut(whole(segments), horizon))
    tables = []
    for column, name in enumerate(today.aligned.channels):
        for track in forecast.tracks(column):
            when = (track.window.segment.log, track.window.start + track.elapsed, track.elapsed)
            values = (name, track.measured, track.measured + track.residual, track.residual)
            tables.append(pd.DataFrame(dict(zip(_FORECAST_COLUMNS, (*when, *values), strict=True))))
    return tables
