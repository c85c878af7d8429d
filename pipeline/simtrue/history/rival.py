"""How well any fit of a robot, old or new, predicts today's held-out data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from simtrue.errors import InputError
from simtrue.fleet.pool import as_one
from simtrue.identify.estimate import Estimate
from simtrue.identify.forecast import Forecast, windows_for
from simtrue.identify.setup import Setup
from simtrue.identify.space import Space
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.manifest import Manifest
from simtrue.model.bundle import Bundle
from simtrue.model.catalogue import Catalogue
from simtrue.model.parameters import CUSTOM, Resolved
from simtrue.model.rig import rigged
from simtrue.settings import Parameter
from simtrue.settings.schema import Plugins


def holdout_error(
    job: Job, aligned: Aligned, estimates: Mapping[str, Estimate], source: Bundle, fit: Manifest
) -> float:
    """The fit's values on its own source model, under today's rig and conditions, with the plug-ins that it had.

    Every fit is scored on the same forecasts. One that diverges, or lacks today's channels, has an infinite error.
    """
    today, estimate = Setup(job, aligned), as_one(estimates)
    segments = tuple(s for s in aligned.holdout if today.weight_of(s.log) > 0)
    try:
        setup = _setup_for(today, source, fit)
    except (InputError, KeyError):
        return math.inf
    forecast = Forecast(setup, estimate, windows_for(today, estimate, segments), setup.space.known)
    squares = forecast.mean_squares()
    return math.inf if forecast.diverged else today.nrmse(squares, np.isfinite(squares), today.spread_of(segments))


def _setup_for(today: Setup, source: Bundle, fit: Manifest) -> Setup:
    job, used = today.job, Plugins(**fit["provenance"]["settings"].get("plugins", {}))
    entries = Catalogue(rigged(source.lean, job.settings.rig)[1]).entries
    abouts = {name: entries[name].about for name in fit.parameters if name in entries}
    abouts |= {name: p.about for name, p in today.space.parameters.items() if name.startswith(CUSTOM)}
    known = {}
    for name, about in abouts.items():
        value = fit.parameters[name]["value"] if name in fit.parameters else about.nominal
        known[name] = Resolved(name, "", Parameter(fixed=value), about)
    for name, p in today.space.parameters.items():  # a late signal's first samples are skipped alike for every fit
        if name.startswith("signal.") and p.prop in ("delay", "lag"):
            known.setdefault(name, Resolved(name, "", Parameter(fixed=0.0), p.about))
    conditions = {  # spelt out per log, with the followers of ties
        log: condition.model_copy(update={"values": values}) for log, (condition, values) in today.conditions.items()
    }
    settings = job.settings.model_copy(update={"plugins": used, "conditions": conditions})
    setup = Setup(
        replace(job, settings=settings, models=job.models | {job.settings.model: source}), today.aligned, Space(known)
    )
    setup.space.parameters |= {name: p for name, p in today.space.parameters.items() if name.startswith("signal.")}
    return setup
