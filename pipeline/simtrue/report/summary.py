"""What a fit comes to: can I train on it, how far off is it, where is it worst, and what now?

It follows from the manifest alone, so the report, the terminal and MLflow say the same.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from simtrue import patterns, wording
from simtrue.errors import listed
from simtrue.findings import CONTRADICTIONS, LEAST_COVERAGE
from simtrue.manifest import Manifest
from simtrue.names import ParameterName
from simtrue.settings.document import as_yaml, parse_bytes, plain

_ANSWERS = {
    "good": "Yes, you can train on this model.",
    "caution": "You can train on this model, once you have read the warnings.",
    "rejected": "Do not train on this model. It has no ranges.",
}
"""By grade."""
_SHORT_COVERAGE = 0.8
"""Chance seldom takes the 90% band's held-out coverage below this."""
_MUCH_WORSE = 1.5
"""Times the twin's error."""
_CHANNELS_SHOWN = 3
_FIRST_UNITS = ("rad", "m")
_UNITS_SHOWN = 3
_LOGS_TOO_SHORT = ("enough_fit_data", "enough_holdout")


@dataclass(frozen=True)
class Step:
    why: str
    paste: str
    """A command."""


@dataclass(frozen=True)
class Row:
    """One value, which several parameters may share."""

    label: str
    names: tuple[str, ...]
    entry: Mapping[str, Any]

    @property
    def elements(self) -> list[str]:
        return [ParameterName(name).element for name in self.names]

    @property
    def is_undetermined(self) -> bool:
        return self.entry["source"] == "estimated" and not self.entry["determined"]

    @property
    def size(self) -> float:
        """The largest of its numbers."""
        entry = self.entry
        return float(
            max(map(abs, [entry["nominal"], entry["value"], *(entry["interval"] or ()), *(entry["range"] or ())]))
        )

    @property
    def value(self) -> str:
        if self.is_undetermined:
            return f"about {wording.number(self.entry['value'], 2, self.size)}"
        return wording.number(self.entry["value"], beside=self.size)

    @property
    def interval(self) -> str:
        return "undetermined" if self.is_undetermined else wording.span(self.entry["interval"], self.size)

    @property
    def range(self) -> str:
        return wording.span(self.entry["range"], self.size)


def answer(manifest: Manifest) -> str:
    return _ANSWERS[manifest.verdict["grade"]]


def failures(manifest: Manifest) -> list[str]:
    return [check["detail"] for check in manifest.verdict["checks"] if not check["passed"]]


def figures(manifest: Manifest) -> list[str]:
    first_error = [f"RMS error: {line}" for line in errors(manifest)[:1]]
    lines = [*first_error, error_in_words(manifest), plain_error(manifest), coverage(manifest)]
    return [line for line in lines if line]


def plain_error(manifest: Manifest) -> str:
    """Empty unless `model.xml` alone is much worse than the twin, whose error all other figures are."""
    error, plain_one = manifest["evidence"]["nrmse"], manifest["evidence"].get("nrmse_plain")
    if error is None or plain_one is None or plain_one < _MUCH_WORSE * error or _under_feedback(manifest):
        return ""
    return f"That is with the effects. model.xml cannot hold them, and its own error is {wording.percent(plain_one)}."


def errors(manifest: Manifest) -> list[str]:
    """By physical unit: the RMS error of the nominal model and of the delivered one, and where that is worst."""
    by_unit: dict[str, dict[str, Any]] = {unit: {} for unit in _FIRST_UNITS}
    for name, channel in (_under_feedback(manifest) or manifest["evidence"])["channels"].items():
        by_unit.setdefault(channel["unit"], {})[name] = channel
    lines = []
    for unit, channels in [pair for pair in by_unit.items() if pair[1]][:_UNITS_SHOWN]:
        columns = ([channel[key] for channel in channels.values()] for key in ("rms_nominal", "rms"))
        overall = [math.hypot(*column) / math.sqrt(len(column)) for column in columns if None not in column]
        worst = max(channels, key=lambda name: channels[name]["rms"])
        where = f"; worst {worst}, {wording.sizes([channels[worst]['rms']], unit)}"
        after = f"{wording.sizes(overall[-1:], unit)} after the fit"
        before = f"{wording.sizes(overall[:1], unit)} before, " if len(overall) > 1 else ""
        lines.append(before + after + (where if len(channels) > 1 else f", on {worst}"))
    return lines


def error_in_words(manifest: Manifest) -> str:
    evidence = manifest["evidence"]
    if evidence["nrmse"] is None:
        return "Nothing was held out, so the error is unknown."
    whose = "The typical unit's" if manifest["fleet"] else "The"
    if test := _under_feedback(manifest):
        return f"{whose} held-out error is {_of_feedback(test)}"
    over = f", over forecasts of {wording.number(evidence['horizon'], 2)} s" if evidence["horizon"] else ""
    nominal = evidence["nrmse_nominal"]
    before = "the nominal model diverges" if nominal is None else f"the nominal model's is {wording.percent(nominal)}"
    sentences = [f"{whose} held-out error is {wording.percent(evidence['nrmse'])} of the motion{over}; {before}."]
    for test in (test for test in evidence["other_tests"] if test["nrmse"] is not None):
        what = (
            "Of the walk's torques and accelerations"
            if test["method"] == "balance"
            else f"In {listed(test['holdout_logs'], 3)}"
        )
        sentences.append(
            f"{what} it is {wording.percent(test['nrmse'])}, against {wording.percent(test['nrmse_nominal'])}."
        )
    return " ".join(sentences)


def _under_feedback(manifest: Manifest) -> Any:
    """The test that takes the place of replays, if there is one."""
    feedback = manifest["evidence"]["feedback"]
    return feedback and feedback["test"]


def _of_feedback(test: Mapping[str, Any]) -> str:
    error, nominal, holding, blind = (
        wording.percent(test[key]) for key in ("nrmse", "nrmse_nominal", "nrmse_holding", "nrmse_blind")
    )
    if test["method"] == "torque":
        return f"{error} of the torques; the nominal model's is {nominal}."
    return (
        f"{error} of the motion, over forecasts of {wording.number(test['horizon'], 2)} s from a filter's state. "
        f"The nominal model's is {nominal}, that of holding the reading {holding}, and a blind filter's {blind}."
    )


def is_covered(manifest: Manifest) -> bool:
    share = _least_coverage(manifest)
    return share is None or share >= _SHORT_COVERAGE


def coverage(manifest: Manifest) -> str:
    """Empty if there are no ranges."""
    if not manifest.accepted or (least := _least_coverage(manifest)) is None:
        return ""
    share = wording.percent(least)
    short = short_channels(manifest)
    where = listed((f"{name} ({wording.percent(own)})" for name, own in short.items()), _CHANNELS_SHOWN)
    if is_covered(manifest):
        exceptions = f" It falls short on {where}." * bool(short)
        return f"The ranges' 90% band holds {share} of the held-out samples.{exceptions}"
    worst = f", and least of {where}" * bool(short)
    return f"The ranges fall short: their 90% band holds only {share} of the held-out samples{worst}."


def short_channels(manifest: Manifest) -> dict[str, float]:
    """The share that the band holds of each channel on which it falls short, the least first."""
    tests = [manifest["evidence"], *manifest["evidence"]["other_tests"]]
    channels = (each for test in tests for each in test["bands"].get("ranges", {}).get("channels", {}).items())
    shares = sorted((own["coverage"], name) for name, own in channels if own["coverage"] is not None)
    return {name: share for share, name in shares if share < LEAST_COVERAGE}


def _least_coverage(manifest: Manifest) -> float | None:
    tests = [manifest["evidence"], *manifest["evidence"]["other_tests"]]
    return min((test["bands"]["ranges"]["coverage"] for test in tests if "ranges" in test["bands"]), default=None)


def next_steps(manifest: Manifest) -> list[Step]:
    """The most pressing first."""
    return list(dict.fromkeys(_steps(manifest)))


def _steps(manifest: Manifest) -> Iterator[Step]:
    robot = manifest.robot
    codes = {finding["code"] for finding in manifest.findings}
    failed = {check["name"] for check in manifest.verdict["checks"] if not check["passed"]}
    if codes & CONTRADICTIONS:
        if paste := manifest.warnings[0]["paste"]:
            yield Step("If the first warning is right, make its change and fit again", set_command(robot, paste))
        yield Step("Correct what the first warning names, and check the logs again", f"simtrue check {robot}")
        if failed:
            return
    needs_its_controller = bool(codes & {"feedback", "replayed_feedback"})  # so planned commands could harm it
    if failed.intersection(_LOGS_TOO_SHORT) and needs_its_controller:
        yield Step("Record for longer under its controller, and fit again", f"simtrue fit {robot}")
        return
    if failed.intersection(_LOGS_TOO_SHORT):
        yield Step(
            "Record for longer, and fit again. These commands move every joint", f"simtrue excite {robot} --seconds 60"
        )
        return

    pastes = [finding["paste"] for finding in manifest.warnings if finding["paste"]]
    is_open = "auto" not in manifest["provenance"]["settings"]
    if pastes:
        yield Step("Make the change that is advised, and fit again", set_command(robot, pastes[0]))
    elif is_open and (failed or codes & {"unexplained_error", "missing_parameter", "low_coverage"}):
        yield Step("Let simtrue choose what else to fit, and fit again", set_command(robot, "auto: true"))
    elif failed:
        yield Step("See whether the logs and the model are read as you meant", f"simtrue check {robot}")
    if not failed:
        why = "Export it for your trainer: mjlab, playground, isaaclab or standalone"
        yield Step(why, f"simtrue export {robot} --for mjlab --to out")
    if "undetermined" in codes and needs_its_controller:
        yield Step("To determine the rest, add a log of faster motion under its controller", f"simtrue fit {robot}")
    elif "undetermined" in codes:
        yield Step("To determine the rest, record these commands too", f"simtrue excite {robot} --optimize")


def set_command(robot: str, settings: str) -> str:
    change = as_yaml(plain(parse_bytes(settings.encode(), "The manifest")), in_one_line=True)
    return shlex.join(["simtrue", "set", robot, change])


def rows(manifest: Manifest, names: list[str]) -> list[Row]:
    """Fitted values of one property that are equal to the last digit are shared, and get one row."""
    groups: dict[object, list[ParameterName]] = {}
    for name in map(ParameterName, names):
        entry = manifest.parameters[name]
        is_shareable = entry["source"] == "estimated" and (entry["interval"] or entry["value"] != entry["nominal"])
        numbers = repr([entry[key] for key in ("nominal", "value", "interval", "range")])
        groups.setdefault((name.kind, name.prop, numbers) if is_shareable else name, []).append(name)
    labels = [_label(group) for group in groups.values()]
    return [
        Row(label if labels.count(label) == 1 else f"{label}, as {group[0].element}", tuple(group), entry)
        for label, group in zip(labels, groups.values(), strict=True)
        for entry in [manifest.parameters[group[0]]]
    ]


def _label(group: list[ParameterName]) -> str:
    """A shared value goes by what its members' names have in common, as in `joint.*_calf.armature`."""
    first = group[0]
    if len(group) == 1:
        return str(first)
    start = patterns.common_start([name.element for name in group])
    end = patterns.common_start([name.element[len(start) :][::-1] for name in group])[::-1]
    return f"{first.kind}.{start}*{end}.{first.prop} (shared by {len(group)})"
