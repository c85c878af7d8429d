"""Which of the effects, stops and tilts would remove an error that the usual parameters leave.

Most grow from 0 with a gradient, so the score test ranks them. A limit, a stop or a gear has none until it binds. Each
of those is put at its first start on the joints that are followed worst, and gets a few steps on the model's own plant.
The best of both sorts are then really fitted.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from simtrue import progress
from simtrue.identify.refits import Gain, TwoPlants
from simtrue.manifest.schema import Suspect
from simtrue.model.catalogue import Entry
from simtrue.model.catalogue.base import Property
from simtrue.names import ParameterName
from simtrue.settings import Rig
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.misfit import Misfit
from simtrue.sim.effect_kinds import EffectKind, is_random
from simtrue.verdict import suspects
from simtrue.verdict.score import windows_agree
from simtrue.verdict.suspects import BEYOND_CHANCE, EXPLAINS, WORTH_TELLING

_SMOOTH_REFITTED = (2, 4)
"""The fewest and the most."""
_ABRUPT_REFITTED = 2
_PROMISING = 0.05
"""What shows less of a share at first sight is not fitted."""
_SIGNIFICANCE = 0.01
"""Of the test that the windows' costs fall. A joint has about a dozen effects, and the luckiest is the one tested.
Under a random torque, that one removes a tenth of the error in half of all fits."""
_REFIT_ITERATIONS = 8
"""More than for a plain parameter, since some of these start far from any minimum."""
_AS_BAD = 0.5
"""A joint is under suspicion if its error is this share of the worst's."""
_FEW_JOINTS = 3
"""If more are, no one joint's fault is the cause, and trying each would cost several fits."""
_COMPANIONS = {"stiction": "stiction_speed", "load_stiction": "stiction_speed", "stall_torque": "no_load_speed"}
"""What says over which speeds a property acts, and is fitted with it."""


@dataclass(frozen=True)
class _Hypothesis:
    label: str
    extra: dict[str, Property]
    other_side: str | None = None
    """A joint whose gear is taken to be read on the side that `rig.encoder` does not name."""


def suspects_among_effects(refits: TwoPlants) -> list[Suspect]:
    experiment = refits.own.experiment
    progress.say("verdict: looking for effects that are missing")
    known = {*experiment.space.parameters, *experiment.conditions.varying}
    untried = [
        entry
        for name, entry in experiment.catalogue.entries.items()
        if entry.kind.opt_in and name not in known and not is_random(experiment.catalogue, name)
    ]
    smooth = {str(entry.name): entry.about for entry in untried if not entry.about.starts}
    ranked, cost = suspects.scored(*refits.to_score_on, smooth) if smooth else ([], 0.0)
    ranked = [each for each in ranked if each.reduction > _PROMISING * cost]
    finalists = [_Hypothesis(each.label, each.extra) for each in suspects.strongest(ranked, *_SMOOTH_REFITTED)]

    abrupt = _abrupt(experiment, untried, _joints_to_blame(experiment, refits.better.before))
    shares = [refits.own.share_at_first_sight(*_changes(experiment, each)) for each in abrupt]
    finalists += [abrupt[k] for k in np.argsort(shares)[::-1][:_ABRUPT_REFITTED] if shares[k] > _PROMISING]

    found = []
    for hypothesis in finalists:
        gain = refits.gain(*_changes(experiment, hypothesis), _REFIT_ITERATIONS)
        if gain.share >= (WORTH_TELLING if windows_agree(gain.falls, _SIGNIFICANCE) else BEYOND_CHANCE):
            found.append(_suspect(experiment, hypothesis, gain))
    return found


def _abrupt(experiment: Experiment, untried: list[Entry], joints: list[int]) -> list[_Hypothesis]:
    source = experiment.source
    hypotheses = []
    for entry in untried:
        effect = entry.kind.effect if isinstance(entry.kind, EffectKind) else None
        if not entry.about.starts or (effect and effect.parameters[entry.prop].needs):
            continue
        joint = source.driven_joint(entry.id) if entry.kind.name == "actuator" else entry.id
        if joint in joints:
            hypothesis = _Hypothesis(str(entry.name), {entry.name: entry.about})
            hypotheses.append(hypothesis)
            if effect and "reads_link" in effect.facts:
                hypotheses.append(replace(hypothesis, other_side=entry.element))
    return hypotheses


def _joints_to_blame(experiment: Experiment, misfit: Misfit) -> list[int]:
    """By their error beyond the noise, over the spread of the signals in its unit."""
    outputs = experiment.outputs
    errors = misfit.excess / np.maximum(outputs.usual_spread(outputs.spread), np.finfo(float).tiny)
    by_joint: dict[int, float] = {}
    for channel, error in zip(outputs.channels, errors.tolist(), strict=True):
        if channel.field in ("qpos", "qvel") and experiment.source.is_scalar(channel.owner) and error > 0:
            by_joint[channel.owner] = max(by_joint.get(channel.owner, 0.0), error)
    ranked = sorted(by_joint, key=lambda joint: -by_joint[joint])
    suspected = [joint for joint in ranked if by_joint[joint] >= _AS_BAD * by_joint[ranked[0]]]
    return suspected if len(suspected) <= _FEW_JOINTS else []


def _companions(experiment: Experiment, name: str) -> list[str]:
    """For a name or a pattern."""
    parsed = ParameterName(name)
    if parsed.prop not in _COMPANIONS:
        return []
    companion = parsed.sibling(_COMPANIONS[parsed.prop])
    return [] if companion in experiment.space.parameters else [str(companion)]


def _changes(experiment: Experiment, hypothesis: _Hypothesis) -> tuple[dict[str, Property], Rig | None]:
    """The parameters to fit, and the rig if that is another."""
    companions = (companion for name in hypothesis.extra for companion in _companions(experiment, name))
    extra = hypothesis.extra | {name: experiment.catalogue.entries[name].about for name in companions}
    if not hypothesis.other_side:
        return extra, None
    rig = experiment.job.settings.rig
    encoder = rig.encoder | {hypothesis.other_side: _other_side(experiment, hypothesis.other_side)}
    return extra, rig.model_copy(update={"encoder": encoder})


def _other_side(experiment: Experiment, joint: str) -> Literal["motor", "link"]:
    source = experiment.source
    return "motor" if source.model.joint(joint).id in source.link_encoders else "link"


def _suspect(experiment: Experiment, hypothesis: _Hypothesis, gain: Gain) -> Suspect:
    side = _other_side(experiment, hypothesis.other_side) if hypothesis.other_side else None
    together_with = _companions(experiment, hypothesis.label)
    values = gain.values if gain.share >= EXPLAINS else {}
    return Suspect(
        parameter=hypothesis.label, share=gain.share, together_with=together_with, encoder=side, values=values
    )
