"""The numbers behind the report's plots, thinned so that the file stays small whatever the logs' length."""

from __future__ import annotations

from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.identify import forecast
from simtrue.identify.estimate import Estimate
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Document
from simtrue.verdict.evidence import HeldOut

POINTS = 40_000
"""Per curve, over all channels."""
MAX_CORRELATED = 120


def data(document: Document, estimate: Estimate, uncertainty: Uncertainty, held: HeldOut | None) -> dict[str, Any]:
    sigma = np.linalg.norm(uncertainty.estimation, axis=1)
    rows = np.flatnonzero(sigma > 0)[:MAX_CORRELATED]
    unit = uncertainty.estimation[rows] / sigma[rows, None]
    keys = {"nominal", "value", "interval", "range", "unit"}
    return {
        "parameters": [
            {"name": n, "units": uncertainty.per_unit.get(n, {})} | document.parameters[n].model_dump(include=keys)
            for n in uncertainty.names
        ],
        "correlation": {"names": [uncertainty.names[i] for i in rows], "matrix": np.round(unit @ unit.T, 2).tolist()},
        "history": [[step.phase, step.nrmse] for step in estimate.history],
        "singular": document.evidence.identifiability.singular_values,
        "channels": _channels(held) if held else [],
    }


def _channels(held: HeldOut) -> list[dict[str, Any]]:
    """The windows of the bands, end to end on one axis, with a break between them."""
    shown, found = held.shown, []
    for name, evidence in held.channels.items():
        column = shown.setup.aligned.channels.index(name)
        low, high = (
            forecast.tracks(shown.problem, [edges[side] for edges in held.band.edges], shown.scored, column)
            for side in (0, 1)
        )
        identified, nominal = (
            {t.window: t for t in source.tracks(column)} for source in (held.identified, held.nominal)
        )
        every = 1 + sum(len(track.error) for track in low) // min(POINTS // len(held.channels), 3000)
        pieces, elapsed = [], 0.0
        turn = shown.setup.channels[column].quaternion is not None
        for below, above in zip(low, high, strict=True):
            window = below.window
            base = np.zeros(len(below.error)) if turn else below.measured
            curves = {
                "time": elapsed + below.elapsed,
                "measured": base,
                "low": base + below.error,
                "high": base + above.error,
            }
            curves |= {"identified": base + identified[window].error, "residual": identified[window].error}
            if not held.nominal.diverged:
                curves["nominal"] = base + nominal[window].error
            label = f"{window.segment.log}, from {window.start:.2f} s"
            pieces.append({"label": label} | {key: _short(curve[::every]) for key, curve in curves.items()})
            elapsed += window.duration
        unit = "rad from the measured orientation" if turn else evidence.unit
        found.append({"name": name, "unit": unit, "pieces": pieces, "horizon": evidence.error_by_horizon})
    return found


def _short(values: Array) -> list[float]:
    return [float(f"{value:.5g}") for value in values.tolist()]
