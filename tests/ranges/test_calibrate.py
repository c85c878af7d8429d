"""The ranges are as wide as the fit data asks, and held-out data has no say."""

import pytest
from pytest import approx
from scipy import stats

from rigs import fit, pendulum_log, value
from simtrue.ranges.widening import least_widening


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("clean"))


def test_a_right_model_raises_no_alarm_and_gets_narrow_proven_ranges(clean):
    entry, bands = clean.parameters["joint.hinge.damping"], clean["evidence"]["bands"]
    assert (clean.accepted, clean.findings) == (True, [])
    assert 0.16 < entry["range"][0] < entry["interval"][0] < 0.17 < entry["interval"][1] < entry["range"][1] < 0.18
    assert sum(entry["shares"].values()) == approx(1)
    assert entry["recommendation"]["action"] == "fix"
    assert bands["ranges"]["coverage"] > 0.85
    assert bands["ranges"]["crps"] < 0.1 * bands["broad"]["crps"]
    assert value(clean, "signal.qpos.hinge.noise") == approx(2e-4, rel=0.05)


def test_held_out_data_changes_no_value_and_no_range(tmp_path, clean):
    log = pendulum_log()
    log.loc[log.time > 5.61, "qpos.hinge"] += 0.003
    assert fit(tmp_path, log).parameters == clean.parameters


def test_the_reported_coverage_is_the_one_measured_at_the_chosen_widening():
    """Coverage saturates, so it lies above a chord."""

    def coverage_at(widening):
        return float(2 * stats.norm.cdf(0.5 + 2 * widening) - 1)

    widening, coverage = least_widening(coverage_at, target=0.9)
    assert 0 < widening < 1
    assert coverage == coverage_at(widening)
    assert 0.9 < coverage < 0.96
