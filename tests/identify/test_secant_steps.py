import numpy as np
from pytest import approx

import rigs
from simtrue.identify.solvers.secant_steps import past_ripples
from simtrue.identify.window_lengths import fit_windows
from simtrue.logs.align import align
from simtrue.shooting.experiment import experiment_of
from simtrue.shooting.problem import problem_of


def test_secant_steps_reach_the_truth_within_the_bounds_and_then_stop(tmp_path):
    log = rigs.pendulum_log(rigs.pendulum(damping=0.3), seconds=4)
    name = "joint.hinge.damping"
    job = rigs.job(tmp_path, log, rigs.pendulum(damping=0.5), {name: {"bounds": [0.1, 0.5]}})
    experiment = experiment_of(job, align(job))
    problem = problem_of(experiment, fit_windows(experiment, 0.5), experiment.space.start)
    start = problem.trial(experiment.space.start)
    noise = problem.noise(start)
    end = past_ripples(problem, start, noise)
    assert experiment.space.at(end.point)[name] == approx(0.3, rel=0.05)
    assert np.all(end.offsets == 0) and past_ripples(problem, end, noise) is None
