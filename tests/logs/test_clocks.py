"""Channels that were stamped by different clocks."""

import re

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
