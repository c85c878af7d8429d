"""The compiled rollouts against MuJoCo's, on random mechanisms."""

import re
from dataclasses import replace

import mujoco
import numpy as np
import pytest

import rigs
from random_mechanisms import EFFECTS, JOINTS, PLAIN, random_model
from simtrue.logs.align import align
from simtrue.model.source import Source
from simtrue.model.structure import Structure
from simtrue.problem.experiment import experiment_of
from simtrue.problem.packs import packed, simulate
from simtrue.problem.windows import cut, whole
from simtrue.sim.compiled import mechanism, rollout
from simtrue.sim.effects.base import Effect
from simtrue.sim.effects.chain import Link
from simtrue.sim.rollout import Backend, backend_of


def experiment(folder, model, parameters, sticks=False, columns={}):  # noqa: B006
    commands = rigs.tones(1.0, channels=5, size=0.6)
    angles = rigs.tones(1.0, channels=JOINTS, size=0.2, seed=1)
    log = {f"ctrl.a{i}": x for i, x in enumerate(commands.T)} | {f"qpos.j{j}": x for j, x in enumerate(angles.T)}
    if "actuator.a0.ki" in parameters:
        log["input.torque_on.a0"] = commands[:, 1] > -0.2
    entries = {name: {"bounds": [0.5 * x, 1.5 * x], "start": x} for name, x in parameters.items()}
    job = rigs.job(folder, rigs.table(log | columns), model, entries, rig={"pd": {"a3": {"kp": 15, "kd": 0.4}}})
    return experiment_of(job, align(job), structure=Structure(sticks=sticks))


def with_plant(whole_experiment, **changes):
    plants = whole_experiment.plants
    return replace(
        whole_experiment, plants=replace(plants, by_file={plants.main_file: replace(plants.main, **changes)})
    )


def simulated(own, dt=None):
    """Three candidates on each of three windows: no multiple of the four that are stepped at once."""
    random = np.random.default_rng(0)
    [pack] = packed(own, cut(whole(own.aligned.fit), 0.24))
    points = random.uniform(own.space.lower, own.space.upper, (3, len(own.space)))
    values = own.conditions.per_window(own.space.values(points), pack.logs, 3)
    starts = 0.05 * random.normal(size=(3, len(pack.windows), own.plant.state_size))
    sensed = ["sensordata"] if own.plant.logged_sensors else []
    return simulate(own, pack, values, starts, [*own.plant.state_fields, "actuator_force", *sensed], 100, dt)


def assert_as_in_mujoco(own, dt=None):
    assert backend_of(own.plant) == Backend("compiled", "")
    ours = simulated(own, dt)
    theirs = simulated(with_plant(own, may_be_compiled=False), dt)
    assert (ours.backend.name, theirs.backend.name) == ("compiled", "mujoco")
    assert not theirs.failed.any() and not ours.failed.any()
    for columns in own.outputs.quaternions:  # q and -q are one orientation
        places = [own.outputs.channels[column].index for column in columns]
        for fields in (ours.fields, theirs.fields):
            fields["sensordata"][..., places] *= np.sign(fields["sensordata"][..., places[:1]])
    for name, expected in theirs.fields.items():
        np.testing.assert_allclose(ours.fields[name], expected, atol=1e-9 * np.abs(expected).max(), err_msg=name)
    assert not np.array_equal(ours.fields["qvel"], theirs.fields["qvel"]), "both ran in MuJoCo"


@pytest.mark.parametrize("seed", range(6))
def test_a_random_mechanism_moves_as_in_mujoco(tmp_path, seed):
    own = experiment(tmp_path, random_model(seed), PLAIN, sticks=seed > 2)
    assert_as_in_mujoco(own, dt=0.004 if seed % 3 == 1 else None)


@pytest.mark.parametrize("seed", range(2))
def test_every_effect_acts_as_it_does_beside_mujoco(tmp_path, seed):
    assert_as_in_mujoco(experiment(tmp_path, random_model(seed), PLAIN | EFFECTS, sticks=bool(seed)))


TENDONS = """<tendon>
  <fixed name="t0" armature="0.01" damping="0.2" frictionloss="0.3" stiffness="3" springlength="-0.05 0.1"><joint joint="j0" coef="0.7"/><joint joint="j3" coef="-1.2"/></fixed>
  <fixed name="t1" range="-0.1 0.1" margin="0.01" frictionloss="0.1"><joint joint="j4" coef="1"/><joint joint="j1" coef="0.5"/></fixed>
</tendon></mujoco>"""


@pytest.mark.parametrize("seed", range(4))
def test_fixed_tendons_act_as_in_mujoco(tmp_path, seed):
    fitted = {
        "tendon.t0.armature": 0.02,
        "tendon.t0.stiffness": 2.0,
        "tendon.*.frictionloss": 0.3,
        "tendon.t1.damping": 0.2,
    }
    model = random_model(seed).replace("</mujoco>", TENDONS)
    assert_as_in_mujoco(experiment(tmp_path, model, PLAIN | fitted | (EFFECTS if seed == 3 else {}), sticks=seed > 1))


def test_a_tendon_between_two_limbs_is_left_to_mujoco(tmp_path):
    model = random_model(0).replace("</mujoco>", TENDONS.replace('joint="j1"', 'joint="j2"'))
    assert "between two limbs" in backend_of(experiment(tmp_path, model, PLAIN).plant).why_not_compiled


@pytest.mark.parametrize(("seed", "body"), [(0, "tool"), (1, "b3"), (2, "base")])
def test_logged_sensors_read_as_in_mujoco(tmp_path, seed, body):
    on_site = [f'<{kind} name="{kind}" site="imu"/>' for kind in ("gyro", "accelerometer", "velocimeter")]
    of_frames = [f'<frame{kind} name="{kind}" objtype="site" objname="imu"/>' for kind in ("pos", "linvel", "angvel")]
    of_frames += ['<framequat name="quat" objtype="xbody" objname="b2"/>']
    of_joints = [f'<joint{kind} name="joint{kind}" joint="j1"/>' for kind in ("pos", "vel", "actuatorfrc")]
    of_motors = [f'<actuator{kind} name="actuator{kind}" actuator="a1"/>' for kind in ("pos", "vel", "frc")]
    sensors = f"<sensor>{''.join([*on_site, *of_frames, *of_joints, *of_motors])}</sensor></mujoco>"
    site = '<site name="imu" pos="0.1 -0.05 0.2" quat="0.3 0.5 -0.2 0.7"/>'
    model = re.sub(f'(<body name="{body}"[^>]*>)', rf"\1{site}", random_model(seed)).replace("</mujoco>", sensors)
    names = [name for name in Source(mujoco.MjModel.from_xml_string(model)).channels if name.startswith("sensor.")]
    readings = dict(zip(names, 0.5 + rigs.tones(1.0, channels=len(names), size=0.01).T, strict=True))
    parameters = PLAIN | {"site.imu.tilt_x": 0.1} | (EFFECTS if seed else {})
    own = experiment(tmp_path, model, parameters, columns=readings)
    assert len(own.plant.logged_sensors) == 13
    assert_as_in_mujoco(own)


@pytest.mark.parametrize("effects", [{}, EFFECTS])
def test_gains_that_change_act_as_in_mujoco(tmp_path, effects):
    kp, kd = rigs.tones(1.0, channels=2, size=0.3, seed=2).T
    gains = {"ctrl.a3.kp": 15 * (1 + kp), "ctrl.a3.kd": 0.4 * (1 + kd)}
    parameters = PLAIN | effects | {"actuator.a3.strength": 0.9}
    assert_as_in_mujoco(experiment(tmp_path, random_model(1), parameters, columns=gains))


def test_the_thread_count_changes_no_bit(tmp_path, monkeypatch):
    own = experiment(tmp_path, random_model(0), PLAIN | EFFECTS)
    monkeypatch.setattr("simtrue.threads._WORTH_A_THREAD", 0)
    found = []
    for count in "123":
        monkeypatch.setenv("SIMTRUE_THREADS", count)
        found.append(simulated(own).fields["qpos"].tobytes())
    assert len(set(found)) == 1


def test_a_simulation_that_diverges_is_marked(tmp_path):
    own = experiment(tmp_path, random_model(0), {"joint.j5.stiffness": 1e7})
    assert rollout.compiled_of(own.plant) and simulated(own).failed.all()


def test_a_feature_that_the_list_overlooks_is_left_to_mujoco(tmp_path, monkeypatch):
    plant = experiment(tmp_path, random_model(0, 'viscosity="0.01"'), PLAIN).plant
    assert backend_of(plant) == Backend("mujoco", "the model sets the option viscosity")
    monkeypatch.setattr(mechanism, "_LACKING_OPTIONS", ())
    assert backend_of(replace(plant)) == Backend("mujoco", "compiled steps of this model differ from MuJoCo's")


def test_what_a_rollout_asks_for_can_need_mujoco(tmp_path):
    plant = experiment(tmp_path, random_model(0), PLAIN).plant
    assert backend_of(plant, ["qpos", "ncon"]) == Backend("mujoco", "only MuJoCo computes ncon")
    assert "controller" in backend_of(plant, controller=print).why_not_compiled


def with_load(folder, load):
    class Odd(Effect):
        def step(self, xp, p, state, signals, dt):
            return None, signals._replace(load=load(xp, signals.velocity))

    own = experiment(folder, random_model(0), {"joint.j0.load_friction": 0.1})
    return with_plant(own, effects=own.plant.effects._replace(links=[Link(Odd(), {}, [True])]))


@pytest.mark.parametrize(
    ("load", "reason"),
    [
        (lambda xp, v: xp.arctan(v), "uses xp.arctan"),
        (lambda xp, v: v % 0.1, "an operator"),
        (lambda xp, v: xp.clip(v, min=0, max=1), "by keyword"),
        (lambda xp, v: (v > 0).astype(float), "an operator"),
        (lambda xp, v: 0.1 * (v != 0), "branches"),
    ],
)
def test_an_effect_that_cannot_be_traced_runs_beside_mujoco_and_that_is_reported(tmp_path, load, reason):
    odd = with_load(tmp_path, load)
    trajectory = simulated(odd)
    assert not trajectory.failed.any()
    assert trajectory.backend == backend_of(odd.plant)
    assert reason in trajectory.backend.why_not_compiled


def test_a_mistake_in_an_effect_is_not_taken_for_a_limit_of_the_back_end(tmp_path):
    with pytest.raises(TypeError, match="has no len"):
        backend_of(with_load(tmp_path, lambda xp, v: len(0.1)).plant)


def test_explicit_damping_acts_as_in_mujoco(tmp_path):
    own = experiment(tmp_path, random_model(0), PLAIN)
    own.plant.model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    own.plant.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
    assert_as_in_mujoco(with_plant(own))
