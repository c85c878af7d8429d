"""What a model's own solver settings cost, where they were too loose to fit with."""

from __future__ import annotations

from dataclasses import replace

from simtrue.findings import Finding
from simtrue.model.structure import loose_settings
from simtrue.predict.forecast import Forecast
from simtrue.problem.experiment import Experiment
from simtrue.solve.estimate import Estimate
from simtrue.verdict.evidence import HeldOut


def findings(experiment: Experiment, estimate: Estimate, held_out: HeldOut | None) -> list[Finding]:
    loose = loose_settings(experiment.source.model.opt)
    if not loose:
        return []
    own = " ".join(f'{name}="{value:g}"' for name, value in loose.items())
    message = (
        f"The model cuts MuJoCo's solver short, with {own}. The fit, model.xml and the twin use MuJoCo's defaults."
    )
    if held_out:
        message += f" {_cost(experiment, estimate, held_out)}"
    return [Finding("solver_settings", tuple(loose), message)]


def _cost(experiment: Experiment, estimate: Estimate, held_out: HeldOut) -> str:
    as_shipped = experiment.rebuilt(structure=replace(estimate.structure, sound_solver=False))
    forecast = Forecast(as_shipped, estimate, held_out.identified.windows, experiment.space.at(estimate.point))
    if forecast.diverged:
        return "With yours, the identified model diverges on the held-out data."
    error = forecast.nrmse(held_out.spread)
    return f"If you put yours back to train faster, the held-out error goes from {held_out.nrmse:.2%} to {error:.2%}."
