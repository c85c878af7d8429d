"""The findings of the `intervals` stage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.intervals.base_parameters import BaseParameter
from simtrue.intervals.identifiability import Identifiability
from simtrue.intervals.local import LocalCost
from simtrue.intervals.variation import FALSE_ALARMS, Disagreement
from simtrue.model.structure import Structure
from simtrue.names import ParameterName
from simtrue.posterior import jackknife
from simtrue.posterior.outliers import NEGLIGIBLE_CHANGE
from simtrue.problem.space import Space
from simtrue.solve.estimate import Rival
from simtrue.solve.rivals import differing
from simtrue.wording import number

_ON_BOUND = 1e-6
"""In scales. The solver clips to a bound, so this only allows for rounding."""
_COMBINATIONS_SHOWN = 3
_CHANGES_SHOWN = 3
"""In one message. The manifest's evidence lists them all."""

_REMEDIES = (
    ({"strength"}, "A log with a known payload (see conditions), a measured force, or a measured mass"),
    ({"kd", "damping"}, "Logs at two known gains (see conditions), or a measured force"),
    ({"delay", "lag"}, "Commands with faster steps"),
    ({"encoder_bias"}, "Poses in which gravity loads the joint"),
    ({"mass"}, "Weighing one of the bodies, or a log with a known payload (see conditions)"),
    ({"frictionloss", "damping"}, "Motion at both slow and fast speeds"),
)
"""What to record, by the properties among the undetermined parameters. The first that applies is given."""
_RIVAL_REMEDIES = {
    "delay": "commands that do not repeat, such as steps at random times or a chirp",
    "slewmax": "steps of several sizes, from small ones to some that take a second to follow",
    "friction": "both slow pushes up to slipping and long slides",
}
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


def not_excited(space: Space, unreached: Sequence[str]) -> list[Finding]:
    """Of those for which neither like joints nor the user give a prior or bounds."""
    parameters = [space.parameters[name] for name in unreached]
    guessed = tuple(str(each.name) for each in parameters if not each.entry.prior and not each.stated_bounds)
    elements = list(dict.fromkeys(ParameterName(name).element for name in guessed))
    message = (
        f"No log moves {listed(elements)}, so {listed(guessed, _CHANGES_SHOWN)} keep the model's values, and their "
        "ranges are guesses. If a policy is to move that joint, record it moving. If not, give its values as 'fixed'."
    )
    return [Finding("not_excited", guessed, message)] if guessed else []


def not_converged(space: Space) -> list[Finding]:
    names = tuple(dict.fromkeys(name for coordinate in space.coordinates for name in coordinate.moves))
    message = f"The fit did not converge, so its curvature means nothing, and no interval is given for {listed(names)}."
    return [Finding("undetermined", names, message)]


def undetermined(identifiability: Identifiability, has_walks: bool) -> list[Finding]:
    """One finding per set of parameters that trade off, and one for those that hardly show at all.

    A walker's feet have a finding of their own.
    """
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
    uncoupled = [name for name in uncoupled if not (has_walks and ParameterName(name).kind == "geom")]
    if uncoupled:
        message = (
            f"The data says too little about {listed(uncoupled)} for an interval. {_remedy(uncoupled)} would help."
        )
        findings.append(Finding("undetermined", tuple(uncoupled), message))
    return findings


def _coupled_sets(base_parameters: tuple[BaseParameter, ...]) -> list[set[str]]:
    """The sets of parameters that the base parameters join."""
    if not base_parameters:
        return []
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    sets = DisjointSet(name for base in base_parameters for name in base.parameters)
    for base in base_parameters:
        for name in base.parameters[1:]:
            sets.merge(base.parameters[0], name)
    return list(sets.subsets())


def _remedy(names: list[str]) -> str:
    properties = {ParameterName(name).prop for name in names}
    for needed, remedy in _REMEDIES:
        if needed <= properties:
            return remedy
    return _GENERAL_REMEDY


def at_stated_bounds(cost: LocalCost) -> list[Finding]:
    """Those of the user's own that hold a value back."""
    advice = "Widen its bounds, unless you know that the value cannot lie beyond."
    return [bound.finding(advice) for bound in _reached_bounds(cost) if bound.is_stated and not bound.is_physical]


def at_other_bounds(cost: LocalCost, covariance: Array) -> list[Finding]:
    """A physical bound is reported only if the step without bounds passes it significantly, by this `covariance`."""
    step = cost.by_group.unbounded_step()
    significant_step = jackknife.student(cost.group_count, 1 - FALSE_ALARMS) * np.sqrt(np.diag(covariance))
    findings = []
    for bound in _reached_bounds(cost):
        if not bound.is_physical and not bound.is_stated:
            advice = "That default bound is far from the model's value, so something else is likely to be wrong."
            findings.append(bound.finding(advice))
        elif bound.is_physical and bound.outward * step[bound.j] > max(significant_step[bound.j], NEGLIGIBLE_CHANGE):
            advice = "The data asks for an impossible value, so something that is not fitted is wrong."
            findings.append(bound.finding(advice))
    return findings


@dataclass(frozen=True)
class _Bound:
    j: int
    names: tuple[str, ...]
    value: float
    outward: int
    """-1 for a lower bound, and 1 for an upper one."""
    is_physical: bool
    is_stated: bool

    def finding(self, advice: str) -> Finding:
        side = "lower" if self.outward < 0 else "upper"
        return Finding(
            "at_bound", self.names, f"{self.names[0]} is at its {side} bound, {number(self.value)}. {advice}"
        )


def _reached_bounds(cost: LocalCost) -> Iterator[_Bound]:
    space = cost.space
    for j, coordinate in enumerate(space.coordinates):
        parameter = space.parameters[coordinate.moves[0]]
        if parameter.is_moment:  # the bounds are on log-Cholesky coordinates, and mean nothing to the user
            continue
        for side, edge in enumerate((space.lower[j], space.upper[j])):
            if abs(cost.point[j] - edge) <= _ON_BOUND:
                value = coordinate.bounds[side]
                is_physical = value in (parameter.about.limits[side], parameter.least)
                yield _Bound(j, coordinate.moves, value, 2 * side - 1, is_physical, coordinate.stated)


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
    return np.asarray(np.abs(change) > NEGLIGIBLE_CHANGE * cost.space.sizes(cost.point))


def rival_fit(cost: LocalCost, rivals: Sequence[Rival]) -> list[Finding]:
    """One finding, on the rival that fits best."""
    space = cost.space
    for rival in sorted(rivals, key=lambda rival: rival.cost):
        coordinates = [space.coordinates[j] for j in differing(space, cost.by_group, cost.point, rival.point)]
        if not coordinates:
            continue
        names = [coordinate.moves[0] for coordinate in coordinates]
        ours, theirs = space.at(cost.point), space.at(rival.point)
        values = listed([f"{name} = {theirs[name]:.4g} in place of {ours[name]:.4g}" for name in names], _CHANGES_SHOWN)
        remedy = _RIVAL_REMEDIES.get(space.parameters[names[0]].prop, "motion at other speeds, amplitudes and loads")
        message = (
            f"A second minimum fits about as well, with {rival.cost:.2f} times the squared error: {values}. "
            f"The ranges hold both, and the intervals only the first. To tell the two apart, record {remedy}; "
            "or rule one out with 'bounds'."
        )
        return [Finding("rival_fit", tuple(name for each in coordinates for name in each.moves), message)]
    return []


def odd_joints(structure: Structure, values: dict[str, float]) -> list[Finding]:
    odd = {name: pool for name, pool in structure.pools.items() if pool.stands_apart}
    return [
        Finding(
            "odd_joint",
            (name,),
            f"{name} is {values[name]:.3g}, where like joints have {pool.mean:.3g} ± {pool.sigma:.2g}. "
            "It was fitted on its own. If those joints are of one type, have this one looked at.",
        )
        for name, pool in odd.items()
    ]
