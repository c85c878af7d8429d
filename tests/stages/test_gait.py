"""The gait under the robot's own policy, against logs from a plain MuJoCo loop."""

import types

import jinja2
import numpy as np
import pytest
from pytest import approx

import published_policies
import stepping
from simtrue import wording
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.data import Segment, Series
from simtrue.manifest.gait import GaitEvidence, GaitGap, Walked
from simtrue.model.structure import Structure
from simtrue.problem.experiment import experiment_of
from simtrue.settings import load_project
from simtrue.stages import gait_verdict
from simtrue.stages.gait import gait_evidence
from simtrue.stages.gait_stretches import steadiest_first
from simtrue.trainers.evaluate.walks import JOYSTICK, check_policy

MASS = "body.trunk.mass"
TRUE_MASS = 14.0


@pytest.fixture(scope="module")
def log():
    return stepping.log(TRUE_MASS, seconds=15)


def job_of(folder):
    return load_job(load_project(folder), "rig")


def judged(folder, mass=TRUE_MASS, drawn=(TRUE_MASS,), **more_draws):
    """The evidence, the check and the findings."""
    job = job_of(folder)
    aligned = align(job)
    evidence = gait_evidence(
        job,
        aligned.holdout,
        aligned.channels,
        nominal={MASS: 6.0},
        values={MASS: mass},
        draws={MASS: np.array(drawn), **more_draws},
        structure=Structure(),
        conditions=experiment_of(job, aligned).conditions,
    )
    [check] = gait_verdict.checks(job, evidence)
    return evidence, check, gait_verdict.findings(job, evidence)


def test_the_true_twin_closes_the_gap_of_the_source_model(tmp_path, log):
    torque = {"joint.FL_calf.disturbance": np.full(2, 0.5), "joint.FL_calf.disturbance_time": np.full(2, 0.05)}
    gait, check, findings = judged(stepping.project(tmp_path, log), drawn=[12.0, 16.0], **torque)
    assert (gait.stretches, gait.twin.tried, gait.draws.tried) == (3, 9, 2)
    assert gait.twin.gap.posture < gait.vendor.gap.posture / 10
    assert gait.twin.gap.posture < gait.draws.gap.posture < gait.vendor.gap.posture / 2
    assert max(gait.twin.gap.model_dump().values()) < 0.01
    assert check.passed and not findings


def test_the_gap_in_posture_is_that_between_two_plain_simulations(tmp_path, log):
    gait, *_ = judged(stepping.project(tmp_path, log))
    difference = (log - stepping.log(6.0, seconds=15)).filter(like="qpos.")
    means = [difference[log.time.between(start, start + 2, "left")].mean() for start in (7, 10, 13)]
    assert gait.vendor.gap.posture == approx(np.sqrt(np.mean(np.square(means))), rel=0.05)


@pytest.mark.parametrize("robot", ["go1", "biped"])
def test_a_perfect_twin_is_as_far_from_the_log_as_chance_says(tmp_path, shared, robot):
    case = shared / "cases/policies" / robot
    published_policies.project(case, tmp_path, published_policies.walk(case, extra_mass=2.0, seconds=15))
    job = load_job(load_project(tmp_path), robot)
    aligned = align(job)
    base = job.bundle.spec().compile().body(1)
    name, mass = f"body.{base.name}.mass", base.mass[0]
    robots = {"nominal": {name: mass}, "values": {name: mass + 2}, "draws": {name: np.array([mass + 2])}}
    gait = gait_evidence(job, aligned.holdout, aligned.channels, structure=Structure(), **robots)
    assert gait.twin.fell == gait.draws.fell == 0
    for statistic, gap in gait.twin.gap:
        assert 1 / 3 < gap / getattr(gait.chance, statistic) < 3
    assert gait.twin.gap.posture < gait.vendor.gap.posture - gait.chance.posture


def test_plug_ins_and_effects_act_on_the_twin(tmp_path, log):
    (tmp_path / "mine.py").write_text(
        "def load(spec, value):\n    spec.body('trunk').geoms[0].mass = value\n\n"
        "def controller(step):\n    step.ctrl[:] += 0 * step.parameters['custom.load'][:, None] * step.inputs['input.vx'][:, None]\n"
    )
    plugins = {"parameters": {"custom.load": "mine.py:load"}, "controller": "mine.py:controller"}
    job = job_of(stepping.project(tmp_path, log, plugins=plugins))
    check_policy(job)
    aligned = align(job)
    values = {"custom.load": TRUE_MASS, "actuator.FL_calf.dead_band": 0.0}
    draws = {"custom.load": np.array([TRUE_MASS]), "actuator.FL_calf.dead_band": np.array([0.3])}
    robots = {"nominal": values | {"custom.load": 6.0}, "values": values, "draws": draws}
    gait = gait_evidence(job, aligned.holdout, aligned.channels, structure=Structure(), **robots)
    assert 4 * gait.twin.gap.posture < min(gait.vendor.gap.posture, gait.draws.gap.posture)


def test_a_twin_that_is_no_nearer_than_the_source_model_is_a_warning(tmp_path, log):
    _, check, [finding] = judged(stepping.project(tmp_path, log), mass=1.0)
    assert check.passed
    assert (finding.code, finding.severity) == ("gait_differs", "warning")
    assert "the joints' mean angles" in finding.message


def test_a_source_model_that_is_right_already_is_no_warning(tmp_path):
    assert judged(stepping.project(tmp_path, stepping.log(6.0)), mass=6.0)[2] == []


def test_a_log_has_the_values_of_its_condition(tmp_path, log):
    gait, *_ = judged(stepping.project(tmp_path, log, conditions={"run": {MASS: TRUE_MASS}}), mass=6.0)
    assert gait.twin.gap.posture < 0.005


def test_a_joystick_that_never_rests_is_replayed(tmp_path):
    wandering = stepping.log(TRUE_MASS, joystick=lambda time: np.sin(np.array([0.9, 1.3, 0.5]) * time))
    gait, *_ = judged(stepping.project(tmp_path, wandering))
    assert gait.twin.gap.posture < gait.vendor.gap.posture / 10


def test_a_fall_on_the_twin_alone_blames_the_fit(tmp_path, log):
    gait, check, _ = judged(stepping.project(tmp_path, log), mass=80.0)
    assert (gait.vendor.fell, gait.twin.fell, gait.twin.gap) == (0, 9, GaitGap())
    assert not check.passed and "some fitted value is wrong" in check.detail


def test_a_fall_on_both_models_blames_the_description(tmp_path, log):
    stepping.project(tmp_path, log)
    stepping.write_policy(tmp_path, action={"scale": -12})
    _, check, _ = judged(tmp_path)
    assert not check.passed and "walk.yaml does not describe the policy" in check.detail


@pytest.mark.parametrize(("heavy", "passed"), [(2, True), (3, False)])
def test_draws_may_fall_only_as_often_as_chance_allows(tmp_path, log, heavy, passed):
    """At a rate of 5%, 2 or more of 12 have a chance of 12%, and 3 or more of 2%."""
    gait, check, _ = judged(stepping.project(tmp_path, log), drawn=[80.0] * heavy + [TRUE_MASS] * (12 - heavy))
    assert (gait.draws.fell, check.passed) == (heavy, passed)


def test_a_stretch_in_which_the_robot_fell_is_left_out(tmp_path, log):
    fallen = log.copy()
    roll = np.clip(log.time - 12.5, 0, 1) * np.pi / 2
    fallen[[f"sensor.orientation.{k}" for k in range(4)]] = np.c_[
        np.cos(roll / 2), np.sin(roll / 2), 0 * roll, 0 * roll
    ]
    assert judged(stepping.project(tmp_path, fallen))[0].stretches == 2


def test_without_an_imu_the_joints_are_compared(tmp_path, log):
    gait, *_ = judged(stepping.project(tmp_path, log.drop(columns=log.filter(like="sensor.").columns)))
    assert gait.twin.gap.posture < 0.005 and gait.twin.gap.tilt is None and gait.twin.gap.turning is None


def test_a_log_without_a_joystick_is_a_warning_and_rejects_nothing(tmp_path, log):
    gait, check, [finding] = judged(stepping.project(tmp_path, log.drop(columns="input.wz")))
    assert gait is None and check.passed and check.detail.startswith("Not tested")
    assert (finding.code, finding.severity) == ("gait_not_compared", "warning")


def test_nothing_is_said_of_a_robot_without_a_policy(tmp_path, log):
    job = job_of(stepping.project(tmp_path, log, policy=None))
    assert gait_evidence(job, [], [], nominal={}, values={}, draws={}, structure=Structure()) is None
    assert gait_verdict.checks(job, None) == gait_verdict.findings(job, None) == []


def test_steady_walking_comes_before_changes_and_standing():
    time = np.arange(0, 12.01, 0.01)
    stick = Series(np.array([0.0, 3, 4, 5.5, 8.5]), np.array([0.0, 0.2, 0.9, 0.5, 0]))
    segment = Segment("run", time, np.zeros((len(time), 0)), dict.fromkeys(JOYSTICK, stick))
    starts = [stretch.start for stretch in steadiest_first([segment])]
    assert starts[:2] == approx([6.5, 3.5])


def test_the_report_has_a_row_for_each_model():
    gap = GaitGap(posture=0.0489, swing=0.0247)
    walked = {"vendor": (6, 0), "twin": (18, 0), "draws": (12, 3)}
    rows = {name: Walked(tried=tried, fell=fell, gap=gap) for name, (tried, fell) in walked.items()}
    gait = GaitEvidence(stretches=6, seconds=12, chance=GaitGap(posture=0.0057), **rows)
    pages = jinja2.Environment(loader=jinja2.PackageLoader("simtrue.report", "."), undefined=jinja2.StrictUndefined)
    pages.filters["number"] = wording.number
    html = pages.get_template("gait.html").render(doc={"evidence": types.SimpleNamespace(gait=gait)})
    assert '<td class="n fail">3 of 12 draws</td><td class="n">0.049</td><td class="n">0.025</td>' in html
    assert html.count("<tr>") == 5 and "0.0057" in html
