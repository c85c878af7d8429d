"""A deployment that Prefect has stored outlives the version of simtrue that made it."""

import json
import os
import socket
import sys

import httpx
import pytest

import rigs
from services import git, running, until

pytestmark = pytest.mark.xdist_group("lab")


def run_as_deployed():
    """What Prefect's runner does, with the entry point and the variable that version 0.1.0 gave it."""
    from prefect.flows import load_flow_from_entrypoint

    options = {"sync": True, "commit": False, "dask": None, "retries": 3}
    os.environ["SIMTRUE_SERVED"] = json.dumps({"root": os.path.realpath("."), "options": options})
    flow = load_flow_from_entrypoint("simtrue_flows.flow.pipeline", use_placeholder_flow=False)
    state = flow(robots=["rig"], return_state=True)
    assert (flow.name, state.name, state.message) == ("simtrue", "Completed", "rig: accepted")
    sys.exit(0)


def test_a_deployment_of_the_first_release_still_runs(tmp_path, simtrue):
    folder = rigs.project(tmp_path, rigs.pendulum_log(seconds=5))
    simtrue(folder, "init")
    simtrue(folder, "", fault=run_as_deployed)
    assert [run.info.status for run in rigs.published(folder)[1]] == ["FINISHED"]


def test_a_deployment_does_not_hold_the_password_of_gits_remote(tmp_path, simtrue, prefect_server):
    folder = rigs.project(tmp_path / "private", rigs.pendulum_log(seconds=1))
    for line in ("init", "commit --allow-empty -m first", "remote add origin http://lab:secret@127.0.0.1:9/lab.git"):
        git(folder, line)
    simtrue(folder, "init")

    def deployments():
        stored = httpx.post(f"{prefect_server}/deployments/filter").json()
        return [deployment for deployment in stored if deployment["name"].startswith("private-")]

    with running("simtrue serve --cron '0 3 29 2 *'", folder, PREFECT_API_URL=prefect_server):
        assert "secret" not in json.dumps(until(deployments))


def fail_while_quoting_the_store():
    from simtrue_flows.versioning import storage

    def fetch_logs(*_):
        raise ValueError(f"cannot parse {os.environ['MLFLOW_TRACKING_URI']}")

    storage.fetch_logs = fetch_logs


def test_prefects_server_is_not_told_a_password_that_an_error_quotes(tmp_path, simtrue, prefect_server):
    folder = rigs.project(tmp_path, rigs.pendulum_log(seconds=1))
    simtrue(folder, "init")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://lab:made@up-secret@127.0.0.1:{closed.getsockname()[1]}"
        said = simtrue(folder, "run", 1, fail_while_quoting_the_store, MLFLOW_TRACKING_URI=uri)
    newest_first = {"task_runs": "EXPECTED_START_TIME_DESC", "logs": "TIMESTAMP_DESC", "artifacts": "CREATED_DESC"}
    stored = [
        httpx.post(f"{prefect_server}/{kind}/filter", json={"sort": by}).text for kind, by in newest_first.items()
    ]
    for text in (said, *stored):
        assert "cannot parse http" in text and "secret" not in text
