"""Whether commands answer to the motion is told from the logs alone. The plants are not MuJoCo."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lsim

import feedback_plants
import rigs
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.settings import load_project
from simtrue.solve import feedback

TIME = np.arange(4000) * 0.002
RANDOM = np.random.default_rng(0)
PLANNED = {
    "tones": rigs.tones(8)[:, 0],
    "chirp": np.sin(2 * np.pi * (0.2 + 0.6 * TIME) * TIME),
    "steps": np.repeat(RANDOM.uniform(-1, 1, 20), 200),
    "binary": np.repeat(RANDOM.choice([-1.0, 1.0], 200), 20),
    "white": RANDOM.normal(size=len(TIME)),
}


def is_modelled(folder, robot):
    job = load_job(load_project(folder), robot)
    return feedback.is_modelled(experiment_of(job, align(job)))


@pytest.mark.parametrize("machine", feedback_plants.MACHINES)
@pytest.mark.parametrize("forces", ["none", "steps"])
def test_a_controller_is_found(tmp_path, machine, forces):
    feedback_plants.write_project(tmp_path, machine, forces, 0, seconds=5, runs=2)
    assert is_modelled(tmp_path, machine)


@pytest.mark.parametrize("forces", feedback_plants.FORCES)
def test_unknown_forces_alone_are_no_controller(tmp_path, forces):
    feedback_plants.write_project(tmp_path, "arm", forces, 0, seconds=5, runs=2, open_loop=True)
    assert not is_modelled(tmp_path, "arm")


@pytest.mark.parametrize("shape", PLANNED)
def test_planned_commands_are_replayed(tmp_path, shape):
    _, angle, _ = lsim(([1.0], [0.13, 0.17, 2.9]), PLANNED[shape], TIME, interp=False)
    rigs.project(tmp_path, rigs.table({"ctrl.drive": PLANNED[shape], "qpos.hinge": rigs.noisy(angle, 2e-4)}))
    assert not is_modelled(tmp_path, "rig")


@pytest.mark.parametrize(
    ("identify", "open_loop", "expected"),
    [({"feedback": False}, False, False), ({"window": 0.2}, False, False), ({"feedback": True}, True, True)],
)
def test_the_settings_overrule_the_data(tmp_path, identify, open_loop, expected):
    settings = {"identify": identify}
    feedback_plants.write_project(tmp_path, "arm", "gusts", 0, seconds=5, settings=settings, open_loop=open_loop)
    assert is_modelled(tmp_path, "arm") == expected


@pytest.mark.parametrize("shape", ["binary", "white"])
def test_readings_that_show_their_own_command_are_no_controller(tmp_path, shape):
    """They are logged after the step, and one is the motor's force."""
    sent = PLANNED[shape]
    _, _, states = lsim(([[0, 1], [-22, -1.3]], [[0], [7.7]], [[1, 0]], [[0]]), sent, TIME, interp=False)
    columns = {"qpos.hinge": rigs.noisy(states[1:, 0], 2e-4), "qvel.hinge": rigs.noisy(states[1:, 1], 1e-3, 1)}
    rigs.project(tmp_path, rigs.table({"ctrl.drive": sent[:-1], "force.drive": rigs.noisy(sent[:-1], 0.01), **columns}))
    assert not is_modelled(tmp_path, "rig")


def edited(folder, change):
    for path in (folder / "logs").iterdir():
        change(pd.read_parquet(path)).to_parquet(path)


def test_readings_that_are_stamped_late_still_show_the_controller(tmp_path):
    def late(log):
        return log.assign(**log.filter(regex="^q").shift(2)).dropna()

    feedback_plants.write_project(tmp_path, "arm", "gusts", 0, seconds=5)
    edited(tmp_path, late)
    assert is_modelled(tmp_path, "arm")


@pytest.mark.parametrize("weight", [0, 1])
def test_one_log_under_a_controller_is_enough_if_it_counts(tmp_path, weight):
    settings = {"conditions": {"closed": {"weight": weight}}}
    feedback_plants.write_project(tmp_path, "arm", "gusts", 0, seconds=5, runs=4, settings=settings, open_loop=True)
    feedback_plants.write_project(tmp_path / "other", "arm", "gusts", 0, seconds=5, runs=1)
    (tmp_path / "other/logs/run1.parquet").rename(tmp_path / "logs/closed.parquet")
    assert is_modelled(tmp_path, "arm") == bool(weight)
