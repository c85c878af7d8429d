"""How well a log is predicted, beside the fit's own data. This finds what no parameter explains."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.balance import UNJUDGED
from simtrue.predict.forecast import Forecast

FAR_WORSE = 2.0
"""Times the error of the worst stretch, of the same length, that the fit saw. Data that was not fitted is always
predicted somewhat worse, and no fit is delivered whose ranges allow for twice its worst."""
_LEAST_STRETCHES = 4
"""The fit's data is cut into at least this many, so that its worst is not just its mean."""


@dataclass(frozen=True)
class ChannelError:
    channel: str
    unit: str
    rms: float
    rms_fitted: float
    limit: float
    log: str
    time: float
    """The log and the second at which the error is greatest."""

    @property
    def is_far_worse(self) -> bool:
        return self.rms > self.limit


def channel_errors(
    new: Forecast, reference: Forecast, faster: Mapping[str, float], rested: Set[str]
) -> list[ChannelError]:
    """The one nearest to its limit, or furthest beyond it, first.

    A model's error grows with the motion. A joint that goes k times `faster` than was recorded has k times the limit.
    One that `rested` in the fit has yet to show its error, so no limit is below the median of the joints that moved.
    """
    outputs = new.experiment.outputs
    fitted = np.sqrt(reference.mean_squares())
    stretch = max(min(len(new.windows), len(reference.windows) // _LEAST_STRETCHES), 1)
    worst = np.array([_worst_stretch(reference, column, stretch) for column in range(len(fitted))])
    joints = [channel.name.partition(".")[2] for channel in outputs.channels]
    has_moved = np.array([joint not in rested for joint in joints])
    for alike in outputs.by_unit(np.isfinite(worst)):
        if (alike & has_moved).any():
            worst[alike] = np.maximum(worst[alike], np.median(worst[alike & has_moved]))

    errors = []
    for column, rms in enumerate(np.sqrt(new.mean_squares())):
        if np.isfinite(rms) and worst[column] > 0 and outputs.channels[column].field not in UNJUDGED:
            track = max(new.tracks(column), key=lambda track: np.abs(track.residual).max())
            time = track.window.start + float(track.elapsed[np.abs(track.residual).argmax()])
            channel = outputs.channels[column]
            limit = FAR_WORSE * float(worst[column]) * faster.get(joints[column], 1.0)
            figures = (float(rms), float(fitted[column]), limit)
            errors.append(ChannelError(channel.name, channel.unit, *figures, track.window.segment.log, time))
    return sorted(errors, key=lambda error: -error.rms / error.limit)


def _worst_stretch(forecast: Forecast, column: int, windows: int) -> float:
    """The greatest RMS error over that many windows in a row."""
    squares: Array = np.array([np.mean(track.residual**2) for track in forecast.tracks(column)])
    if not len(squares):
        return np.nan
    length = min(windows, len(squares))
    return float(np.sqrt(np.convolve(squares, np.ones(length) / length, "valid").max()))
