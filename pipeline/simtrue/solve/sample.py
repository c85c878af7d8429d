"""A few of a fit's own windows, for the work that needs no more."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.problem.setup import Setup, setup_of
from simtrue.problem.windows import evenly_spaced
from simtrue.solve.estimate import Estimate
from simtrue.solve.window_lengths import fit_windows

SECONDS = 8.0
"""Of the fit data. What is systematic shows in so much."""
FEWEST_WINDOWS = 8
"""Fewer could not show whether a gain is more than chance."""
SHORTEST_WINDOW = 1.0
"""Seconds, to which a stable system's windows may be cut."""


def sample_of_fit(
    experiment: Experiment, estimate: Estimate, seconds: float = SECONDS, point: Array | None = None
) -> Setup:
    """With their fitted initial states. `point` is for an experiment with other coordinates.

    A stable system's windows are cut to fill the `seconds`. A free mechanism tells most at a window's end.
    """
    windows = fit_windows(experiment, estimate.window)
    ids = evenly_spaced(range(len(windows)), max(FEWEST_WINDOWS, int(seconds / estimate.window)))
    longest = max(seconds / len(ids), SHORTEST_WINDOW) if estimate.stable else np.inf
    heads = [windows[w].head(longest) for w in ids]
    point = estimate.point if point is None else point
    return setup_of(experiment, heads, point, estimate.starts[ids], estimate.memory, estimate.stride)
