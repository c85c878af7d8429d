"""What the drives need to know of the logs: how often commands were sent, and which motors have a logged switch."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue.errors import InputError, suggest
from simtrue.logs.data import Aligned
from simtrue.model.catalogue import Catalogue
from simtrue.model.channels import TORQUE_ON, actuator_name
from simtrue.model.parameters import Resolved
from simtrue.model.source import Source
from simtrue.settings import Parameter

_REASON = "The usual time between two logged commands. Each is clipped against the reading at its own time."
_STAMPS = 1000
"""So many tell a period well enough."""


def with_logged_inputs(source: Source, aligned: Aligned) -> Source:
    names = [actuator_name(source.model, i) for i in range(source.model.nactuator)]
    return replace(source, command_periods=_periods(names, aligned), switches=_switches(source, names, aligned))


def with_command_periods(parameters: dict[str, Resolved], catalogue: Catalogue) -> dict[str, Resolved]:
    """One beside each `max_relative_target`, unless it is stated. As a fixed parameter, it goes to the trainers."""
    added = {}
    for clip in (each.name for each in parameters.values() if each.name.is_a("actuator", "max_relative_target")):
        name = clip.sibling("command_period")
        if name not in parameters:
            about = catalogue.entries[name].about
            added[str(name)] = Resolved(name, name, Parameter(fixed=about.nominal, reason=_REASON), about)
    return parameters | added


def _periods(actuators: list[str], aligned: Aligned) -> dict[str, float]:
    """To four digits, in the longest segment."""
    longest = max(aligned.fit, key=lambda segment: segment.duration, default=None)
    periods = {}
    for name in actuators:
        command = longest.commands.get(f"ctrl.{name}") if longest else None
        if command and len(command.time) > 1:
            periods[name] = float(f"{np.median(np.diff(command.time[:_STAMPS])):.4g}")
    return periods


def _switches(source: Source, actuators: list[str], aligned: Aligned) -> dict[int, str]:
    """An actuator's own switch goes before that of all."""
    switches = dict.fromkeys(range(len(actuators)), TORQUE_ON) if TORQUE_ON in aligned.columns else {}
    for channel in (name for name in aligned.columns if name.startswith(f"{TORQUE_ON}.")):
        name = channel.removeprefix(f"{TORQUE_ON}.")
        if name not in actuators:
            raise InputError(
                f"params.yaml, signals, {channel}: the model has no actuator '{name}'. {suggest(name, actuators)}"
            )
        switches[actuators.index(name)] = channel
    for i, channel in switches.items():
        if not can_be_switched(source, i):
            raise InputError(
                f"params.yaml, signals, {channel}: only an actuator that is alone on a hinge or a slide can be "
                f"switched off, and '{actuators[i]}' is not. Map {TORQUE_ON}.<actuator> for each of the others, or "
                "switch this one in a controller plug-in."
            )
    return switches


def can_be_switched(source: Source, actuator: int) -> bool:
    return any(i == actuator and source.is_scalar(joint) for joint, i in source.sole_actuators.items())
