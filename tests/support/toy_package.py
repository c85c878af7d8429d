"""A copy of the package that has one more file, and the effect of `toy_effect.py` written by hand as its oracle."""

import os
import shutil
import subprocess
import sys

import mujoco
import numpy as np

import rigs


def run_with_toy_effect(folder, script):
    run_with("toy_effect.py", "sim/effects", folder, script)


def run_with(file, place, folder, script):
    """Run Python source in `folder`, where `simtrue` is a copy that has `file` in `place`. It may import `rigs`."""
    package = folder / "package" / "simtrue"
    if not package.exists():
        shutil.copytree(rigs.ROOT / "pipeline/simtrue", package, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(rigs.SUPPORT / file, package / place)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(package.parent), str(rigs.SUPPORT)])}
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def warming_by_hand(share, time_constant):
    """An `each_step` for `rigs.simulate`, which acts on the first joint."""
    frictionloss = load = None

    def each_step(k, model, data):
        nonlocal frictionloss, load
        mujoco.mj_forward(model, data)  # for this step's torque
        if k == 0:
            frictionloss = model.dof_frictionloss[0]
            load = abs(data.qfrc_actuator[0])
        load += (abs(data.qfrc_actuator[0]) - load) * -np.expm1(-model.opt.timestep / time_constant)
        model.dof_frictionloss[0] = frictionloss + share * load

    return each_step
