"""A deployment that Prefect has stored outlives the version of simtrue that made it."""

import json
import os
import sys

import pytest

import rigs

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
