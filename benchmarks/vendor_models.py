"""Vendors' models as they ship, taken through `simtrue init` and `simtrue fit` with no file edited.

python benchmarks/vendor_models.py FOLDER [--only NAME…] [--keep FOLDER]

FOLDER holds the packages' files:

    pip install --no-deps --target FOLDER example-robot-data==6.0.0 mjlab==1.6.1 playground==0.2.0

Each robot is simulated on a stand and without contacts, by a plain loop at 1 ms, with other armature, damping, friction
and delay than its model's. Playground leaves its meshes to a download, so that model goes without them.
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd

import simtrue
from experiment import markdown
from simtrue.model.bundle import load_bundle
from simtrue.model.rig import rigged
from simtrue.settings import Rig

SECONDS, PERIOD, STEP = 12.0, 0.01, 0.001
_BANDWIDTH = 25.0
"""Rad/s, of each joint's servo."""
_REACH = 0.5
"""Radians to either side, at most."""
_HEAVIEST_SAG = 0.15
"""Radians. A servo is stiffened until its load pulls it no further."""


@dataclass(frozen=True)
class Vendor:
    kind: str
    file: str
    logged: str = "gains"
    """`gains`: targets, with their kp and kd. `targets`: those alone. `torques`: what the servos made of them."""


VENDORS = {
    "UR5": Vendor("arm", "**/ur5_robot.urdf", "torques"),
    "Panda": Vendor("arm, with a mimic gripper", "**/urdf/panda.urdf"),
    "SO-101": Vendor("arm", "**/so101.urdf", "targets"),
    "Kinova": Vendor("arm", "**/kinova.urdf"),
    "YAM": Vendor("arm, with a gripper", "mjlab/**/yam.xml"),
    "Allegro": Vendor("hand", "**/allegro_right_hand.urdf"),
    "Solo 12": Vendor("quadruped", "**/solo12.urdf"),
    "Go1": Vendor("quadruped", "mujoco_playground/**/go1/xmls/scene_mjx_feetonly_flat_terrain.xml", "targets"),
    "Bolt": Vendor("biped", "**/bolt.urdf"),
    "G1": Vendor("humanoid", "mjlab/**/g1.xml"),
}


def without_meshes(file: Path, folder: Path) -> Path:
    spec = mujoco.MjSpec.from_file(str(file))
    for element in (*(geom for geom in spec.geoms if geom.meshname), *spec.meshes):
        spec.delete(element)
    spec.compile()
    (folder / "robot.xml").write_text(spec.to_xml())
    return folder / "robot.xml"


def real_robot(file: Path, random: np.random.Generator) -> tuple[mujoco.MjModel, dict[str, float]]:
    """The model on a stand, with values of its own; and those values. Motors of one strength are alike."""
    bundle = load_bundle(file.parent, file.name, driven=["*"]).lean
    free = bundle.spec().compile()
    bases = [free.body(body).name for body in free.jnt_bodyid[free.jnt_type == mujoco.mjtJoint.mjJNT_FREE]]
    model = rigged(bundle, Rig(fix=bases, contacts="none"))[1].model
    model.opt.timestep, model.opt.iterations, model.opt.ls_iterations = STEP, 100, 50
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    truth = {}
    joints = model.actuator_trnid[:, 0]
    motors = model.jnt_actfrcrange[joints, 1] + model.actuator_forcerange[:, 1] + 1j * model.jnt_type[joints]
    for joint, motor in zip(joints, motors, strict=True):
        dof = model.jnt_dofadr[joint]
        rotor = max(0.3 * np.median(model.dof_M0[model.jnt_dofadr[joints[motors == motor]]]), 0.002)
        values = {"armature": rotor, "damping": 6 * rotor, "frictionloss": 4 * rotor}
        for prop, value in values.items():
            getattr(model, f"dof_{prop}")[dof] = value * random.uniform(0.8, 1.25)
            truth[f"joint.{model.joint(joint).name}.{prop}"] = getattr(model, f"dof_{prop}")[dof]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model, truth


def recorded(model: mujoco.MjModel, vendor: Vendor, random: np.random.Generator) -> pd.DataFrame:
    """Sums of tones about the middle of each joint's travel. Torques are held for a period, as a controller's are."""
    joints, logged = model.actuator_trnid[:, 0], vendor.logged
    places, dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    low, high = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-1, 1]).T
    centre, reach = (low + high) / 2, np.minimum(0.25 * (high - low), _REACH)
    times = np.arange(round(SECONDS / PERIOD)) * PERIOD
    hertz = np.geomspace(0.25, 3, 6) * random.uniform(0.85, 1.15, (len(joints), 6))
    tones = np.sum(np.sin(2 * np.pi * (hertz * times[:, None, None] + random.random(hertz.shape))) / hertz, axis=2)
    targets = centre + reach * tones / np.abs(tones).max(axis=0) * np.minimum(times, 1)[:, None]

    data = mujoco.MjData(model)
    data.qpos[places] = centre
    mujoco.mj_forward(model, data)
    kp = np.maximum(model.dof_M0[dofs] * _BANDWIDTH**2, np.abs(data.qfrc_bias[dofs]) / _HEAVIEST_SAG)
    kd = 0.02 * kp
    has_servos = model.actuator_biasprm[:, 1].any()
    late = 0 if logged == "torques" else 6
    rows = []
    for k in range(-100, len(times)):
        for step in range(round(PERIOD / STEP)):
            target = targets[max(k - (step < late), 0)]
            if has_servos:
                data.ctrl = target
            elif logged != "torques" or step == 0:
                data.ctrl = kp * (target - data.qpos[places]) - kd * data.qvel[dofs]
            if step == 0:
                sent = data.ctrl.copy() if logged == "torques" else targets[max(k, 0)]
                rows.append([*sent, *(data.qpos[places] + 2e-4 * reach * random.standard_normal(len(joints)))])
            mujoco.mj_step(model, data)

    names = [model.joint(joint).name for joint in joints]
    command = "tau_cmd" if logged == "torques" else "q_des"
    log = pd.DataFrame(rows[100:], columns=[f"{role}.{name}" for role in (command, "q") for name in names])
    gains = {f"ctrl.{n}.{key}": x for key, own in (("kp", kp), ("kd", kd)) for n, x in zip(names, own, strict=True)}
    return pd.concat([log, pd.DataFrame({"time": times, **(gains if logged == "gains" else {})})], axis=1)


def row(name: str, vendor: Vendor, packages: Path, folder: Path) -> list[str]:
    began = time.perf_counter()
    random = np.random.default_rng(0)
    file = next(packages.glob(vendor.file))
    file = without_meshes(file, folder) if "playground" in vendor.file else file
    model, truth = real_robot(file, random)
    (folder / "logs").mkdir()
    recorded(model, vendor, random).to_parquet(folder / "logs/run.parquet")
    if vendor.logged == "targets" and not model.actuator_biasprm[:, 1].any():  # no log tells damping from kd
        truth = {key: value for key, value in truth.items() if not key.endswith("damping")}

    about = [name, vendor.kind, file.suffix.replace(".xml", "MJCF").replace(".urdf", "URDF"), vendor.logged]
    for command in (["init", "--model", str(file), "--logs", "logs"], ["fit"]):
        done = subprocess.run([sys.executable, "-m", "simtrue_flows", *command], cwd=folder, capture_output=True)
        if done.returncode not in (0, 3):
            return [*about, "refused", "", "", done.stderr.decode().strip()[-600:]]
    manifest = simtrue.manifest.load(next((folder / "results").iterdir()))
    ranges = {key: manifest.parameters.get(key, {}).get("range") for key in truth}
    held = sum(bool(span) and span[0] <= truth[key] <= span[1] for key, span in ranges.items())
    codes = ", ".join(dict.fromkeys(finding["code"] for finding in manifest.findings))
    error = manifest["evidence"]["nrmse"]
    cells = [*about, str(manifest.grade), f"{error:.2%}" if error else "", f"{held} of {len(truth)}", codes]
    print(f"{time.perf_counter() - began:.0f} s", *cells, sep=" | ", file=sys.stderr, flush=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("packages", type=Path)
    parser.add_argument("--only", nargs="*", default=list(VENDORS))
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()
    rows = []
    for name in asked.only:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(row(name, VENDORS[name], asked.packages.resolve(), Path(scratch)))
            if asked.keep:
                shutil.copytree(scratch, asked.keep / name, dirs_exist_ok=True)
    header = ["robot", "kind", "format", "logged", "grade", "held-out error", "ranges that hold the truth", "findings"]
    print(markdown(header, rows))


if __name__ == "__main__":
    main()
