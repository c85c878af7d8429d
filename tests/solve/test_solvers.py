"""One known-answer suite for every solver, and checkpoints."""

import json
import signal
import subprocess
import time

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
import services
import simtrue
from rigs import BASIC, SERVO, pendulum, pendulum_log, value
from simtrue import progress
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.problem import Problem
from simtrue.problem.setup import regression_of, setup_of
from simtrue.problem.windows import cut, whole
from simtrue.solve import least_squares
from simtrue.solve.search import SOLVERS
from simtrue.solve.solution import Effort, Stop

EULER = pendulum(actuator=SERVO).replace("implicitfast", "Euler")
# name: (true model, first guess, parameters, answer)
SUITE = {
    "one value": (pendulum(damping=0.3), pendulum(), {"joint.hinge.damping": {}}, [0.3]),
    "far start": (
        pendulum(0.02, 0.3, 0.1),
        pendulum(0.06, 0.1),
        BASIC | {"joint.hinge.frictionloss": {}},
        [0.3, 0.02, 0.1],
    ),
    "on a bound": (pendulum(damping=0.3), pendulum(), {"joint.hinge.damping": {"bounds": [0, 0.2]}}, [0.2]),
    "diverging neighbours": (
        EULER.replace('"0.5"', '"120"'),
        EULER.replace('"0.5"', '"140"'),
        {"actuator.drive.kd": {"bounds": [0, 2000]}},
        [120],
    ),
}


def set_up(folder, log, model, parameters):
    job = rigs.job(folder, log, model, parameters, holdout=0)
    return experiment_of(job, align(job))


def problem_for(folder, case):
    truth, model, parameters, _ = SUITE[case]
    commands = rigs.tones(3)
    run = rigs.simulate(truth, commands)
    log = rigs.table({"ctrl.drive": commands[:, 0], "qpos.hinge": run["qpos"][:, 0], "qvel.hinge": run["qvel"][:, 0]})
    experiment = set_up(folder, log, model, parameters)
    return setup_of(experiment, cut(whole(experiment.aligned.fit), 0.5), experiment.space.start)


@pytest.mark.parametrize("case", SUITE)
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_finds_the_answer_inside_the_bounds(tmp_path, monkeypatch, solver, case):
    setup = problem_for(tmp_path, case)
    space, values = setup.space, setup.space.values

    def inside(points):
        assert ((space.lower <= points) & (points <= space.upper)).all()
        return values(points)

    monkeypatch.setattr(space, "values", inside)
    solution = SOLVERS[solver](Problem([setup]), setup.trial(space.start), Effort(iterations=150))
    assert solution.stop.converged
    assert list(space.at(solution.trial.point).values()) == approx(SUITE[case][3], rel=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_says_when_it_ran_out(tmp_path, solver):
    setup = problem_for(tmp_path, "far start")
    solution = SOLVERS[solver](Problem([setup]), setup.trial(setup.space.start), Effort(iterations=1))
    assert solution.stop is Stop.BUDGET


def test_inverse_dynamics_alone_comes_close(tmp_path):
    log = pendulum_log(pendulum(0.05, 0.3, mass=1.5), size=3)
    experiment = set_up(tmp_path, log, pendulum(mass=0.5), {"joint.hinge.damping": {}, "body.arm.mass": {}})
    assert inverse_dynamics.applies(experiment)
    solution = least_squares.fit(regression_of(experiment, 200), experiment.space.start, Effort())
    assert list(experiment.space.at(solution.trial.point).values()) == approx([0.3, 1.5], rel=0.05)


def test_setups_with_different_predictors_add_up_to_one_problem(tmp_path):
    log = pendulum_log(pendulum(0.05, 0.3, mass=1.5), size=3)
    experiment = set_up(tmp_path, log, pendulum(mass=1.2), {"joint.hinge.damping": {}, "body.arm.mass": {}})
    space = experiment.space
    rollout = setup_of(experiment, cut(whole(experiment.aligned.fit), 0.5), space.start)
    setups = [rollout, regression_of(experiment, 200)]
    problem = Problem(setups)

    def information(problem):
        trial = problem.trial(space.start)
        return problem.linearize(trial, problem.noise(trial), trial).schur_complement.hessians.sum(axis=0)

    assert information(problem) == approx(sum(information(Problem([setup])) for setup in setups))
    solution = least_squares.solve(problem, problem.trial(space.start), Effort())
    assert list(space.at(solution.trial.point).values()) == approx([0.3, 1.5], rel=0.005)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_height_that_chatters_does_not_decide_a_sliding_blocks_friction(tmp_path, seed):
    """MuJoCo's sliding contact hops, and a block with no friction predicts that best."""

    def block(friction):
        feet = "".join(f'<geom name="pad{k}" size="0.02" pos="{x} 0 0"/>' for k, x in enumerate((-0.1, 0.1)))
        return f"""<mujoco><option cone="elliptic"/><default><geom friction="{friction}"/></default><worldbody>
          <geom type="plane" size="0 0 1"/><body pos="0 0 0.02"><inertial pos="0 0 0" mass="2" diaginertia="1 1 1"/>
          <joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" axis="0 0 1"/>{feet}</body>
        </worldbody><actuator><motor name="push" joint="x"/></actuator></mujoco>"""

    commands = rigs.tones(5, size=22, seed=seed)
    run = rigs.simulate(block(0.5), commands)
    columns = {"ctrl.push": commands[:, 0]}
    for field, sigma in (("qpos", 3e-4), ("qvel", 3e-3)):
        columns[f"{field}.x"], columns[f"{field}.z"] = rigs.noisy(run[field], sigma, seed + len(columns)).T
    manifest = rigs.fit(tmp_path, rigs.table(columns), block(0.3), {"geom.pad*.friction": {"shared": True}})
    assert value(manifest, "geom.pad0.friction") == approx(0.5, rel=0.05)


def tosses(count, seed):
    def cube(friction):
        box = f'<geom name="cube" type="box" size="0.05 0.05 0.05" mass="0.4" priority="1" friction="{friction}" solref="0.01 0.5"/>'
        return f'<mujoco><option cone="elliptic"/><worldbody><geom type="plane" size="1 1 1"/><body><freejoint name="c"/>{box}</body></worldbody></mujoco>'

    random, logs = np.random.default_rng(seed), {}
    names = [f"qpos.c.{n}" for n in ("x", "y", "z", "qw", "qx", "qy", "qz")] + [
        f"qvel.c.{k}{a}" for k in "vw" for a in "xyz"
    ]
    truth = mujoco.MjModel.from_xml_string(cube(0.25))
    for toss in range(count):
        quat = random.normal(size=4)
        run = rigs.simulate(
            truth,
            np.zeros((350, 0)),
            [0, 0, 0.15, *quat / np.linalg.norm(quat)],
            random.normal(size=6) * [1, 1, 0.3, 4, 4, 4],
        )
        state = np.hstack([run["qpos"], run["qvel"]]) + random.normal(size=(350, 13)) * np.repeat(
            [3e-4, 2e-3, 5e-3, 5e-2], [3, 4, 3, 3]
        )
        logs[f"toss_{toss:02}"] = rigs.table(dict(zip(names, state.T, strict=True)))[::3]
    return logs, cube(0.6)


@pytest.mark.parametrize("seed", [0, 12])  # with 12, the cost's deepest dip lies 7% from the truth
def test_impacts_choose_cma_es_and_still_get_a_sound_interval(tmp_path, seed):
    manifest = rigs.fit(tmp_path, *tosses(30, seed), {"geom.cube.friction": {"bounds": [0.02, 1]}}, holdout=["toss_2*"])
    low, high = manifest.parameters["geom.cube.friction"]["interval"]
    assert manifest["evidence"]["fit"]["solver"] == "cma"
    assert 0.22 < low < 0.25 < high < 0.28


def test_cma_es_can_be_asked_for(tmp_path):
    manifest = rigs.fit(tmp_path, identify={"solver": "cma"})
    assert (manifest["evidence"]["fit"]["solver"], value(manifest, "joint.hinge.damping")) == (
        "cma",
        approx(0.17, rel=0.01),
    )


LONG = {"parameters": BASIC | {"body.arm.mass": {}, "joint.hinge.frictionloss": {}}}


def test_an_interrupted_fit_resumes_to_the_same_manifest(tmp_path):
    log, heard = pendulum_log(seconds=40), []
    whole_run = rigs.fit(tmp_path / "whole", log, **LONG)

    def interrupt(message):
        if "all data" in message:
            raise KeyboardInterrupt

    with progress.listen(interrupt), pytest.raises(KeyboardInterrupt):
        rigs.fit(tmp_path / "cut", log, **LONG)
    checkpoints = tmp_path / "cut/.simtrue/checkpoints/rig"
    assert json.loads((checkpoints / "best.json").read_text())["joint.hinge.damping"] == approx(0.17, rel=0.02)
    with progress.listen(heard.append):
        assert simtrue.fit(tmp_path / "cut", "rig") == whole_run
    assert any("resumed" in message for message in heard)
    assert not checkpoints.exists()


def test_ctrl_c_exits_130_and_keeps_the_best_values(tmp_path):
    best = rigs.project(tmp_path, pendulum_log(seconds=120), **LONG) / ".simtrue/checkpoints/rig/best.json"

    services.hear_ctrl_c()
    with subprocess.Popen(["simtrue", "fit"], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        while not best.exists() and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(signal.SIGINT)
        assert "the next run resumes" in run.stderr.read()
    assert run.returncode == 130
    assert set(json.loads(best.read_text())) == set(LONG["parameters"])
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("spare", [0, 2**62], ids=["on disk", "computed again"])
def test_a_jacobian_that_does_not_fit_in_memory_gives_the_same_manifest(tmp_path, monkeypatch, spare):
    usual = rigs.fit(tmp_path / "usual")
    monkeypatch.setattr("simtrue.problem.jacobian_blocks.IN_MEMORY", 0)
    monkeypatch.setattr("simtrue.problem.jacobian_blocks._SPARE_DISK", spare)
    assert rigs.fit(tmp_path / "large") == usual


def test_a_start_from_inverse_dynamics_does_not_lead_to_the_pendulums_other_length(tmp_path):
    """At 0.07 m the pole has the same period as at 0.29 m, and a delay makes inverse dynamics favour that."""

    def cart_pole(mass, length):
        pole = f'<body name="pole"><joint name="hinge" axis="0 1 0"/><inertial pos="0 0 {-length}" mass="0.2" diaginertia="0.004 0.004 0.0001"/></body>'
        cart = f'<body name="cart"><joint name="x" type="slide" axis="1 0 0" damping="1"/><inertial pos="0 0 0" mass="{mass}" diaginertia="1 1 1"/>{pole}</body>'
        return f'<mujoco><worldbody>{cart}</worldbody><actuator><motor name="push" joint="x"/></actuator></mujoco>'

    commands = rigs.tones(5, size=2)
    qpos = rigs.noisy(rigs.simulate(cart_pole(1.8, 0.29), np.pad(commands, ((20, 0), (0, 0)))[:-20])["qpos"], 3e-4)
    logs = rigs.table({"ctrl.push": commands[:, 0], "qpos.x": qpos[:, 0], "qpos.hinge": qpos[:, 1]})[::5]
    parameters = {"body.cart.mass": {}, "body.pole.com_z": {}, "actuator.push.delay": {"bounds": [0, 0.08]}}
    assert value(rigs.fit(tmp_path, logs, cart_pole(1, 0.25), parameters), "body.pole.com_z") == approx(-0.29, rel=0.05)
