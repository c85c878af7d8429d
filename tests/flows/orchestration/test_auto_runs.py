"""`auto` under the real DVC, Prefect and MLflow."""

import json

import pytest

import rigs
from simtrue_flows.tracking.registry import champions_choice

pytestmark = pytest.mark.xdist_group("lab")
MASS = "body.arm.mass"


def log(mass, seed):
    return rigs.pendulum_log(rigs.pendulum(0.03, 0.17, mass=mass, actuator=rigs.SERVO), seconds=5, seed=seed)


def test_the_three_ways_agree_and_a_refit_keeps_the_last_fits_terms(tmp_path, simtrue):
    folder = rigs.project(tmp_path / "lab", log(1.3, 0), rigs.pendulum(actuator=rigs.SERVO), auto=["joint.*", MASS])
    manifest = folder / "results/rig/manifest.json"
    simtrue(folder, "init")
    simtrue.dvc(folder, f"remote add --default store {tmp_path}/store")
    simtrue(folder, "run --sync")
    by_flow = manifest.read_bytes()
    simtrue(folder, "fit")
    assert manifest.read_bytes() == by_flow
    simtrue.dvc(folder, "repro --force manifest@rig")
    assert manifest.read_bytes() == by_flow

    log(1.0, 1).to_parquet(folder / "logs/run.parquet")  # the load is gone, so alone these logs would not choose it
    simtrue(folder, "run --sync")
    by_flow = manifest.read_bytes()
    assert json.loads(by_flow)["parameters"][MASS]["value"] == pytest.approx(1, rel=0.02)
    simtrue(folder, "fit")
    assert manifest.read_bytes() == by_flow
    (folder / "champions/rig.json").unlink()
    simtrue(folder, "fit")
    assert MASS not in json.loads(manifest.read_bytes())["parameters"]


def test_held_out_data_has_no_say_in_the_terms_that_a_refit_keeps(tmp_path, simtrue):
    """The second fit loses to the first on a held-out log, and its terms are kept all the same."""
    logs = {"run": log(1.0, 0), "test": log(1.0, 1)}
    settings = {"auto": ["joint.*", MASS], "holdout": ["test"]}
    folder = rigs.project(tmp_path / "lab", logs, rigs.pendulum(actuator=rigs.SERVO), **settings)
    simtrue(folder, "init")
    simtrue(folder, "run")
    log(1.3, 2).to_parquet(folder / "logs/run.parquet")
    simtrue(folder, "run", 3)
    client, _ = rigs.published(folder)
    assert int(client.get_model_version_by_alias("rig", "champion").version) == 1
    assert "body.mass" in [term.family for term in champions_choice(client, "rig").terms]
