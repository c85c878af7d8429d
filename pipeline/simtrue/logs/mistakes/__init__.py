"""Likely mistakes in a log, its mapping or the model, found on the fit data without fitting the model.

Each check gives at most one finding per cause, however many logs and joints show it:

    excitation   commands that never change, and joints that hardly move
    commands     a servo's commands that need a scale, an offset or a mix to be its targets
    swings       the same for a walker, from its feet in the air
    speeds       a torque motor's commands that are speeds
    mapping      degrees, swapped joints and flipped signs; `axes` has those that only the forces show
    frames       the order of a quaternion, and the frame of a velocity
    mounts       an IMU that is turned from its site
    sensors      an IMU's axes and units, and the signs of torque readings
    rotors       the order of a flying body's commands, and which way its rotors spin
    clock        velocities that are a multiple of the positions' rates
    limits       joints past their stops, commands past `ctrlrange`, and saturation
    penetration  poses inside the floor or the robot
    gravity      weight that the actuators do not carry

They share `grid`, the signals at one rate; `forces`, the actuators' laws; `legs`, a walker's feet; `cures`, the
settings to paste; and `balance`, a regression of the forces on the motion, whose free coefficients keep a poor first
guess of the parameters from looking like a mistake.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from simtrue.findings import Finding
from simtrue.logs.data import Aligned
from simtrue.logs.mistakes import (
    clock,
    commands,
    excitation,
    frames,
    gravity,
    limits,
    mapping,
    mounts,
    penetration,
    rotors,
    sensors,
    speeds,
    swings,
)
from simtrue.logs.mistakes.balance import balance_of
from simtrue.logs.mistakes.grid import grid_of
from simtrue.model.source import Source

__all__ = ["absorbed", "misread_sensors", "mistakes"]


def mistakes(source: Source, aligned: Aligned, parameters: Container[str] = ()) -> list[Finding]:
    """The likeliest cause comes first. A log that is misread is not held against the model: all would seem wrong.

    `parameters` has the names of those in the settings. What one of them stands for, such as a velocity's gain or an
    encoder's bias, is no mistake.
    """
    grid = grid_of(source, aligned)
    balance = balance_of(grid)
    findings = mapping.check(grid, balance)
    if not any(map(mapping.is_of_angles_in_degrees, findings)):  # a servo's sag would pass for an offset
        findings = [*commands.check(balance), *speeds.check(balance)] or findings
    if {finding.code for finding in findings} <= {"degrees"}:  # large actions look like those
        findings = [*swings.check(grid)] or findings
    findings = [*findings, *frames.check(grid)] or [*mounts.check(grid)]
    findings = findings or [*sensors.check(grid)] or [*clock.check(grid, parameters)] or [*rotors.check(grid)]
    if not findings:
        findings = [*limits.check(grid, parameters), *penetration.check(grid), *gravity.check(grid, balance)]
    return [*findings, *excitation.check(grid)]


def misread_sensors(source: Source, aligned: Aligned) -> list[Finding]:
    grid = grid_of(source, aligned)
    return [*frames.check(grid)] or [*mounts.check(grid)] or [*sensors.check(grid)]


def absorbed(source: Source, aligned: Aligned) -> list[Finding]:
    """The mistakes that a close fit does not refute, since a spring, a gain or a damping can make up for them."""
    balance = balance_of(grid_of(source, aligned))
    doubt = "The fit follows the log, but perhaps only because its values make up for this."
    misread = commands.check(balance)
    return [
        *(replace(finding, code="doubtful_commands", message=f"{finding.message}. {doubt}") for finding in misread),
        *speeds.check(balance),
    ]
