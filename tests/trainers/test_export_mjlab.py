"""The export for mjlab: its tables everywhere, and a real environment where SIMTRUE_MJLAB_PYTHON names a Python."""

import ast

import mujoco
import numpy as np
import pytest
from pytest import approx

import full_arm
import own_drone
import rigs
from simtrue import InputError, inertia
from simtrue.trainers import Dynamics
from simtrue.trainers.export import export

pytestmark = pytest.mark.xdist_group("mjlab")  # so that its kernels are compiled once

TIMESTEP, START = 0.004, 0.3  # twice the model's timestep; where mjlab_run.py puts the joints
ODD = "left/knee[1].+"
GEARED = '<motor name="drive" joint="hinge" gear="2"/>'
PD = {"pd": {"drive": {"kp": 15, "kd": 0.4}}}
DRIVE = {"kp": 20, "kd": 0.4, "strength": 0.8, "lag": 0.02, "delay": 0.014}
COMMON = {f"actuator.drive.{prop}": x for prop, x in DRIVE.items()} | {"body.arm.mass": 1.5}


def exported(folder, model, means, fixed=None, **options):
    ranges = {name: (x, x / 2, 1.5 * x) for name, x in means.items()} | {n: (x, x, x) for n, x in (fixed or {}).items()}
    dynamics = Dynamics(rigs.results(folder, model, ranges, **options))
    return dynamics, export(dynamics, "mjlab", folder / "out")


def table(folder, name):
    nodes = ast.parse((folder / "out/randomization.py").read_text("utf-8")).body
    return next(ast.literal_eval(n.value) for n in nodes if isinstance(n, ast.Assign) and n.targets[0].id == name)


def test_a_servos_delay_moves_from_the_model_to_its_drive(tmp_path):
    signals = {"signal.qvel.hinge.noise": 0.02, "signal.qvel.hinge.lag": 0.01}
    means = COMMON | {"signal.qpos.hinge.delay": 0.02, "joint.hinge.encoder_bias": 0.1}
    _, limits = exported(tmp_path, rigs.pendulum(actuator=rigs.SERVO), means, signals)
    assert table(tmp_path, "DRIVES") == {("joint", "position"): {"hinge": "drive"}}
    assert table(tmp_path, "READINGS") == {
        "joint_pos": {"noise": (0.0,), "delay": (0.01, 0.03)},
        "joint_vel": {"noise": (0.02,), "delay": (0.0, 0.0)},
    }
    assert [limit.split(": ")[-1] for limit in limits] == ["signal.qvel.hinge.lag.", "signal.qpos.hinge.delay."]
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "out/model/model.xml"))
    assert (model.actuator_delay[0], model.actuator_gainprm[0, 0], model.qpos0[0]) == approx((0, 16, 0.1))
    assert "input=" not in (tmp_path / "out/model/model.xml").read_text()


def test_each_kind_of_actuator_gets_its_kind_of_target(tmp_path):
    others = '<velocity joint="hinge" kv="2" delay="0.006" nsample="5"/><motor name="pull" tendon="cord"/><motor name="twin" tendon="cord"/>'
    cord = '<tendon><fixed name="cord"><joint joint="hinge" coef="1"/></fixed></tendon>'
    model = rigs.pendulum(actuator=GEARED + others, extra=cord)
    _, limits = exported(tmp_path, model, {"actuator.drive.kd": 0.4}, rig=PD)
    assert table(tmp_path, "DRIVES") == {
        ("joint", "pd"): {"hinge": "drive"},
        ("joint", "velocity"): {"hinge": "simtrue_actuator_1"},
        ("tendon", "effort"): {"cord": "pull"},
    }
    assert limits == ["mjlab has no target for these actuators, so write their ctrl yourself: twin."]


def test_a_loose_object_is_refused(tmp_path):
    model = rigs.pendulum(extra='<worldbody><body><freejoint/><geom size="0.1"/></body></worldbody>')
    with pytest.raises(InputError, match="at most one free joint"):
        exported(tmp_path, model, {"joint.hinge.damping": 0.2})


def test_a_ball_joint_and_the_models_own_ground_are_named(tmp_path):
    ball = '<body><joint name="wrist" type="ball"/><geom size="0.1"/></body>'
    model = rigs.pendulum(inside=ball, extra='<worldbody><geom name="floor" type="plane" size="1 1 1"/></worldbody>')
    _, limits = exported(tmp_path, model, {"joint.hinge.damping": 0.2})
    assert [limit.split(": ")[-1] for limit in limits] == ["floor.", "wrist."]


@pytest.fixture
def run_mjlab(tmp_path, in_mjlab):
    return lambda: in_mjlab("mjlab_run.py", tmp_path / "out", TIMESTEP)


def by_hand(p, commands, delay, bias=0.0):
    """One draw's motion in MuJoCo, after every control step."""
    kp, kd, strength, lag = (p[f"actuator.drive.{prop}"] for prop in ("kp", "kd", "strength", "lag"))
    servo = f'<position joint="hinge" kp="{strength * kp}" kv="{strength * kd}"/>'
    joint = f'ref="{np.degrees(bias)}"'
    xml = rigs.pendulum(damping=p["damping"], mass=p["body.arm.mass"], actuator=servo, joint=joint)
    steps, targets = np.arange(-1, len(commands)), [START]
    for late in np.interp(steps[1:] - delay / TIMESTEP, steps, [START, *commands]):
        targets.append(late + (targets[-1] - late) * np.exp(-TIMESTEP / lag))
    xml = xml.replace('timestep="0.002"', f'timestep="{TIMESTEP}"')
    return rigs.simulate(xml, [*targets[1:], 0], qpos=[START])["qpos"][2::2, 0]


@pytest.mark.parametrize("kind", ["servo", "pd"])
def test_real_mjlab_moves_as_the_draws_say(tmp_path, run_mjlab, kind):
    damping, bias = f"joint.{ODD}.damping", f"joint.{ODD}.encoder_bias"
    model = rigs.pendulum(actuator=GEARED if kind == "pd" else rigs.SERVO).replace("hinge", ODD)
    trade = [{damping: 0.05, "actuator.drive.kd": -0.05}]
    means = COMMON | {damping: 0.3, bias: 0.1}
    dynamics, limits = exported(tmp_path, model, means, factors=trade, rig=PD if kind == "pd" else None)
    run = run_mjlab()
    built, *resets, last = run["states"]
    assert limits == [] and built["draws"][damping] == approx(0.3) and built["qpos0"][:, -1] == approx(0.1)
    for state in (*resets, last):
        p = state["draws"]
        implicit_kd = p["actuator.drive.strength"] * p["actuator.drive.kd"] * (kind == "pd")
        assert state["dof_damping"][:, -1] == approx(p[damping] + implicit_kd) and p[damping].std() > 0.005
        assert np.array_equal(state["body_mass"][:, -1], p["body.arm.mass"])
        assert np.array_equal(state["qpos0"][:, -1], p[bias])
        assert p[damping] + p["actuator.drive.kd"] == approx(0.7)
        assert state["dof_invweight0"][:, -1] == approx(1 / (0.05 + 0.1 * p["body.arm.mass"]), rel=1e-4)
        assert not state["dof_damping"][:, :-1].any()
    assert (last["draws"][bias] != resets[-1]["draws"][bias]).tolist() == [True] + [False] * 5
    assert (resets[0]["draws"][bias] != resets[1]["draws"][bias]).all()
    np.testing.assert_allclose(run["seen"]["teacher"][-1], dynamics.normalize(last["draws"]), atol=1e-5)
    for world in range(1, 6):
        p = {name: float(x[world]) for name, x in last["draws"].items()}
        p, found, delay = p | {"damping": p[damping]}, run["qpos"][:, world, 0], p["actuator.drive.delay"]
        np.testing.assert_allclose(found, by_hand(p, run["commands"], delay, p[bias]), atol=1e-5)
        assert abs(found - by_hand(p, run["commands"], delay - TIMESTEP, p[bias])).max() > 1e-3


def test_real_mjlab_takes_a_whole_inertia(tmp_path, run_mjlab):
    ten = dict(zip(inertia.TEN, [0.8, 0.02, 0.03, 0.05, 0.006, 0.007, 0.005, 0.001, 0.0015, 0.0005], strict=True))
    model = rigs.pendulum(armature=0).replace('axis="0 1 0"', 'axis="0.6 0.8 0"')
    exported(tmp_path, model, {f"body.arm.{prop}": x for prop, x in ten.items()})
    state = run_mjlab()["states"][-1]
    mass, x, y, z, ixx, iyy, _, ixy, _, _ = (state["draws"][f"body.arm.{prop}"] for prop in ten)
    about_axis = 0.36 * ixx + 0.64 * iyy + 0.96 * ixy + mass * (z**2 + (0.8 * x - 0.6 * y) ** 2)
    assert state["dof_invweight0"][:, -1] == approx(1 / about_axis, rel=1e-4)


def test_real_mjlab_observes_late_and_with_noise(tmp_path, run_mjlab):
    sensor = '<sensor><jointpos name="angle" joint="hinge"/></sensor>'
    means = {"signal.qpos.hinge.delay": 0.016, "joint.hinge.damping": 0.2}
    exported(tmp_path, rigs.pendulum(extra=sensor), means, {"signal.sensor.angle.noise": 0.01})
    run = run_mjlab()
    assert np.std(run["seen"]["sensor.angle"] - run["qpos"]) == approx(0.01, rel=0.15)
    lags = [
        lag
        for world in range(1, 6)
        for lag in range(5)
        if np.allclose(run["seen"]["joint_pos"][5:, world] + START, run["qpos"][5 - lag : 40 - lag, world], atol=1e-6)
    ]
    assert len(lags) == 5 and {1, 2, 3} >= set(lags) and len(set(lags)) > 1


def test_real_mjlab_runs_every_effect_as_the_twin_does(tmp_path, in_mjlab):
    results = full_arm.results(tmp_path)
    assert export(Dynamics(results), "mjlab", tmp_path / "out") == []
    np.save(tmp_path / "out/commands.npy", full_arm.COMMANDS)
    run = in_mjlab("mjlab_effects.py", tmp_path / "out", full_arm.DT, full_arm.EVERY)
    for world in (1, 2):
        expected = full_arm.by_twin(results, full_arm.row(run["draws"], world))
        np.testing.assert_allclose(run["readings"][:, world], expected, atol=3e-4)  # its solver has single precision


def test_real_mjlab_runs_the_random_torque(tmp_path, in_mjlab):
    export(Dynamics(results := full_arm.shaken(tmp_path)), "mjlab", tmp_path / "out")
    np.save(tmp_path / "out/commands.npy", 0 * full_arm.COMMANDS)
    run = in_mjlab("mjlab_effects.py", tmp_path / "out", full_arm.DT, full_arm.EVERY)
    full_arm.check_shaken(results, run["readings"])


def test_real_mjlab_flies_a_drone_as_the_twin_does(tmp_path, in_mjlab):
    values = own_drone.named(own_drone.OF_ROTORS | own_drone.OF_BODY) | {"actuator.m0.back_emf": 0.5}
    values |= {"body.drone.disturbance": 1e-9}
    results = rigs.results(tmp_path, own_drone.mjcf(), {name: (x, x, x) for name, x in values.items()})
    assert export(Dynamics(results), "mjlab", tmp_path / "out") == []
    sent = own_drone.commands(100, 0.002)
    sent[0] = 0  # an episode starts with the motors idle
    np.save(tmp_path / "out/commands.npy", sent)
    run = in_mjlab("mjlab_flight.py", tmp_path / "out", 0.002)
    twin = rigs.twin_of(results)
    np.testing.assert_allclose(run["qvel"], [(twin.step(command), twin.qvel)[1] for command in sent], atol=1e-3)
