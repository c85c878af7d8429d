"""What the manifest says of a selection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.identify.auto import entries
from simtrue.identify.auto.disturbed import disturbed_stretches, without
from simtrue.identify.auto.sample import after_known_commands
from simtrue.job import Job
from simtrue.manifest import schema
from simtrue.model.selection import Equal, Selection, Stretch, Tried
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.problem.experiment import Experiment
from simtrue.ranges.stage import Ranges
from simtrue.solve.estimate import Estimate
from simtrue.verdict.evidence import HeldOut, holdout_segments


def evidence(job: Job, estimate: Estimate, ranges: Ranges) -> schema.SelectionEvidence | None:
    selection = estimate.selection
    if selection is None:
        return None
    return schema.SelectionEvidence(
        terms=[_term(tried) for tried in selection.tried],
        cross_validated_nrmse=list(selection.errors),
        seconds_of_data=selection.seconds_of_data,
        folds=selection.folds,
        settings=entries.block(selection, job, with_torques=bool(ranges.torques)),
    )


def _term(tried: Tried) -> schema.TermEvidence:
    term = tried.term
    return schema.TermEvidence(
        family=term.family,
        elements=list(term.elements),
        shared=term.shared,
        encoder=term.encoder or None,
        kept=tried.kept,
        plain_only=tried.is_plain_only,
        share=None if tried.share is None else max(tried.share, 0.0),
    )


def disturbed(experiment: Experiment, estimate: Estimate) -> schema.Disturbed | None:
    """The held-out data is searched too, with the fit's sigmas. That only adds a figure to the report."""
    assert estimate.selection is not None
    left_out = estimate.selection.disturbed
    values = experiment.space.at(estimate.point)
    segments = holdout_segments(experiment)
    held_out: tuple[Stretch, ...] = ()
    if not estimate.nonsmooth:
        fixed = experiment.fixed_at(values)
        held_out = disturbed_stretches(
            fixed, after_known_commands(segments), estimate.window, estimate.stable, estimate.noise
        )
    if not left_out and not held_out:
        return None

    nrmse = None
    horizon = experiment.job.settings.verdict.horizon
    if held_out and (windows := windows_for(experiment, estimate, without(segments, held_out), horizon)):
        forecast = Forecast(experiment, estimate, windows, values)
        nrmse = None if forecast.diverged else forecast.nrmse(experiment.outputs.spread_in(segments))
    return schema.Disturbed(
        fit=[schema.Stretch(**asdict(stretch)) for stretch in left_out],
        share=estimate.selection.disturbed_share,
        holdout=[schema.Stretch(**asdict(stretch)) for stretch in held_out],
        nrmse_without=nrmse,
    )


def findings(selection: Selection | None, found: schema.Disturbed | None, held_out: HeldOut | None) -> list[Finding]:
    if selection is None:
        return []
    return [*([_of_disturbed(found, held_out)] if found else []), *_of_equals(selection.equals)]


def _of_disturbed(found: schema.Disturbed, held_out: HeldOut | None) -> Finding:
    sentences = ["Something that the model lacks pushes on the robot at times, as a table or a hand would."]
    if found.fit:
        sentences.append(f"{found.share:.1%} of the fit data was left out: {_times(found.fit)}.")
    if found.holdout:
        sentences.append(f"In the held-out data: {_times(found.holdout)}.")
    if held_out and found.nrmse_without is not None:
        sentences.append(
            f"Its error is {held_out.nrmse:.1%} with those, as judged, and {found.nrmse_without:.1%} without."
        )
    sentences.append("If nothing touched the robot then, the model is wrong there, and the ranges do not allow for it.")
    logs = tuple(dict.fromkeys(stretch.log for stretch in (*found.fit, *found.holdout)))
    return Finding("disturbed", logs, " ".join(sentences))


def _times(stretches: Sequence[schema.Stretch]) -> str:
    return listed([f"{stretch.log} from {stretch.start:.1f} to {stretch.end:.1f} s" for stretch in stretches])


def _of_equals(equals: Sequence[Equal]) -> list[Finding]:
    found = []
    for chosen in dict.fromkeys(equal.chosen for equal in equals):
        others = list(dict.fromkeys(equal.other for equal in equals if equal.chosen == chosen))
        message = (
            f"These logs cannot tell {listed(chosen)} from {' or '.join(map(listed, others))}. The first is the "
            "likelier and was fitted, and the ranges hold the values of either. If you know which is wrong in the "
            "model, list it under parameters, or give the other as 'fixed'."
        )
        found.append(Finding("rival_fit", (*chosen, *(name for other in others for name in other)), message))
    return found
