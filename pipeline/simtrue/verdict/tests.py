"""The tests on held-out data: forecasts of each kind of log, and the balance of each kind of walk."""

from __future__ import annotations

from dataclasses import dataclass

from simtrue.errors import listed
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import seconds
from simtrue.logs.walks.balance import balance_of
from simtrue.manifest import schema
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.ranges.stage import Ranges
from simtrue.solve.estimate import Estimate
from simtrue.verdict.evidence import HeldOut, held_out
from simtrue.verdict.feedback import UnderFeedback, under_feedback
from simtrue.verdict.plain import PlainFit


@dataclass(frozen=True)
class HeldOutTest:
    experiment: Experiment
    estimate: Estimate
    uncertainty: Uncertainty | None
    """That whose residuals are in the same channels; None where the fit did not replay the logs."""
    held_out: HeldOut | None
    feedback: UnderFeedback | None = None
    """If that takes the place of the forecasts in the verdict."""

    @property
    def logs(self) -> list[str]:
        aligned = self.experiment.aligned
        return list(dict.fromkeys(segment.log for segment in aligned.holdout or aligned.fit))

    @property
    def label(self) -> str:
        """Among other tests."""
        return f"{'The balance' if self.experiment.aligned.is_balance else 'Forecasts'} of {listed(self.logs, 3)}"

    def evidence(self) -> schema.TestEvidence:
        aligned = self.experiment.aligned
        found = self.held_out
        return schema.TestEvidence(
            method="balance" if aligned.is_balance else "forecast",
            holdout_logs=self.logs if found else [],
            holdout_seconds=seconds(aligned.holdout),
            horizon=found.horizon if found and not aligned.is_balance else None,
            nrmse=found.nrmse if found else None,
            nrmse_nominal=found.nrmse_nominal if found else None,
            channels=found.channels if found else {},
            bands=found.bands if found else {},
        )


def tests_of(
    experiment: Experiment,
    reloaded: Experiment,
    estimate: Estimate,
    uncertainty: Uncertainty,
    ranges: Ranges,
    plain: PlainFit | None,
) -> list[HeldOutTest]:
    """The first is the forecasts of the first kind, with its `reloaded` XML and its `plain` fit."""
    values = experiment.space.at(estimate.point)
    tests: list[HeldOutTest] = []
    for (kind, own), of_kind in zip(estimate.kinds(experiment), uncertainty.kinds, strict=True):
        if tests:
            reloaded = experiment_of(kind.job, kind.aligned, kind.space, exported=values, structure=own.structure)
            plain = None
        forecasts = held_out(
            kind, reloaded, own, ranges, plain, is_off=bool(of_kind.unexplained.any() and not kind.aligned.walk)
        )
        is_replayed = not (kind.aligned.walk or own.structure.filter)
        tests.append(HeldOutTest(kind, own, of_kind if is_replayed else None, forecasts, under_feedback(kind, own)))
        if kind.aligned.walk:
            balance = kind.of(balance_of(kind.aligned))
            tests.append(HeldOutTest(balance, own, of_kind, held_out(balance, balance, own, ranges, None)))
    return tests
