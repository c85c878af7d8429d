"""What counts once, and what is held out: copies of logs, and logs in which the robot rests."""

import numpy as np
import pandas as pd
import pytest

import rigs
from simtrue import InputError
from simtrue.logs.data import seconds

LOG = rigs.pendulum_log(seconds=10)[::5].reset_index(drop=True)
READINGS = ["qpos.hinge", "qvel.hinge"]


def printed(log, form):
    return log.map(lambda value: float(form % value))


def note(aligned, code):
    return next((finding for finding in aligned.findings if finding.code == code), None)


def total(aligned):
    return seconds(aligned.fit + aligned.holdout)


@pytest.mark.parametrize(
    "copy",
    [
        LOG,
        LOG.astype("float32"),
        printed(LOG, "%.6g"),
        printed(LOG, "%.4g"),
        LOG.round(3),
        LOG.assign(time=LOG.time + 1.79e9),
        LOG[333:777].round(6),
        LOG[1::3],
        LOG.drop(columns="qvel.hinge"),
    ],
)
def test_a_copy_counts_once(tmp_path, copy):
    aligned = rigs.aligned(tmp_path, {"a": LOG, "b": copy, "c": copy, "d": LOG})
    assert {segment.log for segment in aligned.fit + aligned.holdout} == {"a"}
    assert set(note(aligned, "copied_logs").subjects) == set("abcd")


def test_logs_that_overlap_keep_each_sample_once(tmp_path):
    logs = {"a": LOG[:500], "b": LOG[300:700].round(5), "c": LOG[550:]}
    aligned = rigs.aligned(tmp_path, logs)
    kept = np.sort(np.concatenate([segment.measured[:, 1] for segment in aligned.fit + aligned.holdout]))
    np.testing.assert_allclose(kept, np.sort(LOG["qvel.hinge"]), atol=1e-5)
    assert "part of b repeats" in note(aligned, "copied_logs").message


def test_a_rounded_copy_in_degrees_cannot_be_held_out(tmp_path):
    log = LOG.assign(**{"qpos.hinge": np.degrees(LOG["qpos.hinge"])})
    with pytest.raises(InputError, match="held-out log b repeats data that is fitted, from a"):
        rigs.aligned(tmp_path, {"a": log, "b": log.round(2)}, holdout=["b"], signals={"qpos.hinge": {"unit": "deg"}})


@pytest.mark.parametrize(("noise", "quantum"), [(1e-5, 1e-6), (2e-4, 1e-3), (1e-4, 2 * np.pi / 4096)])
def test_runs_of_the_same_commands_are_no_copies(tmp_path, noise, quantum):
    runs = {}
    for k in range(6):
        readings = np.round(rigs.noisy(LOG["qpos.hinge"], noise, k + 5) / quantum) * quantum
        runs[str(k)] = LOG.drop(columns="qvel.hinge").assign(**{"qpos.hinge": readings})
    aligned = rigs.aligned(tmp_path, runs)
    assert not note(aligned, "copied_logs")
    assert total(aligned) == pytest.approx(60, abs=0.2)


def joined(*parts):
    """A number stands for so many seconds at rest, where the motion before it ended or the one after it begins."""
    frames = []
    for k, part in enumerate(parts):
        if isinstance(part, int):
            pose = frames[-1]["qpos.hinge"].iloc[-1] if frames else 0.0
            rest = rigs.noisy(np.zeros((100 * part, 2)), [2e-4, 4e-3], k) + np.array([pose, 0])
            part = pd.DataFrame(rest, columns=READINGS).assign(**{"ctrl.drive": 0.0})
        frames.append(part)
    return rigs.table(pd.concat(frames, ignore_index=True), dt=0.01)


@pytest.mark.parametrize(("parts", "start"), [((300, LOG), 300), ((LOG, 300), 0), ((40, LOG, 40), 40), ((LOG, 4), 0)])
def test_both_sides_get_their_share_of_the_motion(tmp_path, parts, start):
    aligned = rigs.aligned(tmp_path, joined(*parts))
    assert start + 5 < aligned.holdout[0].time[0] < start + 8.6
    assert total(aligned) < 16


def test_a_short_pause_leaves_the_cut_at_the_clock(tmp_path):
    aligned = rigs.aligned(tmp_path, joined(3, LOG))
    assert aligned.holdout[0].time[0] == pytest.approx(0.7 * 13, abs=0.02)
    assert not aligned.findings


def test_a_creep_and_a_push_against_friction_are_no_rest(tmp_path):
    for name, column in (("creep", "qpos.hinge"), ("push", "ctrl.drive")):
        log = joined(LOG, 60)
        log[column] += np.maximum(log.time - 10, 0) * (0.002 if name == "creep" else 0.02)
        assert total(rigs.aligned(tmp_path / name, log)) == pytest.approx(70, abs=0.1)


def test_a_log_at_rest_is_not_held_out(tmp_path):
    logs = {"moving": LOG, "resting": joined(100)}
    aligned = rigs.aligned(tmp_path, logs)
    assert [segment.log for segment in aligned.holdout] == ["moving"]
    assert note(aligned, "at_rest").subjects == ("resting",)
    for name, side in (("resting", "held out"), ("moving", "fitted")):
        with pytest.raises(InputError, match=f"only rests in what is {side}, resting"):
            rigs.aligned(tmp_path, logs, holdout=[name])


@pytest.mark.parametrize(("parts", "end"), [((100, LOG), 110), ((LOG, 100), 10)])
def test_a_clock_is_estimated_from_the_fitted_motion(tmp_path, parts, end):
    aligned = rigs.aligned(tmp_path, joined(*parts), signals={"qvel.hinge": {"time_offset": "auto"}})
    assert aligned.holdout[0].time[0] < end - 1
