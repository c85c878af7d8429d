"""The numbers behind the report's plots, thinned so that the file stays small whatever the logs' length."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Document
from simtrue.problem.tracks import Track, tracks_of
from simtrue.report import friction
from simtrue.report.summary import Row
from simtrue.solve.estimate import Estimate
from simtrue.verdict.evidence import HeldOut

_POINTS = 30_000
"""Per kind of curve, over all channels. It bounds the file's size."""
_POINTS_PER_CHANNEL = 3000
"""More than a plot is wide in pixels."""
_DIGITS = 6
"""Of a curve's largest point. A plot shows no more, and the rest would only add to the file."""
_MAX_CORRELATED = 120
"""The most parameters in the correlation matrix, whose size grows as their square."""


def data(
    document: Document, estimate: Estimate, uncertainty: Uncertainty, held_out: HeldOut | None, rows: list[Row]
) -> dict[str, Any]:
    """What `report.js` draws, as JSON."""
    joints = []
    if held_out and not held_out.identified.diverged:
        experiment = held_out.shown.experiment
        joints = friction.plots(experiment, experiment.space.known, estimate.contacts)
    channels = (
        [_channel(name, held_out, document.verdict.accepted) for name in worst_first(held_out)] if held_out else []
    )
    return {
        "correlation": _correlation(uncertainty, rows),
        "history": [[step.phase, step.nrmse] for step in estimate.history],
        "singular": document.evidence.identifiability.singular_values,
        "channels": channels,
        "joints": _rounded(joints),
    }


def worst_first(held_out: HeldOut) -> dict[str, float]:
    """Each channel's error, over the spread of the signals in its unit."""
    experiment = held_out.shown.experiment
    spreads = dict(zip(experiment.aligned.channels, experiment.outputs.usual_spread(held_out.spread), strict=True))
    shares = {
        name: channel.rms / spreads[name] if spreads[name] else 0.0 for name, channel in held_out.channels.items()
    }
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def _correlation(uncertainty: Uncertainty, rows: list[Row]) -> dict[str, Any]:
    """Of the estimation errors. Their covariance is F Fᵀ, so this is the same product with F's rows at unit length."""
    sigmas = dict(zip(uncertainty.names, np.linalg.norm(uncertainty.estimation, axis=1), strict=True))
    shown = [row for row in rows if sigmas.get(row.names[0])][:_MAX_CORRELATED]
    factors = uncertainty.estimation[[uncertainty.names.index(row.names[0]) for row in shown]]
    normalized = factors / np.linalg.norm(factors, axis=1, keepdims=True)
    return {"names": [row.label for row in shown], "matrix": np.round(normalized @ normalized.T, 2).tolist()}


def _channel(name: str, held_out: HeldOut, has_ranges: bool) -> dict[str, Any]:
    """The windows that the band was drawn on, end to end on one time axis, as a piece each."""
    experiment = held_out.shown.experiment
    column = experiment.aligned.channels.index(name)
    channel = experiment.outputs.channels[column]
    is_orientation = channel.quaternion is not None
    lower_edges = _band_edge(held_out, 0, column)
    upper_edges = _band_edge(held_out, 1, column)
    identified = {track.window: track.residual for track in held_out.identified.tracks(column)}
    nominal = {track.window: track.residual for track in held_out.nominal.tracks(column)}

    samples = sum(len(track.residual) for track in lower_edges)
    points = min(_POINTS // len(held_out.channels), _POINTS_PER_CHANNEL)
    stride = 1 + samples // points

    pieces = []
    offset = 0.0
    for lower, upper in zip(lower_edges, upper_edges, strict=True):
        window = lower.window
        measured = np.zeros(len(lower.residual)) if is_orientation else lower.measured
        curves = {
            "time": offset + lower.elapsed,
            "measured": measured,
            "identified": measured + identified[window],
            "residual": identified[window],
        }
        if has_ranges:
            curves |= {"low": measured + lower.residual, "high": measured + upper.residual}
        if not held_out.nominal.diverged:
            curves["nominal"] = measured + nominal[window]
        thinned = {key: _rounded(curve[::stride]) for key, curve in curves.items()}
        pieces.append({"label": f"{window.segment.log}, from {window.start:.2f} s", **thinned})
        offset += window.duration

    evidence = held_out.channels[name]
    unit = "rad from the measured orientation" if is_orientation else evidence.unit
    joint = channel.owner if channel.field in ("qpos", "qvel") else None
    return {"name": name, "unit": unit, "pieces": pieces, "horizon": evidence.error_by_horizon, "joint": joint}


def _band_edge(held_out: HeldOut, side: int, column: int) -> list[Track]:
    """The band's lower (0) or upper (1) edge, as residuals from the measurements, per window."""
    edge = [edges[side] for edges in held_out.band.edges]
    return tracks_of(held_out.shown.setup, edge, held_out.shown.scored, column)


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
