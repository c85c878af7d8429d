"""Fits with effects, of simulated arms that are not MuJoCo's, through to what a trainer gets."""

import shutil
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from pytest import approx

import own_plant
import rigs
import simtrue
from planar_arm import Arm, Joint, simulate
from simtrue import InputError
from simtrue.identify.stage import identify
from simtrue.intervals.stage import intervals
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.export import TARGETS, export

SEED = 1
LOAD_FRICTION = "joint.shoulder.load_friction"
PERIOD = 0.004


def fitted(folder, fault, **options):
    answer = own_plant.write(folder, fault, SEED, **options)
    return simtrue.fit(folder, own_plant.ROBOT), answer


def servo(**changes):
    return Joint(
        1.0, 0.3, 0.2, 0.008, **{"armature": 0.02, "damping": 0.1, "frictionloss": 0.1, "kp": 15, "kd": 0.3} | changes
    )


def log_of(joint, commands, seed=0):
    motion = simulate(Arm([joint]), commands, PERIOD)
    columns = {"ctrl.shoulder": commands[:, 0], "qpos.shoulder": rigs.noisy(motion.qpos[:, 0], 1e-4, seed)}
    return rigs.table(columns, PERIOD)


def project(folder, logs, more=(), **settings):
    names = [f"joint.shoulder.{prop}" for prop in ("armature", "damping", "frictionloss")]
    parameters = {name: {} for name in (*names, "actuator.shoulder.delay", *more)}
    return rigs.project(folder, logs, own_plant.mjcf(Arm([servo()]), 0.002), parameters, **settings)


def loaded_log(share, seed=0, seconds=10):
    joint = servo(dry=lambda t, q, v, drive: 0.1 + share * abs(drive))
    return log_of(joint, rigs.tones(seconds, size=0.5, seed=seed, dt=PERIOD), seed)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("load"), loaded_log(0.2), [LOAD_FRICTION])
    simtrue.fit(folder, "rig")
    return folder / "results/rig"


@pytest.mark.xdist_group("load_friction")
class TestOneFit:
    def test_an_effect_has_all_that_a_parameter_has(self, results):
        manifest = simtrue.manifest.load(results)
        entry = manifest.parameters[LOAD_FRICTION]
        assert (manifest.grade, entry["plain_value"]) == ("good", None)
        assert manifest["plain_distribution"]["log"]
        assert entry["range"][0] <= entry["interval"][0] <= 0.2 <= entry["interval"][1] <= entry["range"][1] < 0.25
        samples = manifest.sample(500, seed=0)
        assert entry["range"][0] <= samples[LOAD_FRICTION].min() < samples[LOAD_FRICTION].max() <= entry["range"][1]

    def test_the_model_holds_the_best_plain_fit_and_not_half_of_the_law(self, results, tmp_path):
        manifest = simtrue.manifest.load(results)
        friction = {"friction": manifest["structure"]["friction"]}
        alone = simtrue.fit(project(tmp_path, loaded_log(0.2), identify=friction), "rig")
        entry = manifest.parameters["joint.shoulder.damping"]
        model = mujoco.MjModel.from_xml_path(str(results / "model/model.xml"))
        assert model.dof_damping[0] == entry["plain_value"] > 1.5 * entry["value"]
        assert entry["plain_value"] == approx(rigs.value(alone, "joint.shoulder.damping"), rel=0.02)
        assert manifest["evidence"]["nrmse_plain"] == approx(alone["evidence"]["nrmse"], rel=0.05)
        assert manifest["evidence"]["nrmse"] < manifest["evidence"]["nrmse_plain"] / 3

    def test_the_twin_replays_a_new_log_without_simtrue(self, results, tmp_path, command):
        shutil.copytree(results / "model", tmp_path / "copy")
        log = loaded_log(0.2, seed=5, seconds=3)
        np.save(tmp_path / "copy/commands.npy", np.repeat(log["ctrl.shoulder"].to_numpy(), 2))
        (tmp_path / "copy/play.py").write_text(
            "import sys, numpy, twin\n"
            "robot = twin.Twin()\n"
            "numpy.save('qpos.npy', [(robot.qpos, robot.step([u]))[0] for u in numpy.load('commands.npy')])\n"
            "assert not {'simtrue', 'scipy'} & set(sys.modules)\n"
        )
        command(tmp_path / "copy", "python play.py")
        error = np.std(np.load(tmp_path / "copy/qpos.npy")[::2, 0] - log["qpos.shoulder"])
        assert error / log["qpos.shoulder"].std() < 1.5 * simtrue.manifest.load(results)["evidence"]["nrmse"]

    @pytest.mark.parametrize("target", TARGETS)
    def test_every_export_has_it(self, results, tmp_path, target):
        limits = export(Dynamics(results), target, tmp_path)
        assert LOAD_FRICTION in (tmp_path / "randomization.py").read_text("utf-8")
        assert not any(LOAD_FRICTION in limit for limit in limits)

    def test_the_stages_give_the_same_manifest_one_by_one(self, results, tmp_path, command):
        shutil.copytree(results.parents[1], tmp_path / "lab", ignore=shutil.ignore_patterns("results"))
        for stage in ("align", "identify", "intervals", "ranges", "manifest"):
            command(tmp_path / "lab", f"simtrue stage {stage} rig")
        for file in ("manifest.json", "model/twin.py"):
            assert (tmp_path / "lab/results/rig" / file).read_bytes() == (results / file).read_bytes()


@pytest.mark.parametrize("fault", ["backlash_link", "slew_limit", "hard_stop", "tilted_base"])
def test_hidden_state_limits_and_mounts_are_found(tmp_path, fault):
    manifest, answer = fitted(tmp_path, fault, listed=True)
    name, true = next(iter(answer.effect.items()))
    assert manifest.accepted and rigs.value(manifest, name) == approx(true, rel=0.15)


@pytest.mark.parametrize("fault", ["backlash_link", "load_friction", "dead_band"])
def test_an_effect_that_is_not_listed_is_named_as_the_cause(tmp_path, fault):
    manifest, answer = fitted(tmp_path, fault)
    assert manifest.grade != "good" and manifest["evidence"]["missing"][0]["parameter"] in answer.cause


def test_the_ranges_hold_the_physical_values_where_an_unlisted_effect_explains_the_error(tmp_path):
    manifest = simtrue.fit(project(tmp_path, loaded_log(0.2)), "rig")
    entry = manifest.parameters["joint.shoulder.damping"]
    assert manifest.grade == "caution" and entry["range"][0] < 0.1 < entry["value"]
    assert entry["interval"][0] < 0.1
    assert manifest["evidence"]["missing"][0]["values"][LOAD_FRICTION] == approx(0.2, rel=0.1)


def uncertainty_of(folder, fault, seed):
    answer = own_plant.write(folder, fault, seed, listed=True)
    job = load_job(load_project(folder), own_plant.ROBOT)
    aligned = align(job)
    return intervals(job, aligned, replace(identify(job, aligned), plain=None)), answer


def test_stiction_is_not_ruled_out_by_motion_that_never_comes_to_rest(tmp_path):
    found, answer = uncertainty_of(tmp_path, "load_stiction", 1004)
    assert {name for name, firm in zip(found.names, found.determined, strict=True) if not firm} >= set(answer.effect)


def test_a_ringing_that_is_hardly_above_the_noise_gets_no_tight_interval(tmp_path):
    found, answer = uncertainty_of(tmp_path, "elastic_link", 300)
    i = found.names.index(name := "joint.wrist.gear_stiffness")
    assert -3 * found.below[i] < answer.effect[name] - found.values[i] < 3 * found.above[i]


def holds(seconds=24):
    """Dashes, each followed by a hold in which friction carries a part of the load."""
    poses = np.random.default_rng(0).uniform(-0.6, 0.6, round(seconds / 1.5))
    return np.repeat(poses, round(1.5 / PERIOD))[:, None]


def test_friction_sticks_if_the_robots_does_and_the_model_keeps_that(tmp_path):
    manifest = simtrue.fit(project(tmp_path, log_of(servo(frictionloss=0.6), holds())), "rig")
    assert manifest["structure"]["friction"] == "sticks"
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "results/rig/model/model.xml"))
    pulled = np.full((1000, 1), 0.8 * rigs.value(manifest, "joint.shoulder.frictionloss") / 15)
    assert abs(rigs.simulate(model, pulled)["qpos"]).max() < 1e-4


def test_friction_creeps_if_the_robots_does(tmp_path):
    commands = np.repeat(holds(), 2, axis=0)
    moved = rigs.simulate(own_plant.mjcf(Arm([servo(frictionloss=0.6)]), 0.002), commands)["qpos"][:, 0]
    log = rigs.table({"ctrl.shoulder": commands[:, 0], "qpos.shoulder": rigs.noisy(moved, 1e-4)})
    manifest = simtrue.fit(project(tmp_path, log), "rig")
    assert manifest["structure"]["friction"] == "creeps"


def bumpy(q, v):
    """A cable that drags over an edge, which no parameter describes."""
    return 0.25 * np.sin(9 * q)


def test_a_learned_torque_is_kept_where_it_predicts_and_stays_bounded(tmp_path):
    log = log_of(servo(load=bumpy), rigs.tones(16, size=0.5, dt=PERIOD))
    manifest = simtrue.fit(project(tmp_path, log, identify={"residual": 0.3}), "rig")
    evidence = manifest["evidence"]
    assert evidence["residual"]["kept"] and evidence["nrmse"] < evidence["residual"]["nrmse_without"] / 2
    assert 0.03 < evidence["residual"]["shares"]["shoulder"] < 0.3
    assert "without it" in rigs.found(manifest, "residual_torque")[0]["message"]

    twin = rigs.twin_of(tmp_path / "results/rig")

    def torque(q):
        twin.reset([q], [0.0])
        twin.step([q])
        return twin.data.qfrc_applied[0]

    inside = np.linspace(-0.4, 0.4, 17)
    assert np.corrcoef([torque(q) for q in inside], bumpy(inside, 0))[0, 1] > 0.9
    assert max(abs(torque(q)) for q in inside) <= manifest["structure"]["residuals"]["shoulder"]["limit"]
    assert [torque(q) for q in (-2.0, 2.0)] == [0, 0]


def test_a_learned_torque_is_dropped_where_the_physics_is_enough(tmp_path):
    manifest = simtrue.fit(project(tmp_path, loaded_log(0.0), identify={"residual": 0.3}), "rig")
    assert not manifest["evidence"]["residual"]["kept"] and not manifest.has_effects


def test_a_fleet_has_effects_too(tmp_path):
    shares = {"a": 0.15, "b": 0.2, "c": 0.25}
    logs = {f"{unit}/run": loaded_log(share, k, 6) for k, (unit, share) in enumerate(shares.items())}
    manifest = simtrue.fit(
        project(tmp_path, logs, [LOAD_FRICTION], fleet={unit: f"{unit}/*" for unit in shares}), "rig"
    )
    found = {unit: own["parameters"][LOAD_FRICTION]["value"] for unit, own in manifest["fleet"].items()}
    assert found == approx(shares, abs=0.02) and rigs.value(manifest, LOAD_FRICTION) == approx(0.2, rel=0.05)
    assert manifest.has_effects and LOAD_FRICTION not in manifest.plain.sample(1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("joint.hinge.stiction_speed", "means nothing without joint.hinge.stiction"),
        ("actuator.drive.dead_band", "needs a position servo"),
    ],
)
def test_an_effect_that_cannot_act_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        rigs.fit(tmp_path, parameters={name: {}})
