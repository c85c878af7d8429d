"""Kills, full disks, outages and races, with the real Prefect, DVC and MLflow."""

import json
import os
import resource
import shutil
import signal
import socket
from functools import partial
from pathlib import Path

import pytest

import rigs
import services
from simtrue import fit
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.stages.provenance import fingerprint

pytestmark = pytest.mark.xdist_group("lab")


@pytest.fixture
def lab(tmp_path, simtrue):
    folder = rigs.project(tmp_path / "lab", rigs.pendulum_log(seconds=5))
    simtrue(folder, "init")
    return folder


def assert_one_whole_run(folder):
    client, runs = rigs.published(folder)
    assert [run.info.status for run in runs] == ["FINISHED"]
    assert [version.run_id for version in client.search_model_versions()] == [runs[0].info.run_id]
    assert client.get_model_version_by_alias("rig", "champion").run_id == runs[0].info.run_id
    stored = Path(client.download_artifacts(runs[0].info.run_id, "manifest.json")).read_bytes()
    assert stored == (folder / "results/rig/manifest.json").read_bytes()
    assert json.loads(stored)["provenance"]["fingerprint"] == fingerprint(load_job(load_project(folder), "rig"))
    assert not list(folder.glob("results/**/.*.tmp"))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_writing(part):
    write = Path.write_bytes

    def torn(path, content):
        write(path, content[: len(content) // 2] if part in path.name else content)
        if part in path.name:
            die()

    Path.write_bytes = torn


def die_in_dvc():
    from dvc.dvcfile import Lockfile

    def torn(lockfile, *_, **__):
        Path(lockfile.path).write_text("schema: '2.0'\nstages: {inputs@rig: [")
        die()

    Lockfile.dump_stages = torn


def die_in_mlflow(call):
    from mlflow import MlflowClient

    setattr(MlflowClient, call, lambda *_, **__: die())


def test_a_kill_in_any_stage_is_never_mistaken_for_a_result(lab, simtrue, tmp_path):
    files = ["ranges.json", "align.npz", "identify.npz", "intervals.npz", "ranges.npz", "report.html"]
    for fault in (
        *(partial(die_writing, name) for name in files[:3]),
        die_in_dvc,
        *(partial(die_writing, name) for name in files[3:]),
    ):
        simtrue(lab, "run", -signal.SIGKILL, fault)
        assert not (lab / "results/rig/manifest.json").exists()
    for call in ("log_artifact", "set_registered_model_alias"):
        simtrue(lab, "run", -signal.SIGKILL, partial(die_in_mlflow, call))
    assert "Ran: nothing" in simtrue(lab, "run")
    assert_one_whole_run(lab)
    undisturbed = fit(rigs.project(tmp_path / "calm", rigs.pendulum_log(seconds=5)), "rig")
    assert json.loads((lab / "results/rig/manifest.json").read_bytes()) == dict(undisturbed)


def disk_takes(size):
    """The kernel then fails any write past this size, as it does on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_keeps_the_earlier_result(lab, simtrue):
    earlier = fit(lab, "rig")
    rigs.pendulum_log(seconds=5, seed=1).to_parquet(lab / "logs/more.parquet")
    for size in (20_000, 2_000_000):
        assert "free space" in simtrue(lab, "run", 1, partial(disk_takes, size))
        assert json.loads((lab / "results/rig/manifest.json").read_bytes()) == dict(earlier)
    simtrue(lab, "run")
    assert_one_whole_run(lab)


def test_a_silent_mlflow_is_named_and_the_next_run_publishes(lab, simtrue):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://user:secret@127.0.0.1:{silent.getsockname()[1]}"
        output = simtrue(lab, "run", 1, services.hurry, MLFLOW_TRACKING_URI=uri)
    assert output.startswith("Warning: MLflow at http://127.0.0.1") and "secret" not in output
    assert "rig: accepted" in output and "the next run publishes" in output
    assert "Ran: nothing" in simtrue(lab, "run")
    assert_one_whole_run(lab)


def rewrite_log_during(message):
    from simtrue import progress

    say, left = progress.say, [message]

    def interfering(text):
        if text in left:
            left.clear()
            rigs.pendulum_log(rigs.pendulum(0.03, 0.3), seconds=5).to_parquet("logs/run.parquet")
        say(text)

    progress.say = interfering


@pytest.mark.parametrize("moment", ["align: reading run", "intervals"])
def test_a_log_that_changes_during_a_run_is_fitted_again(lab, simtrue, moment):
    simtrue(lab, "run", fault=partial(rewrite_log_during, moment))
    assert_one_whole_run(lab)
    assert rigs.published(lab)[1][0].data.metrics["joint.hinge.damping"] == pytest.approx(0.3, rel=0.02)


def test_two_runs_at_once_on_a_new_store_and_then_the_folder_moves(lab, simtrue, tmp_path):
    outputs = [simtrue.finish(started) for started in [simtrue.start(lab, "run") for _ in range(2)]]
    assert sorted("Ran: nothing" in output for output in outputs) == [False, True]
    moved = shutil.move(lab, tmp_path / "moved [é]")
    simtrue(moved, "compare")
    assert_one_whole_run(moved)
    assert Path(rigs.published(moved)[0].get_model_version_download_uri("rig", "1")).name == "model"
    assert not lab.exists()


def lose_the_race():
    """Another machine makes the experiment just before us. No lease covers that."""
    from mlflow import MlflowClient

    create = MlflowClient.create_experiment

    def too_late(*arguments):
        create(*arguments)
        return create(*arguments)

    MlflowClient.create_experiment = too_late


def test_losing_the_race_for_the_experiment(lab, simtrue):
    simtrue(lab, "run", fault=lose_the_race)
    assert_one_whole_run(lab)


def test_ctrl_c_leaves_no_server_behind(lab):
    import psutil

    rigs.pendulum_log(seconds=200, seed=1).to_parquet(lab / "logs/long.parquet")
    with services.running("simtrue run", lab, (lab / "results/rig/work/align.npz").exists) as run:
        children = psutil.Process(run.pid).children(recursive=True)
        assert any("simtrue_flows.orchestration.servers" in child.cmdline() for child in children)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(120) == 130 and "Traceback" not in run.log.read_text(), run.log.read_text()
        assert not any(child.is_running() for child in children)
