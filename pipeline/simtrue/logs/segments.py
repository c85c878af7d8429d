"""One log's columns as repaired segments without gaps."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.findings import Finding
from simtrue.logs import clocks, repair
from simtrue.logs.data import Segment, Series
from simtrue.logs.repair import count
from simtrue.model.source import Source
from simtrue.settings.schema import Align

MIN_SAMPLES = 5
MAX_STEPS = 50_000_000
"""Physics steps in one log: over a day at 500 Hz."""
SLOWEST_PERIOD = 0.9
"""Seconds between samples beyond which the time's unit must be wrong."""


class Log:
    """Repairs one log. `notes` says what was done, and to which channels."""

    def __init__(
        self, name: str, label: str, source: Source, settings: Align, shifts: Mapping[str, float | str]
    ) -> None:
        self.name, self.label, self.source, self.settings = name, label, source, settings
        self.shifts = shifts
        self.warnings: list[Finding] = []
        self.notes: list[tuple[str, tuple[str, ...]]] = []

    def segments(self, time: Array, values: Mapping[str, Array], measured: list[str]) -> list[Segment]:
        found: list[Segment] = []
        elapsed = 0.0
        for run in self._ordered(time, values):
            run = {name: self._cleaned(name, run) if name in measured else series for name, series in run.items()}
            run = self._on_one_clock(run, elapsed)
            elapsed = max(series.time[-1] for series in run.values()) + 1.0
            commands = {name: series for name, series in run.items() if name not in measured}
            readings = self._quaternions({name: run.pop(name) for name in measured if name in run})
            found += self._cut(commands, readings, measured)
        return found

    def _note(self, text: str, *channels: str) -> None:
        self.notes.append((text, channels))

    def _on_one_clock(self, run: dict[str, Series], elapsed: float) -> dict[str, Series]:
        """Channels with `time_offset: auto` share one estimate. An offset elsewhere is reported, and left."""
        run = {n: _shifted(s, elapsed + (x if isinstance(x := self.shifts[n], float) else 0.0)) for n, s in run.items()}
        auto = [name for name in run if self.shifts[name] == "auto"]
        offsets = clocks.offsets(self.source, run, set(auto))
        if auto:
            if not (own := [offsets[name].seconds for name in auto if name in offsets]):
                raise InputError(
                    f"{self.label}: the clock of {listed(auto)} cannot be estimated. 'time_offset: auto' needs a "
                    "velocity or a servo's command that matches its joint's position. Give it in seconds."
                )
            run |= {name: _shifted(run[name], float(np.median(own))) for name in auto}
            self._note(f"moved the stamps of {listed(auto)} by {np.median(own):+.4f} s, as the signals suggest", *auto)
        for is_command in (False, True):
            kin = [o for n, o in offsets.items() if n not in auto and self.source.channels[n].is_command == is_command]
            if len(off := [o for o in kin if o.matters]) > len(kin) / 2:
                names, seconds = tuple(o.channel for o in off), np.median([o.seconds for o in off])
                message = (
                    f"In {self.name}, {listed(names)} and {off[0].reference} seem to be on different "
                    "clocks. If so, give "
                    f"the former time_offset: {seconds:.4f}, or time_offset: auto, under signals."
                )
                self.warnings.append(Finding("clock_offset", (self.name, *names), message))
        return run

    def _ordered(self, time: Array, values: Mapping[str, Array]) -> list[dict[str, Series]]:
        if untimed := int((~np.isfinite(time)).sum()):
            self._note(f"dropped {count(untimed, 'row')} without a time")
        for name, column in values.items():
            if infinite := int(np.isinf(column).sum()):
                self._note(f"dropped {count(infinite, 'infinite value')} of {name}", name)
        densest = max(
            values,
            key=lambda name: (
                np.isfinite(values[name]).sum(),
                name in self.source.channels and not self.source.channels[name].is_command,
            ),
        )
        cuts, runs, swapped, repeated = repair.restarts(time, values[densest]), [], 0, 0
        for first, end in itertools.pairwise([0, *cuts, len(time)]):
            found = {name: repair.in_order(time[first:end], column[first:end]) for name, column in values.items()}
            if empty := [name for name, (series, _, _) in found.items() if not len(series.time)]:
                raise InputError(
                    f"{self.label}: the clock restarts, and {empty[0]} is absent from one part. "
                    "Save one file per recording."
                )
            swapped, repeated = (
                swapped + max(f[1] for f in found.values()),
                repeated + max(f[2] for f in found.values()),
            )
            runs.append({name: series for name, (series, _, _) in found.items()})
        if swapped:
            self._note(f"sorted {count(swapped, 'row')} that came out of order")
        if repeated:
            self._note(f"dropped {count(repeated, 'row')} with a repeated time, keeping the last of each")
        if cuts:
            self._note(f"split the log at {count(len(cuts), 'restart')} of the clock")
        return runs

    def _usual_angle(self, joint: int, run: Mapping[str, Series]) -> float | None:
        """Where a joint should be, give or take half a turn: at its servo's target, or else inside its range."""
        source = self.source
        for name, channel in source.channels.items():
            if (
                name in run
                and channel.field == "ctrl"
                and not channel.optional
                and source.servo_joint(channel.owner) == joint
            ):
                return float(run[name].values.mean()) / (
                    1.0 if channel.owner in source.pd else source.gear(channel.owner)
                )
        return float(source.model.jnt_range[joint].mean()) if source.model.jnt_limited[joint] else None

    def _cleaned(self, name: str, run: Mapping[str, Series]) -> Series:
        channel, model = self.source.channels[name], self.source.model
        time, values = run[name].time, run[name].values
        if self.settings.remove_repeats and not channel.quaternion and (stale := repair.repeats(values)).any():
            self._note(
                f"dropped {count(int(stale.sum()), 'repeat')} of {name}, which is logged faster than it is read", name
            )
            time, values = time[~stale], values[~stale]
        if channel.state is None or channel.quaternion:
            return Series(time, values)
        is_position = channel.state[0] == "qpos"
        joint = int(np.searchsorted(model.jnt_qposadr, channel.state[1], side="right")) - 1
        turns = is_position and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE
        if turns:
            values, wraps = repair.unwrapped(values)
            if wraps and (usual := self._usual_angle(joint, run)) is not None:
                values = values + 2 * np.pi * round((usual - values.mean()) / (2 * np.pi))
            if wraps:
                self._note(f"unwrapped {name} at {count(wraps, 'jump')} of a full turn", name)
        if self.settings.remove_spikes and (wild := repair.spikes(values, is_position)).any():
            self._note(f"dropped {count(int(wild.sum()), 'spike')} of {name}", name)
            time, values = time[~wild], values[~wild]
        if is_position and model.jnt_limited[joint]:
            low, high = model.jnt_range[joint]
            if np.mean(np.abs(values - (low + high) / 2) > 1.5 * (high - low)) > 0.05:
                unit = "deg" if turns else "mm"
                raise InputError(
                    f"{self.label}: {name} runs from {values.min():.4g} to {values.max():.4g}, far outside its joint's "
                    f"range of {low:.4g} to {high:.4g} {channel.unit}. If the column is in {unit}, say so under "
                    f"signals in params.yaml, as {name}: {{unit: {unit}}}, and likewise for its command."
                )
        return Series(time, values)

    def _quaternions(self, readings: dict[str, Series]) -> dict[str, Series]:
        channels = self.source.channels
        for group in dict.fromkeys(filter(None, (channels[name].quaternion for name in readings))):
            parts = [name for name, channel in channels.items() if channel.quaternion == group]
            if missing := [name for name in parts if name not in readings]:
                raise InputError(f"{self.label} lacks {missing[0]}. Map all four components of {group}, or none.")
            time = readings[parts[0]].time
            for name in parts[1:]:
                time = np.intersect1d(time, readings[name].time)
            quats = np.column_stack([readings[n].values[np.searchsorted(readings[n].time, time)] for n in parts])
            sound = np.abs(np.linalg.norm(quats, axis=1) - 1) < 0.1
            if sound.sum() <= len(time) / 2:
                raise InputError(
                    f"{self.label}: {group} is not a unit quaternion. Map its w, x, y and z under signals."
                )
            if not sound.all():
                self._note(f"dropped {count(int((~sound).sum()), 'sample')} of {group} not of unit length", *parts)
            for name, column in zip(parts, repair.one_hemisphere(quats[sound]).T, strict=True):
                readings[name] = Series(time[sound], column)
        return readings

    def _cut(self, commands: dict[str, Series], readings: dict[str, Series], measured: list[str]) -> list[Segment]:
        step = self.source.model.opt.timestep
        usual = min(repair.period(series.time) for series in readings.values())
        if np.isfinite(usual) and usual > SLOWEST_PERIOD:
            raise InputError(
                f"{self.label}: the samples are {usual:.4g} s apart, so the time is probably not in seconds. "
                "Give its unit in params.yaml, as time: {unit: ms}; or us, ns."
            )
        readings = {name: _thinned(series, step) for name, series in readings.items()}
        time = np.unique(np.concatenate([series.time for series in readings.values()]))
        table = np.full((len(time), len(measured)), np.nan)
        for name, series in readings.items():
            table[np.searchsorted(time, series.time), measured.index(name)] = series.values
        gaps = repair.holes(time, self.settings.gap or max(5 * max(usual, step), 0.05))
        known = time >= max((series.time[0] for series in commands.values()), default=0.0) - step / 2
        if early := int((~known).sum()):
            self._note(f"skipped {count(early, 'sample')} before the first command")
        for series in commands.values():
            gaps += repair.command_holes(_until(series, time[-1]), self.settings.gap)
        gaps = _merged(gaps)
        if gaps:
            start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
            self._note(f"cut at {count(len(gaps), 'gap')}, the longest of {end - start:.3g} s at {start:.3f} s")
        edges = [-np.inf, *(edge for gap in gaps for edge in gap), np.inf]
        found, lost = [], 0
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            first, last = np.searchsorted(time, start), np.searchsorted(time, end, side="right")
            rows = first + np.flatnonzero(known[first:last])
            if len(rows) < MIN_SAMPLES or time[rows[-1]] - time[rows[0]] < 2 * step:
                lost += len(rows)
                continue
            held = {name: _covering(series, time[rows[0]], time[rows[-1]]) for name, series in commands.items()}
            found.append(Segment(self.name, time[rows], table[rows], held))
        if lost:
            self._note(f"dropped {count(lost, 'sample')} in stretches too short to use")
        if sum(segment.duration for segment in found) / step > MAX_STEPS:
            raise InputError(f"{self.label} would take more than {MAX_STEPS:,} steps. Check time.unit, or shorten it.")
        return found


def _shifted(series: Series, seconds: float) -> Series:
    return Series(series.time + seconds, series.values) if seconds else series


def _thinned(series: Series, step: float) -> Series:
    """At most one sample per physics step: the simulation knows nothing finer."""
    if repair.period(series.time) > step / 1.5:
        return series
    _, first = np.unique(np.floor(series.time / step + 1e-6), return_index=True)
    return Series(series.time[first], series.values[first])


def _until(series: Series, end: float) -> Series:
    """The commands with a stamp at the log's end, so that a stream which stops early shows a hole."""
    return Series(np.append(series.time, end), np.append(series.values, 0.0)) if end > series.time[-1] else series


def _merged(gaps: list[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for start, end in sorted(gaps):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _covering(series: Series, start: float, end: float, history: float = 2.0) -> Series:
    first = max(int(np.searchsorted(series.time, start - history, side="right")) - 1, 0)
    last = max(int(np.searchsorted(series.time, end, side="right")) + 1, first + 1)
    return Series(series.time[first:last], series.values[first:last])
