"""When a craft rests on something: its rotors give too little to carry it, and yet it does not fall.

Thrust is measured against the log's own hover, so the model's first guess hardly matters, nor does any height.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from simtrue.arrays import Array
from simtrue.logs.data import MIN_SAMPLES, Series
from simtrue.logs.flights.craft import CELL, LEAST_THRUST, Track

_LOW = 0.75
"""Of the thrust at a hover. A battery's sag or the ground effect changes that by less."""
_SUSTAINED = 5.0
"""Seconds. A flight's mean lift over this long is near its weight, or it would gain 5 m/s for each tenth."""
_WEAKEST = 0.05
"""Of the weight. No fit makes thrust 20 times the model's."""
_SHORTEST = 0.3
"""Seconds of low thrust. Over less, the rotors' lag may be what holds the body up."""
_LONGEST_FALL = 2.0
"""Seconds. Where no sensor can tell, low thrust is taken for a rest if it lasts longer, or begins or ends a segment."""
_AIRSPEED = 2.0
"""m/s. Above it, drag or a wing may be what holds the body up."""
_CONFIDENCE = 0.999
_TILT = 0.05
_RATE = 0.1
"""In rad and rad/s: more than a body on its legs rocks, or than an estimate of its attitude drifts."""
_SMOOTHING = 5
"""Cells, over which a noisy position is averaged."""
_NOISE_BAND = 6.0
"""Median distances from the mean. Noise along a single axis leaves this band once in 20,000 samples."""


def resting(tracks: Sequence[Track], size: float) -> list[Array]:
    """For the segments of one log, a mask of the cells. `size` is a length typical of the craft."""
    hover = _hover_thrust(tracks)
    turns = any(map(_turns, tracks))
    moves = turns or any(_travels(track, size) for track in tracks)
    sees_attitude = any(track.rates or track.direction is not None for track in tracks)
    seems_to_fly = turns if sees_attitude else moves  # a GPS wanders on the ground too
    if hover < (_WEAKEST if seems_to_fly else LEAST_THRUST):
        hover = 1.0

    masks = [_resting(track, track.thrust / hover, size) for track in tracks]
    stays_put = not moves and any(track.positions for track in tracks)
    if stays_put and any(mask.any() for mask in masks):
        return [np.ones_like(mask) for mask in masks]
    return masks


def _hover_thrust(tracks: Sequence[Track]) -> float:
    """The median of the lift that is not low, starting from the most that was sustained. The ground may last longer."""
    lift = np.concatenate([track.thrust * _uprightness(track) for track in tracks])
    cells = min(round(_SUSTAINED / CELL), len(lift))
    hover = float(np.convolve(lift, np.ones(cells) / cells, "valid").max())
    if hover <= 0:
        return 0.0
    return float(np.median(lift[lift > _LOW * hover]))


def _uprightness(track: Track) -> Array:
    return np.ones(len(track.time)) if track.direction is None else track.direction[:, 2]


def _turns(track: Track) -> bool:
    if track.rates:
        return bool((np.abs(track.by_cell(track.rates)) > _RATE).any())
    return track.direction is not None and bool(np.ptp(track.direction, axis=0).max() > _TILT)


def _travels(track: Track, size: float) -> bool:
    """Whether the position varies by more than the craft's size and than its noise."""
    if not track.positions or len(track.time) <= _SMOOTHING:
        return False
    positions = track.by_cell(track.positions)
    smooth = scipy.ndimage.uniform_filter1d(positions, _SMOOTHING, axis=0, mode="nearest")
    noise = np.median(np.linalg.norm(positions - smooth, axis=1))
    return bool(np.linalg.norm(smooth - np.median(smooth, axis=0), axis=1).max() > max(size, _NOISE_BAND * noise))


def _resting(track: Track, thrust: Array, size: float) -> Array:
    """`thrust` is over that at a hover."""
    mask = np.zeros(len(thrust), bool)
    for (cells,) in scipy.ndimage.find_objects(scipy.ndimage.label(thrust < _LOW)[0]):
        start, end = track.time[cells][[0, -1]] + [-CELL / 2, CELL / 2]
        if (cells.stop - cells.start) * CELL < _SHORTEST or _is_fast(track, start, end):
            continue
        support, error = _support(track, start, end)
        halfway = (1 + thrust[cells].mean()) / 2
        rests_if_in_doubt = cells.start == 0 or cells.stop == len(thrust) or end - start > _LONGEST_FALL
        if support - error > halfway or (rests_if_in_doubt and support + error > halfway):
            mask |= _until_it_lifts(track, thrust, cells, size)
    return mask


def _support(track: Track, start: float, end: float) -> tuple[float, float]:
    """All the force but gravity, over the weight: 1 at rest, and 0 in a free fall. And a bound on its error."""
    estimates = [(1.0, np.inf)]
    if track.specific_force:
        means, errors = np.transpose([_derivative(axis, start, end, 0) for axis in track.specific_force])
        estimates.append((float(np.linalg.norm(means)), float(np.linalg.norm(errors))))
    for signal, order in ((track.climb_rate, 1), (track.height, 2)):
        if signal:
            acceleration, error = _derivative(signal, start, end, order)
            estimates.append((1 + acceleration / track.gravity, error / track.gravity))
    return min(estimates, key=lambda estimate: estimate[1])


def _is_fast(track: Track, start: float, end: float) -> bool:
    """Whether it is, for sure, in both halves of the time."""
    signals = [(each, 0) for each in track.velocities] + [(each, 1) for each in track.positions]
    middle = (start + end) / 2
    for half in ((start, middle), (middle, end)):
        speeds = [_derivative(signal, *half, order) for signal, order in signals]
        if not any(abs(speed) - error > _AIRSPEED for speed, error in speeds):
            return False
    return True


def _derivative(signal: Series, start: float, end: float, order: int) -> tuple[float, float]:
    """c, of the least-squares polynomial … + c tⁿ / n! of the order n ≤ 2, and a bound on its error by Student's t."""
    part = signal.select(slice(*np.searchsorted(signal.time, [start, end])))
    if len(part.time) < MIN_SAMPLES:
        return 0.0, np.inf
    time = part.time - part.time.mean()
    powers = np.column_stack([np.ones_like(time), time, time**2 / 2])[:, : order + 1]
    inverse = np.linalg.pinv(powers)
    coefficients = inverse @ part.values
    freedom = len(time) - order - 1
    sigma = np.linalg.norm(part.values - powers @ coefficients) / np.sqrt(freedom)
    return float(coefficients[-1]), float(
        scipy.special.stdtrit(freedom, _CONFIDENCE) * sigma * np.linalg.norm(inverse[-1])
    )


def _until_it_lifts(track: Track, thrust: Array, cells: slice, size: float) -> Array:
    """The cells, and those to each side in which the craft stays where it rests.

    Where the position is too noisy to show that, or is not logged, they end once the thrust can carry it.
    """
    stays = thrust < 1
    if track.positions:
        positions = scipy.ndimage.uniform_filter1d(track.by_cell(track.positions), _SMOOTHING, axis=0, mode="nearest")
        distances = np.linalg.norm(positions - np.median(positions[cells], axis=0), axis=1)
        noise = _NOISE_BAND * np.median(distances[cells])
        stays = distances < size if noise < size else stays & (distances < noise)
    stays[cells] = True
    labels, _ = scipy.ndimage.label(stays)
    return np.asarray(labels == labels[cells.start])
