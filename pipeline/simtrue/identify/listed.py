"""The fit of the parameters that are listed: the plain fit, then the effects from it, and last any learned torque."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from simtrue import progress
from simtrue.arrays import Array
from simtrue.identify.estimators import by_best_estimator
from simtrue.identify.jointly import with_other_kinds
from simtrue.identify.pooling import pooled
from simtrue.identify.residual_torque import with_residual
from simtrue.identify.unreached import start_without_ballast, with_priors_where_unreached
from simtrue.model.selection import Selection
from simtrue.model.structure import Structure
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.problem.setup import setup_of
from simtrue.problem.space import Space
from simtrue.problem.windows import spanning
from simtrue.settings.schema import Identify
from simtrue.sim.effect_kinds import is_effect
from simtrue.solve import rivals
from simtrue.solve.estimate import Estimate
from simtrue.solve.fit import estimate_of
from simtrue.solve.multistart import best_start
from simtrue.solve.scan import Scan
from simtrue.solve.window_lengths import fit_windows, lengths

_EFFECTS_SAMPLE = (12.0, 12)
"""Seconds in all, and the fewest windows. A limit may be reached in only a few of them."""


def fit_listed(
    listed: Experiment,
    options: Identify,
    checkpoints: Path | None = None,
    key: str = "",
    start: Selection | None = None,
) -> Estimate:
    """`start` is what a fit to a sample of the data has found already. Both fits have one kind of friction."""
    began = time.perf_counter()
    meter = listed.plants.meter

    def experiment_with(structure: Structure) -> Experiment:
        return experiment_of(listed.job, listed.aligned, meter=meter, structure=structure)

    def fit(experiment: Experiment, name: str, near: Array | None, options: Identify = options) -> Estimate:
        folder = checkpoints / name if checkpoints else None
        estimate = estimate_of(experiment, options, folder, key, near, is_fitted=start is not None)
        estimate = pooled(experiment, estimate)
        if listed.aligned.others:
            return with_other_kinds(experiment_with(estimate.structure), estimate, options)
        experiment = experiment_with(estimate.structure)
        estimate = with_priors_where_unreached(experiment, by_best_estimator(experiment, estimate, options))
        if options.friction != "auto" or (again := start_without_ballast(experiment, estimate)) is None:
            return estimate
        sticking = experiment_with(replace(estimate.structure, sticks=True))
        return fit(sticking, f"{name}-sticks", again, options.model_copy(update={"friction": "sticks"}))

    experiment = listed
    if start:
        experiment = experiment_with(replace(listed.structure, pools=start.pools, filter=start.filter))
    if not experiment.plant.has_effects:
        estimate = fit(experiment, "", _point_at(experiment, start.values) if start else None)
    else:
        without_effects = experiment_with(replace(experiment.structure, plain=True))
        plain = fit(without_effects, "plain", _point_at(without_effects, start.plain_values) if start else None)
        found = plain.structure
        whole = experiment_with(
            replace(experiment.structure, sticks=found.sticks, filter=found.filter, span=found.span)
        )
        plain_values = without_effects.space.at(plain.point)
        near = _point_at(whole, start.values) if start else _from_plain_fit(whole, plain_values, plain)
        estimate = fit(whole, "", near)
        if estimate.structure.sticks != plain.structure.sticks:
            again = experiment_with(replace(without_effects.structure, sticks=estimate.structure.sticks))
            as_it_is = options.model_copy(update={"friction": "sticks" if estimate.structure.sticks else "creeps"})
            plain = fit(again, "plain-again", plain.point if plain.converged else None, as_it_is)
        estimate = replace(estimate, plain=plain)
    if options.residual is not None:
        estimate = with_residual(experiment_with(estimate.structure), estimate, options.residual)
    return replace(estimate, steps=meter.steps, seconds=time.perf_counter() - began)


def _point_at(experiment: Experiment, values: Mapping[str, float]) -> Array:
    return Space(experiment.space.parameters, around=values).start


def _from_plain_fit(experiment: Experiment, values: Mapping[str, float], plain: Estimate) -> Array | None:
    """The best of the minima that the plain fit's `values` lead to, with the effects at each of their starts.

    A limit that the motion never reaches has no gradient, and a gear that rings at the wrong frequency has a false
    minimum. So each such parameter has a few starts.
    """
    known = {name: value for name, value in values.items() if not is_effect(experiment.catalogue, name)}
    point = _point_at(experiment, known)
    if not len(point) or not plain.converged:
        return None
    if plain.nonsmooth or plain.structure.filter:
        return point

    progress.say("identify: trying the effects from the plain fit")
    experiment = plain.plant_of(experiment)
    length = max(min(rivals.WINDOW, plain.window), lengths(experiment, plain.window)[0])
    sample = setup_of(experiment, spanning(fit_windows(experiment, length), *_EFFECTS_SAMPLE), point)
    later_starts = {}
    for coordinate in experiment.space.coordinates:
        parameter = experiment.space.parameters[coordinate.moves[0]]
        if parameter.name not in known and parameter.entry.start is None and parameter.entry.prior is None:
            later_starts[parameter.name] = parameter.about.starts[1:]
    points = [point]
    for k in range(max(map(len, later_starts.values()), default=0)):
        kth = {name: starts[k] for name, starts in later_starts.items() if k < len(starts)}
        points.append(_point_at(experiment, known | kth))
    return best_start(Scan(sample), points)
