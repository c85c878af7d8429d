"""Position targets beside an arm's torques, on a simulated arm that is not MuJoCo's and whose loop is known."""

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx

import feedback_plants
import rigs
from feedback_plants.arm import JOINTS, KD, KP
from feedback_plants.forces import Forces
from feedback_plants.machine import PERIOD, derivative, reference, runge_kutta, table
from simtrue.logs.read import LogFile

ARM = feedback_plants.build("arm", 0)
PARAMETERS = ARM.settings()["parameters"]


def torque(state, goal):
    error = goal - state
    return KP * error[:2] + KD * error[2:]


def closed_loop(state, goal):
    """The loop is on board, and far faster than the log."""
    return ARM.rates(state, torque(state, goal), (0, 0))


def pd_log(seconds=6.0, late_ticks=0, speed_target=False):
    """The targets are in `a0` and `a1`, and their rates in `b0` and `b1`."""
    ticks, random = round(seconds / PERIOD), np.random.default_rng(1)
    path = np.column_stack([0.7 * reference(ticks, (0.1, 4.0), 1.7, random) for _ in JOINTS])
    rates = derivative(path)
    state, rows = np.zeros(4), []
    for tick in range(ticks):
        sent = max(tick - late_ticks, 0)
        goal = np.append(path[sent], speed_target * rates[sent])
        read = state + random.normal(size=4) * [5e-5, 5e-5, 3e-3, 3e-3]
        rows.append([*torque(read, goal), *read, *path[tick], *rates[tick]])
        for _ in range(2):
            state = runge_kutta(closed_loop, state, PERIOD / 2, goal)
    channels = [f"{kind}.{joint}" for kind in ("ctrl", "qpos", "qvel") for joint in JOINTS]
    return table([*channels, "a0", "a1", "b0", "b1"], rows)


@pytest.fixture(scope="module")
def under_pd():
    return pd_log()


@pytest.fixture(scope="module")
def under_pid():
    arm = feedback_plants.build("arm", 0, targets=True)
    return arm.record(1200, Forces("ripple", arm.force_sizes, 1200), np.random.default_rng(0))


def notes(folder, logs, **settings):
    aligned = rigs.aligned(folder, logs, ARM.mjcf(ARM.guess), PARAMETERS, **settings)
    return [finding for finding in aligned.findings if finding.code == "position_targets"]


def assert_true_gains(note):
    gains = yaml.safe_load(note.paste)["rig"]["pd"]
    assert [gains[joint]["kp"] for joint in JOINTS] == approx(KP, rel=0.01)
    assert [gains[joint]["kd"] for joint in JOINTS] == approx(KD, rel=0.01)


@pytest.mark.parametrize("options", [{}, {"late_ticks": 2, "speed_target": True}])
def test_a_fit_with_the_pasted_settings_finds_the_truth(tmp_path, options):
    log = pd_log(**options)
    (note,) = notes(tmp_path / "torques", log)
    assert note.severity == "note" and "the targets are the better input" in note.message
    assert_true_gains(note)
    pasted = yaml.safe_load(note.paste)
    assert pasted == yaml.safe_load(note.message.split("`")[1])
    assert len(pasted["signals"]) == (4 if options else 2)
    delays = pasted.pop("parameters", {})
    assert [entry["start"] for entry in delays.values()] == ([0.01, 0.01] if options else [])

    model = ARM.mjcf(ARM.guess).replace("0.0025", "0.0005")  # half a step times kp would pass for damping
    fit = rigs.fit(tmp_path / "targets", log, model, PARAMETERS | delays, **pasted)
    assert fit.verdict["accepted"] and not rigs.found(fit, "position_targets")
    for name, truth in ARM.truth.items():
        beside = KD[JOINTS.index(name.split(".")[1])] if name.endswith("damping") else 0
        assert rigs.value(fit, name) == approx(truth, rel=0.05, abs=0.01 * beside), name


def test_an_integral_term_leaves_the_torques_the_better_input(tmp_path, under_pid):
    (note,) = notes(tmp_path, under_pid)
    assert "The torques are the better input" in note.message and "With an integral term" in note.message
    assert "target.shoulder, target.elbow" in note.message and not note.paste


def test_a_velocity_target_that_is_not_logged_is_asked_for(tmp_path):
    (note,) = notes(tmp_path, pd_log(speed_target=True).drop(columns=["b0", "b1"]))
    assert "a velocity target, which the logs lack" in note.message and not note.paste


def test_a_feed_forward_model_is_not_taken_for_an_integral_term(tmp_path, under_pd):
    log = under_pd.assign(**{"ctrl.elbow": under_pd["ctrl.elbow"] + 3 * np.cos(3 * under_pd["a1"])})
    (note,) = notes(tmp_path, log)
    assert "variance at elbow. " in note.message and "feed-forward" in note.message


@pytest.mark.parametrize("loop", ["under_pd", "under_pid"])
def test_copies_and_other_sensors_are_no_targets(tmp_path, loop, request):
    log = request.getfixturevalue(loop).filter(regex="^(time|ctrl|q)").copy()
    for joint in JOINTS:
        angle = log[f"qpos.{joint}"]
        others = {
            "copy": angle,
            "single": angle.astype("float32"),
            "noisy": rigs.noisy(1.01 * angle + 0.02, 1e-3),
            "counts": (angle / 0.0015).round() * 0.0015,
            "late": angle.shift(4),
            "filtered": angle.ewm(alpha=0.2).mean(),
            "link": angle - log[f"ctrl.{joint}"] / 2000,
            "motor": angle + log[f"ctrl.{joint}"] / 2000,
        }
        for name, values in others.items():
            assert not notes(tmp_path, log.assign(other=values)), (joint, name)


def test_targets_in_degrees_in_lists_in_episodes_and_with_garbage(tmp_path, under_pd):
    log = under_pd.drop(columns=["a0", "a1"]).assign(text="x", episode=np.arange(len(under_pd)) // 600)
    targets = np.degrees(under_pd[["a1", "a0"]].to_numpy())
    targets[300:303] = -5e166
    log["action"] = list(targets)
    log["time"] %= 3.0
    log[["qpos.shoulder", "qpos.elbow"]] = np.degrees(log[["qpos.shoulder", "qpos.elbow"]])
    (note,) = notes(tmp_path, log, signals={"qpos.*": {"unit": "deg"}}, time={"split_by": "episode"})
    assert_true_gains(note)
    assert yaml.safe_load(note.paste)["signals"]["ctrl.shoulder"] == {"column": "action", "unit": "deg", "index": 1}


def test_a_clock_that_restarts_and_no_velocities(tmp_path, under_pd):
    log = pd.concat([under_pd[:800], under_pd[800:].assign(time=under_pd.time[800:] - 4)])
    (note,) = notes(tmp_path, log.drop(columns=["qvel.shoulder", "qvel.elbow"]))
    assert_true_gains(note)


def test_logs_without_the_targets_are_named_and_nothing_is_offered_to_paste(tmp_path, under_pd, under_pid):
    (note,) = notes(tmp_path, {"new": under_pd, "old": under_pid.filter(regex="^(time|ctrl|q)")})
    assert "missing from old" in note.message and not note.paste


def test_held_out_data_has_no_say(tmp_path, under_pd):
    spoiled = under_pd.copy()
    spoiled.loc[spoiled.time > 4.25, ["a0", "a1"]] *= 1.2
    assert notes(tmp_path, spoiled) == notes(tmp_path, under_pd) != []


def test_nothing_more_is_read_without_unmapped_columns_or_under_servos(tmp_path, under_pd, monkeypatch):
    monkeypatch.delattr(LogFile, "all_numbers")
    assert not notes(tmp_path, under_pd.filter(regex="^(time|ctrl|q)"))
    assert not notes(tmp_path, under_pd, rig={"pd": {"*": {"kp": 100}}})
