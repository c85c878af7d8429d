import numpy as np
from pytest import approx

from simtrue.problem.noise import NoiseModel
from simtrue.problem.seldom_moving import seldom_moving


def one_at_a_time(windows=12):
    """Channel c moves in window c alone, but the last moves in all."""
    measured = np.full((windows, 50, 4), 0.7)
    wave = np.sin(np.arange(50) / 4)
    for c in range(3):
        measured[c, :, c] += wave
    measured[..., 3] += wave
    return seldom_moving([measured], [np.ones(measured.shape, bool)])


def test_a_channel_that_mostly_rests_is_judged_where_it_moves():
    [telling] = one_at_a_time().counted
    assert [np.flatnonzero(telling[:, 0, c]).tolist() for c in range(4)] == [[0], [1], [2], list(range(12))]
    assert one_at_a_time(windows=3).counted[0].all()


def test_a_single_joint_that_pauses_is_left_alone():
    measured = np.zeros((12, 50, 1))
    measured[0, :, 0] = np.arange(50)
    assert seldom_moving([measured], [np.ones(measured.shape, bool)]).counted[0].all()


def test_a_models_error_is_shared_within_a_unit_and_noise_is_not():
    sigma = np.array([1.0, 7.0, 2.0, 9.0])
    wrong = NoiseModel(sigma, np.full(4, 10.0))
    assert one_at_a_time().shared(wrong, ["rad", "rad", "m", "rad"]).sigma == approx([5, 5, 2, 9])
    assert one_at_a_time().shared(NoiseModel(sigma, np.ones(4)), ["rad"] * 4).sigma == approx(sigma)
