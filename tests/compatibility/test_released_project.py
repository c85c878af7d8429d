"""A released commit, installed from git, makes a project with the real DVC, Prefect and MLflow. The head opens it."""

import json
import runpy
from pathlib import Path

import pytest

import released
import released_cases
import rigs
from simtrue import manifest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lab")]
DAMPING = "joint.hinge.damping"


def record_log(folder, damping):
    rigs.pendulum_log(rigs.pendulum(0.03, damping), seconds=5).to_parquet(folder / "logs/run.parquet")


def contents(folder, *names):
    return {name: (folder / name).read_bytes() for name in names}


def stored(folder, run_id):
    """All that MLflow holds of a run, with the bytes of its artifacts."""
    client, _ = rigs.published(folder)
    artifacts = Path(client.download_artifacts(run_id, ""))
    files = {str(path.relative_to(artifacts)): path.read_bytes() for path in artifacts.rglob("*") if path.is_file()}
    assert "manifest.json" in files
    return client.get_run(run_id).to_dictionary(), files


def fits(folder):
    """The newest first."""
    return [run for run in rigs.published(folder)[1] if run.data.tags["kind"] == "fit"]


def champion(folder):
    return rigs.published(folder)[0].get_model_version_by_alias("rig", "champion").run_id


def code_behind(fit):
    return fit["provenance"]["versions"]["code"]


@pytest.mark.parametrize("case", ["servo", "chosen"], ids=["first release", "second release"])
def test_the_head_carries_on_in_a_released_project(case, tmp_path, command, simtrue, prefect_server):
    """One test, since each step needs the project as the step before left it."""
    commit = released_cases.release_of(case)
    if reason := released.why_not_installable(commit):
        pytest.skip(reason)
    programs = released.install(tmp_path / "venv", commit)
    folder = rigs.project(tmp_path / "project")
    record_log(folder, damping=0.17)
    (folder / "policy.py").write_text(released_cases.POLICY)

    command(folder, "git init")
    for step in ("init", "run"):
        command(folder, f"{programs}/simtrue {step}", PYTHONPATH="", PREFECT_API_URL=prefect_server)
    old_fit = manifest.load(folder / "results/rig")
    assert code_behind(old_fit) == code_behind(released.read(f"{case}/results/manifest.json"))
    [old_run] = fits(folder)
    old_name = old_run.info.run_name
    old_id = old_run.info.run_id
    old_record = stored(folder, old_id)
    old_files = contents(folder, "params.yaml", "dvc.yaml")
    old_inputs = contents(folder, "params.yaml", "model.xml", "logs/run.parquet")

    simtrue(folder, "export rig --for standalone --to export")
    exported = runpy.run_path(str(folder / "export/randomization.py"))
    assert exported["sample"](3, seed=0)[DAMPING] == pytest.approx(old_fit.sample(3, seed=0)[DAMPING])

    assert old_name in simtrue(folder, released_cases.EVALUATE)
    evaluation = json.loads((folder / "results/rig/evaluation.json").read_bytes())
    assert evaluation["fingerprint"] == old_fit["provenance"]["fingerprint"]
    assert champion(folder) == old_id

    record_log(folder, damping=0.3)
    simtrue(folder, "run")
    worn_fit = manifest.load(folder / "results/rig")
    worn_run, _ = fits(folder)
    assert code_behind(worn_fit) != code_behind(old_fit)
    assert rigs.value(worn_fit, DAMPING) == pytest.approx(0.3, rel=0.01)
    scores = worn_run.data.metrics
    assert scores["parameters_moved"] >= 1
    assert 10 * scores["holdout_nrmse"] < scores["holdout_nrmse_champion"] < 1, "the old champion must be simulated"
    assert champion(folder) == worn_run.info.run_id

    comparison = simtrue(folder, "compare rig")
    assert old_name in comparison
    assert worn_run.info.run_name in comparison

    simtrue(folder, f"restore {old_name} --to {tmp_path}/restored")
    assert contents(tmp_path / "restored", *old_inputs) == old_inputs

    (folder / "logs/run.parquet").write_bytes(old_inputs["logs/run.parquet"])
    simtrue.dvc(folder, "repro")
    refit = manifest.load(folder / "results/rig")
    assert code_behind(refit) == code_behind(worn_fit)
    assert rigs.value(refit, DAMPING) == pytest.approx(0.17, rel=0.01)
    assert len(fits(folder)) == 3

    assert contents(folder, *old_files) == old_files
    assert stored(folder, old_id) == old_record
    assert rigs.published(folder)[0].get_model_version("rig", "1").run_id == old_id
