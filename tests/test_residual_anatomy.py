"""Splitting residuals into bias, white noise and a correlated part."""

import numpy as np
from pytest import approx
from scipy import signal

from simtrue import residuals


def test_residuals_are_taken_apart():
    random, keep = np.random.default_rng(0), np.exp(-0.002 / 0.04)
    slow = signal.lfilter([0.3 * (1 - keep**2) ** 0.5], [1, -keep], random.normal(size=100_000))
    parts = residuals.dissect(np.split(0.5 + slow + 0.1 * random.normal(size=100_000), 20), 0.002)
    assert (parts.bias, parts.white, parts.correlated, parts.correlation_time) == approx((0.5, 0.1, 0.3, 0.04), rel=0.1)
    assert (parts.noise, parts.noise_time) == approx((0.1**0.5, 0.04), rel=0.1)
    smooth = residuals.dissect([np.sin(np.arange(5000) / 50) + 0.1 * random.normal(size=5000)], 0.002)
    assert (smooth.noise, smooth.noise_time) == approx((0.1, 0), abs=0.05)
