"""The `align` stage: reading, mapping, repairing and splitting logs."""

import numpy as np
import pandas as pd
import pytest

import rigs
from simtrue import InputError
from simtrue.logs.data import seconds

LOG = rigs.pendulum_log(seconds=4)
HOLDOUT = 0.2999
"""It cuts between two samples, so that the rounding of a clock cannot move one across the cut."""


def messages(aligned):
    return " ".join(finding.message for finding in aligned.findings)


def assert_same(actual, expected):
    for a, b in zip(actual.fit + actual.holdout, expected.fit + expected.holdout, strict=True):
        np.testing.assert_allclose(a.time, b.time, atol=1e-6)
        np.testing.assert_allclose(a.measured, b.measured, atol=1e-12)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return rigs.aligned(tmp_path_factory.mktemp("clean"), LOG, holdout=HOLDOUT)


def test_a_clean_log_needs_no_repair_and_its_tail_is_held_out(clean):
    assert not clean.findings
    assert seconds(clean.holdout) == pytest.approx(1.2, abs=0.01)
    assert clean.fit[0].time[-1] < clean.holdout[0].time[0]


TICKS = np.arange(len(LOG)) * 2  # the stamps, in milliseconds


@pytest.mark.parametrize(
    ("time", "unit"),
    [
        (LOG.time + 1.79e9, None),
        (LOG.time - 50, None),
        (TICKS * 10**6 + 1_790_000_000_123_456_789, None),
        (TICKS + 1_790_000_000_000, None),
        (TICKS + 1.79e12, None),
        (TICKS.astype("uint32") * 1000, "us"),
        (pd.to_datetime(TICKS, unit="ms", origin="2026-01-01", utc=True), None),
        (pd.to_timedelta(TICKS, unit="ms"), None),
    ],
)
def test_any_clock_gives_the_same_segments(tmp_path, clean, time, unit):
    assert_same(rigs.aligned(tmp_path, LOG.assign(time=time), time={"unit": unit}, holdout=HOLDOUT), clean)


def test_swapped_repeated_and_untimed_rows_are_repaired_and_reported(tmp_path, clean):
    order = [*range(100), 101, 100, *range(102, 500), *range(440, len(LOG))]
    log = pd.concat([LOG.iloc[order], LOG.iloc[:1].assign(time=np.nan)])
    aligned = rigs.aligned(tmp_path, log, holdout=HOLDOUT)
    assert_same(aligned, clean)
    assert all(words in messages(aligned) for words in ("out of order", "60 rows with a repeated", "without a time"))


def test_signals_map_columns_to_si(tmp_path, clean):
    log = LOG.rename(columns={"ctrl.drive": "u.drive"}).assign(enc=-np.degrees(LOG["qpos.hinge"] - 0.1))
    signals = {"ctrl.*": "u.*", "qpos.hinge": {"column": "enc", "unit": "deg", "scale": -1, "offset": 0.1}}
    assert_same(rigs.aligned(tmp_path, log.drop(columns="qpos.hinge"), signals=signals, holdout=HOLDOUT), clean)


@pytest.mark.parametrize("columns", [slice(None), ["ctrl.drive"], ["qpos.hinge", "qvel.hinge"]])
def test_a_gap_is_never_bridged(tmp_path, columns):
    log = LOG.set_index("time")
    log.loc[1.0:1.4, columns] = np.nan
    aligned = rigs.aligned(tmp_path, log.reset_index())
    assert [round(edge, 1) for segment in aligned.fit for edge in segment.time[[0, -1]]][:3] == [0, 1.0, 1.4]
    assert "1 gap" in messages(aligned)


def test_slow_signals_keep_their_own_stamps(tmp_path):
    log = LOG.copy()
    log.loc[log.index % 10 != 3, "qvel.hinge"] = np.nan
    log.loc[log.index % 250 != 0, "ctrl.drive"] = np.nan
    aligned = rigs.aligned(tmp_path, log)
    [segment] = aligned.fit
    np.testing.assert_array_equal(segment.measured[:, 1], log["qvel.hinge"][: len(segment.time)])
    assert aligned.sampling["qvel.hinge"].period == pytest.approx(0.02)
    assert not aligned.findings


def test_a_restarted_clock_makes_two_segments(tmp_path):
    aligned = rigs.aligned(tmp_path, pd.concat([LOG, rigs.pendulum_log(seconds=3, seed=1)]), holdout=0)
    assert [len(segment.time) for segment in aligned.fit] == [2000, 1500]
    assert "restart" in messages(aligned)


def test_a_restart_also_cuts_a_slow_signal(tmp_path):
    log = pd.concat([LOG, rigs.pendulum_log(seconds=4, seed=1)])
    log["ctrl.drive"] = log["ctrl.drive"].where(log.index % 200 == 0)
    aligned = rigs.aligned(tmp_path, log, holdout=0)
    assert [len(segment.commands["ctrl.drive"].time) for segment in aligned.fit] == [10, 10]


def test_an_unwrapped_angle_takes_its_servos_turn(tmp_path):
    angle = 3.1 + 0.2 * np.cos(3 * LOG.time)
    log = LOG.assign(**{"ctrl.drive": angle, "qpos.hinge": (angle + np.pi) % (2 * np.pi) - np.pi})
    [segment] = rigs.aligned(tmp_path, log, rigs.pendulum(actuator=rigs.SERVO), holdout=0).fit
    np.testing.assert_allclose(segment.measured[:, 0], angle)


def test_episodes_with_long_numbers_stay_apart_and_an_aborted_one_is_dropped(tmp_path):
    log = LOG.assign(episode=1.7e9 + LOG.index // 999)
    log.loc[1998:, "ctrl.drive"] = np.nan
    aligned = rigs.aligned(tmp_path, log, time={"split_by": "episode"})
    assert aligned.logs == ("run/1700000000", "run/1700000001")
    assert "run/1700000002" in messages(aligned)


def test_episodes_lists_and_normalized_values(tmp_path):
    model = rigs.pendulum(actuator=rigs.SERVO, joint='range="-90 90"')
    logs = [rigs.pendulum_log(model, seconds=2, size=0.4, seed=k) for k in range(3)]
    whole = pd.concat(log.assign(episode=k) for k, log in enumerate(logs))
    whole["state"] = [[0, x] for x in whole.pop("qpos.hinge") / (np.pi / 2) * 100]
    signals = {"qpos.hinge": {"column": "state", "index": 1, "from": [-100, 100], "to": "range"}}
    aligned = rigs.aligned(tmp_path, whole, model, time={"split_by": "episode"}, signals=signals, holdout=["run/2"])
    assert [segment.log for segment in aligned.fit + aligned.holdout] == ["run/0", "run/1", "run/2"]
    np.testing.assert_allclose(aligned.fit[1].measured[:, 0], logs[1]["qpos.hinge"], atol=1e-12)


def test_wraps_and_spikes_are_removed(tmp_path):
    angle = 5 * LOG.time.to_numpy()
    logged = (angle + np.pi) % (2 * np.pi) - np.pi
    logged[[50, 700]] += 1.0
    [segment] = rigs.aligned(tmp_path, LOG.assign(**{"qpos.hinge": logged}), holdout=0).fit
    angle[[50, 700]] = np.nan
    np.testing.assert_allclose(segment.measured[:, 0], angle, atol=1e-12)


@pytest.mark.parametrize("samples_per_reading", [1.5, 4])
def test_a_logger_faster_than_its_sensor(tmp_path, samples_per_reading):
    log = rigs.pendulum_log().drop(columns="qvel.hinge")
    is_fresh = np.diff(np.floor(log.index / samples_per_reading), prepend=-1) > 0
    log["qpos.hinge"] = log["qpos.hinge"].where(is_fresh).ffill()
    [segment] = rigs.aligned(tmp_path, log, holdout=0).fit
    np.testing.assert_array_equal(segment.time, log.time[is_fresh])


@pytest.mark.parametrize("quantum", [2e-4, 1.5e-3, 0.01])
def test_a_coarse_sensor_keeps_its_repeats(tmp_path, quantum):
    log = rigs.pendulum_log(rigs.pendulum(friction=0.3))
    log["qpos.hinge"] = (log["qpos.hinge"] / quantum).round() * quantum
    assert not rigs.aligned(tmp_path, log).findings


def test_empty_and_stray_channels_are_reported(tmp_path):
    aligned = rigs.aligned(tmp_path, LOG.assign(**{"qvel.hinge": None, "qpos.hnige": 0.0}))
    assert {f.subjects[0] for f in aligned.findings if f.code == "dropped_channel"} == {"qvel.hinge", "qpos.hnige"}


def test_sampling_is_measured(tmp_path):
    random = np.random.default_rng(0)
    log = LOG.assign(time=LOG.time + random.normal(0, 1e-4, len(LOG)))
    log["qpos.hinge"] = (log["qpos.hinge"] / 0.003).round() * 0.003
    is_received = random.random(len(log)) > 0.05
    sampling = rigs.aligned(tmp_path, log[is_received]).sampling
    assert sampling["qpos.hinge"].quantum == pytest.approx(0.003)
    assert sampling["qvel.hinge"].quantum == 0
    assert sampling["qpos.hinge"].jitter == pytest.approx(1e-4, rel=0.15)
    assert sampling["qpos.hinge"].dropout == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(
    ("logs", "settings", "message"),
    [
        (LOG.drop(columns="ctrl.drive"), {}, "run.parquet has no values for the command ctrl.drive"),
        (LOG[["time", "ctrl.drive"]], {}, "no measured channel"),
        (LOG.rename(columns={"time": "times"}), {}, "Did you mean 'times'"),
        (LOG.assign(time=TICKS), {}, "unknown unit"),
        (LOG.assign(time=TICKS * 1000.0), {}, "not in seconds"),
        (LOG.assign(**{"qpos.hinge": "high"}), {}, "not numbers"),
        (LOG.assign(time=TICKS / 2), {}, "not in seconds"),
        (LOG[:0], {}, "no row with a time"),
        (LOG[:3], {}, "no stretch"),
        (LOG, {"signals": {"qpos.hinge": "qpos.hing"}}, "Did you mean 'qpos.hinge'"),
        (LOG, {"signals": {"qpos.knee": "x"}}, "no channel 'qpos.knee'"),
        (LOG, {"holdout": ["rnu"]}, "Did you mean 'run'"),
        (LOG, {"holdout": ["*"]}, "nothing is left"),
        ({"a": LOG, "b": LOG[300:].astype("float32")}, {"holdout": ["b"]}, "repeats data that is fitted, from a"),
        (LOG * [1, 570, 1, 1], {"model": rigs.pendulum(joint='range="-90 90"')}, "unit: deg"),
    ],
)
def test_bad_logs_are_refused(tmp_path, logs, settings, message):
    with pytest.raises(InputError, match=message):
        rigs.aligned(tmp_path, logs, **settings)
