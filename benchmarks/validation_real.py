"""`simtrue validate` on real robots: each one's held-out data, and a fleet's units against each other.

python benchmarks/validation_real.py PROJECT...

Each is a project that has been fitted, as `real_robots.py --keep` leaves them.
"""

from __future__ import annotations

import sys
import time
from dataclasses import replace
from pathlib import Path

import simtrue
from experiment import markdown
from simtrue import patterns
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.read import find_logs
from simtrue.manifest import Manifest
from simtrue.settings import load_project
from simtrue.validation import words
from simtrue.validation.data import Data, gather
from simtrue.validation.judgement import Judgement
from simtrue.validation.validate import judge

HEADER = ["robot", "logs", "flagged", "cannot tell", "changed within the ranges", "beyond the recordings", "time"]


def held_out(folder: Path) -> tuple[Data, Manifest]:
    project = load_project(folder)
    [robot] = project.names
    job = load_job(project, robot)
    fit = simtrue.manifest.load(job.results)
    data = gather(project, robot, fit, find_logs(folder, job.settings.logs), None)
    segments = align(job).holdout
    logs = [
        replace(log, segments=tuple(own for own in segments if log.name in patterns.log_names(own.log, job.logs)))
        for log in data.logs
    ]
    return replace(data, logs=[log for log in logs if log.segments]), fit


def cell(found: Judgement) -> str:
    told = f" ({found.change.parameter})" if found.change else ""
    return words.VERDICTS[found.verdict] + told


def main(folders: list[str]) -> None:
    print(markdown(HEADER, []))
    for folder in map(Path, folders):
        began = time.process_time()
        data, fit = held_out(folder)
        units = list(fit["fleet"])
        every = [replace(log, unit=unit) for unit in units for log in data.logs] or data.logs
        found = judge(replace(data, logs=every), fit).judgements
        own = [each for each in found if (each.log, each.unit) in {(log.name, log.unit) for log in data.logs}]
        counts = [
            len(own),
            sum(each.verdict == "changed" for each in own),
            sum(each.verdict == "cannot_tell" for each in own),
            sum(each.verdict != "changed" and bool(each.change) for each in own),
            sum(bool(each.excesses) for each in own),
        ]
        print("|", " | ".join([fit.robot, *map(str, counts), f"{time.process_time() - began:.0f} s"]), "|", flush=True)
        if units:
            rows = [[unit, *(cell(each) for each in found if each.unit == unit)] for unit in units]
            print("", markdown(["held against", *(log.name for log in data.logs)], rows), "", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
