"""A bench for one motor: its files have the same columns, and their names tell the gains."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simtrue.errors import InputError
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue_flows.commands.guess.columns import of_any_joint
from simtrue_flows.commands.guess.log_patterns import covering
from simtrue_flows.commands.guess.recordings import Recording, entries_of
from simtrue_flows.commands.guess.text import quoted

_GAIN = re.compile(r"(?<![a-z])k([pd])[_=-]?(\d+(?:[.p]\d+)?)", re.IGNORECASE)
"""As in kp20, Kd_0.5 and kd0p5."""
_SAME_UNIT = 3.0
"""Gains that come within this factor of the model's are in SI. Others are a firmware's own numbers."""
_ONE_JOINT = (
    '<mujoco><worldbody><body><joint name="shaft" axis="0 1 0"/>'
    '<inertial pos="0 0 -0.1" mass="0.1" diaginertia="1e-4 1e-4 1e-4"/></body></worldbody>'
    '<actuator><motor name="shaft" joint="shaft"/></actuator></mujoco>'
)

Gains = dict[str, float]
"""By `kp` and `kd`."""


def refuse_one_joint_logs(source: Source, model: str, recordings: Sequence[Recording]) -> None:
    """Such a log says nothing of the robot's other joints, nor of how the link lay on the bench."""
    columns = recordings[0].file.columns
    commands, positions = (of_any_joint(columns, role) for role in ("target", "qpos"))
    if source.model.nu > 1 and commands and positions and not entries_of(recordings, positions[0]):
        raise InputError(
            f"{recordings[0].file.label} holds one joint, as '{commands[0]}' and '{positions[0]}', and {model} has "
            f"{source.model.nu} motors. Fit each kind of motor on a model of its bench, with its logs in a folder of "
            "their own. Save this as bench.xml, with your lever's mass and centre, and give it to --model: "
            + _ONE_JOINT
        )


def gains_by_log(source: Source, recordings: Sequence[Recording]) -> dict[str, Gains]:
    """Empty unless there is one servo, every name has its kp, and no column has."""
    is_one_servo = source.model.nu == 1 and source.servo_joint(0) is not None
    if not is_one_servo or any(column.endswith(".kp") for column in recordings[0].file.columns):
        return {}
    found = {
        each.name: {f"k{which.lower()}": float(re.sub("(?i)p", ".", x)) for which, x in _GAIN.findall(each.name)}
        for each in recordings
    }
    return found if all(gains.get("kp") for gains in found.values()) else {}


def with_usual_gains(source: Source, by_log: dict[str, Gains]) -> Source:
    """In place of a PD loop's guessed ones: those of the log with the median kp."""
    if not by_log or not source.pd:
        return source
    usual = sorted(by_log.values(), key=lambda gains: gains["kp"])[len(by_log) // 2]
    return replace(source, pd={0: (usual["kp"], usual.get("kd", 0.0))})


def conditions_section(source: Source, by_log: dict[str, Gains]) -> list[str]:
    """A firmware's kp is scaled to the model's, and the fit's `strength` takes up the rest. Its kd is of no use."""
    if not by_log:
        return []
    own_kp = source.pd[0][0] if source.pd else source.model.actuator_gainprm[0, 0]
    named = np.array([gains["kp"] for gains in by_log.values()])
    is_si = named.min() / _SAME_UNIT <= own_kp <= named.max() * _SAME_UNIT
    scale = 1.0 if is_si else own_kp / math.exp(np.log(named).mean())
    by_entry: dict[str, list[str]] = {}
    for log, gains in by_log.items():
        stated = gains if is_si else {"kp": scale * gains["kp"]}
        values = (f"{quoted(f'actuator.{actuator_name(source.model, 0)}.{key}')}: {x:.6g}" for key, x in stated.items())
        by_entry.setdefault(", ".join(values), []).append(log)
    unit = "Confirm that they are in SI" if is_si else f"They are multiplied by {scale:.4g}, to suit the model's"
    lines = [f"    conditions:  # the gains in the logs' names. {unit}"]
    for entry, logs in by_entry.items():
        lines += [f"      {quoted(pattern)}: {{{entry}}}" for pattern in covering(logs, by_log.keys() - set(logs))]
    return lines
