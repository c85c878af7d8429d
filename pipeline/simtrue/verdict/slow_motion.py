"""Logs as teleoperation gives them: slow commands, seldom sent. They leave open what only fast motion shows."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment

_SLOW = 0.6
"""Hz. A hand guides an arm at 0.1 to 0.5 Hz, and `excite` reaches 5 Hz."""
_SELDOM = 1 / 65
"""Seconds between commands. Teleoperation runs at a camera's rate, of 60 Hz at most."""


def findings(experiment: Experiment, uncertainty: Uncertainty | None = None) -> list[Finding]:
    """Before a fit, it says what to expect. After one, it speaks only if something is undetermined."""
    hertz = _mean_frequency(experiment)
    if hertz is None or hertz > _SLOW:
        return []
    message = f"The commands are slow, at about {hertz:.1g} Hz, as in teleoperation. "
    open_names: list[str] = []
    if uncertainty is None:
        message += "Expect the servos' lag behind them and their sag under load to show, but no armature."
    else:
        fitted = [name for name in uncertainty.names if experiment.space.parameters[name].entry.fitted]
        determined = {name for name, is_so in zip(uncertainty.names, uncertainty.determined, strict=True) if is_so}
        open_names = [name for name in fitted if name not in determined]
        if not open_names:
            return []
        message += f"They determine {_counted(determined, fitted) or 'no value'}, and leave open "
        message += f"{_counted(open_names, fitted)}."
    message += f" Record `simtrue excite {shlex.quote(experiment.job.name)} --signal drives` next, and fit both."
    return [Finding("slow_motion", tuple(open_names), message)]


def _counted(names: Iterable[str], fitted: list[str]) -> str:
    """As in "delay, and damping (4 of 6)"."""
    props = [ParameterName(name).prop for name in names if name in fitted]
    every = [ParameterName(name).prop for name in fitted]
    shares = {prop: (props.count(prop), every.count(prop)) for prop in every if prop in props}
    return listed([prop if own == all_ else f"{prop} ({own} of {all_})" for prop, (own, all_) in shares.items()], 8)


def _mean_frequency(experiment: Experiment) -> float | None:
    """RMS(u̇) / (2π std(u)), of the usual servo's command u in its liveliest log. None if commands come often."""
    source = experiment.source
    frequencies = []
    for name, channel in source.channels.items():
        if channel.field != "ctrl" or source.servo_joint(channel.owner) is None:
            continue
        own = []
        for command in (segment.commands[name] for segment in experiment.aligned.fit if name in segment.commands):
            if len(command.time) < 3 or not np.ptp(command.values):
                continue
            if np.median(np.diff(command.time)) < _SELDOM:
                return None
            rate = np.diff(command.values) / np.diff(command.time)
            own.append(np.sqrt(np.mean(rate**2)) / (2 * np.pi * command.values.std()))
        frequencies += [max(own)] if own else []
    return float(np.median(frequencies)) if frequencies else None
