"""The plain fit beside one with effects: it is what `model.xml` holds, and what a trainer without them gets."""

from __future__ import annotations

from dataclasses import dataclass

from simtrue.manifest.schema import Entry
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.ranges.stage import Ranges
from simtrue.sim.effect_kinds import is_effect
from simtrue.solve.estimate import Estimate


@dataclass(frozen=True)
class PlainFit:
    experiment: Experiment
    reloaded: Experiment
    """It runs `model.xml`."""
    estimate: Estimate
    ranges: Ranges

    @property
    def values(self) -> dict[str, float]:
        return self.experiment.space.at(self.estimate.point)

    def added_to(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        """What was only measured, such as a sensor's noise, is the same for both fits."""
        law = self.ranges.distribution
        own = dict(zip(law.names, zip(law.low.tolist(), law.high.tolist(), strict=True), strict=True))
        values = self.values
        added = dict(entries)
        for name, entry in entries.items():
            if not is_effect(self.experiment.catalogue, name):
                span = own.get(name, entry.range) if entry.range else None
                added[name] = entry.model_copy(
                    update={"plain_value": values.get(name, entry.value), "plain_range": span}
                )
        return added


def plain_fit(experiment: Experiment, estimate: Estimate, ranges: Ranges) -> PlainFit | None:
    """If a random torque is its only effect, the values are the fit's own, and only the ranges are others."""
    if ranges.plain is None:
        return None
    job = experiment.job
    estimate = estimate.plain or estimate
    structure = estimate.structure
    plain = experiment_of(job, experiment.aligned, structure=structure)
    values = plain.space.at(estimate.point)
    reloaded = experiment_of(job, experiment.aligned, exported=values, structure=structure)
    return PlainFit(plain, reloaded, estimate, ranges.plain)
