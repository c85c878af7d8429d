"""Scoring an earlier fit on today's held-out data."""

import math

import pytest

import rigs
from simtrue.history import challenger
from simtrue.identify.stage import identify
from simtrue.logs.align import align
from simtrue.manifest import Manifest


def test_an_earlier_fit_keeps_its_ties_and_gains_no_plug_in(tmp_path):
    """So on unchanged data, it scores what its own manifest says."""
    logs = {
        "run": rigs.pendulum_log(rigs.pendulum(0.03, 0.15), 5),
        "oiled": rigs.pendulum_log(rigs.pendulum(0.01, 0.05), 5, seed=1),
    }
    parameters = {
        "joint.hinge.damping": {},
        "joint.hinge.armature": {"tie": {"to": "joint.hinge.damping", "scale": 0.2}},
    }
    conditions = {"oiled": {"joint.hinge.damping": 0.05}}
    old = rigs.fit(tmp_path, logs, parameters=parameters, conditions=conditions)
    (tmp_path / "bend.py").write_text(
        "def bend(signals, p, dt):\n    return {'qpos.hinge': signals['qpos.hinge'] + p['custom.k'][:, None]}"
    )
    today = rigs.job(
        tmp_path,
        logs,
        None,
        parameters | {"custom.k": {"bounds": [0, 1]}},
        conditions=conditions,
        plugins={"transform": "bend.py:bend"},
    )
    data = align(today)
    error = challenger.holdout_error(today, data, {"": identify(today, data)}, today.bundle, old)
    assert error == pytest.approx(old["evidence"]["nrmse"], rel=0.1) and error < 0.005


@pytest.fixture(scope="module")
def champion(tmp_path_factory):
    """Its manifest, and its source model."""
    folder = tmp_path_factory.mktemp("champion")
    log = rigs.pendulum_log(seconds=5)
    return rigs.fit(folder, log), rigs.job(folder, log).bundle


def error_on(today, source, fit):
    data = align(today)
    return challenger.holdout_error(today, data, {"": identify(today, data)}, source, fit)


def test_a_champion_whose_model_lacks_todays_channels_cannot_predict_them(tmp_path, champion):
    fit, source = champion
    log = rigs.pendulum_log(seconds=5).rename(columns=lambda column: column.replace("hinge", "elbow"))
    model = rigs.pendulum().replace("hinge", "elbow")
    today = rigs.job(tmp_path, log, model, {"joint.elbow.damping": {}, "joint.elbow.armature": {}})
    assert error_on(today, source, fit) == math.inf


def test_a_failure_to_score_the_champion_is_not_taken_for_a_bad_prediction(tmp_path, champion):
    fit, source = champion
    without_provenance = Manifest({key: part for key, part in fit.items() if key != "provenance"})
    today = rigs.job(tmp_path, rigs.pendulum_log(seconds=5))
    with pytest.raises(KeyError, match="provenance"):
        error_on(today, source, without_provenance)
