"""Whether commands answer to the motion is told from the logs alone. The plants are not MuJoCo."""

import numpy as np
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
