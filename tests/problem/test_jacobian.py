"""The sparse Jacobian against plain finite differences, and the Schur step against a dense solve."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

import rigs
from simtrue.identify.stage import identify
from simtrue.intervals.stage import intervals
from simtrue.logs.align import align
from simtrue.posterior.linalg import bounded_step
from simtrue.problem import holding
from simtrue.problem.experiment import experiment_of
from simtrue.problem.normal_equations import NormalEquations
from simtrue.problem.setup import setup_of
from simtrue.problem.windows import cut, whole

LINK = """<body name="{0}" pos="{1} 0 -0.2"><joint name="{0}" axis="0 1 0" armature="0.02" damping="0.2"/>
<inertial pos="0 0 -0.1" mass="1" diaginertia="0.01 0.01 0.01"/>"""
TWO_LIMBS = f"""<mujoco><option timestep="0.002" integrator="implicitfast"/><worldbody>
{LINK.format("a", 0)}{LINK.format("b", 0)}</body></body>{LINK.format("c", 1)}</body></worldbody>
<actuator>{"".join(f'<position name="{j}" joint="{j}" kp="15" kv="2"/>' for j in "abc")}</actuator>EXTRA</mujoco>"""
TENDON = '<tendon><fixed stiffness="3"><joint joint="a" coef="1"/><joint joint="c" coef="-1"/></fixed></tendon>'
PARAMETERS = {
    "joint.*.damping": {},
    "joint.*.armature": {"shared": True},
    "body.b.mass": {},
    "actuator.c.delay": {"start": 0.005},
    "signal.qpos.a.gain": {},
}


def two_limbs(folder, extra=""):
    model = TWO_LIMBS.replace("EXTRA", extra)
    commands = rigs.tones(3, channels=3, size=0.5)
    angles = rigs.noisy(rigs.simulate(model.replace('"0.2"', '"0.3"'), commands)["qpos"], 1e-3)
    columns = {
        f"{kind}.{j}": x[:, k] for kind, x in (("ctrl", commands), ("qpos", angles)) for k, j in enumerate("abc")
    }
    job = rigs.job(folder, rigs.table(columns), model, PARAMETERS, holdout=0)
    experiment = experiment_of(job, align(job))
    return setup_of(experiment, cut(whole(experiment.aligned.fit), 1.0), experiment.space.start)


def by_central_differences(setup, trial, noise, step=1e-5):
    """JᵀJ and Jᵀr of each window, with one pair of rollouts for each unknown."""
    [residuals] = trial.residuals
    whitening = noise.whitening(residuals, setup.weights(0))
    n = len(trial.point)
    columns = []
    for move in step * np.eye(n + setup.states.size):
        ahead, behind = (setup.trial(trial.point + s * move[:n], trial.offsets + s * move[n:]) for s in (1, -1))
        columns.append((ahead.residuals[0] - behind.residuals[0]) / (2 * step) * whitening)
    jacobian = np.reshape(columns, (len(columns), len(setup.windows), -1))
    hessians = np.einsum("iwr,jwr->wij", jacobian, jacobian)
    hessians[:, n:, n:] += np.eye(setup.states.size)
    return hessians, np.einsum("iwr,wr->wi", jacobian, (residuals * whitening).reshape(len(residuals), -1))


def largest_error(equations, hessians):
    """Relative to the geometric mean of the two diagonal entries."""
    size = np.sqrt(np.einsum("wii->wi", hessians))
    return np.abs((equations.hessians - hessians) / (size[:, :, None] * size[:, None])).max()


@pytest.fixture
def _without_a_hold(monkeypatch):
    monkeypatch.setattr(holding, "HOLDS", (0.0,))


@pytest.mark.usefixtures("_without_a_hold")
@pytest.mark.parametrize(("extra", "subsystems", "colours"), [("", 2, 5), (TENDON, 1, 7)], ids=["apart", "coupled"])
def test_the_sparse_jacobian_is_that_of_plain_differences(tmp_path, extra, subsystems, colours):
    setup = two_limbs(tmp_path, extra)
    sparsity = setup.jacobian.sparsity
    assert (len(sparsity.subsystems), sparsity.colours.max() + 1) == (subsystems, colours)
    trial = setup.trial(setup.space.start)
    noise = setup.noise(trial)
    hessians, gradients = by_central_differences(setup, trial, noise)
    equations = setup.linearize(trial, noise)
    assert largest_error(equations, hessians) < 1e-3
    np.testing.assert_allclose(equations.gradients, gradients, atol=1e-3 * np.abs(gradients).max())


@pytest.mark.usefixtures("_without_a_hold")
def test_the_economies_stay_near_it(tmp_path):
    setup = two_limbs(tmp_path)
    trial = setup.trial(setup.space.start)
    noise = setup.noise(trial)
    hessians, _ = by_central_differences(setup, trial, noise)
    assert 1e-6 < largest_error(replace(setup, memory=0.8).linearize(trial, noise), hessians) < 0.02
    assert 1e-3 < largest_error(replace(setup, stride=2).linearize(trial, noise), hessians) < 0.2


@pytest.mark.parametrize("damping", [0.0, np.array([0.0, 0.1, 1.0, 10.0])])
def test_the_schur_step_is_that_of_a_dense_solve(damping):
    windows, n, states = 4, 3, 5
    random = np.random.default_rng(0)
    jacobians = random.normal(size=(windows, 30, n + states))
    residuals = random.normal(size=(windows, 30))
    equations = NormalEquations(jacobians.mT @ jacobians, np.einsum("wri,wr->wi", jacobians, residuals), n)
    complement, response = equations.eliminate_states(damping)
    step = -np.linalg.solve(complement.hessians.sum(axis=0), complement.gradients.sum(axis=0))
    state_steps = -response @ np.append(step, 1)

    dense = np.zeros((windows, 30, n + windows * states))
    for w in range(windows):
        dense[w, :, :n] = jacobians[w, :, :n]
        dense[w, :, n + w * states : n + (w + 1) * states] = jacobians[w, :, n:]
    dense = dense.reshape(windows * 30, -1)
    hessian = dense.T @ dense
    marquardt = np.concatenate([np.zeros(n), np.repeat(damping * np.ones(windows), states)]) * np.diag(hessian)
    expected = -np.linalg.solve(hessian + np.diag(marquardt), dense.T @ residuals.ravel())
    np.testing.assert_allclose(np.concatenate([step, state_steps.ravel()]), expected, atol=1e-12)
    change = np.sum((residuals.ravel() + dense @ expected) ** 2) - np.sum(residuals**2)
    assert equations.predicted_change(step, state_steps).sum() == pytest.approx(change)


def test_a_bounded_step_is_the_constrained_minimum():
    random = np.random.default_rng(1)
    root = random.normal(size=(8, 5))
    hessian, gradient = root.T @ root, 3 * random.normal(size=5)
    step = bounded_step(hessian, gradient, np.full(5, -0.4), np.full(5, 0.6))
    expected = minimize(lambda d: 2 * gradient @ d + d @ hessian @ d, np.zeros(5), bounds=[(-0.4, 0.6)] * 5, tol=1e-14)
    assert np.isin(step, [-0.4, 0.6]).any()
    np.testing.assert_allclose(step, expected.x, atol=1e-6)


def test_a_coarse_jacobian_leaves_the_intervals_much_as_they_are(tmp_path, monkeypatch):
    job = rigs.job(tmp_path)
    aligned = align(job)
    coarse = identify(job, aligned)
    monkeypatch.setattr("simtrue.problem.jacobian.STRIDES", ())
    exact = identify(job, aligned)
    assert coarse.stride > 1 == exact.stride
    approximate, true = (intervals(job, aligned, estimate) for estimate in (coarse, exact))
    assert approximate.above == pytest.approx(true.above, rel=0.3)
    assert (np.abs(approximate.values - true.values) < 0.5 * true.above).all()


def test_held_link_dynamics_give_nearly_the_same_rollout_and_jacobian(tmp_path):
    setup = two_limbs(tmp_path)
    exact = setup.trial(setup.space.start)
    hold, held = holding.longest_hold(setup, exact, 0.2)
    change = np.linalg.norm(held.residuals[0] - exact.residuals[0]) / np.linalg.norm(exact.residuals[0])
    assert hold > 0 and 0 < change < 0.2
    assert holding.longest_hold(setup, exact, 1e-6) == (0, exact)
    noise = setup.noise(exact)
    assert largest_error(setup.linearize(exact, noise), by_central_differences(setup, exact, noise)[0]) < 0.05
