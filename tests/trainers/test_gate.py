"""What `evaluate` passes, and how the terminal, the page and MLflow show that."""

from datetime import date

import numpy as np
import pytest
from scipy.stats import binom

import browser
import rigs
from released_surface import invoke
from simtrue import InputError
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.plan import Plan
from simtrue.trainers.evaluate.suite import evaluate
from simtrue.trainers.evaluate.task import Task

CART = (rigs.ROOT / "models/cart.xml").read_text()
EPISODES = 100
CLEARLY_ABOVE = int(binom.isf(0.025, EPISODES, 0.05)) + 1
"""The fewest failures that a rate of 5% gives with a chance under 2.5%."""


@pytest.fixture(scope="module")
def cart(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cart")
    model = CART.replace("-20 20", "-1e30 1e30")
    dynamics = Dynamics(rigs.results(folder, model, {"body.cart.mass": (1, 1, 2)}))
    return load_job(load_project(folder), "rig", with_logs=False), dynamics


def judged(cart, push=0.0, failures=None, **limits):
    def failed(_state):
        return np.arange(EPISODES) < failures

    task = Task(
        lambda _: np.full(EPISODES, push), lambda s, _: s.qpos[:, 0], failed=None if failures is None else failed
    )
    return evaluate(*cart, task, Plan(EPISODES, 0.04, **limits))


@pytest.mark.parametrize(
    ("failures", "limits", "verdict", "is_in_doubt"),
    [
        (0, {}, "accepted", False),
        (CLEARLY_ABOVE - 1, {}, "accepted", True),
        (CLEARLY_ABOVE, {}, "rejected", False),
        (EPISODES, {"min_return": -1}, "rejected", False),
        (30, {"max_failure_rate": 0.5}, "accepted", False),
        (0, {"max_failure_rate": 0.01}, "rejected", False),
        (None, {"min_return": -1}, "not_judged", False),
        (None, {"min_return": 1}, "rejected", False),
    ],
)
def test_the_verdict_follows_the_binomial_test_and_the_limits(cart, failures, limits, verdict, is_in_doubt):
    found = judged(cart, failures=failures, **limits)
    assert (found.verdict, bool(found.doubts)) == (verdict, is_in_doubt)
    assert bool(found.shortfalls) == (verdict == "rejected")


@pytest.mark.parametrize("failures", [0, None])
@pytest.mark.parametrize("push", [np.nan, 1e20])
def test_a_policy_under_which_every_episode_diverges_is_rejected(cart, push, failures):
    found = judged(cart, push, failures)
    assert (found.verdict, found.scores["inside"].failure_rate.value) == ("rejected", 1)


def test_a_robot_that_would_fall_freely_is_not_evaluated(tmp_path):
    model = """<mujoco><worldbody><body name="base"><freejoint/><geom size="0.1"/>
    <body><joint name="hinge"/><geom size="0.05"/></body></body></worldbody>
    <actuator><position name="drive" joint="hinge"/></actuator></mujoco>"""
    dynamics = Dynamics(rigs.results(tmp_path, model, {"joint.hinge.damping": (0, 0, 1)}, rig={"fix": ["base"]}))
    job = load_job(load_project(tmp_path), "rig", with_logs=False)
    task = Task(lambda _: np.zeros(20), lambda s, _: s.qpos[:, 0], failed=lambda s: s.qpos[:, -1] > 1)
    with pytest.raises(InputError, match="no ground"):
        evaluate(job, dynamics, task, Plan(20, 0.04))
    assert evaluate(job, dynamics, task, Plan(20, 0.04, on_rig=True)).verdict == "accepted"


POLICY = "def act(s): return 0 * s.qpos\ndef reward(s, a): return 1 + 0 * s.qpos[:, 0]\n"
EVALUATE = "evaluate rig --episodes 100 --seconds 0.04 --policy {}.py:act"
GREEN, RED, GREY = "rgb(26, 127, 69)", "rgb(194, 43, 43)", "rgb(88, 100, 116)"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    rigs.fit(tmp_path, rigs.pendulum_log(seconds=5))
    return tmp_path


def evaluated(project, name, failure, status=0):
    """Modules stay imported, so each policy needs a name of its own."""
    rule = f"def failed(s): return {failure}" if failure else ""
    (project / f"{name}.py").write_text(POLICY + rule)
    return invoke(project, EVALUATE.format(name), status)


def shown(page, file):
    """The banner's colour, and the notice above it."""
    page.goto(file.as_uri())
    notice = page.locator("#which-fit")
    colour = page.locator("#verdict").evaluate("e => getComputedStyle(e).borderLeftColor")
    return colour, notice.inner_text() if notice.is_visible() else ""


@pytest.mark.slow
def test_the_terminal_the_page_and_mlflow_give_one_verdict(project, page):
    for name, failure, status, verdict, colour, in_mlflow in (
        ("always_falls", "s.qpos[:, 0] < 100", 3, "rejected", RED, "#c22b2b"),
        ("never_falls", "s.qpos[:, 0] > 100", 0, "accepted", GREEN, "#1a7f45"),
        ("cannot_fall", None, 0, "not_judged", GREY, "#8a94a2"),
    ):
        output = evaluated(project, name, failure, status)
        assert f"the policy is {verdict.replace('_', ' ')}\n" in output
        assert shown(page, project / "results/rig/evaluation.html") == (colour, "")
        assert browser.misprinted(page) == []
        run = rigs.published(project)[1][0]
        assert (run.data.tags["verdict"], run.data.tags["mlflow.runColor"]) == (verdict, in_mlflow)
        assert ("inside.failure_rate" in run.data.metrics) == bool(failure)
        assert ("failures" in output + page.locator("body").inner_text()) == bool(failure)
        made_from = page.locator("#made-from").inner_text()
        assert str(date.today()) in made_from and run.info.run_name.split()[-1] in made_from
    assert (page.errors, page.outside) == ([], [])


@pytest.mark.slow
def test_a_page_is_green_only_beside_its_own_current_fit(project, page):
    results = project / "results/rig"
    evaluated(project, "stands", "s.qpos[:, 0] > 100")
    rigs.pendulum_log(seconds=5, seed=1).to_parquet(project / "later.parquet")
    invoke(project, "validate rig later.parquet")
    pages = [results / "evaluation.html", results / "validation.html"]
    first = [shown(page, file) for file in pages]
    assert all(colour != GREY and not notice for colour, notice in first)
    first_report = (results / "report.html").read_bytes()

    def all_grey_with(words):
        return all(colour == GREY and words in notice for colour, notice in (shown(page, file) for file in pages))

    (project / "later.parquet").rename(project / "logs/later.parquet")
    invoke(project, "check")
    assert all_grey_with("the log later came in")
    invoke(project, "fit")
    assert all_grey_with("another has replaced")
    (results / "report.html").write_bytes(first_report)  # as `dvc checkout` does, with no command of simtrue's
    assert [shown(page, file) for file in pages] == first

    pages = [file.rename(project / file.name) for file in pages]
    assert all_grey_with("cannot tell")
    assert (page.errors, page.outside) == ([], [])
