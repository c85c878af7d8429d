"""One task on one simulator, under many conditions. They have the same starts and noise, so they compare in pairs.

A condition that only has to be held against another gets a few episodes first, and more only while that is undecided.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field

import numpy as np

from simtrue import progress
from simtrue.arrays import Array, Values
from simtrue.trainers.evaluate.cast import Cast
from simtrue.trainers.evaluate.episodes import PUNCTUAL, Episodes, Timing
from simtrue.trainers.evaluate.scores import could_prove_worse, is_clearly_worse
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import Task

_GROWTH = 4
"""Of the episodes, from one look to the next."""
_FEWEST_EPISODES = 10
"""If none of them fails, a rate of 30% is ruled out."""
_COMPARED = 12
"""Conditions that may be said to break a policy: three levels of four faults."""
_ROWS = 1024
"""In one run, unless a condition has more. Python's share of a step is then a few percent."""


@dataclass(eq=False)
class Condition:
    samples: Values
    later: Values | None = None
    """The dynamics from halfway on."""
    extra_delay: float = 0.0
    timing: Timing = PUNCTUAL
    control: Condition | None = None
    """What it is held against. Without one, it gets all the episodes."""
    milder: Condition | None = None
    """A lower level of the same fault. If that or the control's breaks the policy, this one needs no more episodes."""
    parts: list[Episodes] = field(default_factory=list)

    @property
    def episodes(self) -> Episodes:
        """Those that were run: the first so many."""
        return Episodes.joined(self.parts)

    @property
    def done(self) -> int:
        return sum(len(part.returns) for part in self.parts)

    @property
    def count(self) -> int:
        return len(next(iter(self.samples.values())))

    def pairs(self) -> tuple[Episodes, Episodes]:
        """Its own episodes, and the same ones of its control."""
        assert self.control
        return self.episodes, self.control.episodes.among(np.arange(self.done))


@dataclass(frozen=True)
class Trials:
    simulator: Simulator
    task: Task
    seconds: float
    seed: int

    def run(self, samples: Values) -> Episodes:
        self.decide([condition := Condition(samples)])
        return condition.episodes

    def decide(self, conditions: Sequence[Condition]) -> None:
        """Give each its episodes. Their controls are among them."""
        undecided = list(conditions)
        for look in looks(conditions[0].count):
            wanted = {each: look if each.control else each.count for each in undecided}
            for each in undecided:
                if each.control:
                    wanted.setdefault(each.control, look)
            self._run([(each, np.arange(each.done, end)) for each, end in wanted.items() if end > each.done])
            undecided = [each for each in undecided if each.control and not _is_decided(each)]

    def _run(self, work: Sequence[tuple[Condition, Array]]) -> None:
        """Each condition on these episodes."""
        for batch in _batches(work) if self.task.takes_any_rows else ([each] for each in work):
            conditions, episodes = zip(*batch, strict=True)
            sizes = [len(own) for own in episodes]
            progress.say(f"evaluating: {sum(sizes)} episodes of {len(batch)} condition{'s' * (len(batch) > 1)}")
            samples = _stacked(zip((each.samples for each in conditions), episodes, strict=True))
            later = None
            if any(each.later for each in conditions):
                later = _stacked(zip((each.later or each.samples for each in conditions), episodes, strict=True))
            delays, *faults = np.repeat([(each.extra_delay, *astuple(each.timing)) for each in conditions], sizes, 0).T
            cast = Cast(np.concatenate(episodes), conditions[0].count)
            found = self.simulator.run(
                self.task, samples, self.seconds, self.seed, later, delays, Timing(*faults), cast
            )
            for each, rows in zip(conditions, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), strict=True):
                each.parts.append(found.among(rows))


def looks(count: int) -> list[int]:
    """The numbers of episodes after which a condition may stop."""
    sizes = [count]
    while sizes[0] >= 2 * _FEWEST_EPISODES:
        sizes.insert(0, max(math.ceil(sizes[0] / _GROWTH), _FEWEST_EPISODES))
    return sizes


def breaks_the_policy(condition: Condition) -> bool:
    """Whether it is clearly worse than its control. Every look at every such condition counts as a test."""
    return is_clearly_worse(*condition.pairs(), _tests(condition))


def _tests(condition: Condition) -> int:
    return _COMPARED * len(looks(condition.count))


def _is_decided(condition: Condition) -> bool:
    assert condition.control
    if _is_broken_by(condition) or _is_broken_by(condition.control.milder):
        return True
    return not could_prove_worse(*condition.pairs(), _tests(condition), condition.count)


def _is_broken_by(condition: Condition | None) -> bool:
    """Or by a milder level of it."""
    return condition is not None and (breaks_the_policy(condition) or _is_broken_by(condition.milder))


def _batches(work: Sequence[tuple[Condition, Array]]) -> Iterator[list[tuple[Condition, Array]]]:
    batch: list[tuple[Condition, Array]] = []
    for condition, episodes in work:
        if batch and sum(len(own) for _, own in batch) + len(episodes) > _ROWS:
            yield batch
            batch = []
        batch.append((condition, episodes))
    if batch:
        yield batch


def _stacked(parts: Iterable[tuple[Values, Array]]) -> Values:
    parts = list(parts)
    return {name: np.concatenate([samples[name][episodes] for samples, episodes in parts]) for name in parts[0][0]}
