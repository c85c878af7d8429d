import json

import pytest
from ruamel.yaml import YAML

import rigs


def two_robots(folder, **second):
    rigs.project(folder)
    settings = json.loads((folder / "params.yaml").read_text())
    settings["robots"] = {"first": settings["robots"]["rig"] | second, "rig": settings["robots"]["rig"]}
    (folder / "params.yaml").write_text(json.dumps(settings, indent=1))
    return folder


@pytest.mark.parametrize(("first", "status"), [({"holdout": 0}, 3), ({"logs": "nowhere"}, 2), ({"holdot": 1}, 2)])
def test_one_robots_failure_stops_no_other(tmp_path, command, first, status):
    command(two_robots(tmp_path, **first), "simtrue fit", status)
    assert json.loads((tmp_path / "results/rig/metrics.json").read_text())["accepted"] == 1


def test_the_manifest_is_the_same_at_any_thread_count_and_survives_bad_input(tmp_path, command):
    manifest = rigs.project(tmp_path) / "results/rig/manifest.json"
    command(tmp_path, "simtrue fit --threads 1")
    first = manifest.read_bytes()
    command(tmp_path, "simtrue fit --threads 3", OPENBLAS_NUM_THREADS="2")
    assert manifest.read_bytes() == first
    (tmp_path / "logs/torn.parquet").write_bytes((tmp_path / "logs/run.parquet").read_bytes()[:999])
    assert "logs/torn.parquet" in command(tmp_path, "simtrue fit", 2)
    assert manifest.read_bytes() == first


def test_check_prints_the_plan_and_fits_nothing(tmp_path, command):
    output = command(rigs.project(tmp_path), "simtrue check")
    assert all(words in output for words in ("joint.hinge.damping", "qvel.hinge", "500 Hz"))
    assert not (tmp_path / "results").exists()
    assert "Did you mean 'rig'" in command(tmp_path, "simtrue check rog", 2)


def test_a_stage_refuses_what_was_made_from_other_inputs(tmp_path, command):
    command(rigs.project(tmp_path), "simtrue stage align rig")
    rigs.project(tmp_path, rigs.pendulum_log(seed=1))
    assert "other inputs" in command(tmp_path, "simtrue stage identify rig", 2)


def test_init_guesses_settings_that_fit_in_a_folder_without_git(tmp_path, command):
    names = {"time": "stamp", "ctrl.drive": "tau_cmd", "qpos.hinge": "hinge angle", "qvel.hinge": "hinge_vel"}
    (rigs.project(tmp_path, rigs.pendulum_log().rename(columns=names)) / "params.yaml").unlink()
    command(tmp_path, "simtrue init")
    [robot] = YAML().load(tmp_path / "params.yaml")["robots"].values()
    assert dict(robot["signals"]) == {channel: column for channel, column in names.items() if channel != "time"}
    assert (tmp_path / "logs.dvc").exists()
    before = {name: (tmp_path / name).read_bytes() for name in ("params.yaml", "dvc.yaml", ".gitignore")}
    command(tmp_path, "simtrue init")
    assert before == {name: (tmp_path / name).read_bytes() for name in before}
    command(tmp_path, "simtrue fit")
