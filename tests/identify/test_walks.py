"""A simulated trot, whose true values are known. The base's position and speed are never logged."""

import mujoco
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import simtrue
import trot
from simtrue import manifest
from simtrue.errors import InputError
from simtrue.history.challenger import holdout_error
from simtrue.identify.stage import identify
from simtrue.intervals.stage import intervals
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.settings import load_project
from simtrue.validation.validate import validate
from simtrue.verdict import unmeasured
from simtrue_flows.commands.check import check

SEED, STRENGTH, MASS = 102, 0.85, "body.trunk.mass"
ON_STAND = {"stand": {"rig": {"fix": ["trunk"]}}}
LISTED = {MASS: {}, "body.trunk.com": {}} | {
    pattern: {"shared": True}
    for pattern in ("joint.*.armature", *(f"joint.*_{part}.frictionloss" for part in trot.PARTS))
}


def job_in(folder):
    return load_job(load_project(folder), "rig")


def estimated(folder):
    """By name: the value, and the half-width of its interval."""
    job = job_in(folder)
    aligned = align(job)
    found = intervals(job, aligned, identify(job, aligned))
    halves = np.where(found.determined, np.maximum(found.below, found.above), np.nan)
    return dict(zip(found.names, zip(found.values, halves, strict=True), strict=True))


def remarks(folder):
    job = job_in(folder)
    return " ".join(unmeasured.described(experiment_of(job, align(job))))


def rewrite(folder, change):
    path = folder / "logs/run.parquet"
    change(pd.read_parquet(path)).to_parquet(path)


def without(prefix):
    return lambda log: log.drop(columns=[column for column in log if column.startswith(prefix)])


def test_a_trot_tells_the_trunk_the_joints_and_the_floor(tmp_path):
    truth = trot.write(tmp_path, SEED, seconds=12)
    found = estimated(tmp_path)
    assert found[MASS][0] == approx(truth[MASS], rel=0.02)
    for axis in "xyz":
        value, half_width = found[f"body.trunk.com_{axis}"]
        assert abs(value - truth[f"body.trunk.com_{axis}"]) < half_width < 0.015, axis
    for name in ("joint.FL_hip.armature", "geom.floor.friction"):
        assert found[name][0] == approx(truth[name], rel=0.06), name
    for part in trot.PARTS:
        assert found[f"joint.FL_{part}.frictionloss"][0] == approx(truth[f"joint.FL_{part}.frictionloss"], abs=0.06)


@pytest.mark.parametrize(
    "change",
    [lambda log: log.iloc[::5], without("sensor.accelerometer"), without("sensor.orientation"), without("qvel")],
    ids=["50 Hz", "no accelerometer", "no orientation", "no speeds"],
)
def test_a_poorer_log_still_tells_the_mass(tmp_path, change):
    truth = trot.write(tmp_path, SEED, seconds=12)
    rewrite(tmp_path, change)
    mass, half_width = estimated(tmp_path)[MASS]
    assert mass == approx(truth[MASS], rel=0.06) and half_width < 0.15 * mass


def test_a_late_gyro_does_not_pass_for_friction(tmp_path):
    truth = trot.write(tmp_path, SEED, seconds=12)
    gyro = [f"sensor.gyro.{axis}" for axis in range(3)]
    rewrite(tmp_path, lambda log: log.assign(**log[gyro].shift(1)).dropna())
    name = "joint.FL_calf.frictionloss"
    assert estimated(tmp_path)[name][0] == approx(truth[name], abs=0.06)


def test_a_tilted_imu_and_its_bias_are_told_apart_from_the_centre_of_mass(tmp_path):
    truth = trot.write(tmp_path, SEED, seconds=12, imu_pitch=0.04)
    rewrite(tmp_path, lambda log: log.assign(**{"sensor.accelerometer.1": log["sensor.accelerometer.1"] + 0.3}))
    trot.settle(tmp_path, parameters=LISTED | {"site.imu.tilt_y": {}, "signal.sensor.accelerometer.1.bias": {}})
    found = estimated(tmp_path)
    assert found["site.imu.tilt_y"][0] == approx(0.04, abs=0.01)
    assert found["signal.sensor.accelerometer.1.bias"][0] == approx(0.3, abs=0.05)
    assert found["body.trunk.com_x"][0] == approx(truth["body.trunk.com_x"], abs=0.003)


def test_softer_feet_are_found_softer(tmp_path):
    trot.write(tmp_path, SEED, seconds=12, foot_time=0.045)
    trot.settle(tmp_path, parameters=LISTED | {"geom.floor.contact_time": {}})
    value, half_width = estimated(tmp_path)["geom.floor.contact_time"]
    assert abs(value - 0.045) < half_width < value - 0.02


def test_what_a_log_lacks_is_named(tmp_path):
    trot.write(tmp_path, SEED, seconds=3)
    assert "walks, on the feet FL_calf, FR_calf" in remarks(tmp_path) and "accelerometer" not in remarks(tmp_path)
    rewrite(tmp_path, without("sensor.accelerometer"))
    assert "No accelerometer is logged" in remarks(tmp_path)
    rewrite(tmp_path, without("qpos.FL_calf"))
    assert "the position of FL_calf is not logged" in remarks(tmp_path)


def test_a_log_without_the_imu_beside_walks_is_refused_with_the_cure(tmp_path):
    trot.write(tmp_path, SEED, seconds=3)
    stand, _, random = trot.robot(SEED, on_stand=True)
    without("sensor.")(trot.log(stand, random, 3)).to_parquet(tmp_path / "logs/stand.parquet")
    with pytest.raises(InputError, match=r"conditions: \{stand: \{rig: \{fix: \[trunk\]"):
        align(job_in(tmp_path))


def lifted(time, data):
    height = 0.3 + 0.25 * min(1, time - 4, 8 - time)
    force = np.array([0, 0, 120 + 800 * (height - data.qpos[2])]) - [30, 30, 120] * data.qvel[:3]
    return (4 < time < 8) * np.concatenate([force, -60 * data.qpos[4:7] * [1, 1, 0] - 2 * data.cvel[1, :3]])


def toppled(time, _):
    return [0, 0, 0, 40 * (9 < time < 9.35), 0, 0]


@pytest.mark.parametrize("outside", [lifted, toppled])
def test_what_the_feet_do_not_carry_is_left_out(tmp_path, outside):
    truth = trot.write(tmp_path, SEED, seconds=1)
    model, _, random = trot.robot(SEED)
    trot.log(model, random, 16, outside).to_parquet(tmp_path / "logs/run.parquet")
    aligned = align(job_in(tmp_path))
    assert "off_its_feet" in [finding.code for finding in aligned.findings]
    assert aligned.grips["floor"] < 1.05 * truth["geom.floor.friction"]
    assert estimated(tmp_path)[MASS][0] == approx(truth[MASS], rel=0.02)


def test_a_jolt_in_the_last_sample_is_no_fall(tmp_path):
    trot.write(tmp_path, SEED, seconds=4)
    targets = [f"ctrl.{leg}_calf" for leg in trot.LEGS]
    last = align(job_in(tmp_path)).holdout[-1].walk.kinematics.time[-1]
    rewrite(tmp_path, lambda log: log.assign(**log[targets].mask(log["time"] > last - 0.004, -2.5, axis=0)))
    assert not align(job_in(tmp_path)).findings


def scaled(factor, *columns):
    return lambda log: log.assign(**factor * log[list(columns)])


def with_opposed_torque(log):
    return log.assign(**{"force.FL_calf": trot.KP * (log["qpos.FL_calf"] - log["ctrl.FL_calf"])})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (scaled(-1, "sensor.gyro.1"), "sensor.gyro.1 reads the turning about -y"),
        (scaled(1 / 9.81, *(f"sensor.accelerometer.{axis}" for axis in range(3))), "unit: g"),
        (with_opposed_torque, "force.FL_calf go against"),
    ],
    ids=["gyro", "accelerometer", "torque"],
)
def test_a_misread_sensor_is_named_and_rejects_the_fit(tmp_path, change, words):
    trot.write(tmp_path, SEED, seconds=10)
    rewrite(tmp_path, change)
    fit = simtrue.fit(tmp_path, "rig")
    assert not fit.accepted and words in fit.findings[0]["message"]


def test_a_weight_that_no_mass_can_meet_is_refused(tmp_path):
    trot.write(tmp_path, SEED, seconds=3)
    trot.settle(tmp_path, parameters={"body.trunk.com": {}}, total_mass={"measured": 30, "sigma": 0.1})
    with pytest.raises(InputError, match="no mass is fitted"):
        simtrue.fit(tmp_path, "rig")


def test_auto_finds_mass_over_strength_and_does_not_widen_along_their_scale(tmp_path):
    trot.write(tmp_path, SEED, seconds=16, strength=STRENGTH)
    trot.settle(tmp_path, auto=True)
    fit = simtrue.fit(tmp_path, "rig")
    assert fit.grade == "good" and "scale_by_convention" in [finding["code"] for finding in fit.findings]

    draws = fit.sample(256, seed=0)
    masses = sum(draws[name] for name in draws if name.endswith(".mass"))
    ratios = masses / np.mean([draws[name] for name in draws if name.endswith(".strength")], axis=0)
    true = trot.robot(SEED)[0].body_mass.sum() / STRENGTH
    assert ratios.mean() == approx(true, rel=0.03) and ratios.min() < true < ratios.max()
    assert np.ptp(masses) < 0.25 * masses.mean()
    assert max(abs(entry["value"]) for name, entry in fit.parameters.items() if name.endswith("encoder_bias")) < 0.005


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A weak robot, logged on the ground and on a stand, and weighed."""
    folder = tmp_path_factory.mktemp("both")
    truth = trot.write(folder, SEED, seconds=16, strength=STRENGTH)
    stand, _, random = trot.robot(SEED, strength=STRENGTH, on_stand=True)
    trot.log(stand, random, 6).to_parquet(folder / "logs/stand.parquet")
    weighed = {"measured": float(stand.body_mass.sum()), "sigma": 0.02}
    parameters = LISTED | {"actuator.*.strength": {"shared": True}}
    trot.settle(folder, parameters=parameters, conditions=ON_STAND, total_mass=weighed)
    return folder, truth, simtrue.fit(folder, "rig")


@pytest.mark.xdist_group("both")
class TestStandAndGround:
    def test_one_fit_has_the_joints_from_the_stand_and_the_trunk_from_the_walk(self, both):
        _, truth, fit = both
        assert fit.grade == "good"
        for name, true in (truth | {"actuator.FL_hip.strength": STRENGTH}).items():
            if name in fit.parameters and ".com_" not in name:
                assert fit.parameters[name]["value"] == approx(true, rel=0.03), name
        assert fit.parameters["body.trunk.com_x"]["value"] == approx(truth["body.trunk.com_x"], abs=0.003)
        assert [test["method"] for test in fit["evidence"]["other_tests"]] == ["forecast", "balance"]

    def test_the_model_is_exported_with_its_base_free(self, both):
        model = mujoco.MjModel.from_xml_path(str(both[0] / "results/rig/model/model.xml"))
        assert model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE

    def test_the_tables_have_both_logs(self, both):
        for table in (simtrue.aligned_logs, simtrue.forecasts):
            assert set(table(both[0], "rig")["log"]) == {"run", "stand"}

    def test_check_shows_each_rig(self, both, monkeypatch, capsys):
        monkeypatch.chdir(both[0])
        check(["rig"])
        said = capsys.readouterr().out
        assert "On one rig: stand." in said and "On one rig: run." in said and "Logs: 2." in said

    def test_a_challenger_with_a_wrong_centre_of_mass_loses_though_the_stand_cannot_tell(self, both):
        folder, _, fit = both
        job = job_in(folder)
        aligned = align(job)
        estimates = {"": identify(job, aligned)}
        wrong = manifest.load(job.results)
        wrong.parameters["body.trunk.com_x"]["value"] += 0.04
        right, worse = (holdout_error(job, aligned, estimates, job.bundle, each) for each in (fit, wrong))
        assert 1.1 * right < worse

    @pytest.mark.parametrize("payload", [0.0, 1.0])
    def test_validate_passes_another_gait_and_names_a_payload(self, both, tmp_path, payload):
        folder, _, fit = both
        model, _, _ = trot.robot(SEED, strength=STRENGTH, payload=payload)
        trot.log(model, np.random.default_rng(2), 10).to_parquet(tmp_path / "later.parquet")
        [judgement] = validate(load_project(folder), "rig", fit, {"later": tmp_path / "later.parquet"}).judgements
        assert (judgement.verdict == "changed") == bool(payload)
        assert not payload or judgement.change.parameter == MASS

    @pytest.mark.parametrize("how", ["slower", "standing"])
    def test_validate_cannot_tell_from_a_poorer_log(self, both, tmp_path, monkeypatch, how):
        folder, _, fit = both
        if how == "standing":
            targets = trot._targets
            monkeypatch.setattr(trot, "_targets", lambda _, gait, __: targets(0.0, gait, np.array([1.0, 0, 0, 0])))
        log = trot.log(trot.robot(SEED, strength=STRENGTH)[0], np.random.default_rng(2), 8)
        log.iloc[:: 5 if how == "slower" else 1].to_parquet(tmp_path / "later.parquet")
        assert (
            validate(load_project(folder), "rig", fit, {"later": tmp_path / "later.parquet"}).verdict == "cannot_tell"
        )
