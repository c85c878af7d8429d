"""Packs: windows of one plant and of similar length, which are simulated in one batch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.logs.walks.cells import ROW
from simtrue.problem.experiment import Experiment
from simtrue.problem.windows import Window
from simtrue.sim.logged_commands import LoggedCommands
from simtrue.sim.plant import Plant
from simtrue.sim.replay import Replay
from simtrue.sim.rollout import Trajectory, rollout

PACK_SAMPLES = 100_000
"""Steps times channels in one pack. It bounds the part of the Jacobian that is held at once."""
_PACKS_WITH_TABLES = 20
"""Data that fills more packs than this does not keep its tables of commands: memory then matters more than time."""
_SIMILAR_LENGTH = 0.8
"""A pack's shortest window over its longest. All are padded to the longest, so this bounds the waste."""


class Pack:
    def __init__(self, windows: list[Window], ids: Array, keep_tables: bool = True) -> None:
        self.windows = windows
        self.ids = ids
        """The windows' places in the list that was packed."""
        self.logs = [window.segment.log for window in windows]
        self.commands = LoggedCommands([w.segment for w in windows], [w.start for w in windows], keep_tables)

        rows = max(window.rows for window in windows)
        self.elapsed = np.zeros((len(windows), rows))
        """Seconds from each window's start to each of its rows."""
        table = np.full((len(windows), rows, windows[0].segment.measured.shape[1]), np.nan)
        for w, window in enumerate(windows):
            self.elapsed[w, : window.rows] = window.time - window.start
            table[w, : window.rows] = window.measured
        self.sampled = np.isfinite(table)
        self.measured = np.where(self.sampled, table, 0.0)
        """(window, row, channel); 0 where `sampled` is false."""

    def steps(self, dt: float) -> int:
        """Enough for a sample on either side of every stamp."""
        return int(self.elapsed.max() / dt + 1e-6) + 2

    def head(self, seconds: float) -> Pack:
        return Pack([window.head(seconds) for window in self.windows], self.ids)


def packed(experiment: Experiment, windows: Sequence[Window]) -> list[Pack]:
    numbers = sum(window.rows for window in windows) * len(experiment.outputs.channels)
    keep_tables = numbers < _PACKS_WITH_TABLES * PACK_SAMPLES
    step = ROW / 4 if experiment.aligned.is_balance else experiment.plant.dt
    return [Pack([windows[w] for w in ids], ids, keep_tables) for ids in grouped(experiment, windows, step)]


def grouped(experiment: Experiment, windows: Sequence[Window], step: float) -> Iterator[Array]:
    """The windows of each pack, which holds its channels every `step` seconds."""
    channels = len(experiment.outputs.channels)
    for plant in experiment.plants.by_file.values():
        left = [w for w, window in enumerate(windows) if experiment.plant_of(window.segment.log) is plant]
        left.sort(key=lambda w: -windows[w].duration)
        while left:
            longest = windows[left[0]].duration
            room = max(2, int(PACK_SAMPLES / (channels * (longest / step + 2))))
            similar = [w for w in left if windows[w].duration >= _SIMILAR_LENGTH * longest]
            packs_needed = math.ceil(len(similar) / room)
            ids = sorted(similar[: math.ceil(len(similar) / packs_needed)])
            yield np.array(ids)
            left = left[len(ids) :]


def plant_of(experiment: Experiment, pack: Pack) -> Plant:
    return experiment.plant_of(pack.logs[0])


def simulate_one(experiment: Experiment, window: Window, start: Array, record: Sequence[str], steps: int) -> Trajectory:
    """Replay the commands from a window's start on, with the parameters at their starting values."""
    pack = Pack([window], np.array([0]))
    values = experiment.conditions.per_window(experiment.space.values(experiment.space.start[None]), pack.logs, 1)
    return simulate(experiment, pack, values, start[None, None], record, steps)


def simulate(
    experiment: Experiment,
    pack: Pack,
    values: Values,
    starts: Array,
    record: Sequence[str],
    steps: int,
    dt: float | None = None,
    lead_in: int = 0,
    in_mjx: bool = False,
) -> Trajectory:
    """Replay the pack's commands from `starts`, which is (candidate, window, `Plant.state_fields`).

    `values` come from `Conditions.per_window`. The first `lead_in` of the steps lie before the windows.
    """
    plant = plant_of(experiment, pack)
    replay = Replay(plant, pack.commands, values, len(starts), dt or plant.dt, steps, lead_in)
    plants = experiment.plants
    trajectory = rollout(
        replay, starts.reshape(replay.size, -1), record, plants.controller, plants.random, plants.hold, in_mjx
    )
    plants.meter.add(replay.size * steps, trajectory.backend)
    return trajectory
