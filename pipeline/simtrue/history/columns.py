"""The fits that are compared, and the units of a fleet among them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from simtrue.history.changes import TYPICAL, estimates
from simtrue.manifest import Manifest


@dataclass(frozen=True)
class Fit:
    label: str
    time: str
    """ISO 8601."""
    manifest: Manifest
    is_current: bool = False
    """Whether it is that of the project as it stands."""


@dataclass(frozen=True)
class Column:
    label: str
    date: str
    verdict: str
    grade: str | None
    entries: dict[str, Mapping[str, Any]]
    """Of the fitted parameters, by name."""
    horizon: float | None
    nrmse: float | None
    nrmse_nominal: float | None
    nrmse_short: float | None
    nrmse_nominal_short: float | None
    """These two are over one short horizon, the same for every fit."""
    feedback_test: Mapping[str, Any] | None = None
    """Under feedback it takes the place of those four, which a biased fit would win."""
    coverage: float | None = None
    """Of the held-out samples, by the ranges' 90% band."""
    designs: frozenset[str] = frozenset()
    """The robot's name, and its models' digests. Columns that have one in common are of one design."""
    is_current: bool = False
    is_unit: bool = False

    @property
    def is_accepted(self) -> bool:
        return self.verdict == "accepted"

    @property
    def title(self) -> str:
        return f"{self.label} (current)" if self.is_current else self.label


def columns(fits: Sequence[Fit]) -> list[Column]:
    """One per fit. The latest fit of a fleet is followed by its units."""
    shown = []
    for fit in fits:
        manifest = fit.manifest
        evidence = manifest["evidence"]
        column = Column(
            label=fit.label,
            date=fit.time[: len("2000-01-01T00:00")].replace("T", " "),
            verdict=verdict(manifest.accepted),
            grade=manifest.grade,
            entries={name: entry for unit, name, entry in estimates(manifest) if unit == TYPICAL},
            horizon=evidence["horizon"],
            nrmse=evidence["nrmse"],
            nrmse_nominal=evidence["nrmse_nominal"],
            nrmse_short=evidence["nrmse_short"],
            nrmse_nominal_short=evidence["nrmse_nominal_short"],
            feedback_test=evidence["feedback"] and evidence["feedback"]["test"],
            coverage=evidence["bands"].get("ranges", {}).get("coverage"),
            designs=frozenset([manifest.robot, *manifest["provenance"]["models"].values()]),
            is_current=fit.is_current,
        )
        shown.append(column)
        if fit is latest([other for other in fits if other.manifest.robot == manifest.robot]):
            shown += [_of_unit(column, manifest, name) for name in manifest["fleet"]]
    return shown


def by_design(shown: Sequence[Column]) -> list[list[int]]:
    """Their positions. Two designs may have a joint of one name, whose values have nothing to do with each other."""
    groups: list[list[int]] = []
    for k, column in enumerate(shown):
        akin = [group for group in groups if any(column.designs & shown[other].designs for other in group)]
        groups = [group for group in groups if group not in akin] + [sorted([k, *itertools.chain(*akin)])]
    return sorted(groups)


def latest(fits: Sequence[Fit]) -> Fit:
    """The project's current fit, which after a change was undone is not the newest."""
    return max(fits, key=lambda fit: (fit.is_current, fit.time))


def label(manifest: Manifest, unit: str) -> str:
    return manifest.robot if unit == TYPICAL else f"{manifest.robot}/{unit}"


def verdict(accepted: bool) -> str:
    return "accepted" if accepted else "rejected"


def _of_unit(fleet: Column, manifest: Manifest, name: str) -> Column:
    unit = manifest["fleet"][name]
    return replace(
        fleet,
        label=label(manifest, name),
        verdict=verdict(unit["accepted"]),
        grade=unit["grade"],
        entries=unit["parameters"],
        horizon=unit["horizon"],
        nrmse=unit["nrmse"],
        nrmse_nominal=None,
        nrmse_short=unit["nrmse_short"],
        nrmse_nominal_short=None,
        feedback_test=None,
        coverage=None,
        is_current=False,
        is_unit=True,
    )
