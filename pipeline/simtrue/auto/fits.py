"""Sets of terms, really fitted to the sample, and how two such fits compare."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.auto.choices import Choices, Terms
from simtrue.auto.families import GEARS, STOPS
from simtrue.auto.quadratic import Quadratic
from simtrue.identify.solvers import Effort, least_squares
from simtrue.logs.data import Aligned
from simtrue.model.parameters import Resolved
from simtrue.model.structure import Pool, Structure
from simtrue.settings import Parameter
from simtrue.settings.schema import Prior
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.noise import NEARLY_WHITE, NoiseModel
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.problem import Problem, Trial, problem_of
from simtrue.shooting.space import Space
from simtrue.shooting.windows import Window

ITERATIONS = 10
"""A loose fit mostly ends after three. One that goes on is still gaining 5% a step."""
_QUIETEST = 0.1
"""Of the usual window's cost. One in which nothing moves is followed perfectly by any model, and must not count."""
_MOST_OPTIMISM = 3.0
"""Beyond this the quadratic is not to be believed: one joint that just sticks gives a window a spike of a Jacobian."""


@dataclass(frozen=True, eq=False)
class Bench:
    """All that the fits which are compared have in common."""

    choices: Choices
    aligned: Aligned
    windows: list[Window]
    folds: Array
    sticks: bool
    stable: bool = False
    memory: float | None = None
    stride: int = 1
    contacts: bool = True
    pools: dict[str, Pool] = field(default_factory=dict)
    """Broad priors, which keep one of several like joints from running off to make up for something else."""
    substeps: int | None = None
    """If the plant is refined."""

    @cached_property
    def same_recording(self) -> Array:
        """(window, window): takes the mean over the windows of each one's recording."""
        logs = np.array([window.segment.log for window in self.windows])
        is_same = logs[:, None] == logs
        return np.asarray(is_same / is_same.sum(axis=1, keepdims=True))

    def experiment(self, terms: Terms, values: Mapping[str, float]) -> Experiment:
        """Its space starts at `values`."""
        stated = self.choices.stated
        entries = self.choices.entries(terms)
        entries |= {name: Parameter(prior=Prior(mean=pool.mean, sigma=pool.sigma)) for name, pool in self.pools.items()}
        chosen = {
            name: Resolved(name, "", entry, stated.catalogue.entries[name].about) for name, entry in entries.items()
        }
        space = Space(stated.space.parameters | chosen, around=values)

        settings = stated.job.settings
        rig = settings.rig.model_copy(update={"encoder": settings.rig.encoder | encoders_of(terms)})
        job = replace(stated.job, settings=settings.model_copy(update={"rig": rig}))
        experiment = experiment_of(job, self.aligned, space, None, stated.plants.meter, Structure(sticks=self.sticks))
        experiment = experiment.refined(self.substeps) if self.substeps else experiment
        return experiment if self.contacts else experiment.without_contacts()

    def problem(self, experiment: Experiment, terms: Terms, starts: Array | None) -> Problem:
        """Of `starts`, only the joints' positions and velocities are taken, unless the plant has the same states."""
        point = experiment.space.start
        is_stiff = not terms.keys().isdisjoint((*GEARS, *STOPS))  # these change with the timestep
        stride = self.substeps or (1 if is_stiff else self.stride)
        if starts is not None and starts.shape[1] != experiment.plant.state_size:
            starts = with_motion(experiment, problem_of(experiment, self.windows, point).guesses, starts)
        return problem_of(experiment, self.windows, point, starts, self.memory, stride)

    def fit(self, terms: Terms, values: Mapping[str, float], starts: Array | None, loose: bool = True) -> Fit | None:
        """None if it diverges."""
        problem = self.problem(self.experiment(terms, values), terms, starts)
        simulated = [problem.trial(problem.space.start)]
        effort = Effort(ITERATIONS, loose, on_progress=simulated.append, patient=True)
        solution = least_squares.solve(problem, simulated[0], effort)
        if solution.equations is None:
            return None
        trial = simulated[-1]
        return Fit(
            self, terms, problem, trial, solution.noise, solution.equations.shifted(trial.point - solution.trial.point)
        )


def encoders_of(terms: Terms) -> dict[str, str]:
    return {joint: term.encoder for term in terms.values() for joint in term.elements if term.encoder}


def with_motion(experiment: Experiment, states: Array, source: Array) -> Array:
    """`states`, with the positions and the velocities of `source`."""
    motion = experiment.plant.model.nq + experiment.plant.model.nv
    return np.concatenate([source[..., :motion], states[..., motion:]], axis=-1)


@dataclass(frozen=True, eq=False)
class Fit:
    bench: Bench
    terms: Terms
    problem: Problem
    trial: Trial
    noise: NoiseModel
    equations: SchurComplement

    @cached_property
    def values(self) -> dict[str, float]:
        return self.problem.space.at(self.trial.point)

    @cached_property
    def starts(self) -> Array:
        return self.problem.starts(self.trial.offsets)

    @cached_property
    def even_noise(self) -> NoiseModel:
        """For comparing terms. A channel that is down to white noise counts no more than one with an error.

        Its many independent samples would else make most of the cost, and hide the removal of all the other's error.
        """
        inflation = self.noise.inflation
        is_white = inflation < NEARLY_WHITE
        if is_white.all():
            return self.noise
        return replace(self.noise, inflation=np.where(is_white, np.median(inflation[~is_white]), inflation))

    @cached_property
    def price(self) -> float:
        choices = self.bench.choices
        return choices.price(self.terms) + choices.implausibility(self.values)

    @cached_property
    def optimism(self) -> Array:
        """(window,): by what factor its cost grows, if the values come from the other folds."""
        space = self.problem.space
        costs = self.costs(self.noise)
        quadratic = Quadratic.around(space, self.trial.point, self.equations, costs, self.bench.folds)
        every = np.arange(len(space))
        steps = quadratic.steps_without_folds(every, quadratic.minimum(every)[0])[self.bench.folds]
        curved = (self.equations.hessians @ steps[..., None])[..., 0]
        changes = np.sum(steps * (2 * self.equations.gradients + curved), axis=1)
        return np.asarray(
            np.clip(1 + changes / np.maximum(costs, np.finfo(float).tiny), 1 / _MOST_OPTIMISM, _MOST_OPTIMISM)
        )

    @property
    def cross_validated_nrmse(self) -> float:
        costs = self.costs(self.noise)
        return self.problem.nrmse(self.trial) * float(np.sqrt(costs @ self.optimism / max(costs.sum(), 1e-300)))

    def costs(self, noise: NoiseModel) -> Array:
        """(window,), without the prior on the initial states."""
        return self.problem.window_costs(replace(self.trial, offsets=0 * self.trial.offsets), noise)

    def refitted(self, terms: Terms, values: Mapping[str, float] = {}, loose: bool = True) -> Fit | None:
        return self.bench.fit(terms, {**self.values, **values}, self.starts, loose)

    def on(self, bench: Bench) -> Fit | None:
        """The same terms, on another plant."""
        return bench.fit(self.terms, self.values, self.starts)


@dataclass(frozen=True)
class Gain:
    size: float
    """The fall in the logarithm of the cross-validated cost."""
    significance: float
    """In standard errors: of the fall in the windows' costs, or in their logarithms if that is more."""

    @property
    def share(self) -> float:
        """Of the squared error, the share that goes."""
        return float(-np.expm1(-self.size))


def gain_of(challenger: Fit, fit: Fit) -> Gain:
    """The ratio of two likelihoods, averaged over what could be assumed of the noise.

    Each fit has its own noise model, which favours it, so both are used. And the windows of a recording may have one
    noise level, which gives log Σ cost, or each its own, which gives the mean of log cost. By the first alone, a few
    violent windows would decide for all.
    """
    together = fit.bench.same_recording
    pooled = []
    falls = []
    log_falls = []
    for noise in (fit.even_noise, challenger.even_noise):
        before = fit.costs(noise) * fit.optimism + np.finfo(float).tiny
        after = challenger.costs(noise) * challenger.optimism + np.finfo(float).tiny
        floor = _QUIETEST * np.median(np.minimum(before, after))
        pooled.append(np.log((together @ before + floor) / (together @ after + floor)))
        falls.append((before - after) / before.sum())
        log_falls.append(np.log((before + floor) / (after + floor)))
    significance = max(_against_rises(np.mean(falls, axis=0)), _student(np.mean(log_falls, axis=0)))
    return Gain(float(np.mean(pooled) + np.mean(log_falls)) / 2, significance)


def window_weights(bench: Bench, costs: Array) -> Array:
    """Under these, a small change of the summed costs is that of `gain_of`."""
    tiny = np.finfo(float).tiny
    levels = np.array([bench.same_recording @ costs, costs])
    precisions = 1 / (levels + _QUIETEST * np.median(costs) + tiny)
    return np.asarray(np.mean(precisions * costs.sum() / np.maximum(precisions @ costs, tiny)[:, None], axis=0))


def _against_rises(falls: Array) -> float:
    """Chance would raise costs as much as it lowers them, so the rises tell its size. A stop shows in few windows."""
    return float(falls.sum() / max(np.sqrt(2 * np.sum(np.minimum(falls, 0) ** 2)), 1e-9))


def _student(falls: Array) -> float:
    return float(falls.mean() / max(falls.std() / np.sqrt(len(falls)), 1e-9))
