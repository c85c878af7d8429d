"""The MJX back end against MuJoCo, on the CPU: a leg that hops on a floor."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import rigs
from simtrue.errors import InputError
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.problem.setup import setup_of
from simtrue.problem.windows import cut, whole
from simtrue.settings import load_project
from simtrue.sim.mjx import choice
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.episodes import Timing
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import Task

pytestmark = pytest.mark.slow
pytest.importorskip("mujoco.mjx")

LEG = """<mujoco><option timestep="0.002" integrator="implicitfast" tolerance="1e-12"/><worldbody>
  <geom name="floor" type="plane" size="1 1 0.1"/>
  <body name="hip" pos="0 0 0.25"><joint name="height" type="slide" axis="0 0 1"/><inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>
    <body name="leg"><joint name="knee" axis="0 1 0" armature="0.01" damping="0.1"/><geom name="foot" pos="0.1 0 -0.22" size="0.03" mass="0.2"/></body>
  </body></worldbody>
  <actuator><position name="knee" joint="knee" kp="20" kv="0.3"/></actuator>
  <sensor><jointpos name="angle" joint="knee"/></sensor></mujoco>"""
RANGES = {
    "body.hip.mass": (1.0, 0.8, 1.4),
    "geom.floor.friction": (0.7, 0.4, 1.0),
    "actuator.knee.delay": (0.01, 0.005, 0.02),
    "actuator.knee.slewmax": (3.0, 2.0, 4.0),
    "joint.knee.load_friction": (0.1, 0.05, 0.2),
    "joint.knee.disturbance": (0.05, 0.04, 0.06),
}


def leg(folder, model=LEG):
    wave = rigs.tones(1.0, channels=3, size=0.3)
    log = rigs.table({"ctrl.knee": wave[:, 0], "sensor.angle": wave[:, 1], "qpos.height": 0.01 * wave[:, 2]})
    entries = {name: {"bounds": [low, high]} for name, (_, low, high) in RANGES.items() if "disturbance" not in name}
    job = rigs.job(folder, log, model, entries | {"joint.knee.disturbance": {"fixed": 0.05}})
    return experiment_of(job, align(job))


def test_a_cloud_is_replayed_as_in_mujoco(tmp_path, monkeypatch):
    experiment = leg(tmp_path)
    space = experiment.space
    points = np.random.default_rng(0).uniform(space.lower, space.upper, (3, len(space)))
    found = {}
    for chosen in "01":
        monkeypatch.setenv(choice.VARIABLE, chosen)
        shaken = experiment.drawing_from(np.random.default_rng(1))
        setup = setup_of(shaken, cut(whole(experiment.aligned.fit), 0.35), space.start)
        found[chosen], failed = setup.residuals(setup.packs[0], points, np.zeros((2, setup.states.size)))
        assert not failed.any()
    assert {backend.name for backend in experiment.plants.meter._by_backend} == {"mujoco", "mjx"}
    assert np.abs(found["1"] - found["0"]).max() < 1e-4 * np.ptp(found["0"], axis=0).max()


def test_a_policy_scores_as_in_mujoco_also_when_the_dynamics_jump(tmp_path, monkeypatch):
    dynamics = Dynamics(rigs.results(tmp_path, LEG, RANGES | {"joint.knee.backlash": (0.02, 0.01, 0.03)}))
    job = load_job(load_project(tmp_path), "rig", with_logs=False)
    hop = Task(lambda s: 0.4 * np.sin(12 * s.time) - 0.2 * s.sensordata, lambda s, _: s.qpos.sum(axis=1))
    first, later = (dynamics.sample(4, np.random.default_rng(seed)) for seed in (0, 1))
    returns = {}
    for chosen in "01":
        monkeypatch.setenv(choice.VARIABLE, chosen)
        simulator = Simulator(job, dynamics.manifest, 50)
        returns[chosen] = simulator.run(hop, first, 0.8, 0, later, 0.004, Timing(jitter=0.01)).returns
        assert simulator.has_used_mjx == (chosen == "1")
    assert returns["1"] == approx(returns["0"], abs=1e-3 * np.ptp(returns["0"]))


def test_it_is_taken_by_itself_only_where_it_agrees_and_is_faster(tmp_path, monkeypatch):
    from simtrue.sim.mjx import worlds

    plant = leg(tmp_path).plant
    assert not choice.takes(plant, 8, 10**9), "there is no accelerator"
    monkeypatch.setattr(worlds, "has_accelerator", lambda: True)
    seconds, pose = choice._in_mujoco(plant)
    assert not choice.takes(plant, 8, 1000), "compiling would take longer than the work"

    monkeypatch.setattr(choice, "_in_mujoco", lambda _: (1e4 * seconds, pose))
    plant = replace(plant)
    assert choice.takes(plant, 8, 10**9)
    monkeypatch.setattr(choice, "_in_mujoco", lambda _: (1e-3 * seconds, pose))
    assert not choice.takes(plant, 8, 10**12)
    monkeypatch.setattr(choice, "_in_mujoco", lambda _: (1e4 * seconds, pose + 0.01))
    assert not choice.takes(replace(plant), 8, 10**9)


def test_a_wrong_choice_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(choice.VARIABLE, "yes")
    with pytest.raises(InputError, match="SIMTRUE_MJX is 'yes'"):
        choice.takes(leg(tmp_path).plant, 1, 1)
