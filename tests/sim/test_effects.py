"""The effects against closed forms, under each array namespace that an export runs them in."""

import numpy as np
import pytest

from simtrue.sim.effects.base import Effect, Signals
from simtrue.sim.effects.chain import Chain, Draws, Link
from simtrue.sim.effects.delay import Delay
from simtrue.sim.effects.lag import Lag
from simtrue.sim.effects.pd_loop import PdLoop

DT = 0.004
SINGLE_PRECISION = {"rtol": 1e-5, "atol": 1e-5}


@pytest.fixture(params=["numpy", "jax.numpy", "torch"])
def xp(request):
    return pytest.importorskip(request.param)


def response(xp, effect, p, commands):
    """What arrives of commands, as (step, simulation, actuator). Before them, 0 has stood."""
    shape = next(iter(p.values())).shape
    p = {prop: xp.asarray(values) for prop, values in p.items()}
    state = effect.initial_state(xp, p, Signals(command=xp.asarray(np.zeros(shape))), DT)
    arrived = []
    for command in commands:
        state, signals = effect.step(xp, p, state, Signals(command=xp.asarray(np.full(shape, command))), DT)
        arrived.append(np.asarray(signals.command))
    return np.array(arrived)


def test_a_delay_shifts_a_ramp_by_whole_steps_and_parts_of_one(xp):
    delay = DT * np.array([[0, 0.25, 1], [2.5, 3, 4.9]])
    ramp = np.arange(12.0)
    arrived = response(xp, Delay(delay.max()), {"delay": delay}, ramp)
    np.testing.assert_allclose(arrived, np.maximum(ramp[:, None, None] - delay / DT, 0), **SINGLE_PRECISION)


def test_a_delay_gives_each_step_the_mean_of_the_late_command(xp):
    arrived = response(xp, Delay(0.01), {"delay": np.array([[1.25 * DT]])}, [1.0, 0, 0, 0])
    np.testing.assert_allclose(arrived.ravel(), [0, 0.75, 0.25, 0], **SINGLE_PRECISION)


def test_a_delay_is_never_negative_nor_longer_than_its_history(xp):
    arrived = response(xp, Delay(2.5 * DT), {"delay": np.array([[-DT, 1.0]])}, np.arange(10.0))
    np.testing.assert_allclose(arrived[-1, 0], [9, 6], **SINGLE_PRECISION)


def lagged(xp, lag, commands, is_exact=1.0, is_late=0.0):
    p = {"lag": lag, "lag_is_exact": np.full(lag.shape, is_exact), "lag_is_late": np.full(lag.shape, is_late)}
    own = Lag(xp, {prop: xp.asarray(values) for prop, values in p.items()}, DT)
    state = xp.asarray(np.zeros(lag.shape))
    acting = []
    for command in commands:
        state, now = own.step(state, float(command))
        acting.append(np.asarray(now))
    return np.array(acting)


def test_a_lag_answers_a_step_with_an_exponential(xp):
    lag = np.array([[0.001, 0.02], [0.05, 0.3]])
    time = DT * np.arange(1, 31)
    arrived = lagged(xp, lag, np.ones(30))
    np.testing.assert_allclose(arrived, 1 - np.exp(-time[:, None, None] / lag), **SINGLE_PRECISION)


def test_mujocos_plain_filter_takes_euler_steps_and_acts_a_step_late(xp):
    arrived = lagged(xp, np.array([[2 * DT]]), np.ones(4), is_exact=0.0, is_late=1.0)
    np.testing.assert_allclose(arrived.ravel(), [0, 0.5, 0.75, 0.875], **SINGLE_PRECISION)


def test_a_lag_of_zero_changes_nothing(xp):
    assert lagged(xp, np.zeros((1, 1)), [3.0, -1.0]).ravel().tolist() == [3, -1]


def test_the_pd_loop_follows_its_law(xp):
    kp, kd, target, q, v, speed, torque = tables = np.random.default_rng(0).normal(size=(7, 3, 2))
    own = [xp.asarray(table) for table in tables]
    signals = Signals(*own[2:5], velocity_command=own[5], torque_command=own[6])
    _, after = PdLoop().step(xp, {"kp": own[0], "kd": own[1]}, None, signals, DT)
    expected = kp * (target - q) + kd * (speed - v) + torque
    np.testing.assert_allclose(np.asarray(after.command), expected, **SINGLE_PRECISION)


class Smoothing(Effect):
    def initial_state(self, xp, p, signals, dt):
        return signals.command

    def step(self, xp, p, state, signals, dt):
        state = signals.command + Lag.retention(xp, p["lag"], dt) * (state - signals.command)
        return state, signals._replace(command=state)


class Offset(Effect):
    def step(self, xp, p, state, signals, dt):
        return None, signals._replace(command=signals.command + p["offset"])


def test_a_chain_runs_its_effects_in_order_and_each_on_its_own_joints(xp):
    links = [
        Link(Offset(), {"offset": ["a", 7.0, "a"]}, [True, False, True]),
        Link(Smoothing(), {"lag": [1.0, "b", 0.01]}, [False, True, True]),
    ]
    chain = Chain(links, Draws(xp, {"a": xp.asarray([0.5]), "b": xp.asarray([0.02])}, {}), DT)
    zeros = xp.zeros((1, 3))
    state = chain.initial_state(Signals(command=zeros))
    for _ in range(5):
        state, after = chain.step(state, Signals(command=zeros + 1))
    expected = [1.5, 1 - np.exp(-5 * DT / 0.02), 1.5 - np.exp(-5 * DT / 0.01)]
    np.testing.assert_allclose(np.asarray(after.command)[0], expected, **SINGLE_PRECISION)


@pytest.mark.parametrize(("effect", "prop"), [(Delay(0.02), "delay"), (Smoothing(), "lag")])
def test_an_effect_can_be_traced_by_jax(effect, prop):
    jax = pytest.importorskip("jax")
    commands = np.sin(np.arange(20.0))

    @jax.jit
    def arrived(seconds):
        def step(state, command):
            state, signals = effect.step(jax.numpy, {prop: seconds}, state, Signals(command=command), DT)
            return state, signals.command

        first = effect.initial_state(jax.numpy, {prop: seconds}, Signals(command=0 * seconds), DT)
        return jax.lax.scan(step, first, commands[:, None, None])[1]

    seconds = np.array([[0.011]])
    np.testing.assert_allclose(arrived(seconds), response(np, effect, {prop: seconds}, commands), **SINGLE_PRECISION)
