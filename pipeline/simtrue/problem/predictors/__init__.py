"""Predictors, one file or folder each. `base.py` has the interface.

A predictor is found by being in this folder. One that `claims` an experiment then fits it, and forecasts for its
ranges and its verdict. The rollout takes every experiment that no other claims.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil

from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.base import Predictor
from simtrue.problem.predictors.rollout import Rollout


def predictor_of(experiment: Experiment) -> Predictor:
    for kind in _kinds():
        if kind.claims(experiment):
            return kind(experiment)
    return Rollout(experiment)


@functools.cache
def _kinds() -> list[type[Predictor]]:
    for file in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{file.name}")
    return [*Predictor.__subclasses__(), *Rollout.__subclasses__()]
