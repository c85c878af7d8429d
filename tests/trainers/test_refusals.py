"""No trainer gets results that are out of date, or a plain fit that is known to be poor, by default."""

import json
import runpy
import shutil

import pytest
from test_gymnasium import MODEL, Swing
from test_whole_robot import Reach

import full_arm
import rigs
from simtrue import InputError
from simtrue.trainers import Dynamics
from simtrue.trainers.export import export
from simtrue.trainers.gym import RandomizeDynamics

RANGES = {"joint.hinge.damping": (0.2, 0.1, 0.3)}


def new_model(folder):
    (folder / "model.xml").write_text(MODEL.replace('mass="1.0"', 'mass="2.0"'))


def new_log(folder):
    rigs.pendulum_log(seconds=0.2).to_parquet(folder / "logs/more.parquet")


def renamed_log(folder):
    (folder / "logs/run.parquet").rename(folder / "logs/other.parquet")


@pytest.mark.parametrize(
    ("change", "words"),
    [(new_model, r"model\.xml changed"), (new_log, "more came in"), (renamed_log, "run went missing")],
)
def test_results_that_are_out_of_date_are_refused_until_that_is_allowed(tmp_path, change, words):
    results = rigs.results(tmp_path, MODEL, RANGES)
    env = Swing(results / "model/model.xml")
    names = Dynamics(results).names
    change(tmp_path)
    with pytest.raises(InputError, match=f"out of date.*{words}.*simtrue fit rig.*stale=True"):
        Dynamics(results / "manifest.json")
    with pytest.raises(InputError, match=words):
        RandomizeDynamics(env, results)
    assert RandomizeDynamics(env, results, stale=True).dynamics.names == names


@pytest.mark.parametrize("place", ["rig", "results/rig"])
@pytest.mark.parametrize("settings", [None, "learning_rate: 0.1", "robots: {other: {model: a.xml, logs: logs}}"])
def test_results_that_were_copied_away_still_open(tmp_path, place, settings):
    results = rigs.results(tmp_path / "lab", MODEL, RANGES)
    new_model(tmp_path / "lab")
    copy = shutil.copytree(results, tmp_path / "trainer" / place)
    if settings:
        (tmp_path / "trainer/params.yaml").write_text(settings)
    assert Dynamics(copy).names == tuple(RANGES)


def test_a_project_without_its_logs_still_opens(tmp_path):
    results = rigs.results(tmp_path, MODEL, RANGES)
    shutil.rmtree(tmp_path / "logs")
    assert Dynamics(results).names == tuple(RANGES)


def test_nothing_draws_from_a_poor_plain_fit(tmp_path):
    results = full_arm.results(tmp_path)
    document = json.loads((results / "manifest.json").read_text())
    finding = {"code": "poor_plain_fit", "subjects": [], "message": "That fit diverges.", "severity": "warning"}
    (results / "manifest.json").write_text(json.dumps(document | {"findings": [finding]}))

    with pytest.raises(InputError, match="diverges"):
        Dynamics(results, plain=True)
    with pytest.raises(InputError, match=r"targets=True.*diverges"):
        RandomizeDynamics(Reach(results / "model/model.xml"), results)
    with pytest.raises(InputError, match="diverges"):
        export(Dynamics(results), "isaaclab", tmp_path / "isaaclab")
    assert not (tmp_path / "isaaclab").exists()

    export(Dynamics(results), "standalone", tmp_path / "standalone")
    module = runpy.run_path(str(tmp_path / "standalone/randomization.py"))
    with pytest.raises(ValueError, match="diverges"):
        module["sample"](1, plain=True)
    with pytest.raises(ValueError, match="wrong without their effects"):
        module["model_values"](module["sample"](1))
