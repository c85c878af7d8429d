"""The delay budget: the time from a command to its reading, and the phase that this costs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from simtrue.identify.setup import Setup
from simtrue.logs.repair import period
from simtrue.manifest.schema import DelayBudget


def budget(setup: Setup, values: Mapping[str, float]) -> DelayBudget | None:
    """For the slowest actuator and the slowest signal. A held value is half a period old on average."""
    commands = [series for name, series in setup.aligned.fit[0].commands.items() if name.startswith("ctrl.")]
    if not commands:
        return None
    entries = setup.catalogue.entries

    def slowest(kind: str, elements: list[str]) -> tuple[float, float]:
        names = [[f"{kind}.{element}.{prop}" for prop in ("delay", "lag")] for element in elements]
        pairs = [[values.get(n, entries[n].about.nominal if n in entries else 0.0) for n in pair] for pair in names]
        delay, lag = max(pairs, key=sum)
        return delay, lag

    parts = {"command hold": max((period(series.time) for series in commands if len(series.time) > 1), default=0.0) / 2}
    parts["actuator delay"], parts["actuator lag"] = slowest("actuator", setup.plant.actuators)
    parts["sensor delay"], parts["sensor lag"] = slowest("signal", list(setup.aligned.channels))
    parts["sensor hold"] = max(sampling.period for sampling in setup.aligned.sampling.values()) / 2
    bandwidth = _bandwidth(setup)
    rate = 2 * np.pi * bandwidth
    phase = sum(np.arctan(rate * part) if name.endswith("lag") else rate * part for name, part in parts.items())
    return DelayBudget(
        bandwidth_hz=bandwidth, parts=parts, total=sum(parts.values()), phase_deg=float(np.degrees(phase))
    )


def _bandwidth(setup: Setup) -> float:
    """The median, over the channels, of the frequency below which 95% of the velocity's power lies."""
    segment, found = max(setup.aligned.fit, key=lambda segment: segment.duration), []
    for column, channel in enumerate(setup.channels):
        rows = np.flatnonzero(np.isfinite(segment.measured[:, column]))[:100_000]
        if len(rows) < 32:
            continue
        grid = np.linspace(segment.time[rows[0]], segment.time[rows[-1]], len(rows))
        signal = np.interp(grid, segment.time[rows], segment.measured[rows, column])
        power = np.abs(np.fft.rfft((signal - signal.mean()) * np.hanning(len(signal)))) ** 2
        frequency = np.fft.rfftfreq(len(signal), grid[1] - grid[0])
        power[power < max(20 * np.median(power), 1e-4 * power.max())] = 0  # the noise floor
        total = np.cumsum(power * frequency**2 if channel.unit in ("rad", "m") else power)
        if total[-1] > 0:
            found.append(frequency[np.searchsorted(total, 0.95 * total[-1])])
    return float(np.median(found)) if found else 0.0
