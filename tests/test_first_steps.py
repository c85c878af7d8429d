"""A new user's commands, from a CSV file to a published fit. `make lowest` runs this on the oldest libraries."""

import pytest

import rigs
from simtrue import manifest


def test_the_help_shows_arguments_and_options(tmp_path, command):
    assert "Exit status" in command(tmp_path, "simtrue --help")
    shown = command(tmp_path, "simtrue import --help")
    assert "Files, bags, data sets" in shown
    assert "--decimal" in shown
    assert "\\[" not in shown


@pytest.mark.slow
def test_a_recording_is_imported_fitted_and_published(tmp_path, command):
    rigs.project(tmp_path, logs={})
    rigs.pendulum_log(rigs.pendulum(0.03, 0.17), seconds=5).to_csv(tmp_path / "bench.csv", index=False)
    for line in ("import bench.csv --to logs", "init", "run", "export rig --for standalone --to trainer"):
        command(tmp_path, f"simtrue {line}")
    fit = manifest.load(tmp_path / "results/rig")
    assert rigs.value(fit, "joint.hinge.damping") == pytest.approx(0.17, rel=0.02)
    assert (tmp_path / "results/rig/work/published.json").exists()
    assert (tmp_path / "trainer/randomization.py").exists()
