import numpy as np
import pytest
from pytest import approx

import rigs
import simtrue


def test_the_fit_its_logs_and_its_forecasts_come_as_tables(tmp_path):
    log = rigs.pendulum_log(seconds=5)
    manifest = rigs.fit(tmp_path, log)

    row = manifest.table().loc["joint.hinge.damping"]
    assert row.range_low < row.interval_low < 0.17 < row.interval_high and row.unit == "N m s/rad"
    assert np.isnan(manifest.table().loc["signal.qpos.hinge.noise", "interval_low"])

    logs = simtrue.aligned_logs(tmp_path, "rig")
    assert logs[list(log)].to_numpy() == approx(log.to_numpy()) and logs.held_out.mean() == approx(0.3, abs=0.01)

    forecasts = simtrue.forecasts(tmp_path, "rig").query("channel == 'qpos.hinge'")
    assert forecasts.measured.to_numpy() == approx(np.interp(forecasts.time, log.time, log["qpos.hinge"]))
    assert forecasts.time.min() > logs.time[~logs.held_out].max()
    rms = np.sqrt(np.mean((forecasts.predicted - forecasts.measured) ** 2))
    assert rms == approx(manifest["evidence"]["channels"]["qpos.hinge"]["rms"], rel=0.1)

    rigs.project(tmp_path, log, holdout=0.5)
    with pytest.raises(simtrue.InputError, match="Fit it again"):
        simtrue.forecasts(tmp_path, "rig")
