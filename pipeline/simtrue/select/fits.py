"""Sets of terms, fitted to the same sample of the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from simtrue.arrays import Array
from simtrue.model.structure import Pool
from simtrue.problem.experiment import Experiment, steppable, with_pools
from simtrue.problem.setup import Setup, setup_of
from simtrue.problem.space import Space
from simtrue.problem.windows import Window
from simtrue.select.candidates import Candidates, Terms
from simtrue.select.families import GEARS, STOPS
from simtrue.solve import least_squares
from simtrue.solve.comparison import ITERATIONS, SampleFit
from simtrue.solve.solution import Effort

LOOSE = Effort(ITERATIONS, loose=True)
THOROUGH = Effort(ITERATIONS)


@dataclass(frozen=True, eq=False)
class Sample:
    """All that the fits which are compared have in common."""

    candidates: Candidates
    experiment: Experiment
    """It has the data and the plant: its kind of friction, its contacts and its timestep."""
    windows: list[Window]
    stable: bool = False
    memory: float | None = None
    stride: int = 1
    pools: dict[str, Pool] = field(default_factory=dict)
    """Broad priors, which keep one of several like joints from running off to make up for something else."""
    is_rough: bool = False

    @property
    def is_refined(self) -> bool:
        return self.experiment.plants.substeps is not None

    def refined(self) -> Sample:
        return replace(self, experiment=self.experiment.refined())

    def unrefined(self) -> Sample:
        plants = replace(self.experiment.plants, substeps=None)
        return replace(self, experiment=replace(self.experiment, plants=plants).rebuilt())

    def experiment_with(self, terms: Terms, values: Mapping[str, float]) -> Experiment:
        """Its space starts at `values`."""
        parameters = steppable(with_pools(self.candidates.parameters(terms), self.pools), self.experiment.source)
        space = Space(parameters, around=values)
        return self.experiment.rebuilt(space, encoders=encoders_of(terms))

    def setup(self, terms: Terms, values: Mapping[str, float], starts: Array | None) -> Setup:
        experiment = self.experiment_with(terms, values)
        is_stiff = not terms.keys().isdisjoint((*GEARS, *STOPS))  # these change with the timestep
        stride = experiment.plants.substeps or (1 if is_stiff else self.stride)
        setup = setup_of(experiment, self.windows, experiment.space.start, starts, self.memory, stride)
        if self.is_rough:
            return setup.roughened()
        has_kinks = any(self.candidates.families[family].is_nonsmooth for family in terms)
        return replace(setup, takes_long_steps=has_kinks and experiment.structure.sticks)

    def fit(
        self, terms: Terms, values: Mapping[str, float], starts: Array | None = None, effort: Effort = LOOSE
    ) -> Fit | None:
        """None if it diverges."""
        setup = self.setup(terms, values, starts)
        solution = least_squares.fit(setup, setup.space.start, effort)
        return None if solution.equations is None else Fit(setup, solution, self, terms)


@dataclass(frozen=True, eq=False)
class Fit(SampleFit):
    sample: Sample
    terms: Terms

    @property
    def candidates(self) -> Candidates:
        return self.sample.candidates

    @cached_property
    def penalty(self) -> float:
        return self.candidates.penalty(self.terms, self.values)

    def refitted(self, terms: Terms, values: Mapping[str, float] = {}, effort: Effort = LOOSE) -> Fit | None:
        """From this fit's values and initial states, but for the `values` that are given.

        A new stop starts from the logged states instead, since this fit's may lie beyond it.
        """
        adds_a_stop = any(family in terms and terms[family] != self.terms.get(family) for family in STOPS)
        return self.sample.fit(terms, {**self.values, **values}, None if adds_a_stop else self.starts, effort)

    def on(self, sample: Sample) -> Fit | None:
        """The same terms and windows, on another plant."""
        return sample.fit(self.terms, self.values, self.starts)


@dataclass(frozen=True)
class Proposal:
    """Terms that are worth a fit, and where that starts."""

    terms: Terms
    values: dict[str, float] = field(default_factory=dict)
    share: float = 0.0
    """Of the squared error, what they seem to remove."""


def encoders_of(terms: Terms) -> dict[str, str]:
    return {joint: term.encoder for term in terms.values() for joint in term.elements if term.encoder}


def changed_family(terms: Terms, other: Terms) -> str:
    """The first in which two sets of terms differ."""
    return next(name for name in terms | other if terms.get(name) != other.get(name))
