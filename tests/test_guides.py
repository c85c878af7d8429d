"""The commands in the README and the docs, as they are written there."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import typer
from pytest import approx

import rigs
from cart_policies import linear
from simtrue import manifest
from simtrue_flows.cli import app

PAGES = [rigs.ROOT / "README.md", *sorted((rigs.ROOT / "docs").glob("*.md"))]


def commands_in(page):
    """The arguments of each call of simtrue in its shell blocks."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8").replace("\\\n", " "), re.DOTALL)
    calls = (shlex.split(call, comments=True) for block in blocks for call in re.split(r"\n|&&", block))
    return [words[1:] for words in calls if words[:1] == ["simtrue"]]


def follow(commands, folder):
    for words in commands:
        line = [sys.executable, "-m", "simtrue_flows", *words]
        done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, (words, done.stdout, done.stderr)
        assert "Warning" not in done.stderr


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
def test_the_readme(tmp_path):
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
def test_the_guide_for_a_bench(tmp_path):
    record_pendulum(tmp_path)
    (tmp_path / "arm.xml").write_text(rigs.pendulum(actuator=rigs.SERVO).replace('"arm"', '"forearm"'))
    follow(commands_in(rigs.ROOT / "docs/bench.md"), tmp_path)
    fit = manifest.load(tmp_path / "results/arm")
    assert fit.parameters["body.forearm.mass"]["source"] == "measured"
    assert rigs.value(fit, "joint.hinge.armature") == approx(0.03, rel=0.1)


@pytest.mark.slow
def test_the_guide_for_a_drone(tmp_path):
    (tmp_path / "flights").mkdir()
    shutil.copy(rigs.ROOT / "models/quadrotor.xml", tmp_path / "drone.xml")
    flight = runpy.run_path(str(rigs.ROOT / "models/simulate_logs.py"))["quadrotor"](1)
    pd.DataFrame(flight).to_csv(tmp_path / "flights/first.csv", index=False)
    follow(commands_in(rigs.ROOT / "docs/drone.md"), tmp_path)
    assert manifest.load(tmp_path / "results/drone")["evidence"]["feedback"]["test"]["method"] == "filter"
