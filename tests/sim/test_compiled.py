"""The compiled rollouts against MuJoCo's, on random mechanisms."""

import re
from dataclasses import replace

import mujoco
import numpy as np
import pytest

import rigs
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

JOINTS = 6
PLAIN = {
    "joint.*.armature": 0.05, "joint.*.damping": 0.3, "joint.*.frictionloss": 0.4, "joint.j1.encoder_bias": 0.05,
    "joint.j2.range_high": 0.2, "joint.j3.stiffness": 2.0, "body.b*.mass": 1.0, "body.b2.com_x": 0.05,
    "body.b1.pos_y": 0.1, "body.b3.gravcomp": 0.7, "body.base.tilt_x": 0.1, "actuator.*.delay": 0.007,
    "actuator.a0.kp": 30.0, "actuator.a1.strength": 0.8, "actuator.a2.offset": 0.2, "actuator.a0.lag": 0.01,
}  # fmt: skip
EFFECTS = {
    "joint.*.load_friction": 0.1, "joint.j0.stiction": 0.2, "joint.j1.friction_slope": 0.1,
    "joint.j2.quadratic_damping": 0.05, "joint.j0.backlash": 0.02, "joint.j3.gear_stiffness": 200.0,
    "actuator.a0.slewmax": 2.0, "actuator.a3.accelmax": 30.0, "actuator.a3.dead_band": 0.01,
    "actuator.*.back_emf": 0.1, "actuator.a1.saturation": 0.1, "actuator.a2.stall_torque": 1.0,
    "actuator.a2.dead_zone": 0.1, "actuator.a2.speed_droop": 0.2, "actuator.a4.dead_zone": 0.1,
    "actuator.a0.ki": 60.0, "actuator.a3.ki": 40.0, "actuator.a3.imax": 0.03, "actuator.a3.kd_on_target": 0.7,
    "actuator.a1.kd_on_target": 1.0, "actuator.a1.max_relative_target": 0.1,
}  # fmt: skip


def random_model(seed, option=""):
    random = np.random.default_rng(seed)

    def numbers(count, size=1.0):
        return " ".join(f"{x:.3f}" for x in size * random.normal(size=count))

    def joint(j):
        kind = "slide" if random.random() < 0.25 else "hinge"
        limits = 'range="-0.3 0.4" margin="0.01"' if j % 2 else ""
        force = 'actuatorfrcrange="-3 2"' if j == 1 else ""
        return f'<joint name="j{j}" type="{kind}" axis="{numbers(3)}" pos="{numbers(3, 0.05)}" armature="0.02" ref="{numbers(1, 0.1)}" {limits} {force}/>'

    def body(name, inside):
        inertial = f'<inertial pos="{numbers(3, 0.1)}" quat="{numbers(4)}" mass="0.8" diaginertia="0.01 0.012 0.02"/>'
        return f'<body name="{name}" pos="{numbers(3, 0.15)}" quat="{numbers(4)}">{inertial}{inside}</body>'

    branches = body("b2", joint(2) + joint(3) + body("tool", "")) + body("b3", joint(4))
    arm = body("b0", joint(0) + body("welded", body("b1", joint(1) + branches)))
    return f"""<mujoco><compiler angle="radian"/><option integrator="{["Euler", "implicitfast"][seed % 2]}" tolerance="1e-14" ls_tolerance="1e-6" {option}/>
      <worldbody>{body("base", arm + body("b4", joint(5)))}</worldbody>
      <actuator>
        <position name="a0" joint="j0" kp="20" kv="0.5" forcerange="-4 4"/>
        <position name="a1" joint="j1" kp="20" kv="1" gear="1.5" ctrlrange="-0.4 0.3"/>
        <motor name="a2" joint="j2" gear="2"/>
        <motor name="a3" joint="j3" ctrlrange="-5 5"/>
        <general name="a4" joint="j4" dyntype="filter" dynprm="0.02" gainprm="3"/>
      </actuator></mujoco>"""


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
