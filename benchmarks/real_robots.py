"""Five real robots, and a real servo's run with its torque switched off. SIMTRUE_SHARED names their folder.

python benchmarks/real_robots.py
"""

from __future__ import annotations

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

ROBOTS = ("go2", "double_pendulum", "xl330", "tx40", "cube")
WITH_EFFECTS = ("go2", "xl330")


def copy_of(source: Path, folder: Path) -> Path:
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    for path in (folder, folder / "logs"):
        path.chmod(0o755)
    return folder


def with_effects(folder: Path) -> Path:
    """Each robot's folder lists the effects that suit it."""
    yaml = YAML(typ="safe")
    settings = yaml.load(folder / "params.yaml")
    [robot] = settings["robots"].values()
    robot |= yaml.load(folder / "expected.effects.yaml")["settings"]
    (folder / "params.yaml").write_text(json.dumps(settings))
    return folder


def values(manifest: Manifest) -> str:
    fitted = {name: entry for name, entry in manifest.parameters.items() if entry["source"] == "estimated"}
    widths = {
        n: f"± {(e['interval'][1] - e['interval'][0]) / 2:.2g}" if e["interval"] else "?" for n, e in fitted.items()
    }
    return "; ".join(f"{name} {entry['value']:.4g} {widths[name]}" for name, entry in fitted.items())


def row(robot: str, folder: Path) -> list[str]:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "simtrue_flows", "fit"], cwd=folder, capture_output=True, check=False)
    seconds, m = time.perf_counter() - began, json.loads((folder / "results" / robot / "metrics.json").read_text())
    manifest = simtrue.manifest.load(folder / "results" / robot)
    label = f"{robot}, with effects" if manifest.has_effects else robot
    print(f"{label}: {values(manifest)}\n")
    errors = [f"{m[key]:.1%}" for key in ("holdout_nrmse_nominal", "holdout_nrmse")]
    bands = [
        f"{m['range_coverage']:.0%} / {m['range_coverage_broad']:.0%}",
        f"{m['range_crps']:.3f} / {m['range_crps_broad']:.3f}",
    ]
    return [label, manifest.grade, *errors, *bands, f"{seconds:.0f} s"]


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
        fitted = {
            name: {"fixed": entry["value"]}
            for name, entry in manifest.parameters.items()
            if entry["source"] == "estimated"
        }
        replay = robot | {"parameters": fitted, "holdout": ["*_drop"]}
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
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row(robot, copy_of(Path(shared, "robots", robot), Path(scratch, robot))) for robot in ROBOTS]
        for robot in WITH_EFFECTS:
            rows.append(row(robot, with_effects(copy_of(Path(shared, "robots", robot), Path(scratch, f"{robot}+")))))
        header = [
            "robot",
            "grade",
            "error before",
            "error after",
            "coverage: ours / ± 50%",
            "CRPS: ours / ± 50%",
            "`simtrue fit`",
        ]
        print(markdown(header, rows))
        torque_off(Path(shared), Path(scratch, "xl330"))


if __name__ == "__main__":
    main()
