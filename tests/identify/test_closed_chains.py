"""A robot whose state is partly unlogged: a closed chain that is not MuJoCo's."""

import mujoco
import numpy as np

import four_bar
import simtrue
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.problem.setup import setup_of
from simtrue.settings import load_project
from simtrue.solve.window_lengths import fit_windows
from simtrue.verdict import unmeasured


def experiment_in(folder):
    job = load_job(load_project(folder), "rig")
    return experiment_of(job, align(job))


def test_no_initial_state_breaks_a_closed_chain(tmp_path):
    four_bar.write(tmp_path, seed=0, seconds=4)
    experiment = experiment_in(tmp_path)
    setup = setup_of(experiment, fit_windows(experiment, 0.3), experiment.space.start)
    offsets = np.random.default_rng(0).normal(0, 0.03, (len(setup.windows), setup.states.size))
    model = experiment.plant.model
    data = mujoco.MjData(model)
    for state in setup.starts(offsets):
        data.qpos, data.qvel = state[:3], state[3:]
        mujoco.mj_forward(model, data)
        assert np.abs(data.efc_pos[:3]).max() < 5e-5 and np.abs(data.efc_vel[:3]).max() < 1e-3
    assert "coupler, ankle. They follow" in unmeasured.described(experiment)[0].replace(" and", ",")


def test_a_linkage_is_identified_from_its_crank_alone(tmp_path):
    truth = four_bar.write(tmp_path, seed=1, seconds=6)
    manifest = simtrue.fit(tmp_path, "rig")
    assert manifest.accepted
    for name, true in truth.items():
        low, high = manifest.parameters[name]["range"]
        assert low <= true <= high and high - low < true, name
