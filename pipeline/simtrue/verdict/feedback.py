"""The held-out test of a robot whose commands answer to its motion, and what the user should know of that.

A replay is no test there: the true model fails it, and one that is too heavy does better. So an arm is judged by its
torques, and any other robot by short forecasts from the filter's state.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.manifest.feedback import Errors, FeedbackEvidence, FeedbackTest, Force
from simtrue.manifest.schema import Check
from simtrue.model.structure import FilterNoise
from simtrue.predict import filtered
from simtrue.predict.filtered import FilteredForecasts
from simtrue.predict.torques import TorqueErrors, torque_errors
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.predictors.filter.whiteness import coloured_channels
from simtrue.problem.setup import setup_of
from simtrue.problem.windows import cut, whole
from simtrue.settings.schema import Verdict
from simtrue.solve import by_filter, feedback
from simtrue.solve.estimate import Estimate
from simtrue.verdict.evidence import holdout_segments
from simtrue.wording import number, percent

_TIE = 1.1
"""Chance may put the fit's error this far above that of a model that was right already."""
_CLEARLY_BETTER = 0.95
"""A model whose commands do nothing ties with the blind filter."""
_POOR_TORQUES = 0.1
_POOR_JOINT = 0.5
"""Of their spread, together and at any one joint. Published models of industrial arms miss by less."""
_AXES = {int(mujoco.mjtJoint.mjJNT_FREE): ".x .y .z .rx .ry .rz", int(mujoco.mjtJoint.mjJNT_BALL): ".rx .ry .rz"}


@dataclass(frozen=True)
class UnderFeedback:
    evidence: FeedbackEvidence
    torques: TorqueErrors | None
    """Of an arm."""


def under_feedback(experiment: Experiment, estimate: Estimate) -> UnderFeedback | None:
    """None if the fit replayed its commands."""
    noise = estimate.structure.filter
    if noise is None:
        return None
    progress.say("verdict: following the held-out data")
    bare = experiment.without_contacts().predicted_by(noise)
    values = bare.space.at(estimate.point)
    segments = holdout_segments(bare)
    windows = by_filter.tested_for_whiteness(cut(whole(segments), estimate.window), noise) if segments else []

    test, torques, coloured = None, None, None
    if windows and inverse_dynamics.is_arm(bare):
        torques = torque_errors(bare, values, segments)
        test = _of_torques(bare, torques)
    elif windows:
        test = _of_forecasts(bare, values)
    if not estimate.structure.span:
        coloured = coloured_channels(setup_of(bare, windows, estimate.point), values) if windows else {}
    evidence = FeedbackEvidence(
        commands=bare.aligned.feedback,
        interval=noise.interval,
        forces=_forces(bare, noise),
        coloured=coloured,
        test=test,
    )
    return UnderFeedback(evidence, torques)


def holdout_error(experiment: Experiment, values: Mapping[str, float]) -> float:
    """The test's NRMSE alone, of any values under the experiment's filter."""
    bare = experiment.without_contacts().predicted_by(experiment.structure.filter)
    segments = holdout_segments(bare)
    if inverse_dynamics.is_arm(bare):
        return torque_errors(bare, values, segments).nrmse
    mean_squares = FilteredForecasts(bare, segments, _horizon(bare)).mean_squares(values)
    return np.inf if mean_squares is None else _nrmse(bare, mean_squares)


def checks(settings: Verdict, test: FeedbackTest | None) -> list[Check]:
    if test is None or test.nrmse is None:
        detail = "The filter diverges on the held-out data, or that is too short for it. Record for longer."
        return [Check(name="predicts_holdout", passed=False, detail=detail)]
    error = percent(test.nrmse)
    what = "torques" if test.horizon is None else f"signals over {number(test.horizon, 2)} s from the filter's state"
    detail = (
        f"The model misses the held-out {what} by {error} of their spread. The limit is {percent(settings.max_nrmse)}."
    )
    found = [Check(name="predicts_holdout", passed=test.nrmse <= settings.max_nrmse, detail=detail)]
    if test.nrmse_nominal is not None:
        detail = f"The held-out error is {error}, against {percent(test.nrmse_nominal)} for the nominal model."
        found.append(Check(name="beats_nominal", passed=test.nrmse <= _TIE * test.nrmse_nominal, detail=detail))
    if test.nrmse_holding is not None:
        detail = (
            f"The held-out error is {error}, against {percent(test.nrmse_holding)} for holding the last reading and "
            f"{percent(test.nrmse_blind)} for a filter that is blind to the commands."
        )
        best = min(test.nrmse_holding, test.nrmse_blind or np.inf)
        found.append(Check(name="beats_trivial", passed=test.nrmse < _CLEARLY_BETTER * best, detail=detail))
    return found


def replay_checks(experiment: Experiment, found: UnderFeedback | None, leaves_error: bool) -> list[Check]:
    """A replay that could not be avoided is right only if it leaves nothing that a controller could have answered."""
    if found or not leaves_error or not feedback.obstacle(experiment):
        return []
    return [Check(name="may_replay", passed=False, detail=each.message) for each in of_a_replay(experiment)]


def findings(experiment: Experiment, estimate: Estimate, found: UnderFeedback | None) -> list[Finding]:
    if found is None:
        return of_a_replay(experiment)
    evidence = found.evidence
    how = "inverse dynamics" if estimate.structure.span else "a Kalman filter's innovations"
    judged = "the torques" if found.torques else "short forecasts from a filter's state"
    message = (
        "The commands come from a controller that answers to the motion. Replaying them would favour too much inertia, "
        f"so the values come from {how}, and the verdict rests on {judged}."
    )
    own = [Finding("feedback", tuple(evidence.commands), message)]
    if evidence.coloured:
        names = sorted(evidence.coloured, key=evidence.coloured.__getitem__, reverse=True)
        message = (
            f"The robot does something that neither the model nor a random force does: the past predicts "
            f"{evidence.coloured[names[0]]:.0%} of what the filter misses of {listed(names, 3)}. The intervals allow "
            "for what that may do to the values. Any ranges hold for motion like that which was recorded."
        )
        own.append(Finding("unexplained_error", tuple(names), message))
    elif estimate.structure.span and (test := evidence.test) and (worst := _poorly_predicted(test)):
        message = (
            f"The robot does something that the model cannot: it misses the torques by {percent(test.nrmse)}, and "
            f"{worst}'s by {percent(test.channels[worst].rms / test.channels[worst].spread)}. The values are effective "
            "ones, which make up for that. Any ranges hold for motion like that which was recorded."
        )
        own.append(Finding("unexplained_error", (worst,), message))
    return own


def _poorly_predicted(test: FeedbackTest) -> str | None:
    """The worst joint, unless all is well. A wrist's small torques do not show in the pool."""
    shares = {name: each.rms / each.spread for name, each in test.channels.items() if each.spread}
    is_poor = (test.nrmse or 0.0) > _POOR_TORQUES or max(shares.values(), default=0.0) > _POOR_JOINT
    return max(shares, key=shares.__getitem__, default=None) if is_poor else None


def of_a_replay(experiment: Experiment) -> list[Finding]:
    has_own_method = feedback.is_modelled(experiment) or experiment.aligned.walk or experiment.plants.controller
    if has_own_method or not feedback.is_evident(experiment):
        return []
    obstacle = feedback.obstacle(experiment)
    cause = (
        f"no filter can follow this robot, since {obstacle}" if obstacle else "`identify` names a solver or a window"
    )
    cure = "Remove that setting"
    if obstacle:
        cure = (
            "Record with commands that are planned beforehand, log the controller's targets and model its loop, or "
            "simplify the model. `identify: {feedback: false}` takes the replay as it is"
        )
    message = (
        f"The commands come from a controller that answers to the motion, and yet they were replayed: {cause}. "
        f"That favours too much inertia, by more than the intervals say. {cure}."
    )
    return [Finding("replayed_feedback", tuple(experiment.aligned.feedback), message)]


def _of_torques(experiment: Experiment, torques: TorqueErrors) -> FeedbackTest:
    nominal = torque_errors(*_nominal(experiment), holdout_segments(experiment))
    channels = {}
    for joint in np.flatnonzero(np.isfinite(torques.rms)).tolist():
        channels[experiment.source.model.joint(joint).name] = Errors(
            unit=_unit(experiment, joint),
            spread=torques.spread[joint],
            rms=torques.rms[joint],
            rms_nominal=nominal.rms[joint],
        )
    errors = (each.nrmse if np.isfinite(each.nrmse) else None for each in (torques, nominal))
    return FeedbackTest(
        method="torque", horizon=None, nrmse=next(errors), nrmse_nominal=next(errors), channels=channels
    )


def _of_forecasts(experiment: Experiment, values: dict[str, float]) -> FeedbackTest | None:
    horizon = _horizon(experiment)

    def mean_squares(own: Experiment, at: Mapping[str, float]) -> Array | None:
        return FilteredForecasts(own, holdout_segments(own), horizon).mean_squares(at)

    forecasts = FilteredForecasts(experiment, holdout_segments(experiment), horizon)
    identified = forecasts.mean_squares(values)
    if identified is None or not forecasts.packs:
        return None
    others = {
        "nominal": mean_squares(*_nominal(experiment)),
        "holding": forecasts.of_holding(),
        "blind": mean_squares(filtered.blind(experiment, values), values),
    }
    spread = experiment.outputs.spread_in(holdout_segments(experiment))
    channels = {}
    for column in np.flatnonzero(np.isfinite(identified)).tolist():
        channel = experiment.outputs.channels[column]
        errors = {f"rms_{key}": None if own is None else own[column] ** 0.5 for key, own in others.items()}
        channels[channel.name] = Errors(
            unit=channel.unit, spread=spread[column], rms=identified[column] ** 0.5, **errors
        )
    scores = {f"nrmse_{key}": None if own is None else _nrmse(experiment, own) for key, own in others.items()}
    return FeedbackTest(
        method="filter", horizon=horizon, nrmse=_nrmse(experiment, identified), channels=channels, **scores
    )


def _horizon(experiment: Experiment) -> float:
    own = filtered.horizon_of(experiment)
    return min(experiment.job.settings.verdict.horizon or own, own)


def _nominal(experiment: Experiment) -> tuple[Experiment, dict[str, float]]:
    plain = experiment.plainly().without_contacts() if experiment.plant.has_effects else experiment
    return plain, {name: parameter.about.nominal for name, parameter in plain.space.parameters.items()}


def _nrmse(experiment: Experiment, mean_squares: Array) -> float:
    """Beyond the sensors' noise, of which an update has the mean."""
    outputs, aligned, noise = experiment.outputs, experiment.aligned, experiment.structure.filter
    assert noise
    names = aligned.channels
    floors = [noise.sensor[name] ** 2 * min(aligned.sampling[name].period / noise.interval, 1) for name in names]
    beyond = np.maximum(mean_squares - floors, 0.0)
    return outputs.nrmse(beyond, np.isfinite(beyond), outputs.spread_in(holdout_segments(experiment)))


def _forces(experiment: Experiment, noise: FilterNoise) -> dict[str, Force]:
    model = experiment.source.model
    forces = {}
    for dof, joint in enumerate(model.dof_jntid):
        axis = _AXES.get(int(model.jnt_type[joint]), "").split()[dof - model.jnt_dofadr[joint] :][:1]
        name = (model.joint(joint).name or str(joint)) + "".join(axis)
        unit = "N" if axis and "r" not in axis[0] else _unit(experiment, joint)
        forces[name] = Force(unit=unit, size=noise.force[dof], time=noise.time[dof], white=noise.white_force[dof])
    return forces


def _unit(experiment: Experiment, joint: int) -> str:
    return "N" if experiment.source.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE else "N m"
