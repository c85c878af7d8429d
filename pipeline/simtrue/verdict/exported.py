"""Findings on what `model.xml` holds, and on what only the twin and the exports do."""

from __future__ import annotations

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.model.export import Export
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.ranges.stage import Ranges
from simtrue.sim.effect_kinds import is_effect
from simtrue.solve.estimate import Estimate
from simtrue.verdict.evidence import HeldOut


def findings(experiment: Experiment, estimate: Estimate, exported: Export, held_out: HeldOut | None) -> list[Finding]:
    effects = tuple(name for name in exported.left_out if is_effect(experiment.catalogue, name))
    left_out = {name: reason for name, reason in exported.left_out.items() if name not in effects}
    return [
        *_plain_fit(estimate, effects, held_out),
        *_residual(estimate, held_out),
        *_not_exported(left_out | _in_plugins(experiment)),
    ]


def random_torque(ranges: Ranges, is_under_feedback: bool) -> list[Finding]:
    if not ranges.torques:
        return []
    sizes = tuple(name for name in ranges.torques if not name.endswith(".disturbance_time"))
    if is_under_feedback:
        message = (
            "Random forces stand for those that the controller answered and the model lacks. The wrapper and the "
            "exports run them. The ranges do not make up for them, so any other trainer must push the robot as hard."
        )
        return [Finding("random_torque", sizes, message)]
    message = "A random torque on each joint stands for what the model lacks"
    if ranges.crps_without_torques:
        message += (
            f", since it forecasts the fit data {1 - 1 / ranges.crps_without_torques:.0%} better than wider ranges do"
        )
    message += (
        ". The wrapper and the exports run it. A trainer that does not must use the plain ranges, which are wider."
    )
    return [Finding("random_torque", sizes, message)]


def _plain_fit(estimate: Estimate, effects: tuple[str, ...], held_out: HeldOut | None) -> list[Finding]:
    if estimate.plain is None:
        return []
    lacking = listed([*effects, *(["the learned torque"] if estimate.structure.residuals else [])])
    message = f"MJCF has no place for {lacking}, so model.xml holds the best fit without."
    diverges = held_out is not None and held_out.plain is not None and held_out.plain.diverged
    if diverges or not estimate.plain.converged:
        fault = "diverges on the held-out data" if diverges else f"did not converge: {estimate.plain.stop}"
        cure = "Train only with what runs the effects: model/twin.py, the wrapper or an export."
        return [Finding("poor_plain_fit", effects, f"{message} That fit {fault}. {cure}")]
    if held_out and held_out.nrmse_plain is not None:
        message += f" Its held-out error is {held_out.nrmse_plain:.1%}, against {held_out.nrmse:.1%} with them."
    return [Finding("not_exported", effects, f"{message} model/twin.py, the wrapper and the exports run them.")]


def _residual(estimate: Estimate, held_out: HeldOut | None) -> list[Finding]:
    trial = estimate.residual
    if trial is None:
        return []
    if estimate.structure.filter:
        return [Finding("residual_torque", (), "No torque is learned under feedback: it would be chosen by replays.")]
    if not estimate.structure.residuals:
        message = "No learned torque was kept, since it does not forecast the fit data clearly better"
        if trial.with_residual is not None and trial.without is not None:
            message += f": {trial.with_residual:.1%} under cross-validation, against {trial.without:.1%} without it"
        return [Finding("residual_torque", (), f"{message}.")]
    shares = sorted(trial.shares.items(), key=lambda pair: -pair[1])
    message = (
        f"A learned torque makes up {listed([f'{share:.0%} at {joint}' for joint, share in shares])} of the total."
    )
    if held_out and held_out.nrmse_without_residual is not None:
        message += f" The held-out error is {held_out.nrmse:.1%}, and {held_out.nrmse_without_residual:.1%} without it."
    return [Finding("residual_torque", tuple(trial.shares), f"{message} It is 0 outside the recorded motion.")]


def _in_plugins(experiment: Experiment) -> dict[str, str]:
    """What a controller or a transform keeps out of the XML, with the reason: its parameters, or else itself."""
    plugins = experiment.job.settings.plugins
    references = [reference for reference in (plugins.controller, plugins.transform) if reference]
    if not references:
        return {}
    names = experiment.job.settings.parameters
    custom = [name for name in names if ParameterName(name).is_custom and name not in plugins.parameters]
    return dict.fromkeys(custom or references, f"that is the work of the plug-in {listed(references)}")


def _not_exported(left_out: dict[str, str]) -> list[Finding]:
    """One finding for each reason."""
    findings = []
    for reason in dict.fromkeys(left_out.values()):
        names = tuple(name for name in left_out if left_out[name] == reason)
        message = (
            f"model.xml does not hold {listed(names)} as fitted: {reason}. Apply the manifest's value in your trainer."
        )
        findings.append(Finding("not_exported", names, message))
    return findings
