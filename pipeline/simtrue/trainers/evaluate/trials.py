"""One task on one simulator, always from the same starts and noise, so that two runs compare episode by episode."""

from __future__ import annotations

from dataclasses import dataclass

from simtrue.arrays import Values
from simtrue.trainers.evaluate.episodes import PUNCTUAL, Episodes, Timing
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import Task


@dataclass(frozen=True)
class Trials:
    simulator: Simulator
    task: Task
    seconds: float
    seed: int

    def run(
        self, samples: Values, later: Values | None = None, extra_delay: float = 0.0, timing: Timing = PUNCTUAL
    ) -> Episodes:
        return self.simulator.run(self.task, samples, self.seconds, self.seed, later, extra_delay, timing)
