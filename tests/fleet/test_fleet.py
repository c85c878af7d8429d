import json

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
import simtrue
from simtrue import InputError
from simtrue.fleet import scatter, summary
from simtrue.manifest.schema import Check, Document, Verdict
from simtrue.posterior.outliers import outliers
from simtrue.ranges.reach import REACH
from simtrue.wording import percent

DAMPING = "joint.hinge.damping"
TRUTH = {"a": 0.2, "A": 0.21, "bay 2/[b]": 0.19, "腕": 0.205, "e": 0.195, "<b>worn</b>": 0.4}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = rigs.fleet(tmp_path_factory.mktemp("fleet"), TRUTH)
    simtrue.fit(folder, "rig")
    return folder


pytestmark = pytest.mark.xdist_group("fleet")


def test_each_unit_gets_its_own_values_and_model(folder):
    manifest = simtrue.manifest.load(folder / "results/rig")
    assert manifest.accepted and manifest["fleet"].keys() == TRUTH.keys()
    assert {unit["grade"] for unit in manifest["fleet"].values()} <= {"good", "caution"}
    for name, unit in manifest["fleet"].items():
        model = mujoco.MjModel.from_xml_path(str(folder / "results/rig" / unit["model"]))
        assert model.dof_damping[0] == unit["parameters"][DAMPING]["value"] == approx(TRUTH[name], rel=0.01)


def test_the_odd_unit_is_named_and_does_not_move_the_typical_one(folder):
    manifest = simtrue.manifest.load(folder / "results/rig")
    entry, model = (
        manifest.parameters[DAMPING],
        mujoco.MjModel.from_xml_path(str(folder / "results/rig/model/model.xml")),
    )
    assert [finding["subjects"] for finding in rigs.found(manifest, "odd_unit")] == [["<b>worn</b>", DAMPING]]
    assert entry["value"] == model.dof_damping[0] == approx(0.2, rel=0.005)
    assert np.ptp(entry["interval"]) / 2 == approx(
        2.776 * np.std([0.2, 0.21, 0.19, 0.205, 0.195], ddof=1) / 5**0.5, rel=0.1
    )
    assert entry["range"][0] < 0.19 and entry["range"][1] > 0.4 and entry["shares"]["between_units"] > 0.9
    assert np.ptp(manifest.parameters["joint.hinge.armature"]["range"]) < 0.2 * 0.03
    assert manifest.sample(500, seed=0)[DAMPING].std() > 0.05


def test_the_report_lists_the_units_as_text(folder, page):
    page.goto((folder / "results/rig/report.html").as_uri())
    assert set(page.locator("#units td:first-child").all_inner_texts()) == set(TRUTH)
    evidence = simtrue.manifest.load(folder / "results/rig")["evidence"]
    assert f"typical unit's held-out error is {percent(evidence['nrmse'])}" in page.locator("#error").inner_text()
    assert page.errors == []


def test_one_unit_that_cannot_be_fitted_rejects_the_fleet_by_name(tmp_path):
    rigs.fleet(tmp_path, {"a": 0.2, "b": 0.2, "loose": 0.2})
    rigs.pendulum_log(rigs.pendulum(0.03, 0.2, mass=2), 5, seed=9).to_parquet(tmp_path / "logs/2/run.parquet")
    manifest = simtrue.fit(tmp_path, "rig")
    assert not manifest.accepted and manifest.parameters[DAMPING]["range"] is None
    assert all(c["detail"].startswith("Failed by loose.") for c in manifest.verdict["checks"] if not c["passed"])


def test_a_unit_that_is_held_out_whole_tests_the_ranges(tmp_path):
    manifest = simtrue.fit(rigs.fleet(tmp_path, {"a": 0.18, "b": 0.22, "new": 0.21}, holdout=["2/*"]), "rig")
    assert manifest.accepted and list(manifest["fleet"]) == ["a", "b"]
    assert json.loads((tmp_path / "results/rig/metrics.json").read_text())["range_coverage"] > 0.85


def test_a_unit_without_weight_is_left_out(tmp_path):
    folder = rigs.fleet(tmp_path, {"a": 0.18, "b": 0.22, "off": 0.9}, conditions={"2/*": {"weight": 0}})
    assert list(simtrue.fit(folder, "rig")["fleet"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("fleet", "message"),
    [
        ({"a": "0/*", "b": "9/*"}, "fleet.b: no log is named '9/\\*'"),
        ({"a": "0/*"}, "no unit has the log 1/run"),
        ({"a": "*"}, "at least two units"),
        ({"a": ["0/*", "1/*"], "b": "1/*"}, "a, b each claim the log 1/run"),
        ({"a": "0/*", "b": []}, "fleet.b: must be a log pattern"),
    ],
)
def test_a_bad_fleet_is_refused(tmp_path, fleet, message):
    with pytest.raises(InputError, match=message):
        rigs.fit(tmp_path, {f"{k}/run": rigs.pendulum_log(seconds=2, seed=k) for k in range(2)}, fleet=fleet)


@pytest.mark.parametrize("count", [2, 3, 8, 20])
def test_the_next_unit_lies_in_the_range_nine_times_in_ten(count):
    """Each column is a fleet of its own."""
    draws = np.exp(np.random.default_rng(0).normal(0, 0.15, (count + 1, 1500)))
    deviations = draws - draws[:-1].mean(axis=0)
    factors = scatter.next_unit(deviations[:-1], np.full(1500, count), np.ones(1500, bool))
    assert np.mean(np.abs(deviations[-1]) < REACH * np.linalg.norm(factors, axis=1)) > 0.885
    assert np.linalg.matrix_rank(factors[:40]) == 40  # not only the directions that the few units span


def test_alike_units_raise_few_alarms_and_two_outliers_do_not_hide_each_other():
    fleets, errors = np.random.default_rng(0).normal(1, 0.05, (600, 8)), np.full(8, 0.001)
    assert np.mean([outliers(values, errors, 1).any() for values in fleets]) < 0.08
    assert outliers(fleets[0] * [2, 2, 1, 1, 1, 1, 1, 1], errors, 3).tolist() == [True] * 2 + [False] * 6


def test_a_unit_that_was_not_tested_is_not_hidden_behind_one_that_passed(folder):
    document = Document.model_validate_json((folder / "results/rig/manifest.json").read_text("utf-8"))

    def unit(detail):
        verdict = Verdict(accepted=True, checks=[Check(name="nothing_missing", passed=True, detail=detail)])
        return summary.Member(document.model_copy(update={"verdict": verdict}), xml="")

    members = {"a": unit("Nothing is missing."), "b": unit("Not tested: it diverged.")}
    check = summary.verdict(members, document.verdict, diverges=False).checks[0]
    assert check.passed
    assert check.detail.endswith("For b: Not tested: it diverged.")
