"""The drone's logs are not from MuJoCo."""

import pytest

import feedback_plants
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.mistakes import mistakes
from simtrue.problem.experiment import experiment_of
from simtrue.settings import load_project


def found(folder):
    job = load_job(load_project(folder), "quadrotor")
    aligned = align(job)
    return mistakes(experiment_of(job, aligned).source, aligned)


def write(folder, order=(1, 2, 3, 4), **options):
    signals = {f"ctrl.m{k}": f"ctrl.m{column}" for k, column in enumerate(order, 1)}
    settings = {"signals": signals | {"qpos.*": "qpos.*", "qvel.*": "qvel.*"}}
    feedback_plants.write_project(folder, "quadrotor", "gusts", 0, seconds=6, runs=2, settings=settings, **options)
    return folder


@pytest.mark.parametrize("order", [(2, 1, 3, 4), (3, 2, 1, 4), (2, 3, 4, 1)])
def test_the_right_order_is_given(tmp_path, order):
    [finding] = found(write(tmp_path, order))
    assert finding.code == "rotor_order"
    assert ", ".join(f'ctrl.m{k}: "ctrl.m{k}"' for k in range(1, 5)) in finding.message


def test_rotors_that_spin_the_other_way(tmp_path):
    model = write(tmp_path) / "model.xml"
    model.write_text(model.read_text().replace(" -0.14", " +0.14").replace(" 0.14", " -0.14"))
    [finding] = found(tmp_path)
    assert "against its rotors' torque about z" in finding.message


@pytest.mark.parametrize("force_scale", [0, 1, 5])
def test_gusts_are_no_mistake(tmp_path, force_scale):
    assert found(write(tmp_path, force_scale=force_scale)) == []
