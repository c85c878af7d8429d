"""The projects on which users wait, built from the shared recordings. `simtrue` runs one command of the product."""

from __future__ import annotations

import json
import shutil
import sys
import xml.etree.ElementTree as ET
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from real_robots import copy_of

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import published_policies
import rigs

Simtrue = Callable[..., object]
_SO101_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
_FPS = 50


def so101_scene(folder: Path, shared: Path, simtrue: Simtrue, log: str = "pick_place", seconds: float = 50.0) -> None:
    """A real log as a LeRobot data set, and a scene like the vendor's, through `import` and `init`."""
    folder.mkdir(parents=True)
    _write_scene(folder, shared / "robots/so101/model.xml")
    recorded = pd.read_parquet(shared / f"robots/so101/logs/{log}.parquet")
    _write_data_set(folder / "set", recorded.head(round(seconds * _FPS)))
    simtrue("import", "set", "--to", "logs")
    simtrue("init", "--model", "scene.xml", "--logs", "logs")


def _write_scene(folder: Path, without_meshes: Path) -> None:
    """With the vendor's stiff servos, and each part's whole mesh both to see and to collide, but for the base's."""
    [urdf] = (file for file in metadata.files("example-robot-data") if file.name == "so101.urdf")
    urdf = Path(urdf.locate())
    shutil.copytree(urdf.parents[1] / "meshes/so101", folder / "assets")
    spec = mujoco.MjSpec.from_file(str(without_meshes))
    spec.compiler.eulerseq = "XYZ"
    for file in sorted((folder / "assets").iterdir()):
        spec.add_mesh(name=file.stem, file=f"assets/{file.name}")
    for link in ET.parse(urdf).findall("link[visual]"):
        body = spec.body(link.get("name").removesuffix("_link"))
        for part in link.findall("visual"):
            pos, euler = (np.array(part.find("origin").get(key).split(), float) for key in ("xyz", "rpy"))
            mesh = Path(part.find("geometry/mesh").get("filename")).stem
            for collides in (0,) if body.name == "base" else (0, 1):
                shape = {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": mesh, "pos": pos, "euler": euler}
                body.add_geom(**shape, contype=collides, conaffinity=collides, group=2 + collides)
    for servo in spec.actuators:
        servo.set_to_position(kp=998.22, kv=2.731)
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.05])
    spec.add_texture(name="sky", type=mujoco.mjtTexture.mjTEXTURE_SKYBOX, builtin=1, width=512, height=3072)
    spec.modelfiledir = str(folder)
    spec.compile()
    (folder / "scene.xml").write_text(spec.to_xml())


def _write_data_set(folder: Path, recorded: pd.DataFrame) -> None:
    def in_lerobot_units(kind: str) -> list[list[float]]:
        columns = recorded[[f"{kind}.{joint}" for joint in _SO101_JOINTS]].to_numpy()
        return np.column_stack([np.degrees(columns[:, :-1]), 100 * columns[:, -1]]).tolist()

    frames = np.arange(len(recorded))
    table = {"action": in_lerobot_units("goal"), "observation.state": in_lerobot_units("position")}
    table |= {"timestamp": frames / _FPS, "frame_index": frames, "episode_index": 0 * frames}
    (folder / "data/chunk-000").mkdir(parents=True)
    pd.DataFrame(table).to_parquet(folder / "data/chunk-000/file-000.parquet")
    feature = {"dtype": "float32", "shape": [6], "names": [f"{joint}.pos" for joint in _SO101_JOINTS]}
    info = {"codebase_version": "v3.0", "robot_type": "so101_follower", "fps": _FPS}
    (folder / "meta").mkdir()
    features = {"action": feature, "observation.state": feature}
    (folder / "meta/info.json").write_text(json.dumps(info | {"features": features}))


def real_robot(folder: Path, shared: Path, name: str, auto: bool) -> None:
    settings = YAML(typ="safe").load(copy_of(shared / "robots" / name, folder) / "params.yaml")
    if auto:
        del settings["robots"][name]["parameters"]
        settings["robots"][name]["auto"] = True
    (folder / "params.yaml").write_text(json.dumps(settings))


def walking_go1(folder: Path, shared: Path, simtrue: Simtrue) -> None:
    """Fitted, with its published policy as `policy.onnx`."""
    case = shared / "cases/policies/go1"
    copy_of(case, folder)
    YAML().dump(published_policies.description(case), folder / "policy.yaml")
    simtrue("fit")


def write_pendulums(folder: Path, count: int) -> None:
    """So many robots, from `rig0` on, each with a log of its own."""
    rigs.project(folder)
    [robot] = json.loads((folder / "params.yaml").read_text())["robots"].values()
    for number in range(count):
        (folder / f"logs{number}").mkdir()
        rigs.pendulum_log(seed=number).to_parquet(folder / f"logs{number}/run.parquet")
    robots = {f"rig{number}": robot | {"logs": f"logs{number}"} for number in range(count)}
    (folder / "params.yaml").write_text(json.dumps({"robots": robots}))


def pendulums(folder: Path, simtrue: Simtrue, count: int) -> None:
    """So many robots that have all been run. The first has got a new log since."""
    write_pendulums(folder, count)
    simtrue("init")
    simtrue("run")
    rigs.pendulum_log(seed=count).to_parquet(folder / "logs0/run.parquet")
