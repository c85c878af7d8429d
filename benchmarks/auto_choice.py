"""What `auto` makes of simulated arms that are not MuJoCo's and hide one fault each, with no parameter listed.

python benchmarks/auto_choice.py [--seeds 2] [--controls 30] [--first-seed 0] [--effects] [--only TEXT]
    [--jobs J] [--keep FOLDER]

The plant and the faults are in tests/support/own_plant.py. `--only none` runs the controls alone, and `--effects`
leaves out the faults that no effect, stop or mount describes.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import yaml

import simtrue
from experiment import markdown
from simtrue.manifest import Manifest

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from own_plant import CONTROL, EFFECTS, FAULTS, ROBOT, Answer, write

_NOT_OF_THE_MODEL = ("flipped_encoder", "slow_clock", "wrong_bound")
"""Faults of the log or of the settings. benchmarks/hidden_faults.py has those."""


@dataclass(frozen=True)
class Score:
    fault: str
    seed: int
    grade: str
    chosen: list[str]
    """The families beyond the basic ones."""
    named: bool
    """Whether a parameter of the cause was chosen."""
    named_as_equal: bool
    """Or is named as an equal of what was."""
    is_in_log: bool
    """Whether it was named, or a fit that is told of the effect proves it. If not, no choice could."""
    in_range: list[bool]
    in_interval: list[bool]
    """These two are for each true value that has one."""
    disturbed: bool
    seconds: float


def run(task: tuple[str, int], keep: Path | None) -> Score:
    fault, seed = task
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        answer = write(folder, fault, seed)
        settings = {"robots": {ROBOT: {"model": "model.xml", "logs": "logs", "auto": True}}}
        (folder / "params.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
        score = scored(fault, seed, answer, simtrue.fit(folder, ROBOT), time.perf_counter() - began)
        if fault in EFFECTS and not score.named:
            score = replace(score, is_in_log=is_proven_if_listed(fault, seed))
        if keep:
            shutil.copytree(folder, keep / f"{fault}-{seed}", dirs_exist_ok=True)
    print(score, file=sys.stderr, flush=True)
    return score


def is_proven_if_listed(fault: str, seed: int) -> bool:
    """Whether some interval of the effect leaves out 0. A gear's stiffness or a limit has one only if it shows."""
    with tempfile.TemporaryDirectory() as scratch:
        answer = write(Path(scratch), fault, seed, listed=True)
        entries = simtrue.fit(Path(scratch), ROBOT).parameters
    intervals = [entries[name]["interval"] for name in answer.effect if not name.endswith("stiction_speed")]
    return any(low > 0 or high < 0 for low, high in filter(None, intervals))


def scored(fault: str, seed: int, answer: Answer, manifest: Manifest, seconds: float) -> Score:
    terms = manifest["evidence"]["selection"]["terms"]
    entries = manifest.parameters
    fitted = [name for name, entry in entries.items() if entry["source"] == "estimated"]
    equals = [name for finding in manifest.findings if finding["code"] == "rival_fit" for name in finding["subjects"]]
    switches = [each["parameter"] for each in manifest["evidence"]["missing"] if each["parameter"].startswith("input.")]
    truth = [(entries[name], true) for name, true in (answer.truth | answer.effect).items() if name in fitted]

    def has_cause(names: list[str]) -> bool:
        return any(fnmatchcase(name, cause) for name in names for cause in answer.cause)

    return Score(
        fault=fault,
        seed=seed,
        grade=str(manifest.grade),
        chosen=[term["family"] for term in terms if term["kept"] and term["share"] is not None],
        named=has_cause([name for name in fitted if name not in answer.truth] + switches),
        named_as_equal=has_cause(equals),
        is_in_log=True,
        in_range=[entry["range"][0] <= true <= entry["range"][1] for entry, true in truth if entry["range"]],
        in_interval=[
            entry["interval"][0] <= true <= entry["interval"][1] for entry, true in truth if entry["interval"]
        ],
        disturbed=manifest["evidence"]["disturbed"] is not None,
        seconds=round(seconds),
    )


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / len(outcomes):.0%})" if outcomes else "–"


def row(label: str, scores: list[Score]) -> list[str]:
    is_control = all(score.fault == CONTROL for score in scores)
    return [
        label,
        share([not score.chosen if is_control else score.named for score in scores]),
        share([] if is_control else [score.named or score.named_as_equal for score in scores]),
        share([] if is_control else [score.named for score in scores if score.is_in_log]),
        " / ".join(str(sum(score.grade == grade for score in scores)) for grade in ("good", "caution", "rejected")),
        share([holds for score in scores for holds in score.in_range]),
        share([holds for score in scores for holds in score.in_interval]),
        share([holds for score in scores if score.grade == "good" for holds in score.in_interval]),
        str(sum(score.disturbed for score in scores)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--controls", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--effects", action="store_true")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()
    os.environ["SIMTRUE_THREADS"] = "1"
    hidden = EFFECTS if asked.effects else [fault for fault in FAULTS if fault not in _NOT_OF_THE_MODEL]
    counts = dict.fromkeys(hidden, asked.seeds) | {CONTROL: asked.controls}
    tasks = [
        (fault, asked.first_seed + k) for fault, count in counts.items() if asked.only in fault for k in range(count)
    ]
    with ProcessPoolExecutor(asked.jobs) as pool:
        scores = list(pool.map(partial(run, keep=asked.keep), tasks))

    groups = {
        "nothing": [score for score in scores if score.fault == CONTROL],
        "an effect, a stop or a mount": [score for score in scores if score.fault in EFFECTS],
        "another fault": [score for score in scores if score.fault not in (CONTROL, *EFFECTS)],
    }
    header = ["hidden", "chosen (or nothing added)", "or named as an equal", "chosen, if the log proves it"]
    header += ["good / caution / rejected", "ranges hold", "intervals hold", "in good fits", "disturbed"]
    print(markdown(header, [row(label, own) for label, own in groups.items() if own]))
    faults = dict.fromkeys(score.fault for score in scores)
    print(markdown(header, [row(fault, [score for score in scores if score.fault == fault]) for fault in faults]))


if __name__ == "__main__":
    main()
