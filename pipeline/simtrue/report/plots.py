"""The numbers behind the report's plots, thinned so that the file stays small whatever the logs' length."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import LARGE_ERROR, LEAST_COVERAGE
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import ChannelEvidence, Document
from simtrue.predict.bands import Band
from simtrue.predict.forecast import Forecast
from simtrue.problem.tracks import Track, tracks_of
from simtrue.report import feet, friction
from simtrue.report.summary import Row
from simtrue.solve.estimate import Estimate
from simtrue.verdict.evidence import HeldOut
from simtrue.verdict.tests import HeldOutTest
from simtrue.wording import number

_POINTS = 30_000
"""Per kind of curve, over all channels. It bounds the file's size."""
_POINTS_PER_CHANNEL = 3000
"""More than a plot is wide in pixels."""
_DIGITS = 6
"""Of a curve's largest point. A plot shows no more, and the rest would only add to the file."""
_MAX_CORRELATED = 120
"""The most parameters in the correlation matrix, whose size grows as their square."""


@dataclass(frozen=True)
class ChannelRow:
    label: str
    name: str
    held_out: HeldOut
    share: float
    """Its error, over the spread of the signals in its unit."""

    @property
    def evidence(self) -> ChannelEvidence:
        return self.held_out.channels[self.name]

    @property
    def inside(self) -> float | None:
        """The share of its samples in the band."""
        band = self.held_out.bands.get("ranges")
        return band.channels[self.name]["coverage"] if band and self.name in band.channels else None

    @property
    def is_missed(self) -> bool:
        return self.share > LARGE_ERROR

    @property
    def is_outside(self) -> bool:
        return self.inside is not None and self.inside < LEAST_COVERAGE


def data(
    document: Document,
    estimate: Estimate,
    uncertainty: Uncertainty,
    tests: Sequence[HeldOutTest],
    channels: list[ChannelRow],
    rows: list[Row],
) -> dict[str, Any]:
    """What `report.js` draws, as JSON."""
    joints = []
    if tests and (held_out := tests[0].held_out) and not held_out.identified.diverged:
        experiment = held_out.shown.experiment
        joints = friction.plots(experiment, experiment.space.known, estimate.contacts)
    points = min(_POINTS // max(len(channels), 1), _POINTS_PER_CHANNEL)
    return {
        "correlation": _correlation(uncertainty, rows),
        "history": [[step.phase, step.nrmse] for step in estimate.history],
        "singular": document.evidence.identifiability.singular_values,
        "channels": [_channel(row, points, document.verdict.accepted) for row in channels],
        "joints": _rounded(joints),
        "feet": _rounded(feet.plots(tests)),
        "torques": _rounded(_torques(tests)),
    }


def _torques(tests: Sequence[HeldOutTest]) -> list[dict[str, Any]]:
    """Of an arm under feedback, for each joint that moves: the logged torque, and what the model needs."""
    found = next((test.feedback for test in tests if test.feedback), None)
    if not found or not found.torques or not found.evidence.test:
        return []
    torques = found.torques
    time = torques.span * np.arange(len(torques.logged))
    joints = zip(np.flatnonzero(np.isfinite(torques.rms)), found.evidence.test.channels.items(), strict=True)
    return [
        {
            "name": name,
            "unit": errors.unit,
            "time": time,
            "logged": torques.logged[:, j],
            "needed": torques.logged[:, j] + torques.errors[:, j],
            "counts": np.isfinite(torques.errors[:, j]),
        }
        for j, (name, errors) in joints
    ]


def channel_rows(tests: Sequence[HeldOutTest]) -> list[ChannelRow]:
    """Test by test, with those that were fitted first, and in each the worst channel first."""
    rows = []
    names = [name for test in tests if test.held_out for name in test.held_out.channels]
    for test in sorted(tests, key=lambda test: test.uncertainty is None):
        if not (held_out := test.held_out):
            continue
        experiment = held_out.shown.experiment
        spreads = dict(zip(experiment.aligned.channels, experiment.outputs.usual_spread(held_out.spread), strict=True))
        own = []
        for name, channel in held_out.channels.items():
            label = f"{name} in {listed(test.logs, 1)}" if names.count(name) > 1 else name
            own.append(ChannelRow(label, name, held_out, channel.rms / spreads[name] if spreads[name] else 0.0))
        rows += sorted(own, key=lambda row: -row.share)
    return rows


def _correlation(uncertainty: Uncertainty, rows: list[Row]) -> dict[str, Any]:
    """Of the estimation errors. Their covariance is F Fᵀ, so this is the same product with F's rows at unit length."""
    sigmas = dict(zip(uncertainty.names, np.linalg.norm(uncertainty.estimation, axis=1), strict=True))
    shown = [row for row in rows if sigmas.get(row.names[0])][:_MAX_CORRELATED]
    factors = uncertainty.estimation[[uncertainty.names.index(row.names[0]) for row in shown]]
    normalized = factors / np.linalg.norm(factors, axis=1, keepdims=True)
    return {"names": [row.label for row in shown], "matrix": np.round(normalized @ normalized.T, 2).tolist()}


def _channel(row: ChannelRow, points: int, has_ranges: bool) -> dict[str, Any]:
    """The windows that the band was drawn on, end to end on one time axis, as a piece each."""
    held_out = row.held_out
    experiment = held_out.shown.experiment
    column = experiment.aligned.channels.index(row.name)
    channel = experiment.outputs.channels[column]
    is_orientation = channel.quaternion is not None
    identified = {track.window: track.residual for track in held_out.identified.tracks(column)}
    nominal = {track.window: track.residual for track in held_out.nominal.tracks(column)}
    edges = {}
    if has_ranges and held_out.band:
        edges = {
            key: _band_edge(held_out.shown, held_out.band, side, column) for side, key in enumerate(("low", "high"))
        }

    tracks = held_out.shown.tracks(column)
    stride = 1 + sum(len(track.residual) for track in tracks) // points
    if experiment.aligned.walk:  # whose steps are too quick to be thinned
        tracks, stride = tracks[: max(len(tracks) // stride, 1)], 1

    pieces = []
    offset = 0.0
    for k, track in enumerate(tracks):
        window = track.window
        measured = np.zeros(len(track.residual)) if is_orientation else track.measured
        curves = {
            "time": offset + track.elapsed,
            "measured": measured,
            "identified": measured + identified[window],
            "residual": identified[window],
        }
        curves |= {key: measured + edge[k].residual for key, edge in edges.items()}
        if not held_out.nominal.diverged:
            curves["nominal"] = measured + nominal[window]
        thinned = {key: _rounded(curve[::stride]) for key, curve in curves.items()}
        pieces.append({"label": f"{window.segment.log}, from {window.start:.2f} s", **thinned})
        offset += window.duration

    unit = "rad from the measured orientation" if is_orientation else row.evidence.unit
    joint = None if experiment.aligned.walk else channel.joint
    return {
        "name": row.label,
        "unit": unit,
        "pieces": pieces,
        "sampled": _how_sampled(offset, sum(window.duration for window in identified), stride),
        "horizon": row.evidence.error_by_horizon,
        "joint": joint,
    }


def _how_sampled(shown: float, whole: float, stride: int) -> str:
    """Empty if a plot of so many seconds has all the held-out samples."""
    parts = [f"{number(shown, 3)} s of the held-out data"] * (number(shown, 3) != number(whole, 3))
    parts += [f"one reading in {stride}"] * (stride > 1)
    return f"The plots show a sample: {', and '.join(parts)}. The table's errors are of all the data." * bool(parts)


def _band_edge(shown: Forecast, band: Band, side: int, column: int) -> list[Track]:
    """The band's lower (0) or upper (1) edge, as residuals from the measurements, per window."""
    edge = [edges[side] for edges in band.edges]
    return tracks_of(shown.setup, edge, shown.scored, column)


def _rounded(tree: Any) -> Any:
    """Each array in it becomes a list."""
    if isinstance(tree, dict):
        return {key: _rounded(part) for key, part in tree.items()}
    if isinstance(tree, list):
        return list(map(_rounded, tree))
    if not isinstance(tree, np.ndarray):
        return tree
    finite: Array = np.nan_to_num(tree.astype(float))
    return finite.round(_DIGITS - math.ceil(math.log10(np.abs(finite).max(initial=0.0) or 1.0))).tolist()
