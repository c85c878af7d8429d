"""Whether a fit is ever graded good and wrong, on simulated arms that are not MuJoCo's and hide one fault each.

python benchmarks/hidden_faults.py [--seeds 3] [--controls 40] [--first-seed 0] [--only TEXT] [--jobs J]
                                   [--keep FOLDER] [--follow]

The plant and the faults are in tests/support/own_plant.py. `--only none` runs the controls alone.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import yaml

import simtrue
from experiment import markdown

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from own_plant import ALL_FAULTS, CONTROL, ROBOT, Answer, write

HALF_WIDTHS, SHARE = 3, 0.1
"""An interval is wrong if the truth is further from the estimate than both."""
ROUNDS = 3
WIDENING = 4
"""The factor by which a user moves a bound when told to widen it."""
_CHANNELS = ("ctrl.", "qpos.", "qvel.", "input.")


@dataclass
class Score:
    fault: str
    seed: int
    grade: str
    """good, caution, rejected, refused (as bad input) or crashed."""
    reason: str = ""
    far: list[str] = field(default_factory=list)
    """The intervals that are wrong, in words."""
    equivalent: bool = False
    """They are right for the values at which the model gives the very same log."""
    outside_range: list[str] = field(default_factory=list)
    covered: dict[str, bool] = field(default_factory=dict)
    """For each parameter with an interval, whether it holds the truth."""
    has_cause: bool = False
    warned: bool = False
    named_cause: bool = False
    """This and `warned` are of the first fit, before any advice is followed."""
    followed: list[str] = field(default_factory=list)

    @property
    def wrong_good(self) -> bool:
        return self.grade == "good" and bool(self.far)


@dataclass(frozen=True)
class Outcome:
    grade: str
    reason: str
    parameters: dict[str, dict] = field(default_factory=dict)
    warnings: list[dict] = field(default_factory=list)


def run(task: tuple[str, int], keep: Path | None, follow: bool) -> Score:
    fault, seed = task
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        answer = write(folder, fault, seed)
        first = last = fit(folder)
        followed: list[str] = []
        while follow and len(followed) < ROUNDS and (change := take_advice(folder, last)):
            followed.append(change)
            last = fit(folder)
        score = scored(fault, seed, answer, first, last, followed)
        if keep:
            record = asdict(answer) | {"cause": sorted(answer.cause), "score": asdict(score)}
            (folder / "answer.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
            shutil.rmtree(keep / f"{fault}-{seed}", ignore_errors=True)
            shutil.copytree(folder, keep / f"{fault}-{seed}")
    print(f"{fault} {seed}: {score.grade}{', and wrong' * score.wrong_good}", file=sys.stderr, flush=True)
    return score


def fit(folder: Path) -> Outcome:
    try:
        with (folder / "output.txt").open("a", encoding="utf-8") as output, contextlib.redirect_stderr(output):
            manifest = simtrue.fit(folder, ROBOT)
    except simtrue.InputError as error:
        return Outcome("refused", str(error))
    except Exception as error:  # one crash must not cost the other hundred fits; each is listed
        return Outcome("crashed", f"{type(error).__name__}: {error}")
    warnings = [finding for finding in manifest.findings if finding["severity"] == "warning"]
    reasons = [f"{check['name']}: {check['detail']}" for check in manifest.verdict["checks"] if not check["passed"]]
    reasons += [f"{finding['code']}: {finding['message']}" for finding in warnings]
    return Outcome(manifest.verdict["grade"], " | ".join(reasons), manifest.parameters, warnings)


def advised_entries(finding: dict) -> dict[str, object]:
    """The YAML mappings in backticks."""
    advised: dict[str, object] = {}
    for quoted in re.findall(r"`([^`]+)`", finding["message"]):
        with contextlib.suppress(yaml.YAMLError):
            if isinstance(entries := yaml.safe_load(quoted), dict):
                advised |= entries
    return advised


def take_advice(folder: Path, outcome: Outcome) -> str:
    """Edit params.yaml as the first warning says that would change it. Returns the change, or nothing."""
    document = yaml.safe_load((folder / "params.yaml").read_text(encoding="utf-8"))
    robot = document["robots"][ROBOT]
    before = yaml.safe_dump(document)
    for finding in outcome.warnings:
        entries = advised_entries(finding) or _widened(finding, outcome)
        for key, entry in entries.items():
            if "." in key:
                robot.setdefault("signals" if key.startswith(_CHANNELS) else "parameters", {})[key] = entry
            else:
                _merge(robot, key, entry)
        if yaml.safe_dump(document) != before:
            (folder / "params.yaml").write_text(yaml.safe_dump(document), encoding="utf-8")
            return json.dumps(entries)
    return ""


def _merge(section: dict, key: str, entry: object) -> None:
    if entry and isinstance(entry, dict) and isinstance(section.get(key), dict):
        for inner, value in entry.items():
            _merge(section[key], inner, value)
    else:
        section[key] = entry


def _widened(finding: dict, outcome: Outcome) -> dict[str, object]:
    """Bounds from 0 to several times the value, which lies on the old bound."""
    if finding["code"] != "at_bound" or "widen" not in finding["message"].lower():
        return {}
    values = {name: outcome.parameters[name]["value"] for name in finding["subjects"]}
    return {name: {"bounds": sorted([0, WIDENING * value])} for name, value in values.items() if value}


def names_cause(finding: dict, cause: set[str]) -> bool:
    """By its code, or by the parameters that it advises; if it advises none, by its subjects."""
    code, subjects = finding["code"], finding["subjects"]
    named = [code, *(f"{code}:{subject}" for subject in subjects), *(advised_entries(finding) or subjects)]
    return any(fnmatchcase(right, name) for right in cause for name in named)


def half_widths_off(entry: dict, true: float) -> float:
    """On the truth's side of the interval."""
    edge = entry["interval"][int(true > entry["value"])]
    return abs(true - entry["value"]) / max(abs(edge - entry["value"]), 1e-12)


def far_intervals(parameters: dict[str, dict], truth: dict[str, float]) -> list[str]:
    return [
        f"{name} is {entry['value']:.4g} for {true:.4g} ({half_widths_off(entry, true):.0f} half-widths)"
        for name, true in truth.items()
        if (entry := parameters[name])["interval"]
        and half_widths_off(entry, true) > HALF_WIDTHS
        and abs(entry["value"] / true - 1) > SHARE
    ]


def scored(fault: str, seed: int, answer: Answer, first: Outcome, last: Outcome, followed: list[str]) -> Score:
    score = Score(fault, seed, last.grade, last.reason, has_cause=bool(answer.cause), followed=followed)
    score.warned = bool(first.warnings)
    score.named_cause = score.warned and names_cause(first.warnings[0], answer.cause)
    if last.grade not in ("good", "caution"):
        return score
    score.far = far_intervals(last.parameters, answer.truth)
    score.equivalent = bool(score.far) and not far_intervals(last.parameters, answer.truth | answer.equivalent)
    for name, true in answer.truth.items():
        entry = last.parameters[name]
        if not entry["range"][0] <= true <= entry["range"][1]:
            score.outside_range.append(name)
        if entry["interval"]:
            score.covered[name] = entry["interval"][0] <= true <= entry["interval"][1]
    return score


def row(label: str, scores: list[Score]) -> list[str]:
    good, caution = (sum(score.grade == grade for score in scores) for grade in ("good", "caution"))
    wrong = [score for score in scores if score.wrong_good]
    equivalent = sum(score.equivalent for score in wrong)
    advised = [score for score in scores if score.has_cause and score.warned]
    return [
        label,
        *map(str, (good, caution, len(scores) - good - caution)),
        f"{len(wrong)}" + (f" ({equivalent} that no log can tell)" if equivalent else ""),
        str(sum(bool(score.outside_range) for score in scores)),
        f"{sum(score.named_cause for score in advised)} of {len(advised)}" if advised else "",
    ]


def share(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})" if flags else "none"


def report(scores: list[Score]) -> None:
    controls = [score for score in scores if score.fault == CONTROL]
    faulty = [score for score in scores if score.fault != CONTROL]
    groups = {fault: [score for score in faulty if score.fault == fault] for fault in ALL_FAULTS}
    groups |= {"**all faults**": faulty, "**no fault**": controls}
    header = ["fault", "good", "caution", "rejected or refused", "good, but wrong", "accepted, but a range misses"]
    header.append("first warning names the cause")
    print(markdown(header, [row(label, group) for label, group in groups.items() if group]))

    if controls:
        print(f"\nWith no fault, {share([score.grade == 'good' for score in controls])} are graded good.")
        print("Their 95% intervals hold the truth:\n")
        covered = [item for score in controls for item in score.covered.items()]
        props = ("armature", "damping", "frictionloss", "delay", "")
        cells = [share([held for name, held in covered if name.endswith(prop)]) for prop in props]
        print(markdown([prop or "all" for prop in props], [cells]))

    listed = {
        "Good, but wrong": [score for score in scores if score.wrong_good],
        "No fault, but not good": [score for score in controls if score.grade != "good"],
        "Refused or crashed": [score for score in faulty if score.grade in ("refused", "crashed")],
    }
    for title, group in listed.items():
        print(f"\n{title}: {len(group)}")
        for score in group:
            reason = "; ".join(score.far) if score.wrong_good else f"{score.grade}. {' '.join(score.reason.split())}"
            after = f", after {' then '.join(score.followed)}" if score.followed else ""
            print(f"- {score.fault}, seed {score.seed}{after}: {reason}{' (no log can tell)' * score.equivalent}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3, help="fits of each fault")
    parser.add_argument("--controls", type=int, default=40, help="fits with no fault")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the faults whose name holds this text; several with commas")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, help="save each project here, with its results and answer.json")
    parser.add_argument("--follow", action="store_true", help="follow the advice, and score the last fit")
    asked = parser.parse_args()
    counts = dict.fromkeys(ALL_FAULTS, asked.seeds) | {CONTROL: asked.controls}
    tasks = [
        (fault, asked.first_seed + k)
        for fault, count in counts.items()
        if any(text in fault for text in asked.only.split(","))
        for k in range(count)
    ]
    if not tasks:
        parser.error(f"nothing to run. The faults are {', '.join(counts)}")
    os.environ["SIMTRUE_THREADS"] = "1"
    with ProcessPoolExecutor(asked.jobs) as pool:
        report(list(pool.map(partial(run, keep=asked.keep, follow=asked.follow), tasks)))


if __name__ == "__main__":
    main()
