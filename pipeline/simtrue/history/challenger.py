"""How well any fit of a robot, the champion or its challenger, predicts today's held-out data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from simtrue.errors import InputError, listed
from simtrue.fleet.pool import merged_estimate
from simtrue.identify.estimate import Estimate
from simtrue.identify.forecast import Forecast, windows_for
from simtrue.identify.setup import Setup
from simtrue.identify.space import Space
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.manifest import Manifest
from simtrue.model.bundle import Bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.parameters import Resolved
from simtrue.model.rig import rigged
from simtrue.names import ParameterName
from simtrue.settings import Parameter
from simtrue.settings.schema import Plugins
from simtrue.verdict.evidence import holdout_segments


def holdout_error(
    job: Job, aligned: Aligned, estimates: Mapping[str, Estimate], source: Bundle, fit: Manifest
) -> float:
    """The fit's values on its own source model, under today's rig and conditions, with the plug-ins that it had.

    Every fit is scored on the same forecasts. One that diverges, or lacks today's channels, has an infinite error.
    """
    today = Setup(job, aligned)
    try:
        setup = _setup_for(today, source, fit)
    except InputError:  # its model does not suit today's channels, rig or conditions
        return math.inf
    estimate = merged_estimate(estimates)
    segments = holdout_segments(today)
    forecast = Forecast(setup, estimate, windows_for(today, estimate, segments), setup.space.known)
    if forecast.diverged:
        return math.inf
    mean_squares = forecast.mean_squares()
    return today.nrmse(mean_squares, np.isfinite(mean_squares), today.spread_of(segments))


def _setup_for(today: Setup, source: Bundle, fit: Manifest) -> Setup:
    job = today.job
    _, rigged_source = rigged(source.lean, job.settings.rig)
    lacking = [name for name in today.aligned.channels if name not in rigged_source.channels]
    if lacking:
        raise InputError(f"{source.origin} has no channel {listed(lacking)}.")
    known = _fixed_parameters(fit, Catalogue(rigged_source), today.space)
    conditions = {  # spelt out per log, with the followers of ties
        log: condition.model_copy(update={"values": values}) for log, (condition, values) in today.conditions.items()
    }
    settings = job.settings.model_copy(update={"plugins": _plugins_of(fit), "conditions": conditions})
    setup = Setup(
        replace(job, settings=settings, models=job.models | {job.settings.model: source}), today.aligned, Space(known)
    )
    setup.space.parameters |= {name: p for name, p in today.space.parameters.items() if ParameterName(name).is_signal}
    return setup


def _plugins_of(fit: Manifest) -> Plugins:
    return Plugins(**fit["provenance"]["settings"].get("plugins", {}))


def _fixed_parameters(fit: Manifest, catalogue: Catalogue, today: Space) -> dict[str, Resolved]:
    """The fit's values for its own model's `catalogue` and for today's custom parameters, none of them free."""
    properties = {name: catalogue.entries[name].about for name in fit.parameters if name in catalogue.entries}
    for name, parameter in today.parameters.items():
        if ParameterName(name).is_custom:
            properties[name] = parameter.about
    fixed = {}
    for name, about in properties.items():
        value = fit.parameters[name]["value"] if name in fit.parameters else about.nominal
        fixed[name] = Resolved(name, "", Parameter(fixed=value), about)
    for name, parameter in today.parameters.items():  # a late signal's first samples are skipped alike for every fit
        if ParameterName(name).is_a("signal", "delay", "lag"):
            fixed.setdefault(name, Resolved(name, "", Parameter(fixed=0.0), parameter.about))
    return fixed
