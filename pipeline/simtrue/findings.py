"""Things that a user should know about a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["note", "warning"]

NOTES = frozenset(
    {"repaired", "dropped_channel", "undetermined", "not_exported", "residual_torque", "random_torque", "odd_joint"}
    | {"constant_command", "hardly_moves", "saturation", "contacts_off", "solver_settings", "slow_motion"}
    | {"on_the_ground", "position_targets", "copied_logs", "at_rest", "effective_values", "touches"}
    | {"scale_by_convention", "feet", "no_accelerometer", "off_its_feet", "feedback"}
)
"""The manifest is still right with these: the log was mended, or the ranges allow for them. All others are warnings."""
CONTRADICTIONS = frozenset(
    {"degrees", "flipped_sign", "flipped_axis", "swapped_joints", "quaternion_order", "velocity_frame", "clock_rate"}
    | {"imu_misread", "rotor_order", "imu_turned", "command_scale", "mixed_commands"}
)
"""The log cannot be of this model as it is mapped. Unless the fit predicts it down to its noise, it is rejected."""
LARGE_ERROR = 0.1
"""Of the signals' spread."""
LEAST_COVERAGE = 0.7
"""Of a channel's held-out samples, in the 90% band. It leaves room for chance, since neighbouring samples agree."""


@dataclass(frozen=True)
class Finding:
    code: str
    subjects: tuple[str, ...]
    """The parameters, channels or logs concerned."""
    message: str
    paste: str = ""
    """YAML for the robot's settings that follows its advice, if that is sure to be worth following."""

    @property
    def severity(self) -> Severity:
        """A warning makes the grade of an accepted fit `caution`."""
        return severity_of(self.code)


def severity_of(code: str) -> Severity:
    return "note" if code in NOTES else "warning"
