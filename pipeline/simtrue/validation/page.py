"""The page of a validation."""

from __future__ import annotations

from typing import Any

import numpy as np

from simtrue.predict.forecast import Forecast
from simtrue.report.template import fill
from simtrue.validation import words
from simtrue.validation.errors import ChannelError
from simtrue.validation.judgement import Validation

_CHANNELS = 6
"""Of each log, the worst are plotted."""
_LOGS = 12
_POINTS = 3000


def page(robot: str, fit_name: str, validation: Validation) -> str:
    judgements = validation.gravest_first
    plots = [
        _plot(own.log, error, validation.forecasts[own.log], own.change.time if own.change else None)
        for own in judgements[:_LOGS]
        for error in own.errors[:_CHANNELS]
    ]
    return fill(
        "validation",
        robot=robot,
        fit_name=fit_name,
        tone=words.tone(judgements),
        validation=validation,
        judgements=judgements,
        words=words,
        data=plots,
    )


def _plot(log: str, error: ChannelError, forecast: Forecast, onset: float | None) -> dict[str, Any]:
    """Of the episode with the greatest error. Each forecast is a line of its own."""
    column = forecast.experiment.aligned.channels.index(error.channel)
    tracks = [track for track in forecast.tracks(column) if track.window.segment.log == error.log]
    every = 1 + sum(len(track.elapsed) for track in tracks) // _POINTS

    def line(pieces: list[Any]) -> list[float | None]:
        return [x for piece in pieces for x in (*(float(f"{x:.6g}") for x in np.nan_to_num(piece[::every])), None)]

    return {
        "name": f"{log}: {error.channel}",
        "unit": error.unit,
        "usual": error.rms_fitted,
        "onset": onset,
        "time": line([track.window.start + track.elapsed for track in tracks]),
        "measured": line([track.measured for track in tracks]),
        "residual": line([track.residual for track in tracks]),
    }
