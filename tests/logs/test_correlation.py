import numpy as np
import pytest
from pytest import approx

from simtrue.logs.correlation import best_shift
from simtrue.logs.data import Series

TIME = np.arange(1000) * 0.005


def flicker(start):
    """One count up and down again, in a signal that is otherwise exactly its own mean."""
    values = np.zeros(len(TIME))
    values[start : start + 10] = 1
    values[start + 10 : start + 20] = -1
    return Series(TIME, values)


@pytest.mark.parametrize("start", [20, 100, 900])
def test_an_overlap_in_which_a_signal_is_still_is_no_match(start):
    shift = best_shift(flicker(start), flicker(start + 8))
    assert shift.seconds == approx(0.04, abs=0.003)
    assert shift.correlation == approx(1)


def test_a_constant_signal_matches_nothing():
    assert best_shift(Series(TIME, np.zeros(len(TIME))), flicker(100)).correlation <= 0
