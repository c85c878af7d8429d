"""Two machines publish one robot at once. The first is stopped at the worst moment, and the second is let loose."""

import signal
import threading
import time
from functools import partial
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

import rigs
from services import until

pytestmark = pytest.mark.xdist_group("lab")


def stop_before(call):
    original = getattr(MlflowClient, call)

    def stopped(*arguments, **options):
        Path("stopped").touch()
        until(Path("go").exists)
        return original(*arguments, **options)

    setattr(MlflowClient, call, stopped)


def stop_with_a_slow_clock():
    terminate = MlflowClient.set_terminated
    MlflowClient.set_terminated = lambda client, run: terminate(client, run, end_time=int((time.time() - 3600) * 1000))
    stop_before("create_run")


def machine(simtrue, folder, damping=0.17):
    """Whatever the damping in the log that is fitted, the held-out log is the same."""
    logs = {
        "run": rigs.pendulum_log(rigs.pendulum(0.03, damping), 5),
        "later": rigs.pendulum_log(rigs.pendulum(0.03, 0.17), 5, seed=1),
    }
    rigs.project(folder, logs, holdout=["later"])
    simtrue(folder, "init")
    return folder


def race(simtrue, first, second, fault, uri, experiment):
    """Return a client, the runs, and what the second machine printed."""
    shared = {"MLFLOW_TRACKING_URI": uri, "MLFLOW_EXPERIMENT_NAME": experiment}
    stopped = simtrue.start(first, "run", fault, **shared)
    until((first / "stopped").exists)
    process, output = simtrue.start(second, "run", **shared)
    until(lambda: not process.is_alive() or "waiting for another machine" in output.read_text())
    (first / "go").touch()
    simtrue.finish(stopped)
    printed = simtrue.finish((process, output))
    return *rigs.published(None, uri, experiment), printed


def test_a_worse_fit_does_not_take_the_alias_from_a_better_one(tmp_path, simtrue, mlflow_server):
    worse = machine(simtrue, tmp_path / "worse", damping=0.173)
    better = machine(simtrue, tmp_path / "better")
    fault = partial(stop_before, "set_registered_model_alias")
    client, runs, printed = race(simtrue, worse, better, fault, mlflow_server, "different")
    best = min(runs, key=lambda run: run.data.metrics["holdout_nrmse"])
    assert client.get_model_version_by_alias("different.rig", "champion").run_id == best.info.run_id
    assert "Version 2 is now the champion" in printed
    assert [model.name for model in client.search_registered_models("name like 'different%'")] == ["different.rig"]


def test_one_result_gives_one_run_and_one_version_whatever_the_clocks_say(tmp_path, simtrue, mlflow_server):
    first = machine(simtrue, tmp_path / "first")
    second = machine(simtrue, tmp_path / "second")
    client, runs, _ = race(simtrue, first, second, stop_with_a_slow_clock, mlflow_server, "same")
    versions = client.search_model_versions("name = 'same.rig'")
    assert len(runs) == 1
    assert [version.run_id for version in versions] == [runs[0].info.run_id]


def die_before_the_alias():
    MlflowClient.set_registered_model_alias = lambda *_: signal.raise_signal(signal.SIGKILL)


def expire_soon():
    from simtrue_flows.tracking import lease

    lease._EXPIRY = 1


def test_a_machine_that_is_killed_does_not_block_the_others(tmp_path, simtrue, mlflow_server):
    shared = {"MLFLOW_TRACKING_URI": mlflow_server, "MLFLOW_EXPERIMENT_NAME": "killed"}
    simtrue(machine(simtrue, tmp_path / "killed"), "run", -signal.SIGKILL, die_before_the_alias, **shared)
    printed = simtrue(machine(simtrue, tmp_path / "next"), "run", fault=expire_soon, **shared)
    assert "Version 1 is the champion." in printed


def test_a_lease_outlasts_its_expiry_while_the_holder_lives_and_ends_with_an_error(mlflow_server, monkeypatch):
    from simtrue_flows.tracking import lease

    monkeypatch.setattr(lease, "_RENEWAL_PERIOD", 0.1)
    monkeypatch.setattr(lease, "_EXPIRY", 3)
    client = MlflowClient(mlflow_server)
    acquired = threading.Event()

    def wait_for_a_turn():
        with lease.held(client, "slow"):
            acquired.set()

    waiter = threading.Thread(target=wait_for_a_turn, daemon=True)
    with pytest.raises(InterruptedError), lease.held(client, "slow"):
        waiter.start()
        assert not acquired.wait(7)
        monkeypatch.setattr(lease, "_EXPIRY", 1000)  # from here on, only a release lets the waiter in
        raise InterruptedError
    waiter.join(60)
    assert acquired.is_set()
    with pytest.raises(MlflowException, match="RESOURCE_DOES_NOT_EXIST"):
        client.get_registered_model("slow")


def stop_before_connecting():
    from simtrue_flows.tracking import store

    connected = store.connected

    def stopped(root):
        Path("stopped").touch()
        until(Path("../go").exists)
        return connected(root)

    store.connected = stopped


def test_two_projects_make_one_sqlite_store_at_once(tmp_path, simtrue):
    uri = f"sqlite:///{tmp_path}/shared/runs.db"
    (tmp_path / "shared").mkdir()
    folders = [machine(simtrue, tmp_path / name) for name in ("one", "two")]
    started = [simtrue.start(folder, "run", stop_before_connecting, MLFLOW_TRACKING_URI=uri) for folder in folders]
    until(lambda: all((folder / "stopped").exists() for folder in folders))
    (tmp_path / "go").touch()
    for process in started:
        simtrue.finish(process)
    client, runs = rigs.published(None, uri)
    assert (len(runs), len(client.search_model_versions())) == (1, 1)
