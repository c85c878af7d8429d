"""A log passes only if it could have shown a change. Every log is from a plain MuJoCo loop."""

import datetime

import numpy as np
import pytest
from pytest import approx

import rigs
from simtrue.settings import load_project
from simtrue.validation import words
from simtrue.validation.validate import validate
from simtrue_flows import validations

ARM = """<body pos="0 {k} 0"><joint name="j{k}" axis="0 1 0" armature="0.02" damping="0.2" frictionloss="{friction}"/>
<inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/></body>"""


def arms(frictions=(0.1, 0.1, 0.1)):
    """Three pendulums side by side."""
    bodies = "".join(ARM.format(k=k, friction=friction) for k, friction in enumerate(frictions))
    motors = "".join(f'<motor name="m{k}" joint="j{k}"/>' for k in range(3))
    return f"<mujoco><worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>"


def log(sizes=(1, 1, 1), frictions=(0.1, 0.1, 0.1), seconds=6, seed=1, **options):
    commands = rigs.tones(seconds, 3, 1.0, seed) * sizes
    qpos = rigs.noisy(rigs.simulate(arms(frictions), commands, **options)["qpos"], 2e-4, seed)
    return rigs.table({f"ctrl.m{k}": commands[:, k] for k in range(3)} | {f"qpos.j{k}": qpos[:, k] for k in range(3)})


def fit_of(folder, logs, **settings):
    parameters = {"joint.*.damping": {"shared": True}, "joint.*.frictionloss": {"shared": True}}
    return folder, rigs.fit(folder, logs, arms(), parameters, **settings)


def validated(fitted, tmp_path, **logs):
    folder, fit = fitted
    for name, frame in logs.items():
        frame.to_parquet(tmp_path / f"{name}.parquet")
    return validate(load_project(folder), "rig", fit, {name: tmp_path / f"{name}.parquet" for name in logs})


@pytest.fixture(scope="module")
def all_moved(tmp_path_factory):
    return fit_of(tmp_path_factory.mktemp("all"), log(seconds=12, seed=0))


@pytest.fixture(scope="module")
def two_rested(tmp_path_factory):
    return fit_of(tmp_path_factory.mktemp("one"), log((1, 0, 0), seconds=12, seed=0))


@pytest.mark.parametrize("size", [0, 0.03], ids=["no commands", "too weak to break free"])
def test_a_robot_that_stands_still_does_not_pass(all_moved, tmp_path, size):
    found = validated(all_moved, tmp_path, idle=log([size] * 3, frictions=[1.0] * 3))
    assert found.verdict != "matches"
    assert {"joint j0", "joint j1", "joint j2"} <= set(found.untested)


def test_the_noise_of_a_servo_that_holds_still_is_no_information(tmp_path):
    def servo(friction, commands):
        qpos = rigs.simulate(rigs.pendulum(0.03, 0.17, friction, actuator=rigs.SERVO), commands)["qpos"]
        return rigs.table({"ctrl.drive": commands[:, 0], "qpos.hinge": rigs.noisy(qpos[:, 0], 0.01)}).iloc[1500::5]

    model = rigs.pendulum(friction=0.05, actuator=rigs.SERVO)
    parameters = rigs.BASIC | {"joint.hinge.frictionloss": {}}
    fit = rigs.fit(tmp_path, servo(0.1, rigs.tones(18, size=0.7)), model, parameters)
    found = validated((tmp_path, fit), tmp_path, holding=servo(1.0, np.full((15_000, 1), 0.5)))
    assert found.verdict == "cannot_tell" and "joint hinge" in found.untested


def test_a_joint_that_rests_is_named_and_another_log_may_test_it(all_moved, tmp_path):
    found = validated(all_moved, tmp_path, first=log((1, 1, 0), frictions=(0.1, 0.1, 1.0)))
    assert found.verdict == "cannot_tell" and found.untested == ["actuator m2", "joint j2"]
    assert "joint j2" in words.headline("rig", found)

    together = validated(all_moved, tmp_path, first=log((1, 1, 0)), second=log((0, 0, 1), seed=2))
    assert together.verdict == "matches"
    assert [own.verdict for own in together.judgements] == ["cannot_tell", "cannot_tell"]


def test_a_joint_that_is_not_logged_is_not_tested(all_moved, tmp_path):
    found = validated(all_moved, tmp_path, new=log(frictions=(0.1, 0.1, 0.3)).drop(columns="qpos.j2"))
    assert found.verdict == "cannot_tell" and "joint j2" in found.untested


def test_a_change_counts_although_another_joint_rests(all_moved, tmp_path):
    found = validated(all_moved, tmp_path, new=log((1, 1, 0), frictions=(0.2, 0.1, 0.1)))
    assert found.verdict == "changed" and found.judgements[0].change.parameter == "joint.j0.frictionloss"


def test_a_joint_that_is_commanded_and_stuck_has_changed(all_moved, tmp_path):
    [found] = validated(all_moved, tmp_path, stuck=log(frictions=(0.1, 50.0, 0.1))).judgements
    assert found.verdict == "changed" and found.errors[0].channel == "qpos.j1"


def test_a_log_shorter_than_a_forecast_does_not_pass(all_moved, tmp_path):
    assert validated(all_moved, tmp_path, short=log(seconds=0.2)).verdict == "cannot_tell"


@pytest.mark.parametrize("size", [0.1, 0.15, 0.3])
def test_gentle_motion_passes_only_where_more_friction_would_not(all_moved, tmp_path, size):
    worn = validated(all_moved, tmp_path, new=log([size] * 3, frictions=(0.1, 0.3, 0.1)))
    same = validated(all_moved, tmp_path, new=log([size] * 3))
    assert (same.verdict, worn.verdict) in {
        ("matches", "changed"),
        ("cannot_tell", "cannot_tell"),
        ("cannot_tell", "changed"),
    }
    assert same.matches or size < 0.3


def test_a_joint_that_rested_in_the_fit_need_not_move(two_rested, tmp_path):
    assert validated(two_rested, tmp_path, new=log((1, 0, 0))).verdict == "matches"


def test_a_joint_that_rested_in_the_fit_is_held_against_its_value(two_rested, tmp_path):
    assert validated(two_rested, tmp_path, new=log()).verdict == "matches"
    [found] = validated(two_rested, tmp_path, new=log(frictions=(0.1, 0.1, 0.15))).judgements
    assert found.has_left_ranges and found.change.values["joint.j2.frictionloss"][1] == approx(0.15, rel=0.05)
    assert "the fit's data did not show" in words.sentences(found)[0]


def test_a_model_error_that_a_resting_joint_had_yet_to_show_is_no_change(tmp_path):
    def ripple(_, model, data):
        model.dof_damping[:] = 0.2 * (1 + 0.1 * np.sin(data.time * 11))

    fitted = fit_of(tmp_path / "project", log((1, 0, 0), seconds=12, seed=0, each_step=ripple))
    assert validated(fitted, tmp_path, new=log(each_step=ripple)).verdict == "matches"


def test_a_log_needs_a_condition_only_if_every_fitted_log_had_one(tmp_path):
    def payload(mass, seed):
        return rigs.pendulum_log(rigs.pendulum(0.03, 0.17, mass=mass), 6, seed=seed)

    logs = {"light_1": payload(1.0, 0), "heavy_1": payload(1.5, 1)}
    heavy = {"heavy_*": {"body.arm.mass": 1.5}}
    folder = tmp_path / "all"
    fitted = folder, rigs.fit(folder, logs, conditions=heavy | {"light_*": {"body.arm.mass": 1.0}})
    found = validated(fitted, tmp_path, tuesday=payload(1.5, 2), heavy_2=payload(1.5, 2))
    unknown, known = found.judgements
    assert found.verdict == "cannot_tell" and known.matches and unknown.change is None
    assert "'heavy_*', 'light_*'" in words.sentences(unknown)[0]

    folder = tmp_path / "some"
    fitted = folder, rigs.fit(folder, logs, conditions=heavy)
    assert validated(fitted, tmp_path, tuesday=payload(1.0, 2)).matches

    rigs.project(folder, logs, conditions=heavy | {"huge_*": {"body.arm.mass": 2.0}})
    [found] = validated(fitted, tmp_path, huge_1=payload(2.0, 2)).judgements
    assert found.verdict == "cannot_tell" and "newer than the fit" in found.unknown_conditions


def test_the_page_of_a_log_that_was_not_replayed_is_not_green_and_names_its_fit(tmp_path, page):
    fit = rigs.fit(tmp_path, {"light": rigs.pendulum_log(seconds=4)}, conditions={"light*": {"body.arm.mass": 1.0}})
    rigs.pendulum_log(seconds=2, seed=1).to_parquet(tmp_path / "new.parquet")
    record = validations.make(load_project(tmp_path), "rig", fit, {"<b>new": tmp_path / "new.parquet"})
    page.goto(record.page.as_uri())
    assert page.locator("#verdict").get_attribute("class") == "verdict caution"
    assert "the conditions of <b>new are unknown" in page.locator("h1").inner_text()
    made_from = page.locator("#made-from").inner_text()
    assert fit["provenance"]["fingerprint"][:7] in made_from and datetime.date.today().isoformat() in made_from
    assert not page.errors
