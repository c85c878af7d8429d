"""The numbers behind the report's plots, thinned so that the file stays small whatever the logs' length."""

from __future__ import annotations

from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Document
from simtrue.shooting.tracks import Track, tracks_of
from simtrue.verdict.evidence import HeldOut

_POINTS = 40_000
"""Per kind of curve, over all channels. It bounds the file's size."""
_POINTS_PER_CHANNEL = 3000
"""More than a plot is wide in pixels."""
_DIGITS = 5
"""The significant digits of each point. A plot shows no more, and the rest would only add to the file."""
_MAX_CORRELATED = 120
"""The most parameters in the correlation matrix, whose size grows as their square."""
_PLOTTED_KEYS = {"nominal", "value", "interval", "range", "unit"}


def data(document: Document, estimate: Estimate, uncertainty: Uncertainty, held_out: HeldOut | None) -> dict[str, Any]:
    """What `report.js` draws, as JSON."""
    return {
        "parameters": [_parameter(name, document, uncertainty) for name in uncertainty.names],
        "correlation": _correlation(uncertainty),
        "history": [[step.phase, step.nrmse] for step in estimate.history],
        "singular": document.evidence.identifiability.singular_values,
        "channels": [_channel(name, held_out) for name in held_out.channels] if held_out else [],
    }


def _parameter(name: str, document: Document, uncertainty: Uncertainty) -> dict[str, Any]:
    entry = document.parameters[name].model_dump(include=_PLOTTED_KEYS)
    return {"name": name, "units": uncertainty.per_unit.get(name, {}), **entry}


def _correlation(uncertainty: Uncertainty) -> dict[str, Any]:
    """Of the estimation errors. Their covariance is F Fᵀ, so this is the same product with F's rows at unit length."""
    factors = uncertainty.estimation
    sigmas = np.linalg.norm(factors, axis=1)
    rows = np.flatnonzero(sigmas > 0)[:_MAX_CORRELATED]
    normalized = factors[rows] / sigmas[rows, None]
    return {
        "names": [uncertainty.names[i] for i in rows],
        "matrix": np.round(normalized @ normalized.T, 2).tolist(),
    }


def _channel(name: str, held_out: HeldOut) -> dict[str, Any]:
    """The windows that the band was drawn on, end to end on one time axis, as a piece each."""
    experiment = held_out.shown.experiment
    column = experiment.aligned.channels.index(name)
    is_orientation = experiment.outputs.channels[column].quaternion is not None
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
            "low": measured + lower.residual,
            "high": measured + upper.residual,
            "identified": measured + identified[window],
            "residual": identified[window],
        }
        if not held_out.nominal.diverged:
            curves["nominal"] = measured + nominal[window]
        thinned = {key: _rounded(curve[::stride]) for key, curve in curves.items()}
        pieces.append({"label": f"{window.segment.log}, from {window.start:.2f} s", **thinned})
        offset += window.duration

    evidence = held_out.channels[name]
    unit = "rad from the measured orientation" if is_orientation else evidence.unit
    return {"name": name, "unit": unit, "pieces": pieces, "horizon": evidence.error_by_horizon}


def _band_edge(held_out: HeldOut, side: int, column: int) -> list[Track]:
    """The band's lower (0) or upper (1) edge, as residuals from the measurements, per window."""
    edge = [edges[side] for edges in held_out.band.edges]
    return tracks_of(held_out.shown.problem, edge, held_out.shown.scored, column)


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.{_DIGITS}g}") for value in values.tolist()]
