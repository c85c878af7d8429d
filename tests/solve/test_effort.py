"""How many steps a fit simulates. Steps, unlike seconds, are the same on every machine."""

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
from simtrue.identify.stage import identify
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of

ARM = (rigs.ROOT / "models/arm.xml").read_text()


@pytest.mark.parametrize("seed", [0, 3])
def test_a_few_hard_initial_states_do_not_cost_a_new_jacobian(tmp_path, seed):
    model, random, truth = mujoco.MjModel.from_xml_string(ARM), np.random.default_rng(seed), {}
    joints = [model.joint(j).name for j in range(model.njnt)]
    for joint in joints:
        for prop in ("armature", "damping", "frictionloss"):
            getattr(model.joint(joint), prop)[:] *= 2 ** random.uniform(-1, 1)
            truth[f"joint.{joint}.{prop}"] = getattr(model.joint(joint), prop)[0]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    commands = rigs.tones(60.0, len(joints), 0.3, seed)
    positions = rigs.noisy(rigs.simulate(model, commands)["qpos"], 2e-4, seed)
    columns = {f"ctrl.{joint}": x for joint, x in zip(joints, commands.T, strict=True)}
    columns |= {f"qpos.{joint}": x for joint, x in zip(joints, positions.T, strict=True)}
    job = rigs.job(tmp_path, rigs.table(columns), ARM, {name: {} for name in truth})
    estimate = identify(job, aligned := align(job))
    assert experiment_of(job, aligned).space.at(estimate.point) == approx(truth, rel=0.01)
    one_exact_jacobian = len(truth) * len(commands)
    assert estimate.steps < one_exact_jacobian
