"""Whether the servos' speeds trail their positions, as they do where a drive filters its own estimate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.model.source import Source
from simtrue_flows.commands.guess.columns import column_of
from simtrue_flows.commands.guess.recordings import Recording, Samples, samples_in

_LATE = 0.01
"""Seconds. At 2 Hz, that makes an error of an eighth of the speed."""
_SPAN = 0.04
"""Seconds. A position's change over so long stands clear of its noise."""


def are_late(source: Source, recordings: Sequence[Recording], columns: list[str]) -> bool:
    delays: list[float] = []
    for joint in {source.servo_joint(actuator) for actuator in source.sole_actuators.values()} - {None}:
        channels = [f"{field}.{source.model.joint(joint).name}" for field in ("qvel", "qpos")]
        pair = [column for name in channels if name in source.channels and (column := column_of(source, name, columns))]
        if len(pair) == 2:
            delays += map(_delay, samples_in(recordings, [(column, None) for column in pair]))
    return bool(delays and np.median(delays) > _LATE)


def _delay(samples: Samples) -> float:
    """τ in q̇ = r (v + τ v̇), by least squares on its integral over short spans. The units drop out with r."""
    v, q = samples.values.T
    travelled = np.concatenate([[0], np.cumsum(samples.step * (v[1:] + v[:-1]) / 2)])
    rows = max(round(_SPAN / samples.step), 1)
    table = np.column_stack([travelled, v, q])
    changes = table[rows:] - table[:-rows]
    r, r_tau = np.linalg.lstsq(changes[:, :2], changes[:, 2], rcond=None)[0]
    return float(r_tau / r) if r > 0 else 0.0
