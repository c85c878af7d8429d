"""The values by which Unitree's SDK says "no target", `PosStopF` and `VelStopF`, in any column."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.model.source import Source

_NO_POSITION = 2.146e9
_NO_VELOCITY = 16000.0
_SINGLE_PRECISION = 1e-6
"""Relative. The messages hold float32, which rounds 2.146e9."""


def without_stop_values(source: Source, label: str, values: Mapping[str, Array]) -> dict[str, Array]:
    """A term of τ = kp (q* − q) + kd (v* − v) + τ* that has no target gives no force, so its gain is 0 in those rows.

    The target is then arbitrary. It is set to 0, so that it distorts no scale and no check.
    """
    cleaned = dict(values)
    for name, channel in source.channels.items():
        if channel.field != "ctrl" or source.servo_joint(channel.owner) is None:
            continue
        for target, gain, stop in ((name, f"{name}.kp", _NO_POSITION), (f"{name}.vel", f"{name}.kd", _NO_VELOCITY)):
            if target not in values:
                continue
            is_stop = np.abs(np.abs(values[target]) - stop) < _SINGLE_PRECISION * stop
            if not is_stop.any():
                continue
            if gain not in values or np.isnan(values[gain][is_stop]).any():
                raise InputError(
                    f'{label}: {target} holds {stop:g}, Unitree\'s "no target", but its gain is not logged with it. '
                    f"In params.yaml, put the motor under rig.pd and map {gain} under signals; or cut those rows out."
                )
            cleaned[target] = np.where(is_stop, 0.0, values[target])
            cleaned[gain] = np.where(is_stop, 0.0, values[gain])
    return cleaned
