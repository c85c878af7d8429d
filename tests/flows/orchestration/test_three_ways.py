"""`simtrue fit`, `dvc repro` and `simtrue run`, with the real DVC, Prefect and MLflow."""

import contextlib
import json
import re
import sqlite3

import pytest
from ruamel.yaml import YAML

import rigs
import services
from simtrue_flows.versioning import dvcfile

pytestmark = pytest.mark.xdist_group("lab")
ROBOTS = """\
robots:
  one: {model: model.xml, logs: logs/one, parameters: {joint.hinge.armature: {}, joint.hinge.damping: {}}}
  two: {model: two.xml, logs: logs/two, parameters: {joint.hinge.armature: {}, joint.hinge.damping: {}}}
"""


def manifests(folder):
    return [(folder / "results" / robot / "manifest.json").read_bytes() for robot in ("one", "two")]


def reran(output):
    return {stage for stage in re.findall(r"Running stage '(.*?)'", output) if not stage.startswith("inputs")}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, command):
    """Two robots under git, after one `simtrue run`. The tests below share it, and each leaves it up to date."""
    folder = tmp_path_factory.mktemp("lab")
    for seed, robot in enumerate(("one", "two")):
        (folder / "logs" / robot).mkdir(parents=True)
        rigs.pendulum_log(seconds=5, seed=seed).to_parquet(folder / "logs" / robot / "run.parquet")
    (folder / "model.xml").write_text(rigs.pendulum())
    (folder / "two.xml").write_text('<mujoco><include file="part.xml"/></mujoco>')
    (folder / "part.xml").write_text(rigs.pendulum())
    (folder / "params.yaml").write_text(ROBOTS)
    for line in ("git init", "simtrue init", "simtrue run", "git add -A", "git commit -m first"):
        command(folder, line)
    return folder


def test_the_flow_has_a_task_per_stage_and_robot(lab):
    with contextlib.closing(sqlite3.connect(lab / ".simtrue/prefect/prefect.db")) as database:
        done = {name for (name,) in database.execute("select name from task_run where state_type = 'COMPLETED'")}
    assert done >= {f"{stage}-{robot}" for stage in dvcfile.NAMES for robot in ("one", "two")}


def test_a_run_holds_the_whole_result(lab):
    client, every = rigs.published(lab)
    [run] = [run for run in every if run.data.tags["robot"] == "one"]
    entry = json.loads(manifests(lab)[0])["parameters"]["joint.hinge.damping"]
    metrics = run.data.metrics
    assert [metrics[f"joint.hinge.damping{end}"] for end in ("", ".interval_low", ".interval_high")] == [
        entry["value"],
        *entry["interval"],
    ]
    assert (metrics["accepted"], run.data.params["holdout"], run.info.status) == (1, "0.3", "FINISHED")
    assert (metrics["warnings"], run.data.tags["grade"]) == (0, "good")
    assert len(client.get_metric_history(run.info.run_id, "cost")) > 3
    assert run.inputs.dataset_inputs[0].dataset.digest == YAML().load(lab / "logs/one.dvc")["outs"][0]["md5"]
    assert {file.path for file in client.list_artifacts(run.info.run_id)} >= {"manifest.json", "report.html", "model"}


def test_all_three_agree_and_repeat_no_work(lab, simtrue):
    by_flow, count = manifests(lab), len(rigs.published(lab)[1])
    assert not reran(simtrue.dvc(lab, "repro -k"))
    simtrue.dvc(lab, "repro --force publish@one")
    assert manifests(lab) == by_flow
    assert simtrue(lab, "run").count("Ran: nothing") == 2
    simtrue(lab, "fit two")
    assert manifests(lab) == by_flow
    simtrue.dvc(lab, "repro publish@two")
    assert len(rigs.published(lab)[1]) == count


def test_a_change_reruns_only_what_depends_on_it(lab, simtrue):
    (lab / "params.yaml").write_text(ROBOTS.replace("logs/one,", "logs/one, verdict: {max_nrmse: 0.000001},"))
    (lab / "part.xml").write_text(rigs.pendulum(damping=0.3))
    stages = {f"{stage}@two" for stage in dvcfile.NAMES[1:]} | {"manifest@one", "publish@one"}
    assert reran(simtrue.dvc(lab, "repro -k")) == stages
    assert "holdout_nrmse_nominal" in simtrue.dvc(lab, "metrics diff --md")
    assert "results/one/plots/cost.csv" in simtrue.dvc(lab, "plots show --json")
    (lab / "params.yaml").write_text(ROBOTS)
    rigs.pendulum_log(seconds=5, seed=7).to_parquet(lab / "logs/two/more.parquet")
    output = simtrue(lab, "run")
    assert re.findall(r"Ran: (.*?)\.", output) == ["manifest", "align, identify, intervals, ranges, manifest"]
    assert YAML().load(lab / "logs/two.dvc")["outs"][0]["nfiles"] == 2


def test_all_three_keep_the_users_files_among_the_results(lab, simtrue):
    own = [lab / "results/one/model/scene.xml", lab / "results/one/plots/figure.svg"]
    for file in own:
        file.write_text("<mine/>")
    current = (lab / "dvc.yaml").read_text()
    (lab / "dvc.yaml").write_text(re.sub(r"/model:\s+persist: true", "/model", current))  # as released
    assert "DVC would delete your model/scene.xml" in simtrue.dvc(lab, "repro publish@one", status=255)
    assert "Ran: manifest" in simtrue(lab, "run one")
    simtrue(lab, "init")
    assert (lab / "dvc.yaml").read_text() == current
    assert "manifest@one" in reran(simtrue.dvc(lab, "repro --force --single-item manifest@one"))
    simtrue(lab, "fit one")
    assert [file.read_text() for file in own] == ["<mine/>", "<mine/>"]
    for file in own:
        file.unlink()
    simtrue(lab, "run")


def test_a_clone_pulls_its_logs_and_publishes_to_the_store_it_is_given(lab, command, simtrue, tmp_path):
    for line in (f"dvc remote add -d store {tmp_path}/remote", "dvc push", "git add -A", "git commit -m more"):
        command(lab, line)
    command(tmp_path, f"git clone {lab} clone")
    uri = f"sqlite:///{tmp_path}/other.db"
    simtrue(tmp_path / "clone", "run one", MLFLOW_TRACKING_URI=uri)
    assert [run.data.tags["robot"] for run in rigs.published(tmp_path, uri)[1]] == ["one"]
    assert (tmp_path / "clone/results/one/manifest.json").read_bytes() == manifests(lab)[0]


def test_the_report_draws_inside_the_mlflow_ui(lab, page, tmp_path):
    port = services.free_port()
    with services.running(
        f"simtrue ui --port {port}",
        lab,
        lambda: services.answers(f"http://127.0.0.1:{port}/health"),
        HOME=str(tmp_path),
    ):
        info = rigs.published(lab)[1][0].info
        page.goto(
            f"http://127.0.0.1:{port}/#/experiments/{info.experiment_id}/runs/{info.run_id}/artifacts/report.html"
        )
        page.frame_locator("iframe").locator("#signals .scatterlayer path").first.wait_for(
            state="attached", timeout=120_000
        )
        assert "accepted" in page.frame_locator("iframe").locator("h1").inner_text()
        # The UI's own requests for features that the server lacks fail; the report makes no request.
        assert [error for error in page.errors if not error.startswith("Failed to load resource")] == []
