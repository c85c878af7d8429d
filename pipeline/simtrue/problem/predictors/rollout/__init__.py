"""The output-error predictor: each window is simulated under the logged commands, from a state of its own."""

from __future__ import annotations

from functools import cached_property

from simtrue.arrays import Array, Values
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.holding import for_derivatives
from simtrue.problem.packs import Pack
from simtrue.problem.predictors.base import InitialStates, Predictor, Sparsity
from simtrue.problem.predictors.rollout.initial_guess import guess_starts
from simtrue.problem.predictors.rollout.residuals import residuals_of, scored
from simtrue.problem.predictors.rollout.sparsity import sparsity_of
from simtrue.problem.predictors.rollout.states import PlantStates, StateSpace

GEAR_PROPERTIES = ("backlash", "gear_stiffness")
"""Each of these puts a gear between a joint's motor and its link."""


class Rollout(Predictor):
    name = "rollout"

    def residuals(self, pack: Pack, values: Values, starts: Array) -> tuple[Array, Array]:
        return residuals_of(self.experiment, pack, values, starts)

    def scored(self, pack: Pack) -> Array:
        return scored(self.experiment, pack)

    @cached_property
    def _for_derivatives(self) -> Experiment:
        return for_derivatives(self.experiment)

    @cached_property
    def _state_space(self) -> StateSpace:
        return StateSpace(self.experiment.plant)

    @property
    def start_size(self) -> int:
        return self.experiment.plant.state_size

    @property
    def motion_size(self) -> int:
        model = self.experiment.plant.model
        return int(model.nq + model.nv)

    @property
    def has_hidden_states(self) -> bool:
        return len(self._state_space.unseen) > 0

    def guess_starts(self, pack: Pack, points: Array) -> Array:
        return guess_starts(self.experiment, pack, points)

    def initial_states(self, guesses: Array) -> InitialStates:
        widths = self._state_space.prior_widths(guesses)
        return PlantStates(guesses, widths, self._state_space, self.experiment.linkage)

    def differences(
        self, pack: Pack, values: Values, starts: Array, stride: int, is_exact: bool = False
    ) -> tuple[Array, Array]:
        experiment = self.experiment if is_exact else self._for_derivatives
        return residuals_of(experiment, pack, values, starts, stride, against_last=True)

    @property
    def may_stride(self) -> bool:
        """Users' code, contacts and a gear that rings may depend on the timestep in any way."""
        experiment = self.experiment
        plant = experiment.plant
        has_gear = any(ParameterName(name).prop in GEAR_PROPERTIES for name in experiment.space.parameters)
        return not (experiment.plants.controller or experiment.outputs.transform or plant.contact_pairs or has_gear)

    def sparsity(self, states: InitialStates) -> Sparsity:
        return sparsity_of(self.experiment, self._state_space)
