"""Channels that were stamped by different clocks."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import rigs
from rigs import SERVO, pendulum, pendulum_log


def seconds_after(words, message):
    return float(re.search(rf"{words} ([-+.\d]+)", message)[1])


def on_another_clock(log, column, seconds):
    shifted = log[["time", column]].assign(time=log.time + seconds)
    return pd.concat([log.drop(columns=column), shifted]).sort_values("time")


@pytest.mark.parametrize(
    ("column", "seconds", "tolerance"),
    [("qvel.hinge", 0.0731, 0.002), ("qvel.hinge", -3600, 0.002), ("ctrl.drive", 1.2, 0.03)],
)
def test_the_offset_between_two_clocks_is_estimated_and_reported(tmp_path, column, seconds, tolerance):
    model = pendulum(damping=1, actuator=SERVO.replace("20", "60"))
    log = on_another_clock(pendulum_log(model, size=0.4), column, seconds)
    [warning] = [f for f in rigs.aligned(tmp_path, log, model).findings if f.code == "clock_offset"]
    assert seconds_after("time_offset:", warning.message) == approx(-seconds, abs=tolerance)
    mended = rigs.aligned(tmp_path, log, model, signals={column: {"time_offset": "auto"}})
    assert {finding.code for finding in mended.findings} == {"repaired"}
    assert seconds_after("by", mended.findings[0].message) == approx(-seconds, abs=tolerance)


def test_logs_that_disagree_on_the_offset_get_one_warning_and_no_number(tmp_path):
    logs = {f"{k}": on_another_clock(pendulum_log(seed=k), "qvel.hinge", s) for k, s in enumerate([0.2001, 0.5001])}
    [warning] = [f for f in rigs.aligned(tmp_path, logs).findings if f.code == "clock_offset"]
    assert warning.subjects == ("0", "1", "qvel.hinge")
    assert re.findall(r"time_offset: (\w+)", warning.message) == ["auto"]


def test_a_late_sensor_is_not_on_another_clock(tmp_path):
    aligned = rigs.aligned(tmp_path, on_another_clock(pendulum_log(), "qvel.hinge", 0.0301))
    assert "clock_offset" not in [finding.code for finding in aligned.findings]


def test_identical_stamps_are_one_clock_also_after_a_repair(tmp_path):
    log = pendulum_log()
    log["qvel.hinge"] = log["qvel.hinge"].shift(100)
    log.loc[500, "qpos.hinge"] += 1
    assert [finding.code for finding in rigs.aligned(tmp_path, log).findings] == ["repaired"]


def test_a_servo_that_is_much_slower_than_its_model_is_not_on_another_clock(tmp_path):
    log = pendulum_log(pendulum(damping=20, actuator=SERVO), size=0.4).drop(columns="qvel.hinge")
    log = on_another_clock(log.assign(time=3 * log.time), "ctrl.drive", 0.0001)
    aligned = rigs.aligned(tmp_path, log, pendulum(actuator=SERVO))
    assert "clock_offset" not in [finding.code for finding in aligned.findings]


def velocity_stamps(segments):
    return np.concatenate([segment.time[np.isfinite(segment.measured[:, 1])] for segment in segments])


def test_held_out_data_has_no_say_in_an_estimated_offset(tmp_path):
    def aligned(log):
        log = on_another_clock(log, "qvel.hinge", 0.0731)
        return rigs.aligned(tmp_path, log, signals={"qvel.hinge": {"time_offset": "auto"}})

    log = pendulum_log()
    late_tail = log.assign(**{"qvel.hinge": log["qvel.hinge"].where(log.time < 5.7, log["qvel.hinge"].shift(15))})
    assert np.array_equal(velocity_stamps(aligned(log).fit), velocity_stamps(aligned(late_tail).fit))


def test_a_held_out_log_is_judged_only_on_the_part_that_did_not_set_its_clock(tmp_path):
    logs = {f"{k}": on_another_clock(pendulum_log(seed=k), "qvel.hinge", s) for k, s in enumerate([0.2001, 0.5001])}
    aligned = rigs.aligned(tmp_path, logs, holdout=["1"], signals={"qvel.hinge": {"time_offset": "auto"}})
    [held_out] = aligned.holdout
    assert held_out.time[[0, -1]] == approx([4, 8], abs=0.01)
