"""The registry, `simtrue compare` and `simtrue restore`, over one robot's life. Its names are awkward on purpose."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import rigs
from simtrue import fit, manifest

pytestmark = pytest.mark.xdist_group("lab")
JOINT, LOG = "arm/[0] <b>é腕", "day 1/[run] <i>腕"
DAMPING = f"joint.{JOINT}.damping"


def record(folder, damping, seed=0, held=None, **settings):
    """Replace the log. With `held`, a second log has that damping, and is held out."""
    logs = {LOG: (damping, seed)} | ({"later": (held, seed + 1)} if held else {})
    frames = {
        name: rigs.pendulum_log(rigs.pendulum(0.03, true), 5, seed=own).rename(
            columns=lambda c: c.replace("hinge", JOINT)
        )
        for name, (true, own) in logs.items()
    }
    shutil.rmtree(folder / "logs", ignore_errors=True)
    parameters, settings = (
        {"joint.*.armature": {}, "joint.*.damping": {}},
        settings | ({"holdout": ["later"]} if held else {}),
    )
    rigs.project(folder, frames, '<mujoco><include file="parts/arm.xml"/></mujoco>', parameters, **settings)
    (folder / "parts").mkdir(exist_ok=True)
    (folder / "parts/arm.xml").write_text(rigs.pendulum().replace("hinge", JOINT.replace("<", "&lt;")), "utf-8")


def inputs(folder):
    names = ("params.yaml", "model.xml", "parts/arm.xml", f"logs/{LOG}.parquet")
    return [(folder / name).read_bytes() for name in names]


@pytest.fixture(scope="module")
def life(tmp_path_factory, simtrue):
    """New; worn; fitted on a log that is a little off; and rejected. Each with its output, run, champion and inputs."""
    folder, steps = tmp_path_factory.mktemp("life"), []
    for status, damping, more in (
        (0, 0.17, {"metadata": {"firmware/[main]": "<1.4>"}}),
        (0, 0.3, {"seed": 1}),
        (0, 0.305, {"seed": 2, "held": 0.3}),
        (3, 0.4, {"seed": 4, "verdict": {"max_nrmse": 1e-9, "min_holdout_seconds": 100}}),
    ):
        record(folder, damping, **more)
        if not steps:
            simtrue(folder, "init")
        output = simtrue(folder, "run", status)
        client, runs = rigs.published(folder)
        champion = int(client.get_model_version_by_alias("rig", "champion").version)
        steps.append({"output": output, "run": runs[0], "champion": champion, "inputs": inputs(folder)})
        steps[-1]["project"] = shutil.copytree(folder, tmp_path_factory.mktemp("then") / "project")
    return folder, steps


def test_the_champion_moves_only_for_an_accepted_fit_that_predicts_better(life):
    folder, steps = life
    assert [step["champion"] for step in steps] == [1, 2, 2, 2]
    assert [step["run"].data.tags.get("model_version") for step in steps] == ["1", "2", "3", None]
    assert len(rigs.published(folder)[0].search_model_versions()) == 3
    worn, off = (step["run"].data.metrics for step in steps[1:3])
    assert worn["holdout_nrmse_champion"] > 10 * worn["holdout_nrmse"]
    assert off["holdout_nrmse_champion"] < off["holdout_nrmse"]


def test_wear_is_reported_against_the_champion(life):
    folder, (_, worn, off, _) = life
    changes = json.loads(
        Path(rigs.published(folder)[0].download_artifacts(worn["run"].info.run_id, "changes.json")).read_text()
    )
    assert (
        [change["parameter"] for change in changes["moved"]]
        == [change["parameter"] for change in changes["outside"]]
        == [DAMPING]
    )
    assert f"{DAMPING} moved from 0.17" in worn["output"] and "left the ranges of version 1" in worn["output"]
    assert [step["run"].data.tags["left_trained_range"] for step in (worn, off)] == ["yes", "yes"]
    assert "left the ranges of version 1" in off["output"]  # although it is inside those of the champion


def test_compare_shows_runs_over_time_with_names_as_text(life, simtrue, page):
    folder, steps = life
    names = [step["run"].info.run_name for step in steps]
    output = simtrue(folder, "compare rig")
    assert output.split()[:5] == [*names, "(current)"] and f"{DAMPING}  " in output and "0.17" in output
    page.goto((folder / "compare.html").as_uri())
    assert page.input_value("#parameter") == DAMPING  # it opens on what changed
    assert page.locator("#values .changed td:first-child").all_inner_texts() == [DAMPING]
    assert page.locator("#values .changed td").nth(1).inner_text() == "N m s/rad"
    assert page.locator("#values mark").first.inner_text().startswith("0.3")
    assert page.locator("#fits tr", has_text="date").inner_text().count(f"{datetime.now(UTC):%Y}") == 4
    assert [page.locator(f"#{plot} .points path").count() for plot in ("across", "history")] == [4, 4]
    assert page.locator("#history .errorbar path").count() == 4
    assert (page.errors, page.outside, page.locator("table b").count()) == ([], [], 0)
    two = simtrue(folder, f"compare {names[1]} {steps[0]['run'].info.run_id} --parameter *.damping")
    assert two.split()[:2] == [names[1], names[0]] and "armature" not in two
    assert "no finished fit named 'rog'" in simtrue(folder, "compare rog", 2)


def test_a_report_says_that_the_robot_has_left_its_ranges(life, page, tmp_path):
    folder, (new, worn, _, _) = life
    client = rigs.published(folder)[0]
    page.goto((worn["project"] / "results/rig/report.html").as_uri())
    assert "left the ranges of version 1" in page.locator("#left-ranges").inner_text()
    for step in (new, worn):
        page.goto(Path(client.download_artifacts(step["run"].info.run_id, "report.html")).as_uri())
        assert page.locator("#left-ranges").is_visible() == (step is worn)
        assert ("retrain" in step["run"].data.tags["mlflow.note.content"]) == (step is worn)
    assert page.errors == []


def test_compare_shows_the_current_fit_after_a_change_is_undone_and_skips_a_broken_run(life, simtrue, tmp_path):
    folder, (first, worn, *_, rejected) = life
    copy = shutil.copytree(folder, tmp_path / "copy")
    record(copy, 0.3, seed=1)
    next(copy.glob(f".simtrue/artifacts/**/{first['run'].info.run_id}/artifacts/manifest.json")).unlink()
    output = simtrue(copy, "compare rig")
    assert f"{worn['run'].info.run_name} (current)" in output
    assert f"The run {first['run'].info.run_name} is skipped" in output
    beside_another = simtrue(copy, f"compare rig {life[1][2]['run'].info.run_name}")
    assert worn["run"].info.run_name in beside_another and rejected["run"].info.run_name not in beside_another


def test_an_old_run_is_restored_byte_for_byte(life, simtrue, tmp_path):
    folder, (first, *_) = life
    simtrue(folder, f"restore {first['run'].info.run_name} --to {tmp_path}/old")
    assert inputs(tmp_path / "old") == first["inputs"]
    then = manifest.load(rigs.published(folder)[0].download_artifacts(first["run"].info.run_id, "manifest.json"))
    assert fit(tmp_path / "old", "rig") == then
    assert "is not empty" in simtrue(folder, f"restore {first['run'].info.run_id} --to {tmp_path}/old", 2)


def test_inputs_from_outside_the_project_are_restored_too(simtrue, tmp_path):
    """With the settings that no fit reads, such as the limits that keep an excitation safe."""
    excite = {"max_force": {"drive": 1.5}, "reach": {"*": 0.4}, "band": [0.5, 3.0]}
    rigs.project(tmp_path, rigs.pendulum_log(seconds=5), conditions={"run": {"body.arm.mass": 1.0}}, excite=excite)
    (folder := tmp_path / "project").mkdir()
    settings = (tmp_path / "params.yaml").read_text()
    (folder / "params.yaml").write_text(
        settings.replace('"model.xml"', '"../model.xml"').replace(': "logs"', ': "../logs"')
    )
    for line in ("init", "run"):
        simtrue(folder, line)
    shutil.rmtree(tmp_path / "logs")
    simtrue(folder, f"restore {rigs.published(folder)[1][0].info.run_id} --to old")
    assert fit(folder / "old", "rig").parameters == manifest.load(folder / "results/rig").parameters
    assert YAML(typ="safe").load(folder / "old/params.yaml")["robots"]["rig"].get("excite") == excite
