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
from simtrue.problem.experiment import experiment_of
from simtrue.problem.predictors.base import LONGEST_HORIZON
from simtrue.problem.windows import cut, whole
from simtrue.settings import load_project
from simtrue.trainers.staleness import differences
from simtrue.verdict.evidence import holdout_segments

_FORECAST_COLUMNS = ["log", "time", "ahead", "channel", "measured", "predicted", "error"]


def aligned_logs(project: str | PathLike[str], robot: str) -> pd.DataFrame:
    aligned = align(load_job(load_project(project), robot))
    parts = sorted([*aligned.fit, *aligned.holdout], key=lambda segment: (segment.log, segment.time[0]))
    held_out = set(map(id, aligned.holdout))
    tables = [
        _table(aligned, segment).assign(log=segment.log, segment=number, held_out=id(segment) in held_out)
        for number, segment in enumerate(parts)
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
    today = experiment_of(job, align(job))
    segments = holdout_segments(today)
    if not segments:
        return pd.DataFrame(columns=_FORECAST_COLUMNS)
    windows = cut(whole(segments), fit["evidence"]["horizon"] or LONGEST_HORIZON)
    forecast = forecast_of(experiment_for(today, job.bundle, fit), fit, windows)
    tables = []
    for column, name in enumerate(today.aligned.channels):
        for track in forecast.tracks(column):
            when = (track.window.segment.log, track.window.start + track.elapsed, track.elapsed)
            values = (name, track.measured, track.measured + track.residual, track.residual)
            tables.append(pd.DataFrame(dict(zip(_FORECAST_COLUMNS, (*when, *values), strict=True))))
    return pd.concat(tables, ignore_index=True)
