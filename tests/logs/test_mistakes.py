"""Logs that are not what they seem."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import rigs
from rigs import SERVO, pendulum, pendulum_log
from simtrue.logs.align import align
from simtrue.logs.mistakes import mistakes
from simtrue.model.rig import rigged

LINK = '<body><joint name="{0}" axis="0 1 0" damping="0.3"/><geom size="0.05" pos="0 0 -0.2" contype="0"/></body>'
DRIVE = '<position name="{0}" joint="{0}" kp="20" kv="0.5" ctrlrange="-1 1"/>'
TWO = f"<mujoco><worldbody>{LINK.format('a')}{LINK.format('b')}</worldbody><actuator>{DRIVE.format('a')}{DRIVE.format('b')}</actuator></mujoco>"


def two_servos(commands):
    run = rigs.simulate(TWO, commands)
    tables = {"ctrl": commands, "qpos": rigs.noisy(run["qpos"], 2e-4), "qvel": rigs.noisy(run["qvel"], 4e-3)}
    return rigs.table({f"{kind}.{name}": table[:, k] for kind, table in tables.items() for k, name in enumerate("ab")})


COMMANDS = rigs.tones(channels=2, size=0.4)
LOG = two_servos(COMMANDS)


def named(folder, log, model=TWO):
    job = rigs.job(folder, log, model, {"joint.*.damping": {}})
    return {
        (finding.code, finding.subjects[0]) for finding in mistakes(rigged(job.bundle, job.settings.rig)[1], align(job))
    }


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (LOG, set()),
        (LOG.assign(**{"qvel.a": np.degrees(LOG["qvel.a"])}), {("degrees", "qvel.a")}),
        (LOG.assign(**{"qpos.b": np.degrees(LOG["qpos.b"])}), {("degrees", "qpos.b")}),
        (LOG.assign(**{"ctrl.a": -LOG["ctrl.a"]}), {("flipped_sign", "ctrl.a")}),
        (
            LOG.rename(columns={"ctrl.a": "ctrl.b", "ctrl.b": "ctrl.a"}),
            {("swapped_joints", "ctrl.a"), ("swapped_joints", "ctrl.b")},
        ),
        (two_servos(COMMANDS * [1, 0]), {("constant_command", "ctrl.b"), ("hardly_moves", "qpos.b")}),
        (two_servos(COMMANDS * [6, 1]), {("saturation", "ctrl.a")}),
    ],
)
def test_likely_mistakes_are_named(tmp_path, log, expected):
    assert named(tmp_path, log) == expected


def test_a_torque_of_the_wrong_sign_and_a_whole_log_in_degrees(tmp_path):
    log = pendulum_log(size=2)
    assert named(tmp_path, log, pendulum()) == set()
    assert named(tmp_path, log * [-1, 1, 1, 1], pendulum()) == {("flipped_sign", "ctrl.drive")}
    assert named(tmp_path, log * [1, 57.3, 57.3, 1], pendulum()) == {("degrees", "qpos.hinge")}


@pytest.mark.parametrize("every", [1.5, 4])
def test_a_logger_faster_than_its_sensor(tmp_path, every):
    log = pendulum_log().drop(columns="qvel.hinge")
    fresh = np.diff(np.floor(log.index / every), prepend=-1) > 0
    [segment] = rigs.aligned(
        tmp_path, log.assign(**{"qpos.hinge": log["qpos.hinge"].where(fresh).ffill()}), holdout=0
    ).fit
    np.testing.assert_array_equal(segment.time, log.time[fresh])


@pytest.mark.parametrize("quantum", [2e-4, 1.5e-3, 0.01])
def test_a_coarse_sensor_keeps_its_repeats(tmp_path, quantum):
    log = pendulum_log(pendulum(friction=0.3))
    assert not rigs.aligned(
        tmp_path, log.assign(**{"qpos.hinge": (log["qpos.hinge"] / quantum).round() * quantum})
    ).findings


def on_another_clock(log, column, seconds):
    return pd.concat([log.drop(columns=column), log[["time", column]].assign(time=log.time + seconds)]).sort_values(
        "time"
    )


@pytest.mark.parametrize(
    ("column", "seconds", "tolerance"),
    [("qvel.hinge", 0.0731, 0.002), ("qvel.hinge", -3600, 0.002), ("ctrl.drive", 1.2, 0.03)],
)
def test_the_offset_between_two_clocks_is_estimated_and_reported(tmp_path, column, seconds, tolerance):
    model = pendulum(damping=1, actuator=SERVO.replace("20", "60"))
    log = on_another_clock(pendulum_log(model, size=0.4), column, seconds)
    [warning] = [f for f in rigs.aligned(tmp_path, log, model).findings if f.code == "clock_offset"]
    assert float(warning.message.split("time_offset: ")[1].split(",")[0]) == approx(-seconds, abs=tolerance)
    mended = rigs.aligned(tmp_path, log, model, signals={column: {"time_offset": "auto"}})
    assert {finding.code for finding in mended.findings} == {"repaired"}
    assert float(mended.findings[0].message.split(" by ")[1].split()[0]) == approx(-seconds, abs=tolerance)


def test_episodes_lists_and_normalized_values(tmp_path):
    model = pendulum(actuator=SERVO, joint='range="-90 90"')
    logs = [pendulum_log(model, seconds=2, size=0.4, seed=k) for k in range(3)]
    whole = pd.concat(log.assign(episode=k) for k, log in enumerate(logs))
    whole["state"] = [[0, x] for x in whole.pop("qpos.hinge") / (np.pi / 2) * 100]
    signals = {"qpos.hinge": {"column": "state", "index": 1, "from": [-100, 100], "to": "range"}}
    found = rigs.aligned(tmp_path, whole, model, time={"split_by": "episode"}, signals=signals, holdout=["run/2"])
    assert [segment.log for segment in found.fit + found.holdout] == ["run/0", "run/1", "run/2"]
    np.testing.assert_allclose(found.fit[1].measured[:, 0], logs[1]["qpos.hinge"], atol=1e-12)
