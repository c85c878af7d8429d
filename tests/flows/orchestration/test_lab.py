"""A lab's shared set-up: git, MLflow on PostgreSQL, DVC on S3, a schedule, and Dask."""

import contextlib
import json
import os
import signal
import socket
import threading

import httpx
import numpy as np
import psutil
import pytest

import rigs
import services
from services import S3_KEYS, free_port, git, running, until
from simtrue import fit, manifest

pytestmark = pytest.mark.xdist_group("lab")


def two_robots(folder):
    rigs.project(folder, {f"{name}/run": rigs.pendulum_log(seconds=5, seed=k) for k, name in enumerate(("one", "two"))})
    robot = json.loads((folder / "params.yaml").read_text())["robots"]["rig"]
    (folder / "params.yaml").write_text(
        json.dumps({"robots": {n: robot | {"logs": f"logs/{n}"} for n in ("one", "two")}})
    )
    return folder


def use_s3(folder, url, path):
    with (folder / ".dvc/config").open("a") as config:
        config.write(f"    remote = store\n['remote \"store\"']\n    url = s3://lab/{path}\n    endpointurl = {url}\n")


@contextlib.contextmanager
def relay(port, target):
    """A door to a real server, which the test can open late."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def admit():
        with contextlib.suppress(OSError):
            while True:
                ends = door.accept()[0], socket.create_connection(("127.0.0.1", int(target.rpartition(":")[2])))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", port)) as door:
        threading.Thread(target=admit, daemon=True).start()
        yield
        door.shutdown(socket.SHUT_RDWR)


def test_a_log_from_another_clone_leads_to_exactly_one_new_run(tmp_path, simtrue, mlflow_server, s3, page):
    laptop, server, door, port = two_robots(tmp_path / "laptop"), tmp_path / "server", free_port(), free_port()
    shared = S3_KEYS | {"MLFLOW_TRACKING_URI": mlflow_server, "MLFLOW_EXPERIMENT_NAME": "nightly"}
    git(tmp_path, "init --bare --initial-branch main origin")
    for line in ("init --initial-branch main", f"remote add origin {tmp_path}/origin"):
        git(laptop, line)
    simtrue(laptop, "init")
    use_s3(laptop, s3, "nightly")
    for line in ("add --all", "commit -m first", "push -u origin main"):
        git(laptop, line)
    git(tmp_path, "clone origin server")
    simtrue.dvc(laptop, "push", **S3_KEYS)

    def runs():
        return rigs.published(None, mlflow_server, "nightly")[1]

    # Two machines at once, on a new experiment.
    for started in [simtrue.start(folder, "run --sync", **shared) for folder in (laptop, server)]:
        simtrue.finish(started)
    assert sorted((run.data.tags["robot"], run.info.status) for run in runs()) == [
        ("one", "FINISHED"),
        ("two", "FINISHED"),
    ]

    rigs.pendulum_log(seconds=5, seed=7).to_parquet(laptop / "logs/two/new.parquet")
    simtrue.dvc(laptop, "add logs/two")
    simtrue.dvc(laptop, "push logs/two", **S3_KEYS)
    for line in ("add --all", "commit -m more", "push"):
        git(laptop, line)

    api, late = f"http://127.0.0.1:{port}/api", shared | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{door}"}
    line = f"simtrue serve --cron '* * * * * */10' --port {port} --commit"
    quick = {
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
        "HOME": str(tmp_path),
    }

    http = httpx.Client(timeout=60)

    def states(kind, **wanted):
        found = http.post(
            f"{api}/{kind}/filter", json={kind: {"state": {key: {"any_": [x]} for key, x in wanted.items()}}}
        )
        return found.json()

    with running(line, server, lambda: services.answers(f"{api}/health"), **late, **quick) as serving:
        until(lambda: states("task_runs", name="AwaitingRetry"))  # MLflow is down at first
        manual = simtrue.start(server, "run", **shared)
        with relay(door, mlflow_server):
            until(lambda: states("flow_runs", type="CANCELLED"))  # one that would have overlapped
            [deployment] = http.post(f"{api}/deployments/filter").json()
            http.post(f"{api}/deployments/{deployment['id']}/pause_deployment")
            [done, *_] = until(lambda: states("flow_runs", type="COMPLETED"))
            assert simtrue.finish(manual).count("Ran: nothing") == 2
            assert done["state"]["message"] == "one: accepted; two: accepted"
            new, validation, *old = runs()
            assert (new.data.tags["robot"], len(old)) == ("two", 2)
            assert validation.data.tags["kind"] == "validation"
            assert validation.data.tags["mlflow.parentRunId"] in {run.info.run_id for run in old}
            artifacts = http.post(f"{api}/artifacts/filter").json()
            shown = next(artifact for artifact in artifacts if artifact["description"] == "two: accepted")
            page.goto(f"http://127.0.0.1:{port}/artifacts/artifact/{shown['id']}")
            assert page.get_by_role("link", name="Its run in MLflow").get_attribute("href").endswith(new.info.run_id)
            children = psutil.Process(serving.pid).children(recursive=True)
            os.killpg(serving.pid, signal.SIGINT)
            assert serving.wait(120) in (0, 130) and "Traceback" not in serving.log.read_text(), serving.log.read_text()
        assert not services.listens(port) and not psutil.wait_procs(children, timeout=30)[1]

    page.set_viewport_size({"width": 2200, "height": 1000})  # MLflow draws only the columns that are in view
    page.goto(simtrue(laptop, "ui", **shared).split()[-1])
    for heading in ("robot", "grade", "verdict", "holdout_nrmse", "range_coverage"):
        page.get_by_role("columnheader").get_by_text(heading, exact=True).wait_for(timeout=120_000)
    page.goto(f"{mlflow_server}/#/experiments/{new.info.experiment_id}/runs/{new.info.run_id}")
    page.get_by_text("Yes, you can train on this model.").first.wait_for(timeout=120_000)
    page.goto(f"{page.url}/artifacts/report.html")
    report = page.frame_locator("iframe")
    report.locator("#channels tbody tr").last.click(timeout=120_000)
    assert report.locator("#plotted").inner_text() == report.locator("#channels td:first-child").last.inner_text()
    assert "(current)" in simtrue(server, "compare", **shared)

    git(laptop, "pull")
    assert git(laptop, "log -1 --format=%s") == "Refit the robots\n"
    git(tmp_path, "clone origin third")
    simtrue(tmp_path / "third", f"restore {new.info.run_name} --to old", **shared)
    assert (tmp_path / "third/old/logs/two/new.parquet").read_bytes() == (laptop / "logs/two/new.parquet").read_bytes()
    simtrue.dvc(tmp_path / "third", "pull manifest@two", **S3_KEYS)
    assert manifest.load(tmp_path / "third/results/two") == manifest.load(server / "results/two")


def test_a_remote_that_is_down_is_named_and_the_next_run_pushes(tmp_path, simtrue, s3):
    folder, door = rigs.project(tmp_path, rigs.pendulum_log(seconds=5)), free_port()
    simtrue(folder, "init")
    use_s3(folder, f"http://127.0.0.1:{door}", "outage")
    output = simtrue(folder, "run --sync", 1, services.hurry, **S3_KEYS)
    assert output.startswith("Warning: The DVC remote 'store'") and "The run is in MLflow" in output
    with relay(door, s3):
        assert "Ran: nothing" in simtrue(folder, "run --sync", **S3_KEYS)
        for lost in (".dvc/cache", "logs", "results/rig/manifest.json"):
            (folder / lost).rename(folder / f"{lost}.lost")
        simtrue.dvc(folder, "pull logs manifest@rig", **S3_KEYS)
    assert (folder / "logs/run.parquet").read_bytes() == (folder / "logs.lost/run.parquet").read_bytes()
    assert manifest.load(folder / "results/rig").accepted


def impatient_with_new_log():
    from simtrue_flows.orchestration import cluster

    cluster._CONTACT_TIMEOUT = 1
    rigs.pendulum_log(seconds=2, seed=99).to_parquet("logs/0/new.parquet")


def test_twenty_units_on_two_workers_of_which_one_is_killed(tmp_path, simtrue, prefect_server):
    dampings = {f"unit {k}": 0.2 * np.exp(x) for k, x in enumerate(np.random.default_rng(0).normal(0, 0.1, 20))}
    folder, port = rigs.fleet(tmp_path / "lab", dampings, seconds=3.5, ranges={"samples": 20}), free_port()
    robots = json.loads((folder / "params.yaml").read_text())["robots"]
    robots["single"] = {"model": "model.xml", "logs": "logs/0", "parameters": rigs.BASIC}
    (folder / "params.yaml").write_text(json.dumps({"robots": robots}))
    simtrue(folder, "init")
    address, local = f"tcp://127.0.0.1:{port}", "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    worker = f"dask worker {address} {local} --nthreads 1 --no-nanny"
    with (
        running(f"dask scheduler --port {port} {local}", tmp_path / "scheduler", lambda: services.listens(port)),
        running(worker, tmp_path / "first", SIMTRUE_THREADS="1") as first,
        running(worker, tmp_path / "second", SIMTRUE_THREADS="1") as second,
    ):
        until(lambda: all("Registered to" in process.log.read_text() for process in (first, second)))
        run = simtrue.start(folder, f"run --dask {address}")
        from distributed import Client

        with Client(address) as client:

            def both_are_busy():
                busy = client.processing().values()
                return not run[0].is_alive() or (
                    len(busy) == 2 and all(busy) and (folder / "results/rig/work/intervals.npz").exists()
                )

            until(both_are_busy)
        second.kill()
        simtrue.finish(run)
        first.kill()
        assert "No Dask worker answers" in simtrue(folder, f"run single --dask {address}", 1, impatient_with_new_log)
        (folder / "logs/0/new.parquet").unlink()
    spread = {name: manifest.load(folder / "results" / name) for name in robots}
    assert len(spread["rig"]["fleet"]) == 20 and len(rigs.published(folder)[1]) == 2
    assert {name: fit(folder, name) for name in robots} == spread
    assert "unit 19" in simtrue(folder, "compare rig")
