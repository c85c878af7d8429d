"""What is known to differ between the logs: a weight, another model, or stated values such as a payload."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simtrue import inertia
from simtrue.arrays import Array, Values
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.model.catalogue import Catalogue
from simtrue.model.parameters import condition_key, conditions_by_log, fitted_in
from simtrue.names import ParameterName


@dataclass(frozen=True)
class Conditions:
    """The first four are by log."""

    weights: dict[str, float]
    model_files: dict[str, str]
    stated: dict[str, dict[str, float]]
    fitted: dict[str, dict[str, str]]
    """For a parameter that is fitted apart in that log: the name of its value there."""
    catalogue: Catalogue

    @cached_property
    def varying(self) -> list[str]:
        """The parameters that some log has its own value for."""
        stated = (name for values in self.stated.values() for name in values)
        fitted = (name for values in self.fitted.values() for name in values)
        return list(dict.fromkeys([*stated, *fitted]))

    def per_window(self, values: Values, logs: list[str], candidates: int) -> dict[str, Array]:
        """One value per simulation, under its log's conditions. `logs` has an entry per window.

        Each of `values` is (candidate,) or (candidate, window). The results are flat, in that order.
        """
        simulations = len(logs) * candidates
        columns = {name: given.repeat(simulations // given.size) for name, given in values.items()}
        for name in map(ParameterName, self.varying):
            stated = np.tile([self.stated[log].get(name, np.nan) for log in logs], candidates)
            usual = columns[name] if name in columns else self.catalogue.entries[name].about.nominal
            columns[name] = np.where(np.isnan(stated), usual, stated)
            for own_name in {fitted[name] for fitted in self.fitted.values() if name in fitted} & columns.keys():
                applies = np.tile([self.fitted[log].get(name) == own_name for log in logs], candidates)
                columns[name] = np.where(applies, columns[own_name], columns[name])
            if name.is_a("body", "mass"):  # inertia scales with the mass, also where it is being fitted
                for moment in map(name.sibling, inertia.MOMENTS):
                    if moment in columns:
                        columns[moment] = columns[moment] * (columns[name] / usual)
        return columns


def conditions_of(
    job: Job, aligned: Aligned, catalogue: Catalogue, ties: Mapping[str, tuple[str, float]]
) -> Conditions:
    """A parameter that is tied to a stated one goes with it."""
    weights = {}
    model_files = {}
    stated = {}
    fitted = {}
    for log, (condition, values) in conditions_by_log(job.settings, catalogue, aligned.logs, job.logs).items():
        weights[log] = condition.weight
        model_files[log] = condition.model or job.settings.model
        stated[log] = dict(values)
        key = condition_key(job.settings, log, job.logs)
        own = fitted_in(job.settings, catalogue, key) if key else {}
        fitted[log] = {name: own_name for name, (own_name, _) in own.items()}
        for follower, (leader, factor) in ties.items():
            if leader in values:
                stated[log].setdefault(follower, factor * values[leader])
    return Conditions(weights, model_files, stated, fitted, catalogue)
