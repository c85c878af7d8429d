"""Scoring an earlier fit on today's held-out data."""

import pytest

import rigs
from simtrue.history import challenger
from simtrue.identify.search import identify
from simtrue.logs.align import align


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
