"""Twelve real robots, as listed and under `auto`, and a servo's run with its torque switched off.

python benchmarks/real_robots.py [--robots NAME...] [--keep FOLDER]

SIMTRUE_SHARED names their folder. Each fit runs on one thread.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML

import simtrue
from experiment import markdown
from simtrue.manifest import Manifest

ROBOTS = ("go2", "biped", "so101", "xl330", "tx40", "double_pendulum", "cube", "hovercraft", "go2_trot")
ROBOTS += ("kinova_gen3", "crazyflie", "dart_car")
ONLY_AS_LISTED = ("hovercraft",)
"""A fleet, on which `auto` takes long."""
BASIC = ("armature", "damping", "frictionloss", "delay")
HEADER = ["robot", "fitted", "grade", "error before", "error after", "coverage", "worst channel", "width", "CRPS"]
HEADER += ["time", "chosen"]


def copy_of(source: Path, folder: Path) -> Path:
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    for path in (folder, folder / "logs"):
        path.chmod(0o755)
    return folder


def with_auto(folder: Path) -> Path:
    settings = YAML(typ="safe").load(folder / "params.yaml")
    [robot] = settings["robots"].values()
    del robot["parameters"]
    robot["auto"] = True
    (folder / "params.yaml").write_text(json.dumps(settings))
    return folder


def values(manifest: Manifest) -> str:
    estimated = {name: entry for name, entry in manifest.parameters.items() if entry["source"] == "estimated"}
    widths = {
        n: f"± {(e['interval'][1] - e['interval'][0]) / 2:.2g}" if e["interval"] else "?" for n, e in estimated.items()
    }
    return "; ".join(f"{name} {entry['value']:.4g} {widths[name]}" for name, entry in estimated.items())


def fitted(folder: Path) -> list[str]:
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "simtrue_flows", "fit", "--threads", "1"], cwd=folder, capture_output=True, check=False
    )
    [results] = (folder / "results").iterdir()
    return row(results, time.perf_counter() - began)


def row(results: Path, seconds: float) -> list[str]:
    metrics = json.loads((results / "metrics.json").read_text())
    manifest = simtrue.manifest.load(results)
    how = "auto" if manifest["evidence"]["selection"] else "listed"
    print(f"{manifest.robot}, {how}: {values(manifest)}\n")

    def shown(key: str, spec: str) -> str:
        return "–" if metrics[key] is None else format(metrics[key], spec)

    test = next((key for key in ("torque_nrmse", "filter_nrmse") if metrics.get(key)), "holdout_nrmse")
    errors = [shown(key, ".1%") for key in (f"{test}_nominal", test)]
    specs = {"range_coverage": ".0%", "range_width": ".3f", "range_crps": ".3f"}
    bands = [f"{shown(key, spec)} / {shown(f'{key}_broad', spec)}" for key, spec in specs.items()]
    bands.insert(1, worst_channel(manifest))
    terms = (manifest["evidence"]["selection"] or {}).get("terms", [])
    kept = [term["family"].partition(".")[2] for term in terms if term["kept"] and not term["plain_only"]]
    chosen = ", ".join(prop for prop in dict.fromkeys(kept) if prop not in BASIC)
    return [manifest.robot, how, manifest.grade, *errors, *bands, f"{seconds:.0f} s", chosen]


def worst_channel(manifest: Manifest) -> str:
    """The one of which the band holds the least."""
    channels = (manifest["evidence"]["bands"].get("ranges") or {}).get("channels", {})
    coverages = {name: band["coverage"] for name, band in channels.items() if band["coverage"] is not None}
    if not coverages:
        return "–"
    worst = min(coverages, key=coverages.get)
    return f"{coverages[worst]:.0%}, {worst}"


def torque_off(shared: Path, folder: Path) -> None:
    """Fit the lift-and-drop run beside the others, with and without the plug-in that knows of the switch."""
    entries = json.loads((shared / "formats/xl330_lift_and_drop.json").read_text())["entries"]
    for path in (folder / "logs").glob("*.parquet"):
        table = pq.read_table(path)
        pq.write_table(table.append_column("torque_enable", pa.array([True] * len(table))), path)
    pq.write_table(pa.Table.from_pylist(entries), folder / "logs/kp100_lift_and_drop.parquet")
    shutil.copy(Path(__file__).parents[1] / "docs/plugins/torque_off.py", folder)
    settings = YAML(typ="safe").load(folder / "params.yaml")
    robot = settings["robots"]["xl330"]
    for label in ("without the plug-in", "with the plug-in"):
        (folder / "params.yaml").write_text(json.dumps(settings))
        manifest = simtrue.fit(folder, "xl330")
        fixed = {
            name: {"fixed": entry["value"]}
            for name, entry in manifest.parameters.items()
            if entry["source"] == "estimated"
        }
        replay = robot | {"parameters": fixed, "holdout": ["*_drop"]}
        (folder / "params.yaml").write_text(json.dumps({"robots": {"xl330": replay}}))
        error = simtrue.fit(folder, "xl330")["evidence"]["channels"]["qpos.shaft"]["rms"]
        held = manifest["evidence"]["channels"]["qpos.shaft"]["rms"]
        print(
            f"xl330 {label}: the fitted drop replays at {error:.3f} rad, held-out logs at {held:.3f}; "
            f"{values(manifest)}"
        )
        robot["signals"]["input.torque_enable"] = "torque_enable"
        robot["parameters"]["custom.back_emf"] = {"bounds": [0, 0.1], "start": 0.01, "unit": "N m s/rad"}
        robot["plugins"] = {"controller": "torque_off.py:servo"}


def main() -> None:
    if not (shared := os.environ.get("SIMTRUE_SHARED")):
        sys.exit("Skipped: SIMTRUE_SHARED does not name the folder of real recordings.")
    parser = argparse.ArgumentParser()
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--robots", nargs="+", choices=ROBOTS, default=ROBOTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = []
        for robot in options.robots:
            source = Path(shared, "robots", robot)
            rows.append(fitted(copy_of(source, Path(scratch, robot))))
            if rows[-1][1] == "listed" and robot not in ONLY_AS_LISTED:
                rows.append(fitted(with_auto(copy_of(source, Path(scratch, f"{robot}+")))))
        print(markdown(HEADER, rows))
        if options.keep:
            shutil.copytree(scratch, options.keep)
        if "xl330" in options.robots:
            torque_off(Path(shared), Path(scratch, "xl330"))


if __name__ == "__main__":
    main()
