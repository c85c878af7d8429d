"""A sensor's noise is found whatever else is in the residuals."""

import numpy as np
import pytest
from scipy.signal import butter, lfilter

from simtrue.sensor_noise import rms_without_spikes, sensor_noise

PERIOD, SIGMA = 0.005, 1e-3
TIME = np.arange(4000) * PERIOD
MOTION = np.sin(2 * np.pi * 0.7 * TIME)
WHITE = np.random.default_rng(0).normal(0, SIGMA, len(TIME))


def found(noise, model_error=0.0, quantum=0.0):
    return sensor_noise(np.split(model_error - noise, 8), np.split(MOTION + noise, 8), PERIOD, quantum)


@pytest.mark.parametrize(
    "model_error",
    [
        0.0,
        0.1 * np.sin(2 * np.pi * 1.3 * TIME),
        0.02 * np.sin(2 * np.pi * 41 * TIME) * (np.sin(TIME) > 0),
    ],
    ids=["none", "large and smooth", "rattling at times"],
)
def test_white_noise_does_not_swallow_the_error_of_the_model(model_error):
    noise = found(WHITE, model_error)
    assert noise.size == pytest.approx(SIGMA, rel=0.25)
    assert noise.time == 0


def test_low_passed_noise_has_its_size_and_time():
    kept = np.exp(-PERIOD / 0.01)
    noise = found(lfilter([np.sqrt(1 - kept**2)], [1, -kept], WHITE))
    assert noise.size == pytest.approx(SIGMA, rel=0.3)
    assert noise.time == pytest.approx(0.01, rel=0.5)


def test_it_is_never_less_than_the_rounding():
    assert found(np.zeros(len(TIME)), quantum=0.012).size == pytest.approx(0.012 / np.sqrt(12))


def test_spikes_count_neither_as_noise_nor_as_error():
    spiky = WHITE + 0.5 * (np.arange(len(TIME)) % 301 == 7)
    assert found(spiky).size == pytest.approx(SIGMA, rel=0.1)
    assert rms_without_spikes([spiky]) == pytest.approx(SIGMA, rel=0.1)


def test_an_error_that_has_passed_through_an_inertia_is_no_low_passed_noise():
    """A random torque on a servo of 3 Hz, logged at 30 Hz."""
    torque = np.random.default_rng(1).normal(size=10 * len(TIME))
    error = lfilter(*butter(2, 3, fs=300), torque)[::10]
    noise = sensor_noise(np.split(error - WHITE, 8), np.split(MOTION + WHITE, 8), 1 / 30, 0.0)
    assert noise.time == 0
    assert noise.size < 0.15 * error.std()


def test_an_error_that_follows_jagged_commands_is_no_noise():
    """A force sensor under random commands, whose gain the model has wrong by 10%."""
    force = np.random.default_rng(1).normal(size=len(TIME))
    noise = sensor_noise(np.split(0.1 * force - WHITE, 8), np.split(force + WHITE, 8), PERIOD, 0.0)
    assert noise.size == pytest.approx(SIGMA, rel=0.15)
