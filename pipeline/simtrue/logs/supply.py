"""The voltage at which the logs were recorded."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.logs.data import Segment
from simtrue.model.channels import BATTERY


def mean_voltage(segments: Sequence[Segment]) -> float:
    """To three digits; 0 if it was not logged. A reading of 0 is a missing one."""
    readings = [np.empty(0)]
    for segment in segments:
        if battery := segment.commands.get(BATTERY):
            is_within = (battery.time >= segment.time[0]) & (battery.time <= segment.time[-1])
            readings.append(battery.values[is_within & (battery.values > 0)])
    volts = np.concatenate(readings)
    return float(f"{volts.mean():.3g}") if len(volts) else 0.0
