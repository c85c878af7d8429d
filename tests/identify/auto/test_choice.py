"""What `auto` chooses on robots whose faults are known. The arms of `own_plant` are not MuJoCo's."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from ruamel.yaml import YAML

import own_plant
import rigs
import simtrue
from simtrue import InputError
from simtrue.identify.auto.choose import choose
from simtrue.job import load_job, write_precedent
from simtrue.logs.align import align
from simtrue.model.selection import Precedent, Term
from simtrue.problem.experiment import experiment_of
from simtrue.settings import load_project

HEAVY = rigs.pendulum(0.03, 0.17, 0.05, mass=1.3, actuator=rigs.SERVO)
RIGHT = rigs.pendulum(0.03, 0.17, 0.05, actuator=rigs.SERVO)
GUESS = rigs.pendulum(friction=0.02, actuator=rigs.SERVO)
MASS = "body.arm.mass"
AUTO = "robots: {rig: {model: model.xml, logs: logs, auto: true}}"


def chosen(manifest):
    return [t["family"] for t in manifest["evidence"]["selection"]["terms"] if t["kept"] and t["share"] is not None]


def fitted(manifest):
    return {name: entry["value"] for name, entry in manifest.parameters.items() if entry["source"] == "estimated"}


def servo_log(xml, seed=0):
    return rigs.pendulum_log(xml, seconds=6, size=0.8, seed=seed)


def on_own_plant(folder, fault, seed):
    answer = own_plant.write(folder, fault, seed, seconds=8)
    (folder / "params.yaml").write_text(AUTO)
    return answer, simtrue.fit(folder, "rig")


def only_chosen(folder, fault, seed):
    """The answer, the selection, and its families beyond the basic ones."""
    answer = own_plant.write(folder, fault, seed)
    (folder / "params.yaml").write_text(AUTO)
    job = load_job(load_project(folder), "rig")
    selection = choose(experiment_of(job, replace(align(job), holdout=())), job.settings.identify)
    return answer, selection, [each.term.family for each in selection.tried if each.kept and each.share is not None]


def test_a_right_model_gets_nothing_added(tmp_path):
    answer, manifest = on_own_plant(tmp_path, own_plant.CONTROL, 1)
    assert chosen(manifest) == [] and manifest.grade == "good" and manifest["evidence"]["disturbed"] is None
    for name, value in fitted(manifest).items():
        low, high = manifest.parameters[name]["range"]
        assert low <= answer.truth[name] <= high, (name, value)


def test_a_hidden_effect_is_chosen_and_gets_its_value(tmp_path):
    answer, manifest = on_own_plant(tmp_path, "load_friction", 1)
    [(name, true)] = answer.effect.items()
    assert chosen(manifest) == ["joint.load_friction"]
    assert rigs.value(manifest, name) == approx(true, rel=0.1)


def test_a_resonance_that_no_linear_model_shows_is_found(tmp_path):
    answer, selection, families = only_chosen(tmp_path, "elastic_link", 5000)
    name = "joint.shoulder.gear_stiffness"
    assert families == ["joint.gear_stiffness"] and selection.encoder == {"shoulder": "link"}
    assert selection.values[name] == approx(answer.effect[name], rel=0.15)


@pytest.mark.parametrize("seed", [5002, 5017], ids=["as a sensor's delay", "as a stiff gear"])
def test_the_integrators_error_is_not_taken_for_the_robots(tmp_path, seed):
    assert only_chosen(tmp_path, own_plant.CONTROL, seed)[2] == []


def test_a_gain_that_is_fifty_times_too_high_is_mended(tmp_path):
    manifest = rigs.fit(tmp_path, servo_log(RIGHT), GUESS.replace('kp="20"', 'kp="998"'), auto=True)
    assert rigs.value(manifest, "actuator.drive.kp") == approx(20, rel=0.03)


def test_a_gain_that_a_lighter_load_would_explain_is_not_called_certain(tmp_path):
    """One servo under less gravity moves exactly as a stiffer and heavier one does."""
    answer, manifest = on_own_plant(tmp_path, "gravity_compensation", 7000)
    [rival] = [finding for finding in manifest.findings if finding["code"] == "rival_fit"]
    assert manifest.grade == "caution" and answer.cause & set(rival["subjects"])
    for name, true in answer.truth.items():
        low, high = manifest.parameters[name]["range"]
        assert low <= true <= high, name


def test_a_gain_that_imitates_a_weak_drive_is_not_called_certain(tmp_path):
    """The force limit is lower than the model's. A stiffer and heavier servo under the model's limit moves alike."""
    servo = rigs.SERVO.replace("/>", ' forcerange="-8 8"/>')

    def sag(_step, model, data):
        model.actuator_forcerange[0] = np.array([-6.2, 6.2]) * (1 + 0.08 * np.sin(5 * data.time))

    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, 0.05, actuator=servo), 6, 0.8, each_step=sag)
    manifest = rigs.fit(tmp_path, log, rigs.pendulum(friction=0.02, actuator=servo), auto="plain")
    [rival] = rigs.found(manifest, "rival_fit")
    assert rival["subjects"][:2] == ["actuator.drive.kp", MASS] and rigs.value(manifest, "actuator.drive.kp") > 22
    assert manifest.parameters["actuator.drive.kp"]["range"][0] < 20 and manifest.parameters[MASS]["range"][0] < 1


def test_the_printed_block_repeats_the_choice_and_the_report_shows_it(tmp_path, page):
    manifest = rigs.fit(tmp_path, servo_log(HEAVY), GUESS, auto="plain")
    page.goto((tmp_path / "results/rig/report.html").as_uri())
    assert chosen(manifest) and all(family in page.inner_text("body") for family in chosen(manifest))
    assert page.errors == []

    block = YAML(typ="safe").load(manifest["evidence"]["selection"]["settings"])
    robot = {"model": "model.xml", "logs": "logs", **block}
    (tmp_path / "params.yaml").write_text(json.dumps({"robots": {"rig": robot}}))
    assert fitted(simtrue.fit(tmp_path, "rig")) == approx(fitted(manifest), rel=0.02, abs=1e-3)


def test_a_list_limits_the_choice_and_the_users_entries_stand(tmp_path):
    parameters = {"joint.hinge.frictionloss": {"fixed": 0.05}}
    manifest = rigs.fit(tmp_path, servo_log(HEAVY), GUESS, parameters, auto=["joint.*", "body.*.mass"])
    assert rigs.value(manifest, MASS) == approx(1.3, rel=0.02)
    assert manifest.parameters["joint.hinge.frictionloss"]["treatment"] == "fixed"
    assert not any(name.startswith("actuator") for name in fitted(manifest))


def test_a_pattern_that_matches_nothing_is_named(tmp_path):
    with pytest.raises(InputError, match=r"auto, 'joint\.hnge\.\*'"):
        rigs.fit(tmp_path, auto=["joint.hnge.*"])


def test_held_out_data_has_no_say(tmp_path):
    manifests = [
        rigs.fit(tmp_path / str(k), {"a": servo_log(RIGHT), "b": servo_log(xml, 1)}, GUESS, auto=True, holdout=["b"])
        for k, xml in enumerate((RIGHT, HEAVY))
    ]
    assert manifests[0]["evidence"]["selection"] == manifests[1]["evidence"]["selection"]
    assert fitted(manifests[0]) == fitted(manifests[1])


def test_a_fleet_has_one_structure(tmp_path):
    logs = {f"{unit}/run": servo_log(xml, k) for k, (unit, xml) in enumerate({"a": RIGHT, "b": HEAVY}.items())}
    fleet = {"a": "a/*", "b": "b/*"}
    units = rigs.fit(tmp_path, logs, GUESS, auto=["joint.*", "body.*.mass"], fleet=fleet)["fleet"]
    assert units["a"]["parameters"].keys() == units["b"]["parameters"].keys()
    assert [units[unit]["parameters"][MASS]["value"] for unit in "ab"] == approx([1, 1.3], rel=0.02)


def test_the_champions_terms_stay_and_one_that_is_clearly_needed_joins(tmp_path):
    rigs.project(tmp_path, servo_log(HEAVY), GUESS, auto=["joint.*", "body.*.mass", "actuator.*.offset"])
    write_precedent(tmp_path, "rig", Precedent((Term("actuator.offset", ("drive",)),), {}, sticks=False))
    values = fitted(simtrue.fit(tmp_path, "rig"))
    assert values["actuator.drive.offset"] == approx(0, abs=0.02) and values[MASS] == approx(1.3, rel=0.02)

    (tmp_path / "champions/rig.json").write_text("{}")
    with pytest.raises(InputError, match=r"champions/rig\.json"):
        simtrue.fit(tmp_path, "rig")


def test_springs_are_likelier_than_everything_else_scaled_and_the_ranges_hold_both(tmp_path):
    """Only the model's masses pin the scale of a servo that is read by its position alone."""

    def finger(stiffness, friction):
        joint = f'axis="0 1 0" stiffness="{stiffness}" damping="0.003" armature="0.00003"'
        return f"""<mujoco><option timestep="0.002" integrator="implicitfast"/>
          <default><geom type="capsule" size="0.008" mass="0.015" contype="0" fromto="0 0 0 0 0 -0.04"/></default>
          <worldbody><body name="near"><joint name="near" {joint}/><geom/>
            <body name="far" pos="0 0 -0.04"><joint name="far" {joint}/><geom/></body></body></worldbody>
          <tendon><fixed name="cable" frictionloss="{friction}">
            <joint joint="near" coef="0.008"/><joint joint="far" coef="0.007"/></fixed></tendon>
          <actuator><position name="cable" tendon="cable" kp="2000"/></actuator>
          <sensor><tendonpos name="length" tendon="cable"/></sensor></mujoco>"""

    commands = rigs.tones(6, size=0.008)
    lengths = rigs.simulate(finger(0.07, 0.6), commands)["qpos"] @ [0.008, 0.007]
    log = rigs.table({"ctrl.cable": commands[:, 0], "sensor.length": rigs.noisy(lengths, 3e-6, 0)})
    manifest = rigs.fit(tmp_path, log, finger(0.05, 0.2), auto=True)
    assert chosen(manifest) == ["joint.stiffness"] and rigs.found(manifest, "rival_fit")
    for name, true in {
        "tendon.cable.frictionloss": 0.6,
        "joint.near.stiffness": 0.07,
        "actuator.cable.kp": 2000,
    }.items():
        low, high = manifest.parameters[name]["range"]
        assert rigs.value(manifest, name) == approx(true, rel=0.1) and low < true * 0.05 / 0.07 < true < high
