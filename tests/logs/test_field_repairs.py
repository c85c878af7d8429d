"""Faults of drivers and links. Each is put into a clean simulated log, which is the oracle for its repair."""

import re

import numpy as np
import pandas as pd
import pytest

import rigs
from simtrue import InputError

READINGS = ["qpos.hinge", "qvel.hinge"]
LOG = rigs.pendulum_log()
LIMITED = rigs.pendulum(actuator=rigs.SERVO, joint='range="-100 100"')
SERVO_LOG = rigs.pendulum_log(LIMITED, seconds=3, size=0.4)
ELBOW = '<body><joint name="elbow"/><geom size="0.02"/></body>'
TURN = 2 * np.pi


def whole(folder, logs, model=None, **settings):
    """The one segment, and the findings."""
    aligned = rigs.aligned(folder, logs, model, holdout=0, **settings)
    [segment] = aligned.fit
    return segment, aligned.findings


def with_commands(readings):
    return pd.concat([LOG[["time", "ctrl.drive"]], readings]).sort_values("time", kind="stable")


def in_bursts(readings, sizes, spacing=2e-5, jitter=0.0):
    """Each burst leaves when its last sample is taken, and is delayed by up to `jitter`."""
    burst = np.repeat(np.arange(len(readings)), np.resize(sizes, len(readings)))[: len(readings)]
    stamps = readings.time.groupby(burst)
    delays = np.random.default_rng(0).uniform(0, jitter, len(readings))[burst]
    return readings.assign(time=stamps.transform("max") + delays + spacing * stamps.cumcount())


def stamp_errors(segment):
    true_time = LOG.set_index("qpos.hinge").time
    return segment.time - true_time[segment.measured[:, 0]].to_numpy()


@pytest.mark.parametrize(
    ("every", "sizes", "spacing", "jitter", "tolerance"),
    [
        (5, [4], 2e-5, 0, 1e-9),
        (5, [2], 1e-3, 0, 1e-9),
        (2, [16], 0, 0, 1e-9),
        (10, [5], 2e-5, 0.01, 2e-3),
        (2, [8], 2e-5, 0.008, 5e-4),
        (5, [3, 6, 1, 4, 2], 2e-5, 0.002, 5e-4),
        (5, [1] * 20 + [8], 2e-5, 0, 1e-9),
    ],
)
def test_bursts_get_the_times_at_which_they_were_measured(tmp_path, every, sizes, spacing, jitter, tolerance):
    readings = LOG[["time", *READINGS]][10::every]
    segment, [finding] = whole(tmp_path, with_commands(in_bursts(readings, sizes, spacing, jitter)))
    assert len(segment.time) == len(readings)
    assert np.abs(stamp_errors(segment)).max() < tolerance
    np.testing.assert_array_equal(segment.commands["ctrl.drive"].values[:3000], LOG["ctrl.drive"][:3000])
    assert "bursts" in finding.message


def test_bursts_that_were_lost_move_no_others(tmp_path):
    readings = in_bursts(LOG[["time", *READINGS]][::5], [4])
    is_lost = np.isin(np.arange(len(readings)) // 4, [30, 90, 91, 92, 150])
    aligned = rigs.aligned(tmp_path, with_commands(readings[~is_lost]), holdout=0)
    assert max(np.abs(stamp_errors(segment)).max() for segment in aligned.fit) < 1e-9


def test_commands_in_the_same_rows_move_with_the_readings(tmp_path):
    segment, _ = whole(tmp_path, in_bursts(LOG[::5], [4]))
    np.testing.assert_allclose(np.diff(segment.commands["ctrl.drive"].time), 0.01)


@pytest.mark.parametrize("is_kept", [LOG.index % 20 < 4, np.random.default_rng(0).random(len(LOG)) < 0.15])
def test_uneven_stamps_that_are_true_stay(tmp_path, is_kept):
    aligned = rigs.aligned(tmp_path, with_commands(LOG[["time", *READINGS]][is_kept]), holdout=0)
    assert not any(stamp_errors(segment).any() for segment in aligned.fit)


@pytest.mark.parametrize(
    ("hertz", "start", "value"), [(2, 0.0037, 0), (10, 0, 0), (50, 0.0037, 0), (190, 0.0037, 0), (10, 0.0037, -0.7)]
)
def test_a_second_publishers_rows_are_dropped_from_every_channel(tmp_path, hertz, start, value):
    real = LOG[::10].assign(**{"qpos.elbow": 0.25})
    foreign = pd.DataFrame({"time": np.arange(start, 7.9, 1 / hertz), "qpos.hinge": value})
    log = pd.concat([real, foreign.assign(**{"qvel.hinge": 0.0, "qpos.elbow": 0.0})]).sort_values("time", kind="stable")
    segment, [finding] = whole(tmp_path, log, rigs.pendulum(inside=ELBOW))
    np.testing.assert_array_equal(segment.measured, real[[*READINGS, "qpos.elbow"]])
    assert set(finding.subjects) == {"run", *READINGS, "qpos.elbow"}


@pytest.mark.parametrize("shape", [np.abs, lambda q: np.maximum(q, 0), lambda q: 0.3 * (q > 0) * (1 + q / 10)])
def test_a_joint_that_bounces_or_rests_at_zero_keeps_its_zeros(tmp_path, shape):
    angles = (shape(rigs.tones(8.0)[::10, 0]) / 0.005).round() * 0.005
    log = LOG[["time", "ctrl.drive"]][::10].assign(**{"qpos.hinge": angles})
    segment, _ = whole(tmp_path, log, align={"remove_repeats": False})
    np.testing.assert_array_equal(segment.measured[:, 0], angles)


@pytest.mark.parametrize("constant", [0.0, -1.0])
def test_a_constant_velocity_of_a_moving_joint_is_left_out(tmp_path, constant):
    frozen = LOG.assign(**{"qvel.hinge": constant})
    aligned = rigs.aligned(tmp_path, {"moving": frozen, "resting": frozen.assign(**{"qpos.hinge": 0.1})})
    assert aligned.channels == ("qpos.hinge",)
    assert [(f.code, f.subjects) for f in aligned.findings] == [
        ("dropped_channel", ("qvel.hinge", "moving", "resting"))
    ]


def test_a_constant_velocity_is_left_out_only_in_its_own_log(tmp_path):
    other = rigs.pendulum_log(seconds=4, seed=1)
    good, bad = rigs.aligned(tmp_path, {"a": LOG, "b": other.assign(**{"qvel.hinge": 0.0})}, holdout=0).fit
    assert np.isfinite(good.measured).all()
    assert np.isnan(bad.measured[:, 1]).all()


@pytest.mark.parametrize("speed", [0.0, 3.0])
def test_a_velocity_that_is_really_constant_stays(tmp_path, speed):
    log = LOG.assign(**{"qpos.hinge": rigs.noisy(speed * LOG.time, 2e-4), "qvel.hinge": speed})
    assert not rigs.aligned(tmp_path, log).findings


@pytest.mark.parametrize(("logged_spin", "dropped"), [(0.0, ["qvel.ball.wx", "qvel.ball.wy", "qvel.ball.wz"]), (1, [])])
def test_an_angular_velocity_is_judged_as_a_whole(tmp_path, logged_spin, dropped):
    columns = dict.fromkeys(["qpos.ball.qx", "qpos.ball.qy", "qvel.ball.wx", "qvel.ball.wy"], 0.0)
    columns |= {"qpos.ball.qw": np.cos(LOG.time / 2), "qpos.ball.qz": np.sin(LOG.time / 2), "qvel.ball.wz": logged_spin}
    model = rigs.pendulum(inside=ELBOW.replace('"elbow"', '"ball" type="ball"'))
    findings = rigs.aligned(tmp_path, LOG.assign(**columns), model).findings
    assert [name for finding in findings for name in finding.subjects if name != "run"] == dropped


def turned(turns, log=SERVO_LOG):
    return log.assign(**{"qpos.hinge": log["qpos.hinge"] + TURN * turns})


@pytest.mark.parametrize(
    ("turns", "limit", "actuator"),
    [(1, 100, rigs.SERVO), (-2, 100, rigs.MOTOR), (-1, 175, rigs.MOTOR), (1, 400, rigs.SERVO)],
)
def test_a_turn_off_is_refused_and_the_advice_cures_it(tmp_path, turns, limit, actuator):
    model = rigs.pendulum(actuator=actuator, joint=f'range="-{limit} {limit}"')
    with pytest.raises(InputError, match=rf"qpos.hinge reads {abs(turns)} full turn") as refusal:
        whole(tmp_path, turned(turns), model, signals={"qpos.hinge": {"offset": 0.01}})
    offset = float(re.search(r"offset: (\S+)", str(refusal.value))[1])
    segment, _ = whole(tmp_path, turned(turns), model, signals={"qpos.hinge": {"offset": offset}})
    np.testing.assert_allclose(segment.measured[:, 0], SERVO_LOG["qpos.hinge"] + 0.01, atol=1e-6)


def test_a_turn_off_in_one_log_names_it_and_advises_no_offset(tmp_path):
    with pytest.raises(InputError, match="1 full turn too low in b, unlike elsewhere") as refusal:
        rigs.aligned(tmp_path, {"a": SERVO_LOG, "b": turned(-1)}, LIMITED)
    assert "offset" not in str(refusal.value)


@pytest.mark.parametrize(("turns", "model"), [(SERVO_LOG.time > 1, LIMITED), (-1, rigs.pendulum(actuator=rigs.SERVO))])
def test_a_turn_that_has_one_right_repair_is_taken_off(tmp_path, turns, model):
    segment, [finding] = whole(tmp_path, turned(turns), model)
    np.testing.assert_allclose(segment.measured[:, 0], SERVO_LOG["qpos.hinge"], atol=1e-12)
    assert finding.code == "repaired"


def test_flicker_at_rest_stays_and_a_spike_at_rest_goes(tmp_path):
    flicker = 0.3 + 0.0015 * (LOG.index % 97 == 0)
    spike = np.where(LOG.index == 700, 1.0, 0.3)
    log = LOG.assign(**{"qpos.hinge": flicker, "qvel.hinge": 0.05 * (LOG.index % 97 == 0), "qpos.elbow": spike})
    segment, _ = whole(tmp_path, log, rigs.pendulum(inside=ELBOW))
    assert np.argwhere(np.isnan(segment.measured)).tolist() == [[700, 2]]


def test_a_joint_that_sticks_and_slips_keeps_its_repeats(tmp_path):
    counts = np.cumsum(np.resize([0] * 9 + [3, 3, 1, 1] + [0] * 11 + [-4, -3, -1], len(LOG)))
    assert not whole(tmp_path, LOG.assign(**{"qpos.hinge": 0.0015 * counts}))[1]


@pytest.mark.parametrize("noise_counts", [1, 1.5, 2])
def test_a_noisy_coarse_sensor_keeps_its_repeats(tmp_path, noise_counts):
    counts = rigs.noisy(np.zeros(len(LOG)), noise_counts).round()
    assert not whole(tmp_path, LOG.assign(**{"qvel.hinge": 0.05 * counts}))[1]


@pytest.mark.parametrize("samples_per_reading", [1.25, 2, 5])
def test_stale_repeats_of_a_coarse_sensor_still_go(tmp_path, samples_per_reading):
    is_fresh = np.diff(np.floor(LOG.index / samples_per_reading), prepend=-1) > 0
    angles = ((LOG["qpos.hinge"] / 4e-4).round() * 4e-4).where(is_fresh).ffill()
    segment, _ = whole(tmp_path, LOG[["time", "ctrl.drive"]].assign(**{"qpos.hinge": angles}))
    assert np.isin(segment.time, LOG.time[is_fresh]).mean() > 0.95


def test_one_cause_gives_one_finding_that_sums_up(tmp_path):
    log = LOG.assign(**{"qpos.elbow": LOG["qpos.hinge"]})
    log.loc[[100, 900], ["qpos.hinge", "qpos.elbow"]] += 1
    logs = {
        name: log.assign(**{"qvel.hinge": rigs.noisy(log["qvel.hinge"], 1e-3, k)}) for k, name in enumerate("abcde")
    }
    aligned = rigs.aligned(tmp_path, logs, rigs.pendulum(inside=ELBOW), holdout=0)
    [finding] = aligned.findings
    assert finding.subjects == (*"abcde", "qpos.hinge", "qpos.elbow")
    assert "20 spikes" in finding.message
