import numpy as np
import pandas as pd
import pytest

import rigs
from simtrue import InputError
from simtrue.logs.data import seconds

LOG = rigs.pendulum_log(seconds=4)


def messages(aligned):
    return " ".join(finding.message for finding in aligned.findings)


def assert_same(one, other):
    for a, b in zip(one.fit + one.holdout, other.fit + other.holdout, strict=True):
        np.testing.assert_allclose(a.time, b.time, atol=1e-6)
        np.testing.assert_allclose(a.measured, b.measured, atol=1e-12)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return rigs.aligned(tmp_path_factory.mktemp("clean"), LOG, holdout=0.2999)


def test_a_clean_log_needs_no_repair_and_its_tail_is_held_out(clean):
    assert not clean.findings
    assert seconds(clean.holdout) == pytest.approx(1.2, abs=0.01)
    assert clean.fit[0].time[-1] < clean.holdout[0].time[0]


TICKS = np.arange(len(LOG)) * 2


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
    assert_same(rigs.aligned(tmp_path, LOG.assign(time=time), time={"unit": unit}, holdout=0.2999), clean)


def test_swapped_repeated_and_untimed_rows_are_repaired_and_reported(tmp_path, clean):
    order = [*range(100), 101, 100, *range(102, 500), *range(440, len(LOG))]
    log = pd.concat([LOG.iloc[order], LOG.iloc[:1].assign(time=np.nan)])
    found = rigs.aligned(tmp_path, log, holdout=0.2999)
    assert_same(found, clean)
    assert all(words in messages(found) for words in ("out of order", "60 rows with a repeated", "without a time"))


def test_signals_map_columns_to_si(tmp_path, clean):
    log = LOG.rename(columns={"ctrl.drive": "u.drive"}).assign(enc=-np.degrees(LOG["qpos.hinge"] - 0.1))
    signals = {"ctrl.*": "u.*", "qpos.hinge": {"column": "enc", "unit": "deg", "scale": -1, "offset": 0.1}}
    assert_same(rigs.aligned(tmp_path, log.drop(columns="qpos.hinge"), signals=signals, holdout=0.2999), clean)


@pytest.mark.parametrize("columns", [slice(None), ["ctrl.drive"], ["qpos.hinge", "qvel.hinge"]])
def test_a_gap_is_never_bridged(tmp_path, columns):
    log = LOG.set_index("time")
    log.loc[1.0:1.4, columns] = np.nan
    found = rigs.aligned(tmp_path, log.reset_index())
    assert [round(edge, 1) for segment in found.fit for edge in segment.time[[0, -1]]][:3] == [0, 1.0, 1.4]
    assert "1 gap" in messages(found)


def test_slow_signals_keep_their_own_stamps(tmp_path):
    log = LOG.copy()
    log.loc[log.index % 10 != 3, "qvel.hinge"] = np.nan
    log.loc[log.index % 250 != 0, "ctrl.drive"] = np.nan
    found = rigs.aligned(tmp_path, log)
    [segment] = found.fit
    np.testing.assert_array_equal(segment.measured[:, 1], log["qvel.hinge"][: len(segment.time)])
    assert found.sampling["qvel.hinge"].period == pytest.approx(0.02)
    assert not found.findings


def test_a_restarted_clock_makes_two_segments(tmp_path):
    found = rigs.aligned(tmp_path, pd.concat([LOG, rigs.pendulum_log(seconds=3, seed=1)]), holdout=0)
    assert [len(segment.time) for segment in found.fit] == [2000, 1500]
    assert "restart" in messages(found)


def test_a_restart_also_cuts_a_slow_signal(tmp_path):
    log = pd.concat([LOG, rigs.pendulum_log(seconds=4, seed=1)])
    found = rigs.aligned(
        tmp_path, log.assign(**{"ctrl.drive": log["ctrl.drive"].where(log.index % 200 == 0)}), holdout=0
    )
    assert [len(segment.commands["ctrl.drive"].time) for segment in found.fit] == [10, 10]


def test_an_unwrapped_angle_takes_its_servos_turn(tmp_path):
    angle = 3.1 + 0.2 * np.cos(3 * LOG.time)
    log = LOG.assign(**{"ctrl.drive": angle, "qpos.hinge": (angle + np.pi) % (2 * np.pi) - np.pi})
    np.testing.assert_allclose(
        rigs.aligned(tmp_path, log, rigs.pendulum(actuator=rigs.SERVO), holdout=0).fit[0].measured[:, 0], angle
    )


def test_episodes_with_long_numbers_stay_apart_and_an_aborted_one_is_dropped(tmp_path):
    log = LOG.assign(episode=1.7e9 + LOG.index // 999)
    log.loc[1998:, "ctrl.drive"] = np.nan
    found = rigs.aligned(tmp_path, log, time={"split_by": "episode"})
    assert found.logs == ("run/1700000000", "run/1700000001")
    assert "run/1700000002" in messages(found)


def test_wraps_and_spikes_are_removed(tmp_path):
    angle = 5 * LOG.time.to_numpy()
    logged = (angle + np.pi) % (2 * np.pi) - np.pi
    logged[[50, 700]] += 1.0
    [segment] = rigs.aligned(tmp_path, LOG.assign(**{"qpos.hinge": logged}), holdout=0).fit
    angle[[50, 700]] = np.nan
    np.testing.assert_allclose(segment.measured[:, 0], angle, atol=1e-12)


def test_empty_and_stray_channels_are_reported(tmp_path):
    found = rigs.aligned(tmp_path, LOG.assign(**{"qvel.hinge": None, "qpos.hnige": 0.0}))
    assert {f.subjects[0] for f in found.findings if f.code == "dropped_channel"} == {"qvel.hinge", "qpos.hnige"}


def test_sampling_is_measured(tmp_path):
    random = np.random.default_rng(0)
    log = LOG.assign(
        time=LOG.time + random.normal(0, 1e-4, len(LOG)), **{"qpos.hinge": (LOG["qpos.hinge"] / 0.003).round() * 0.003}
    )
    found = rigs.aligned(tmp_path, log[random.random(len(log)) > 0.05]).sampling
    assert found["qpos.hinge"].quantum == pytest.approx(0.003)
    assert found["qvel.hinge"].quantum == 0
    assert found["qpos.hinge"].jitter == pytest.approx(1e-4, rel=0.15)
    assert found["qpos.hinge"].dropout == pytest.approx(0.05, abs=0.015)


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
