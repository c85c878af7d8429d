import json

import numpy as np
import pytest
from pytest import approx

import rigs
import simtrue as library
from simtrue import InputError
from simtrue.settings import load_project
from simtrue.validation.data import named_logs
from simtrue.validation.steps import Baseline, Slopes
from simtrue.validation.validate import validate
from simtrue_flows.tracking.appearance import COLOURS

FRICTION = "joint.hinge.frictionloss"
PARAMETERS = rigs.BASIC | {FRICTION: {}}


def robot(friction=0.1, mass=1.0):
    return rigs.pendulum(0.03, 0.17, friction, mass)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    return folder, rigs.fit(folder, rigs.pendulum_log(robot(), 16), parameters=PARAMETERS)


def judged(fitted, tmp_path, log, **options):
    folder, fit = fitted
    log.to_parquet(tmp_path / "new.parquet")
    project = load_project(folder)
    [judgement] = validate(project, "rig", fit, named_logs(project, "rig", [tmp_path]), **options).judgements
    return judgement


def test_the_same_robot_matches_on_new_motion(fitted, tmp_path):
    found = judged(fitted, tmp_path, rigs.pendulum_log(robot(), seed=5, size=0.8))
    assert found.matches and not found.excesses and not found.change


@pytest.mark.parametrize(
    ("changed", "name", "value"), [(robot(friction=0.2), FRICTION, 0.2), (robot(mass=1.1), "body.arm.mass", 1.1)]
)
def test_a_change_is_named_and_sized_also_if_it_was_not_fitted(fitted, tmp_path, changed, name, value):
    found = judged(fitted, tmp_path, rigs.pendulum_log(changed, seed=5))
    assert not found.matches and found.change.parameter == name and found.change.time is None
    assert found.change.values[name][1] == approx(value, rel=0.03)


def test_a_change_in_the_middle_of_a_log_is_placed(fitted, tmp_path):
    def wear(step, model, _data):
        model.dof_frictionloss[0] = 0.1 if step < 4500 else 0.2

    found = judged(fitted, tmp_path, rigs.pendulum_log(robot(), 12, seed=6, each_step=wear))
    assert not found.matches and found.change.parameter == FRICTION and found.change.time == approx(9, abs=1.1)


def test_a_push_that_no_parameter_explains_is_found_at_its_moment(fitted, tmp_path):
    def push(step, _model, data):
        data.qfrc_applied[0] = 0.5 * (2700 < step < 2800)

    found = judged(fitted, tmp_path, rigs.pendulum_log(robot(), seed=7, each_step=push))
    assert not found.matches and found.errors[0].is_far_worse and 5.4 < found.errors[0].time < 6.1


def test_faster_motion_is_told_apart_from_a_changed_robot(fitted, tmp_path):
    found = judged(fitted, tmp_path, rigs.pendulum_log(robot(), seed=5, size=2.2))
    assert found.matches and {excess.quantity for excess in found.excesses} == {"position", "speed", "load"}


def test_an_error_that_only_grows_with_the_speed_is_no_change(tmp_path):
    """Every model lacks something. This one lacks a ripple in its damping."""

    def ripple(_, model, data):
        model.dof_damping[0] = 0.17 * (1 + 0.3 * np.sin(data.time * 11))

    folder = tmp_path / "project"
    fit = rigs.fit(folder, rigs.pendulum_log(robot(), 16, size=0.6, each_step=ripple), parameters=PARAMETERS)
    (tmp_path / "new").mkdir()
    found = judged((folder, fit), tmp_path / "new", rigs.pendulum_log(robot(), seed=5, size=2.2, each_step=ripple))
    [speed] = [excess.value / excess.recorded[1] for excess in found.excesses if excess.quantity == "speed"]
    assert found.matches and found.errors[0].rms > found.errors[0].limit / speed


def test_speed_excuses_at_most_twice_the_error_and_only_while_it_lasts(fitted, tmp_path):
    def limit(log):
        return next(error.limit for error in judged(fitted, tmp_path, log).errors if error.channel == "qpos.hinge")

    usual = rigs.pendulum_log(robot(), seed=5, size=0.8)
    assert 1.9 < limit(rigs.pendulum_log(robot(), seed=5, size=12)) / limit(usual) <= 2

    def knock(step, _model, data):
        data.qvel[0] += 10 * (step == 3900)

    assert limit(rigs.pendulum_log(robot(), seed=5, size=0.8, each_step=knock)) < 1.25 * limit(usual)


@pytest.mark.parametrize("end", [0, 1], ids=["low", "high"])
def test_a_change_counts_from_the_end_of_the_manifests_range(tmp_path, end):
    folder = tmp_path / "project"
    fit = rigs.fit(folder, rigs.pendulum_log(rigs.pendulum(0.05, 0.17), 16), parameters={"joint.hinge.damping": {}})
    entry = fit.parameters["joint.hinge.damping"]
    (tmp_path / "new").mkdir()
    for share in (0.9, 1.1):
        damping = entry["value"] + share * (entry["range"][end] - entry["value"])
        found = judged((folder, fit), tmp_path / "new", rigs.pendulum_log(rigs.pendulum(0.05, damping), seed=5))
        assert found.change.parameter == "joint.hinge.damping"
        assert found.has_left_ranges == (share > 1)


def test_a_joint_that_rested_in_the_fit_is_still_tested_for_error(tmp_path):
    """Three pendulums side by side. The last hardly moves at first, and is pushed once it does."""
    arm = '<body pos="0 {0} 0"><joint name="j{0}" axis="0 1 0" damping="0.2"/><geom size="0.05" pos="0 0 -0.3"/></body>'
    motors = "".join(f'<motor name="m{k}" joint="j{k}"/>' for k in range(3))
    model = f"<mujoco><worldbody>{''.join(map(arm.format, range(3)))}</worldbody><actuator>{motors}</actuator></mujoco>"

    def log(last, seed, each_step=None):
        commands = rigs.tones(8, 3, 0.5, seed) * [1, 1, last]
        qpos = rigs.noisy(rigs.simulate(model, commands, each_step=each_step)["qpos"], 2e-4, seed)
        return rigs.table(
            {f"ctrl.m{k}": commands[:, k] for k in range(3)} | {f"qpos.j{k}": qpos[:, k] for k in range(3)}
        )

    def push(step, _model, data):
        data.qfrc_applied[2] = 0.02 * (2700 < step < 2800)

    fitted = (
        tmp_path / "project",
        rigs.fit(tmp_path / "project", log(0.002, 0), model, {"joint.*.damping": {"shared": True}}),
    )
    (tmp_path / "new").mkdir()
    assert judged(fitted, tmp_path / "new", log(1, 1)).matches
    worst = judged(fitted, tmp_path / "new", log(1, 1, push)).errors[0]
    assert worst.channel == "qpos.j2" and worst.is_far_worse


def test_a_log_with_fewer_channels_is_still_judged(fitted, tmp_path):
    found = judged(fitted, tmp_path, rigs.pendulum_log(robot(0.2), seed=5).drop(columns="qvel.hinge"))
    assert found.change.parameter == FRICTION and [error.channel for error in found.errors] == ["qpos.hinge"]


def test_a_fleets_log_is_held_against_one_unit_or_against_all(tmp_path):
    folder = rigs.fleet(tmp_path / "project", {"a": 0.1, "b": 0.15, "c": 0.2})
    fitted = folder, library.fit(folder, "rig")
    (tmp_path / "new").mkdir()
    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.2), seed=9)
    matches = {unit: judged(fitted, tmp_path / "new", log, unit=unit).matches for unit in (None, "a", "c")}
    assert matches == {None: True, "a": False, "c": True}
    with pytest.raises(InputError, match="no unit 'd'"):
        judged(fitted, tmp_path / "new", log, unit="d")


def test_a_step_that_differs_by_motion_raises_few_false_alarms():
    """Each part of the data asks for a step of its own, ten times the noise. The new log is one more such part."""
    random = np.random.default_rng(0)

    def slopes(parts):
        steps = np.repeat(random.normal(0, 0.1, (parts, 2000)), 5, axis=0) + random.normal(0, 0.01, (5 * parts, 2000))
        return Slopes(-1e4 * steps, np.full(steps.shape, 1e4))

    change, margin = Baseline(slopes(12)).change(slopes(1), chance=0.05)
    assert 0.005 < np.mean(np.abs(change) > margin) < 0.06


@pytest.mark.xdist_group("lab")
def test_the_command_keeps_a_record_and_a_sync_validates_before_it_refits(tmp_path, simtrue):
    rigs.project(tmp_path, rigs.pendulum_log(robot()), parameters=PARAMETERS, metadata={"firmware": "1.4"})
    rigs.pendulum_log(robot(), seed=3).to_parquet(tmp_path / "same.parquet")
    assert "simtrue fit" in simtrue(tmp_path, "validate rig same.parquet", 2)
    simtrue(tmp_path, "init")
    simtrue(tmp_path, "run")
    assert "still matches" in simtrue(tmp_path, "validate rig same.parquet")
    assert "does not exist" in simtrue(tmp_path, "validate rig other.parquet", 2)
    assert json.loads((tmp_path / "results/rig/validation.json").read_text())["matches"]

    rigs.pendulum_log(robot(1.0), seed=6, size=0).to_parquet(tmp_path / "idle.parquet")
    assert "Cannot tell" in simtrue(tmp_path, "validate rig idle.parquet", 2)
    assert json.loads((tmp_path / "results/rig/validation.json").read_text())["verdict"] == "cannot_tell"
    assert 'class="verdict caution"' in (tmp_path / "results/rig/validation.html").read_text()

    rigs.pendulum_log(robot(0.2), seed=4).to_parquet(tmp_path / "logs/later.parquet")
    assert FRICTION in simtrue(tmp_path, "validate rig logs/later.parquet --firmware 1.5", 3)
    assert "Before the refit: rig no longer matches" in simtrue(tmp_path, "run --sync")
    _, (_, synced, later, idle, same, first) = rigs.published(tmp_path)
    tags = [run.data.tags for run in (synced, later, idle, same)]
    assert {own["mlflow.parentRunId"] for own in tags} == {first.info.run_id}
    assert [(own["verdict"], own["firmware"]) for own in tags] == [
        ("changed", "1.4"),
        ("changed", "1.5"),
        ("cannot_tell", "1.4"),
        ("matches", "1.4"),
    ]
    assert [own["mlflow.runColor"] for own in tags[1:]] == [COLOURS[tone] for tone in ("rejected", "caution", "good")]
    assert tags[0]["likeliest"] == FRICTION and len(tags[0]["log.sha256"]) == 64
