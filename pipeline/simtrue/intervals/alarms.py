"""The findings of the `intervals` stage."""

from __future__ import annotations

from itertools import compress

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.intervals import jackknife
from simtrue.intervals.base_parameters import BaseParameter
from simtrue.intervals.identifiability import Identifiability
from simtrue.intervals.linalg import solve
from simtrue.intervals.local import LocalCost
from simtrue.intervals.variation import FALSE_ALARMS, Disagreement
from simtrue.names import ParameterName
from simtrue.shooting.space import Space
from simtrue.wording import number

NEGLIGIBLE_CHANGE = 0.02
"""A change below this share of a value raises no alarm, however sure it is."""
_LEAST_SIZE = 0.1
"""In scales. A value nearer to 0 counts as this large, or else any change to it would be a large share."""
_ON_BOUND = 1e-6
"""In scales. The solver clips to a bound, so this only allows for rounding."""
_COMBINATIONS_SHOWN = 3
_CHANGES_SHOWN = 3
"""In one message. The manifest's evidence lists them all."""

WIDEN = "Widen its bounds, unless you know that the value cannot lie beyond."

_REMEDIES = (
    ({"strength"}, "A log with a known payload (see conditions), a measured force, or a measured mass"),
    ({"kd", "damping"}, "Logs at two known gains (see conditions), or a measured force"),
    ({"delay", "lag"}, "Commands with faster steps"),
    ({"encoder_bias"}, "Poses in which gravity loads the joint"),
    ({"mass"}, "Weighing one of the bodies, or a log with a known payload (see conditions)"),
    ({"frictionloss", "damping"}, "Motion at both slow and fast speeds"),
)
"""What to record, by the properties among the undetermined parameters. The first that applies is given."""
_GENERAL_REMEDY = "Richer motion of the joints concerned, or a direct measurement,"


def too_little_data(space: Space, groups: int) -> list[Finding]:
    names = tuple(dict.fromkeys(name for coordinate in space.coordinates for name in coordinate.moves))
    message = (
        f"The fit data makes only {groups} independent stretches, too few for an honest interval, so none is given "
        f"for {listed(names)}. Record for longer."
    )
    return [Finding("undetermined", names, message)]


def far_from_priors(values: dict[str, float], shifts: dict[str, float]) -> list[Finding]:
    told = [f"{name} is {number(values[name], 3)}, not {number(values[name] + x, 3)}" for name, x in shifts.items()]
    message = (
        f"Far from its prior, {listed(told)}. The fit may be making up for its unexplained error, so the ranges hold "
        "both. If you are sure of the prior, give it as 'measured'."
    )
    return [Finding("far_from_prior", tuple(shifts), message)] if shifts else []


def not_converged(space: Space) -> list[Finding]:
    names = tuple(dict.fromkeys(name for coordinate in space.coordinates for name in coordinate.moves))
    message = f"The fit did not converge, so its curvature means nothing, and no interval is given for {listed(names)}."
    return [Finding("undetermined", names, message)]


def undetermined(identifiability: Identifiability) -> list[Finding]:
    """One finding per set of parameters that trade off, and one for those that hardly show at all."""
    findings = []
    coupled_sets = _coupled_sets(identifiability.base_parameters)
    for members in coupled_sets:
        names = [name for name in identifiability.undetermined if name in members]
        combinations = [str(base) for base in identifiability.base_parameters if members.issuperset(base.parameters)]
        message = (
            f"The data cannot tell {listed(names)} apart. "
            f"It determines only {listed(combinations, _COMBINATIONS_SHOWN)}. {_remedy(names)} would separate them."
        )
        findings.append(Finding("undetermined", tuple(names), message))
    coupled = set[str]().union(*coupled_sets)
    uncoupled = [name for name in identifiability.undetermined if name not in coupled]
    if uncoupled:
        message = (
            f"The data says too little about {listed(uncoupled)} for an interval. {_remedy(uncoupled)} would help."
        )
        findings.append(Finding("undetermined", tuple(uncoupled), message))
    return findings


def _coupled_sets(base_parameters: tuple[BaseParameter, ...]) -> list[set[str]]:
    """The connected components of the parameters, where each base parameter joins those that it is made of."""
    components: list[set[str]] = []
    for base in base_parameters:
        members = set(base.parameters)
        touched = [component for component in components if component & members]
        untouched = [component for component in components if not component & members]
        components = [*untouched, members.union(*touched)]
    return components


def _remedy(names: list[str]) -> str:
    properties = {ParameterName(name).prop for name in names}
    for needed, remedy in _REMEDIES:
        if needed <= properties:
            return remedy
    return _GENERAL_REMEDY


def at_bounds(cost: LocalCost, covariance: Array) -> list[Finding]:
    """A user's bound is reported whenever it is reached; a physical one, only when the data pushes past it.

    The data pushes past it if the Gauss-Newton step without bounds does so significantly, by the jackknife's
    `covariance`.
    """
    space = cost.space
    step = _unbounded_step(cost)
    significant_step = jackknife.student(cost.group_count, 1 - FALSE_ALARMS) * np.sqrt(np.diag(covariance))
    findings = []
    for j, coordinate in enumerate(space.coordinates):
        name = coordinate.moves[0]
        parameter = space.parameters[name]
        if parameter.is_moment:  # the bounds are on log-Cholesky coordinates, and mean nothing to the user
            continue
        sides = (("lower", space.lower[j], -step[j]), ("upper", space.upper[j], step[j]))
        for side, (word, edge, outward_step) in enumerate(sides):
            if abs(cost.point[j] - edge) > _ON_BOUND:
                continue
            bound = coordinate.bounds[side]
            if bound != parameter.about.limits[side] and not coordinate.stated:
                advice = "That default bound is far from the model's value, so something else is likely to be wrong."
            elif bound != parameter.about.limits[side]:
                advice = WIDEN
            elif outward_step > max(significant_step[j], NEGLIGIBLE_CHANGE):
                advice = "The data asks for an impossible value, so something that is not fitted is wrong."
            else:
                continue
            findings.append(
                Finding("at_bound", coordinate.moves, f"{name} is at its {word} bound, {number(bound)}. {advice}")
            )
    return findings


def _unbounded_step(cost: LocalCost) -> Array:
    """-(H + Λ)⁻¹ (g + Λ (u - μ)), at the estimate u and with the prior's mean μ."""
    prior_mean, precision = cost.space.prior(cost.point)
    gradient = cost.by_group.gradients.sum(axis=0) + precision * (cost.point - prior_mean)
    return -solve(jackknife.hessian_with_prior(cost.by_group, precision), gradient[:, None])[:, 0]


def estimates_per_log(cost: LocalCost, disagreement: Disagreement, identifiable: Array) -> dict[str, dict[str, float]]:
    """By parameter and log, for the parameters on which the logs disagree significantly and by enough to matter."""
    space = cost.space
    sigma = np.linalg.norm(disagreement.factors, axis=1)
    disputed = disagreement.significant & identifiable & _matters(cost, 2 * sigma)
    values = space.values(np.clip(cost.point + disagreement.offsets, space.lower, space.upper))
    per_log = {}
    for j in np.flatnonzero(disputed):
        for name in space.coordinates[j].moves:
            estimates = zip(disagreement.logs, values[name].tolist(), strict=True)
            per_log[name] = dict(compress(estimates, disagreement.tells[:, j]))
    return per_log


def logs_disagree(per_log: dict[str, dict[str, float]]) -> list[Finding]:
    if not per_log:
        return []
    spans = []
    extreme_logs = []
    for name, estimates in per_log.items():
        lowest = min(estimates, key=estimates.__getitem__)
        highest = max(estimates, key=estimates.__getitem__)
        spans.append(
            f"{name} (from {number(estimates[lowest], 3)} in {lowest} to {number(estimates[highest], 3)} in {highest})"
        )
        extreme_logs += [lowest, highest]
    message = (
        f"The logs disagree by more than their noise on {listed(spans, _CHANGES_SHOWN)}. The ranges allow for that. "
        "If you know what differed, say so in conditions."
    )
    return [Finding("logs_disagree", (*per_log, *dict.fromkeys(extreme_logs)), message)]


def drifts(cost: LocalCost, change: Array, identifiable: Array) -> list[Finding]:
    """`change` is each coordinate's, from the start of a log to its end."""
    subjects: list[str] = []
    spans = []
    for j in np.flatnonzero(identifiable & _matters(cost, change)):
        names = cost.space.coordinates[j].moves
        ends = np.tile(cost.point, (2, 1))
        ends[:, j] += [-change[j] / 2, change[j] / 2]
        first, last = cost.space.values(ends)[names[0]]
        subjects += names
        spans.append(f"{names[0]} drifts from about {number(first, 3)} to {number(last, 3)}")
    if not spans:
        return []
    message = (
        f"{listed(spans, _CHANGES_SHOWN)} along a log. The robot may be warming up, or the motion changes and the "
        "model lacks something. Warm it up first, or leave this to adaptation."
    )
    return [Finding("drift", tuple(subjects), message)]


def _matters(cost: LocalCost, change: Array) -> Array:
    """(coordinate,): whether the change is more than a negligible share of the value."""
    value_in_scales = cost.space.centre / cost.space.scale + cost.point
    size = np.maximum(np.abs(value_in_scales), _LEAST_SIZE)
    return np.asarray(np.abs(change) > NEGLIGIBLE_CHANGE * size)
