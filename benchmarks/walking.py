"""Simulated robots that walk under their published policies: are the values right, and the intervals honest?

    SIMTRUE_SHARED=… python benchmarks/walking.py [--robots go1 biped] [--seeds 100 120] [--without accelerometer]

`walkers/plant.py` says how the plant differs from the model. Each fit is `auto: true` on 60 s, with no total mass.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
import yaml

import simtrue
from simtrue.settings import load_project
from simtrue.validation.validate import validate
from walkers import plant

FITTED_SECONDS, NEW_SECONDS, PAYLOAD = 60, 20, 0.08


def outcome(name: str, seed: int, asked: argparse.Namespace) -> dict:
    random = np.random.default_rng([seed, len(name)])
    walker = plant.drawn(name, random)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(asked.keep, f"{name}{seed}") if asked.keep else Path(scratch)

        def written(walker: plant.Walker, seconds: float, file: Path) -> Path:
            return plant.write_walks(
                walker, seconds, random, file, asked.push, asked.torques, asked.every, asked.without
            )

        written(walker, FITTED_SECONDS, root / "logs")
        shutil.copyfile(walker.folder / "model.xml", root / "model.xml")
        robots = {name: {"model": "model.xml", "logs": "logs", "auto": True}}
        (root / "params.yaml").write_text(yaml.safe_dump({"robots": robots}), encoding="utf-8")
        (root / "truth.yaml").write_text(yaml.safe_dump(walker.truth), encoding="utf-8")
        began = time.process_time()
        fit = simtrue.fit(root, name)
        found = {"seed": seed, "grade": fit.grade, "seconds": time.process_time() - began, **_scores(walker, fit)}
        found["warnings"] = [finding["code"] for finding in fit.warnings]

        for key, robot in (
            {"same": walker, "loaded": walker.loaded(PAYLOAD)}.items() if fit.accepted and not asked.quick else ()
        ):
            logs = {f"{key}{k}": log for k, log in enumerate(written(robot, NEW_SECONDS, root / key).iterdir())}
            answer = validate(load_project(root), name, fit, logs)
            change = answer.gravest_first[0].change
            found[key] = answer.verdict, bool(change and change.parameter.endswith(".mass"))
        return found


def _scores(walker: plant.Walker, fit) -> dict:
    model = mujoco.MjModel.from_xml_path(str(walker.folder / "model.xml"))

    def mass_over_strength(values: dict[str, float]) -> float:
        """The strength is the mean of the actuators' gains, each weighted by its gain in the model."""
        mass = sum(values.get(f"body.{model.body(i).name}.mass", model.body_mass[i]) for i in range(model.nbody))
        names = [f"actuator.{model.actuator(i).name}" for i in range(model.nu)]
        nominal = model.actuator_gainprm[:, 0]
        gains = [
            values.get(f"{name}.strength", 1) * values.get(f"{name}.kp", kp)
            for name, kp in zip(names, nominal, strict=True)
        ]
        return mass * nominal.sum() / sum(gains)

    values = {name: entry["value"] for name, entry in fit.parameters.items()}
    held = defaultdict(list)
    for name, true in walker.truth.items():
        for key in ("interval", "range"):
            if name in values and (span := fit.parameters[name][key]):
                kind, prop = name.split(".")[0], name.split(".")[-1]
                held[key, f"{kind}.{prop}"].append(
                    (span[0] <= true <= span[1], (span[1] - span[0]) / 2, values[name] - true)
                )
    return {"ratio": mass_over_strength(values) / mass_over_strength(walker.truth) - 1, "held": dict(held)}


def show(name: str, outcomes: list[dict]) -> None:
    ratios = np.abs([each["ratio"] for each in outcomes])
    print(
        f"\n{name}: {dict(Counter(each['grade'] for each in outcomes))}, "
        f"{np.median([each['seconds'] for each in outcomes]):.0f} CPU s"
    )
    print(f"warnings: {dict(Counter(code for each in outcomes for code in each['warnings']))}")
    print(
        f"mass over strength: median {np.median(ratios):.1%} off, worst {ratios.max():.1%}; "
        f"{np.sum(ratios <= 0.03)} within 3%"
    )
    tables = defaultdict(list)
    for each in outcomes:
        for key, rows in each["held"].items():
            tables[key] += rows
    print(f"{'':20}{'RMS error':>10}{'intervals hold':>16}{'half-width':>12}{'ranges hold':>13}{'half-width':>12}")
    for prop in dict.fromkeys(prop for _, prop in tables):
        intervals, ranges = (np.reshape(tables.get((key, prop), []), (-1, 3)) for key in ("interval", "range"))
        cells = [
            f"{table[:, 0].mean():13.0%}{np.median(table[:, 1]):12.2g}" if len(table) else " " * 25
            for table in (intervals, ranges)
        ]
        errors = (ranges if len(ranges) else intervals)[:, 2]
        print(f"{prop:20}{np.sqrt(np.mean(errors**2)):10.2g}   {''.join(cells)}")
    for key in ("interval", "range"):
        every = [row[0] for (kind, _), rows in tables.items() if kind == key for row in rows]
        print(f"all {key}s hold {np.mean(every):.1%} of {len(every)}")
    for key in ("same", "loaded"):
        print(
            f"validate, {key} (verdict, names a mass): {dict(Counter(each[key] for each in outcomes if key in each))}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", nargs="+", default=["go1", "biped"])
    parser.add_argument("--seeds", nargs=2, type=int, default=[100, 120], help="the first, and the one after the last")
    parser.add_argument("--every", type=int, default=1, help="keep one row in so many: 4 gives 50 Hz")
    parser.add_argument("--without", nargs="*", default=[], help="words in the names of columns to leave out")
    parser.add_argument("--torques", action="store_true", help="log the motors' torques too")
    parser.add_argument("--push", type=float, default=0.25, help="as a share of the weight")
    parser.add_argument("--quick", action="store_true", help="do not validate")
    parser.add_argument("--keep", help="a folder for the projects")
    parser.add_argument("--jobs", type=int, default=2)
    asked = parser.parse_args()
    seeds = range(*asked.seeds)
    with ProcessPoolExecutor(asked.jobs) as pool:
        for name in asked.robots:
            show(name, list(pool.map(outcome, [name] * len(seeds), seeds, [asked] * len(seeds))))


if __name__ == "__main__":
    main()
