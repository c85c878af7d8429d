"""A learned torque, for what the physics leaves. `sim.effects.residual` has its law.

It comes last: the physical values stay as they were fitted without it, so it can take nothing from them. Its weights
have a standard normal prior, and it is kept only if it forecasts the fit data better under cross-validation.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.logs.data import seconds
from simtrue.model.catalogue.base import Property
from simtrue.model.parameters import Resolved
from simtrue.model.structure import Residual
from simtrue.names import ParameterName
from simtrue.predict.cross_validation import cross_validated_error, forecast_windows
from simtrue.predict.forecast import Forecast
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import simulate
from simtrue.problem.space import Space
from simtrue.settings import Parameter
from simtrue.settings.schema import Prior
from simtrue.sim.effect_kinds import sizes_of
from simtrue.sim.effects.base import Signals
from simtrue.sim.effects.residual import WEIGHTS, ResidualTorque
from simtrue.solve import least_squares
from simtrue.solve.estimate import Estimate, ResidualTrial, blocks_of
from simtrue.solve.sample import sample_of_fit
from simtrue.solve.solution import Effort

_WEIGHT = Property("", 0.0, 1.0, (-4.0, 4.0))
"""A weight of 4 gives the limit to within a thousandth."""
_ITERATIONS = 8
_CLEARLY_BETTER = 0.9
"""The most that it may leave of the cross-validated error. Two dozen weights a joint gain a few percent by chance."""
_FOLDS = 4
"""A forecast spans at most a quarter of the fit data, so that the weights without it still rest on most of it."""
_SHARE_SECONDS = 30.0
"""Of the fit data over which its share of the torque is measured."""


def with_residual(experiment: Experiment, estimate: Estimate, share: float) -> Estimate:
    """`share` is the setting `identify.residual`."""
    residuals, trial = _learned(estimate.plant_of(experiment), estimate, share)
    tried = replace(estimate, residual=trial)
    if not residuals:
        return tried
    return replace(tried, structure=replace(estimate.structure, residuals=residuals), plain=estimate.plain or estimate)


def _learned(experiment: Experiment, estimate: Estimate, share: float) -> tuple[dict[str, Residual], ResidualTrial]:
    blank = _blank(experiment, share)
    is_replayed = not (experiment.aligned.walk or estimate.structure.filter or estimate.others)
    if not blank or not estimate.converged or estimate.nonsmooth or not is_replayed:
        return {}, ResidualTrial(None, None, {})
    progress.say("identify: learning a residual torque")
    values = experiment.space.at(estimate.point)
    space = _space_of_weights(experiment.space, values, list(blank))
    learning = experiment.rebuilt(space, replace(estimate.structure, residuals=blank))
    setup = estimate.setup(learning, space.start)
    solution = least_squares.fit(setup, space.start, Effort(_ITERATIONS))
    if solution.equations is None:
        return {}, ResidualTrial(None, None, {})

    forecasts = forecast_windows(experiment, estimate, max(seconds(experiment.aligned.fit) / _FOLDS, estimate.window))
    of_weights = replace(estimate, point=solution.trial.point, blocks=blocks_of(setup.windows, solution.equations))
    error = cross_validated_error(learning, of_weights, forecasts)
    physical = Forecast(experiment, estimate, forecasts, values)  # those values have seen all the data in both
    without = physical.nrmse(experiment.outputs.spread)
    trial = ResidualTrial(without if np.isfinite(without) else None, error if np.isfinite(error) else None, {})
    if not error < _CLEARLY_BETTER * without:
        return {}, trial

    weights = space.at(solution.trial.point)
    residuals = {
        joint: replace(residual, weights=tuple(weights[name] for name in _names(joint)))
        for joint, residual in blank.items()
    }
    whole = experiment.rebuilt(structure=replace(estimate.structure, residuals=residuals))
    return residuals, replace(trial, shares=_shares_of_torque(whole, estimate))


def _names(joint: str) -> list[ParameterName]:
    return [ParameterName.of("joint", joint, prop) for prop in WEIGHTS]


def _blank(experiment: Experiment, share: float) -> dict[str, Residual]:
    """One of no size, for each joint that moved."""
    source = experiment.source
    blank = {}
    for name, motion in source.motions.items():
        if motion.high > motion.low and motion.speed > 0:
            limit = share * sizes_of(source, source.model.joint(name).id).torque
            blank[name] = Residual(float(motion.low), float(motion.high), motion.speed, limit, (0.0,) * len(WEIGHTS))
    return blank


def _space_of_weights(physical: Space, values: dict[str, float], joints: list[str]) -> Space:
    held = {name: Resolved(name, "", Parameter(fixed=values[name]), p.about) for name, p in physical.parameters.items()}
    entry = Parameter(prior=Prior(mean=0.0, sigma=1.0))
    return Space(held | {name: Resolved(name, "", entry, _WEIGHT) for joint in joints for name in _names(joint)})


def _shares_of_torque(experiment: Experiment, estimate: Estimate) -> dict[str, float]:
    """RMS(residual) / (RMS(motor) + RMS(residual)) for each joint, along simulations of the fit data."""
    sample = sample_of_fit(experiment, estimate, _SHARE_SECONDS)
    values = experiment.space.values(estimate.point[None])
    recorded: dict[str, list[np.ndarray]] = {"qpos": [], "qvel": [], "qfrc_actuator": []}
    for pack in sample.packs:
        steps = max(int(min(window.duration for window in pack.windows) / experiment.plant.dt), 1)
        own = experiment.conditions.per_window(values, pack.logs, 1)
        trajectory = simulate(experiment, pack, own, sample.guesses[None, pack.ids], list(recorded), steps)
        for field, parts in recorded.items():
            parts.append(np.concatenate(list(trajectory.fields[field])))
    qpos, qvel, motor = map(np.concatenate, recorded.values())

    shares = {}
    for name, residual in experiment.structure.residuals.items():
        joint = experiment.source.model.joint(name)
        settings = vars(residual) | dict(zip(WEIGHTS, residual.weights, strict=True))
        effect = ResidualTorque()
        p = effect.prepare(np, {key: np.array([[x]]) for key, x in settings.items() if key != "weights"}, 0.0)
        signals = Signals(position=qpos[:, joint.qposadr], velocity=qvel[:, joint.dofadr])
        size = np.linalg.norm(effect.step(np, p, None, signals, 0.0)[1].load)
        shares[name] = float(size / max(size + np.linalg.norm(motor[:, joint.dofadr]), np.finfo(float).tiny))
    return shares
