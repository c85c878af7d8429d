"""Stretches in which something else pushes on the robot, as a table or a hand does.

A push leaves an error that keeps its sign, and is far beyond what the model leaves elsewhere. An error that swings is
the model's own, however large. So is one that is common: more than a small share is never left out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import MIN_SAMPLES, Segment
from simtrue.model.selection import Stretch
from simtrue.problem.experiment import Experiment
from simtrue.problem.noise import NoiseModel
from simtrue.problem.setup import Setup, Trial, setup_of
from simtrue.problem.windows import Window, cut, whole
from simtrue.solve.initial_states import fit_initial_states

MOST_SHARE = 0.2
"""Of the data. If more is amiss, the model is, and nothing is left out."""
_SLICE = 0.4
"""Seconds over which the error is averaged. A servo's own transients are shorter."""
_PUSHED = 4.0
_STILL_PUSHED = 2.0
"""In sigmas of the channel's residuals: the mean that marks a slice, and that at which its neighbours go with it."""
_ONE_SIGNED = 0.7
"""The mean over the RMS. A half sine has 0.9, and a whole one 0."""
_MATTERS = 0.01
"""Of the signals' spread. In a log without noise, less would pass the other tests."""
_SHORTEST_KEPT = 0.5
"""Seconds between two stretches."""
_TO_CONVERGE = 20
"""Iterations on the initial states of windows that look pushed. One that starts near rest, under dry friction, needs
many, and until then its error is that of a push."""


def disturbed_stretches(
    experiment: Experiment, segments: Sequence[Segment], window: float, stable: bool, noise: NoiseModel | None = None
) -> tuple[Stretch, ...]:
    """For an experiment with nothing to fit. Without `noise`, the sigmas are those of these segments themselves."""
    windows = cut(whole(segments), window)
    if not windows:
        return ()
    setup = setup_of(experiment, windows, np.zeros(0))
    trial = setup.trial(np.zeros(0))
    if not stable:
        trial = fit_initial_states(setup, trial, setup.noise(trial))
    outputs = experiment.outputs
    least_sigma = _MATTERS / _PUSHED * outputs.usual_spread(outputs.spread)
    sigma = np.maximum((noise or setup.noise(trial)).sigma, least_sigma)

    slices = _slices(setup, trial, sigma, stable)
    doubtful = [w for w, own in slices.items() if own[0][2] > _STILL_PUSHED]  # a wrong start looks like a push
    if doubtful:
        again = setup_of(experiment, [windows[w] for w in doubtful], np.zeros(0), setup.starts(trial.offsets)[doubtful])
        telling = again.heads(np.arange(len(doubtful))) if stable else again  # a servo soon forgets its start
        settled = fit_initial_states(telling, telling.trial(np.zeros(0)), noise or setup.noise(trial), _TO_CONVERGE)
        settled = again.trial(np.zeros(0), settled.offsets) if stable else settled
        slices |= {doubtful[k]: own for k, own in _slices(again, settled, sigma, stable).items()}
    found: list[Stretch] = []
    for _, own in groupby(range(len(windows)), key=lambda w: id(windows[w].segment)):
        ids = list(own)
        found += _runs(windows[ids[0]].segment.log, [each for w in ids for each in slices[w]])
    share = sum(stretch.end - stretch.start for stretch in found) / sum(segment.duration for segment in segments)
    return tuple(found) if share <= MOST_SHARE else ()


def _slices(setup: Setup, trial: Trial, sigma: Array, stable: bool) -> dict[int, list[tuple[float, float, float]]]:
    """The `_pushes` of each window."""
    slices = {}
    for pack, residuals, scored in zip(setup.packs, trial.residuals, setup.scored, strict=True):
        for w, own, counts in zip(pack.ids.tolist(), residuals, scored, strict=True):
            slices[w] = list(_pushes(setup.windows[w], own / sigma, counts, stable))
    return slices


def _pushes(window: Window, errors: Array, counts: Array, stable: bool) -> Iterator[tuple[float, float, float]]:
    """Each slice's start and end, and its largest one-signed mean. A free mechanism's push spoils its whole window."""
    sizes = []
    parts = cut([window], _SLICE)
    for part in parts:
        rows = slice(part.first - window.first, part.end - window.first)
        count = np.maximum(counts[rows].sum(axis=0), 1)
        mean = np.abs(np.sum(errors[rows] * counts[rows], axis=0)) / count
        rms = np.sqrt(np.sum(errors[rows] ** 2 * counts[rows], axis=0) / count)
        sizes.append(float(np.max(mean * (mean > _ONE_SIGNED * rms) * (count >= MIN_SAMPLES))))
    for part, size in zip(parts, sizes, strict=True):
        yield part.start, part.start + part.duration, size if stable else max(sizes)


def _runs(log: str, slices: list[tuple[float, float, float]]) -> list[Stretch]:
    """The runs of raised slices that have a marked one, with a slice to spare on either side."""
    runs: list[list[float]] = []
    for start, end, size in slices:
        if size > _STILL_PUSHED and runs and start - runs[-1][1] < _SHORTEST_KEPT + 2 * _SLICE:
            runs[-1][1:] = end, max(runs[-1][2], size)
        elif size > _STILL_PUSHED:
            runs.append([start, end, size])
    marked = ((start - _SLICE, end + _SLICE) for start, end, size in runs if size > _PUSHED)
    return [Stretch(log, max(start, slices[0][0]), min(end, slices[-1][1])) for start, end in marked]


def without(segments: Sequence[Segment], stretches: Sequence[Stretch]) -> tuple[Segment, ...]:
    """What is left of the segments. Those that no stretch touches stay as they are."""
    kept = []
    for segment in segments:
        is_out = np.zeros(len(segment.time), bool)
        for stretch in stretches:
            is_out |= (stretch.log == segment.log) & (segment.time >= stretch.start) & (segment.time <= stretch.end)
        if not is_out.any():
            kept.append(segment)
            continue
        edges = np.flatnonzero(np.diff(np.concatenate([[True], is_out, [True]])))
        for first, end in edges.reshape(-1, 2):
            part = replace(segment, time=segment.time[first:end], measured=segment.measured[first:end])
            if len(part.time) >= MIN_SAMPLES and part.duration >= _SHORTEST_KEPT:
                kept.append(part)
    return tuple(kept)
