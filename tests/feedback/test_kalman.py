"""The filter against the joint Gaussian density of all the readings, which needs no recursion."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import multivariate_normal

from simtrue.problem.predictors.filter import kalman
from simtrue.problem.predictors.filter.likelihood import Record
from simtrue.problem.predictors.filter.linearization import Linearization

ROWS, H = 40, 0.05
F = np.array([[1, H, H * H / 2], [0, 1, H]])
"""A unit mass. Its position and its acceleration are read."""
C = np.array([[1.0, 0, 0], [0, 0, 1]])
LINEAR = Linearization(np.zeros((1, 2)), np.ones((1, 1)), F[None, None], C[None, None], ROWS, np.zeros((1, ROWS, 1)))
SEEN = np.column_stack([(np.arange(ROWS) % 4 == 0) & (abs(np.arange(ROWS) - 20) > 6), np.ones(ROWS, bool)])
"""The position comes at a quarter of the rate, and has a gap."""
START = np.array([0.01, 0.04])
FIRST = {"increment": 0.2, "white": 0.05, "sensor": (1e-4, 0.02), "retention": 0.8}
OTHER = {"increment": 0.5, "white": 0.01, "sensor": (4e-4, 0.01), "retention": 0.6}


def variances(increment, white, sensor, retention):
    slow = np.array([increment / (1 - retention**2)])
    return kalman.Variances(slow, np.array([retention]), np.array([white]), np.array(sensor), START, np.array([], int))


def covariance(increment, white, sensor, retention):
    """Each reading is linear in the start and in the forces."""
    time = np.arange(ROWS)
    lags = time[:, None] - time
    forces = increment / (1 - retention**2) * retention ** abs(lags) + white * np.eye(ROWS)
    by_force = np.stack([H * H * np.maximum(lags - 0.5, 0), np.eye(ROWS)], axis=1)[SEEN]
    by_start = np.stack([np.column_stack([time * 0 + 1, time * H]), np.zeros((ROWS, 2))], axis=1)[SEEN]
    noise = np.diag(np.broadcast_to(sensor, SEEN.shape)[SEEN])
    return by_force @ forces @ by_force.T + by_start * START @ by_start.T + noise


READINGS = np.random.default_rng(0).multivariate_normal(np.zeros(SEEN.sum()), covariance(**FIRST))


def density(**noise):
    return multivariate_normal.logpdf(READINGS, cov=covariance(**noise)) + len(READINGS) * np.log(2 * np.pi) / 2


@pytest.fixture(scope="module")
def record():
    gains = kalman.gains_of(LINEAR, variances(**FIRST), SEEN[None].astype(int))
    readings = np.zeros(SEEN.shape)
    readings[SEEN] = READINGS
    state, innovations, slow = np.zeros(3), [], []
    for row in range(ROWS):
        innovations.append((readings[row] - C @ state) * SEEN[row])
        slow.append(state[2:])
        state = np.append(F @ state, FIRST["retention"] * state[2]) + innovations[-1] @ gains.gains[row, 0]
    return Record(gains, SEEN[None].astype(int), np.array([innovations]), np.array([slow]))


@pytest.mark.parametrize("noise", [FIRST, OTHER], ids=["the run's own noise", "another"])
def test_the_likelihood_is_the_joint_density(record, noise):
    assert record.score(variances(**noise)).likelihood == approx(density(**noise))


def test_its_slopes_along_the_sensors_and_the_white_force(record):
    score = record.score(variances(**OTHER))
    _, by_white, *by_sensor = (score.observed - score.expected) / 2
    step = 1e-8
    for slope, nudge in zip(by_sensor, step * np.eye(2), strict=True):
        nudged = density(**OTHER | {"sensor": OTHER["sensor"] + nudge})
        assert slope == approx((nudged - density(**OTHER)) / step, rel=0.01)
    nudged = density(**OTHER | {"white": OTHER["white"] + step})
    assert by_white == approx((nudged - density(**OTHER)) / step, rel=0.1)
