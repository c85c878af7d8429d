"""The commands in the README and the docs, as they are written there."""

import contextlib
import functools
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import typer
from pytest import approx

import rigs
import trot
from cart_policies import linear
from services import IDENTITY, S3_KEYS, free_port, git, listens, running
from simtrue import manifest
from simtrue_flows.cli import app

DOCS = rigs.ROOT / "docs"
PAGES = [rigs.ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def lines_in(page):
    """The words of each call in its shell blocks."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8").replace("\\\n", " "), re.DOTALL)
    calls = (shlex.split(call, comments=True) for block in blocks for call in re.split(r"\n|&&", block))
    return list(filter(None, calls))


def commands_in(page):
    """The arguments of each call of simtrue."""
    return [words[1:] for words in lines_in(page) if words[0] == "simtrue"]


@pytest.fixture
def follow(simtrue):
    def run(commands, folder):
        for words in commands:
            assert "Warning" not in simtrue(folder, shlex.join(words))

    return run


def record_pendulum(folder):
    (folder / "recordings").mkdir(parents=True)
    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, actuator=rigs.SERVO))
    log.set_axis(["target", "position", "velocity", "time"], axis=1).to_csv(folder / "recordings/a.csv", index=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_the_options_that_it_is_shown_with_and_every_link_leads_somewhere(page):
    program = typer.main.get_command(app)
    for name, *arguments in commands_in(page):
        program.commands[name].make_context(name, arguments)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.slow
def test_the_readme(tmp_path, follow):
    record_pendulum(folder := tmp_path / "robot")
    (folder / "robot.xml").write_text(rigs.pendulum(actuator=rigs.SERVO))
    linear(folder / "policy.onnx", [[1.0]])
    (folder / "policy.yaml").write_text('{observation: [goal], task: {goal: {"*": [0, 0.3]}, max_error: 0.2}}')
    (folder / "new_logs").mkdir()
    later = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, actuator=rigs.SERVO), seed=5)
    later.set_axis(["target", "position", "velocity", "time"], axis=1).to_parquet(folder / "new_logs/b.parquet")
    follow(sorted(commands_in(PAGES[0]), key=lambda words: words[0] != "import"), folder)
    assert rigs.value(manifest.load(folder / "results/robot"), "joint.hinge.damping") == approx(0.17, rel=0.1)


@pytest.mark.slow
def test_the_guide_for_a_bench(tmp_path, follow):
    record_pendulum(tmp_path)
    (tmp_path / "arm.xml").write_text(rigs.pendulum(actuator=rigs.SERVO).replace('"arm"', '"forearm"'))
    follow(commands_in(DOCS / "bench.md"), tmp_path)
    fit = manifest.load(tmp_path / "results/arm")
    assert fit.parameters["body.forearm.mass"]["source"] == "measured"
    assert rigs.value(fit, "joint.hinge.armature") == approx(0.03, rel=0.1)


@pytest.mark.slow
def test_the_guide_for_a_drone(tmp_path, follow):
    (tmp_path / "flights").mkdir()
    shutil.copy(rigs.ROOT / "models/quadrotor.xml", tmp_path / "drone.xml")
    flight = runpy.run_path(str(rigs.ROOT / "models/simulate_logs.py"))["quadrotor"](1)
    pd.DataFrame(flight).to_csv(tmp_path / "flights/first.csv", index=False)
    follow(commands_in(DOCS / "drone.md"), tmp_path)
    assert manifest.load(tmp_path / "results/drone")["evidence"]["feedback"]["test"]["method"] == "filter"


@pytest.mark.slow
def test_the_guide_for_a_legged_robot(tmp_path, follow):
    """The trot is simulated, and the new policy only stands."""
    model, _, random = trot.robot(seed=3)
    for folder in ("bags", "new_logs"):
        (tmp_path / folder).mkdir()
        trot.log(model, random, 12.0).to_parquet(tmp_path / folder / "walk.parquet")
    trot.write(tmp_path / "given", seed=3, seconds=0.1)
    shutil.copy(tmp_path / "given/model.xml", tmp_path / "dog.xml")
    linear(tmp_path / "walk2.onnx", np.zeros((3, 12)))
    stands = {"observation": ["gravity"], "default_pose": {"*_thigh": 0.7, "*_calf": -1.4}}
    (tmp_path / "walk2.yaml").write_text(json.dumps(stands | {"task": {"command": {"vx": [0, 0]}, "max_tilt": 1}}))
    commands = commands_in(DOCS / "walking.md")
    for words in commands:
        words[:] = [word.replace("15.07", f"{model.body_mass.sum():.3f}") for word in words]
        words += ["--episodes", "20", "--seconds", "1"] * (words[0] == "evaluate")
    follow(commands, tmp_path)
    assert json.loads((tmp_path / "results/dog/metrics.json").read_text())["balance_nrmse"] < 0.2
    assert json.loads((tmp_path / "results/dog/evaluation.json").read_text())["verdict"] == "accepted"


@pytest.mark.slow
def test_the_guide_for_a_lerobot_arm(tmp_path, follow):
    """A simulated arm of one joint. `play.py` needs a real one."""
    arm = rigs.pendulum(actuator=rigs.SERVO).replace('"hinge"', '"elbow_flex"').replace('"drive"', '"elbow_flex"')
    (tmp_path / "so101.xml").write_text(
        arm.replace('<joint name="elbow_flex"', '<joint name="elbow_flex" range="-100 100"')
    )
    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, actuator=rigs.SERVO), seconds=20, size=0.5, sent=held).iloc[::10]
    frames = np.arange(len(log))
    table = {"timestamp": frames / 50, "frame_index": frames, "episode_index": 0 * frames}
    for name, column in (("action", "ctrl.drive"), ("observation.state", "qpos.hinge")):
        table[name] = np.degrees(log[[column]].to_numpy()).tolist()
    for folder in ("my_set/data/chunk-000", "my_set/meta"):
        (tmp_path / folder).mkdir(parents=True)
    pd.DataFrame(table).to_parquet(tmp_path / "my_set/data/chunk-000/file-000.parquet")
    features = dict.fromkeys(("action", "observation.state"), {"shape": [1], "names": ["elbow_flex.pos"]})  # noqa: RUF024
    info = {"codebase_version": "v3.0", "robot_type": "so101_follower", "fps": 50, "features": features}
    (tmp_path / "my_set/meta/info.json").write_text(json.dumps(info))
    follow(commands_in(DOCS / "lerobot.md"), tmp_path)
    assert rigs.value(manifest.load(tmp_path / "results/so101"), "joint.elbow_flex.damping") == approx(0.17, rel=0.1)


def held(commands):
    return np.repeat(commands[::10], 10, axis=0)[: len(commands)]


@pytest.mark.slow
@pytest.mark.xdist_group("lab")
def test_the_guide_for_a_lab(tmp_path, simtrue, s3, postgres):
    """Each address is one on loopback. A server gets a free port, and runs until the end."""
    folder = rigs.project(tmp_path / "lab", rigs.pendulum_log(seconds=5))
    (folder / "params.yaml").write_text((folder / "params.yaml").read_text().replace('"rig"', '"dog"'))
    git(tmp_path, "init --bare --initial-branch main origin")
    for line in ("init --initial-branch main", f"remote add origin {tmp_path}/origin", "config push.default current"):
        git(folder, line)
    simtrue(folder, "init")
    ports = {server: free_port() for server in ("simtrue ui", "simtrue serve", "mlflow server", "dask scheduler")}
    here = {
        "http://storage.example:8333": s3,
        "postgresql+psycopg2://USER@localhost/mlflow": postgres,
        "/srv/mlflow": f"{tmp_path}/artifacts",
        ":5000": f":{ports['mlflow server']}",
        ":8786": f":{ports['dask scheduler']}",
        "SCHEDULER": "127.0.0.1",
        "THIS_MACHINE": "127.0.0.1",
    }
    variables = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_WORKERS": "1"} | S3_KEYS
    with contextlib.ExitStack() as servers:
        for words in lines_in(DOCS / "lab.md"):
            line, name = shlex.join(words), " ".join(words[:2])
            for written, real in here.items():
                line = line.replace(written, real)
            if "dog-3f2a91c" in line:
                line = line.replace(
                    "dog-3f2a91c", rigs.published(None, variables["MLFLOW_TRACKING_URI"])[1][0].info.run_name
                )
            if name == "dvc add":
                rigs.pendulum_log(seconds=5, seed=1).to_parquet(folder / "logs/today.parquet")
            program, _, arguments = line.partition(" ")
            if program == "export":
                variables |= dict(pair.split("=") for pair in shlex.split(arguments)) | S3_KEYS
            elif name in ports:
                ready = functools.partial(listens, ports[name])
                servers.enter_context(running(f"{line} --port {ports[name]}", folder, ready, **variables))
            elif name == "dask worker":
                servers.enter_context(running(line, tmp_path / "worker", **variables))
            elif program == "git":
                subprocess.run(words, cwd=folder, env=os.environ | IDENTITY, check=True, capture_output=True)
            else:
                (simtrue.dvc if program == "dvc" else simtrue)(folder, arguments, **variables)
    assert (tmp_path / "as_it_was/logs/today.parquet").read_bytes() == (folder / "logs/today.parquet").read_bytes()
