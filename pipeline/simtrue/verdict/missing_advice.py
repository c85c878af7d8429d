"""What to tell the user about the parameters that would remove error."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.intervals.missing import EXPLAINS, TIE, Suspect
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.space import Space

_TIE_RATIO = 2.0
"""Another suspect ties if it leaves at most that many times the error of the best, give or take `TIE`."""
_PLAIN_YAML_KEY = re.compile(r"[\w.*/-]+")

_EXPERIMENTS = (
    ({"backlash"}, "Rocking the link by hand while the motor holds, or slow reversals with little load,"),
    ({"gear_stiffness"}, "Pushing on the link while the motor holds, or commands with sharp steps,"),
    ({"load_friction"}, "Holds and slow motion under several loads (simtrue excite --signal drives)"),
    ({"stall_torque"}, "Motion at full speed and at half of it (simtrue excite --signal drives)"),
    ({"ki"}, "Long holds in poses that gravity loads differently"),
    ({"max_relative_target"}, "Reading the driver's settings, or steps of several sizes,"),
    ({"slewmax"}, "Steps of several sizes"),
    ({"strength", "mass"}, "Weighing the body, or a log with a known payload (see conditions),"),
    ({"kp", "mass"}, "Weighing the body, or logs at two known gains (see conditions),"),
    ({"kp", "strength"}, "A measured force, or a log in which the motor saturates,"),
    ({"delay", "lag"}, "Commands with sharp steps"),
    ({"offset", "encoder_bias"}, "Holding still in several poses that gravity loads differently"),
    ({"stiffness"}, "Slow motion over the joint's whole range, on both sides of the vertical,"),
    ({"gain"}, "Turning the joint through a known angle"),
    ({"frictionloss", "damping"}, "Motion at both slow and fast speeds"),
)
"""What separates suspects, by the properties among them. The first that applies is given."""
_GENERAL_EXPERIMENT = "A log with a known payload (see conditions), or measuring one of them,"


def findings(experiment: Experiment, suspects: Sequence[Suspect], first: Sequence[Finding]) -> list[Finding]:
    """At most one, on the best suspect and those that tie with it. `first` are the causes that come before any."""
    if not suspects:
        return []
    space = experiment.space
    best = suspects[0]
    if switch := next((suspect for suspect in _tied(suspects) if suspect.signals), None):
        return [_of_switch(switch)]
    tied = {suspect.parameter: suspect for suspect in reversed(_tied(suspects))}  # of a gear's two sides, the better
    members = {suspect.parameter: _members(experiment, suspect.parameter) for suspect in _tied(suspects)}
    alternatives = _simplest(members)
    instruction = _how_to_fit(space, [tied[label] for label in alternatives])
    subjects = tuple(dict.fromkeys(name for label in alternatives for name in members[label]))
    gain = f"Fitting {_either(alternatives)} would remove about {best.share:.0%} of the squared error."
    if first:
        advice = f"It may only be making up for what {first[0].code} names, so deal with that first."
    elif best.share < EXPLAINS:
        advice = (
            "That is only a part, so it may imitate something that the model lacks, and then its value would be "
            f"wrong too. If you know that the model has it wrong, {instruction}"
        )
    elif len(alternatives) > 1:
        advice = (
            f"These logs cannot tell which is the cause. {_experiment(alternatives)} would. Until then, "
            f"fit them all, so that the ranges hold either: {instruction}"
        )
    else:
        advice = instruction[0].upper() + instruction[1:]
    paste = _settings([tied[label] for label in alternatives]) if not first and best.share >= EXPLAINS else ""
    return [Finding("missing_parameter", subjects, f"{gain} {advice}", paste)]


def _of_switch(switch: Suspect) -> Finding:
    lines = [f"{_key(channel)}: {json.dumps(entry, ensure_ascii=False)}" for channel, entry in switch.signals.items()]
    message = (
        "A column of zeros and ones that is not mapped seems to switch the motors' torque off. Simulating that would "
        f"remove about {switch.share:.0%} of the squared error. Add to signals in params.yaml: "
        + listed([f"`{line}`" for line in lines], len(lines))
    )
    return Finding("missing_parameter", tuple(switch.signals), message, "\n  ".join(["signals:", *lines]))


def _either(labels: list[str]) -> str:
    return labels[0] if len(labels) == 1 else f"{', '.join(labels[:-1])} or {labels[-1]}"


def _tied(suspects: Sequence[Suspect]) -> list[Suspect]:
    least_left = 1 - suspects[0].share
    most_left = min(_TIE_RATIO * least_left, least_left + suspects[0].share / 10) + TIE
    return [suspect for suspect in suspects if 1 - suspect.share <= most_left]


def _members(experiment: Experiment, label: str) -> list[str]:
    pattern = ParameterName(label)
    if pattern.element != "*":
        return [label]
    names = [name for name in map(ParameterName, experiment.catalogue.entries) if name.is_a(pattern.kind, pattern.prop)]
    return [name for name in names if not name.is_signal or name.element in experiment.aligned.signals]


def _simplest(members: dict[str, list[str]]) -> list[str]:
    """A property on all elements is no alternative to that property on one of them, if that does as well."""
    return [
        label for label, names in members.items() if not any(other != label and other in names for other in members)
    ]


def _how_to_fit(space: Space, suspects: list[Suspect]) -> str:
    labels, sides = _to_add(suspects)
    lines = listed([f"`{_key(label)}: {{}}`" for label in labels], len(labels))
    if sides:
        entries = ", ".join(f"{_key(joint)}: {side}" for joint, side in sides.items())
        lines += f"; and beside parameters, for the side of the gear that is read: `rig: {{encoder: {{{entries}}}}}`"
    if all(label in space.parameters for label in labels):
        return f"change its entry in params.yaml to {lines}"
    return f"add to parameters in params.yaml: {lines}"


def _settings(suspects: list[Suspect]) -> str:
    labels, sides = _to_add(suspects)
    lines = ["parameters:", *(f"  {_key(label)}: {{}}" for label in labels)]
    if sides:
        lines += ["rig:", "  encoder:", *(f"    {_key(joint)}: {side}" for joint, side in sides.items())]
    return "\n".join(lines)


def _to_add(suspects: list[Suspect]) -> tuple[list[str], dict[str, str]]:
    """The parameters, and by joint the side of its gear that is read."""
    labels = list(dict.fromkeys(name for each in suspects for name in (each.parameter, *each.together_with)))
    return labels, {ParameterName(each.parameter).element: each.encoder for each in suspects if each.encoder}


def _key(name: str) -> str:
    return name if _PLAIN_YAML_KEY.fullmatch(name) else json.dumps(name, ensure_ascii=False)


def _experiment(labels: list[str]) -> str:
    properties = {ParameterName(label).prop for label in labels}
    return next((experiment for needed, experiment in _EXPERIMENTS if needed <= properties), _GENERAL_EXPERIMENT)
