"""The posterior of a linear regression, against the textbook and against refitting."""

import numpy as np
from pytest import approx
from scipy.optimize import lsq_linear

from simtrue.posterior.posterior import Posterior
from simtrue.problem.normal_equations import SchurComplement

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(12, 20, 3))
"""(block, row, coordinate)"""
Y = X @ [1.0, -2.0, 0.5] + RANDOM.normal(size=(12, 20))


def posterior_of(y=Y, precision=0.0, upper=np.inf):
    blocks = SchurComplement(X.mT @ X, -np.einsum("brc,br->bc", X, y))
    return Posterior(blocks, precision * np.eye(3), np.zeros(3), np.full(3, -np.inf), np.full(3, upper))


def regression(blocks=slice(None), upper=np.inf):
    return lsq_linear(X[blocks].reshape(-1, 3), Y[blocks].ravel(), (-np.inf, upper)).x


def test_the_newton_step_is_the_bounded_least_squares_estimate():
    assert posterior_of().newton_step() == approx(regression())
    assert posterior_of(upper=0.7).newton_step() == approx(regression(upper=0.7), abs=1e-6)


def test_a_prior_makes_it_ridge_regression():
    rows = np.vstack([X.reshape(-1, 3), 10 * np.eye(3)])
    ridge = np.linalg.lstsq(rows, np.append(Y, np.zeros(3)))[0]
    assert posterior_of(precision=100).newton_step() == approx(ridge)


def test_leaving_out_a_block_is_the_same_as_fitting_without_it():
    posterior = posterior_of()
    steps = posterior.steps_without_each(posterior.newton_step())
    for block in range(len(X)):
        is_left_out = np.arange(len(X)) == block
        assert steps[block] == approx(regression(~is_left_out))
        assert posterior.without(is_left_out).newton_step() == approx(regression(~is_left_out))


def test_a_step_changes_the_cost_as_it_changes_the_sum_of_squares():
    step = np.array([0.3, -1.0, 2.0])
    changes = np.sum((Y - X @ step) ** 2 - Y**2, axis=1)
    assert posterior_of().block_changes(step) == approx(changes)
    assert posterior_of().change(step) == approx(changes.sum())
    assert posterior_of().mahalanobis(step) == approx(np.linalg.norm(X @ step))


def test_noise_three_times_that_which_was_assumed_gives_a_dispersion_of_nine():
    random = np.random.default_rng(1)
    dispersions = [posterior_of(3 * random.normal(size=Y.shape)).dispersion for _ in range(200)]
    assert np.mean(dispersions) == approx(9, rel=0.15)
