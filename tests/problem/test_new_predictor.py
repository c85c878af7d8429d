"""A predictor is one file. The logs follow the toy's law, which no rollout of the pendulum could."""

import numpy as np
from pytest import approx

import rigs
import simtrue
from toy_package import run_with

DAMPING = 0.3
NOISE = 0.02


def fitted_by_the_toy(folder, speed_of):
    torques = rigs.tones()[:, 0]
    log = rigs.table({"ctrl.drive": torques, "qvel.hinge": rigs.noisy(speed_of(torques), NOISE)})
    rigs.project(folder, log, parameters={"joint.hinge.damping": {}})
    run_with("toy_predictor.py", "problem/predictors", folder, "import simtrue; simtrue.fit('.', 'rig')")
    return simtrue.manifest.load(folder / "results/rig/manifest.json"), torques


def test_it_is_fitted_given_intervals_and_accepted(tmp_path):
    manifest, torques = fitted_by_the_toy(tmp_path, lambda torques: torques / DAMPING)
    low, high = manifest.parameters["joint.hinge.damping"]["interval"]
    fitted = torques[: round(manifest["evidence"]["fit"]["seconds_of_data"] / 0.002)]
    standard_error = NOISE * DAMPING**2 / np.linalg.norm(fitted)
    assert low < DAMPING < high
    assert (high - low) / 2 == approx(2 * standard_error, rel=0.5)
    assert manifest.accepted
    assert manifest["evidence"]["channels"]["qvel.hinge"]["rms"] == approx(NOISE, rel=0.1)


def test_it_is_rejected_where_its_law_does_not_hold(tmp_path):
    manifest, _ = fitted_by_the_toy(tmp_path, lambda torques: np.roll(torques, 300) / DAMPING)
    assert "predicts_holdout" in rigs.failed(manifest)
