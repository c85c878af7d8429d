"""The exported modules, run without simtrue."""

import ast
import runpy
import subprocess
import sys

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx

import rigs
from catalogue_cases import EVERY, case, motion
from simtrue import InputError
from simtrue.trainers import Dynamics
from simtrue.trainers.export import TARGETS, export

HOSTILE = 'a\'"""\\n{{ x }} + -[é]*'


def exported(results, target):
    limits = export(Dynamics(results), target, folder := results.parents[1] / target)
    return runpy.run_path(str(folder / "randomization.py")), limits


@pytest.mark.parametrize("name", [name for name in EVERY if name != "delay"])
def test_the_standalone_module_sets_what_a_model_written_by_hand_has(tmp_path, name):
    results, values, by_hand = case(tmp_path, name)
    module, limits = exported(results, "standalone")
    model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    for field, kind, element, index, [value] in module["model_values"]({n: np.array([x]) for n, x in values.items()}):
        i = getattr(model, kind)(element).id
        first = (
            model.jnt_dofadr[i] if field.startswith("dof_") else model.jnt_qposadr[i] if field.startswith("qpos") else i
        )
        getattr(model, field)[(first + index[0], *index[1:])] = value
    mujoco.mj_setConst(model, mujoco.MjData(model))
    np.testing.assert_allclose(motion(model), motion(by_hand), atol=1e-6)
    assert limits == []


def test_the_standalone_sampler_needs_only_numpy_and_draws_the_same(tmp_path):
    rigs.fit(
        tmp_path, parameters={"joint.hinge.damping": {}, "body.arm.inertia": {}, "custom.slope": {"randomize": [0, 1]}}
    )
    module, limits = exported(tmp_path / "results/rig", "standalone")
    ours, theirs = Dynamics(tmp_path / "results/rig").sample(50, 3), module["sample"](50, 3)
    np.testing.assert_equal(theirs, ours)
    np.testing.assert_allclose(
        module["normalize"](theirs), Dynamics(tmp_path / "results/rig").normalize(ours), atol=1e-9
    )
    assert "custom.slope" in limits[0] and "signal.qpos.hinge.noise" in limits[1] and module["NOT_EXPRESSED"] == limits
    check = "import sys, randomization; randomization.sample(2); assert not {'simtrue', 'mujoco', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path / "standalone", check=True)


def test_playgrounds_batched_model_steps_like_mujoco(tmp_path):
    means = {
        "joint.hinge.damping": 0.3,
        "actuator.drive.kd": 0.4,
        "actuator.drive.kp": 20,
        "actuator.drive.strength": 0.8,
    }
    means |= {
        "actuator.drive.lag": 0.02,
        "actuator.drive.delay": 0.01,
        "joint.hinge.encoder_bias": 0.1,
        "body.arm.mass": 1.5,
    }
    trade = {"joint.hinge.damping": 0.05, "actuator.drive.kd": -0.05}
    results = rigs.results(
        tmp_path, rigs.pendulum(actuator=rigs.SERVO), {n: (x, x / 2, 1.5 * x) for n, x in means.items()}, [trade]
    )
    module, limits = exported(results, "playground")
    assert any("actuator.drive.delay" in limit for limit in limits) and "actearly" in limits[-1]
    keys, commands = jax.random.split(jax.random.PRNGKey(0), 6), rigs.tones(0.5)
    base = mjx.put_model(mujoco.MjModel.from_xml_path(str(module["MODEL"])))
    batched, axes = module["domain_randomize"](base, keys)

    def roll(model):
        def step(data, command):
            return mjx.step(model, data.replace(ctrl=command)), data.qpos

        return jax.lax.scan(step, mjx.make_data(base).replace(qpos=model.qpos0), commands)[1]

    found, drawn = jax.jit(jax.vmap(roll, in_axes=(axes,)))(batched), jax.jit(module["parameters"])(keys)
    for k in range(len(keys)):
        damping, kd, kp, strength, lag, _, bias, mass = (float(drawn[name][k]) for name in means)
        assert damping + kd == pytest.approx(0.7)
        servo = f'<general joint="hinge" gainprm="{strength * kp}" biastype="affine" biasprm="0 {-strength * kp} {-strength * kd}" dyntype="filterexact" dynprm="{lag}"/>'
        by_hand = rigs.pendulum(damping=damping, mass=mass, actuator=servo, joint=f'ref="{np.degrees(bias)}"')
        np.testing.assert_allclose(found[k], rigs.simulate(by_hand, commands)["qpos"], atol=1e-4)
    assert np.ptp(found, axis=0).max() > 0.02


@pytest.mark.parametrize("target", TARGETS)
def test_names_stay_text_and_nothing_imports_simtrue(tmp_path, target):
    model = rigs.pendulum(actuator=rigs.SERVO).replace("hinge", HOSTILE.replace('"', "&quot;"))
    export(
        Dynamics(rigs.results(tmp_path, model, {f"joint.{HOSTILE}.damping": (0.2, 0.1, 0.3)})), target, tmp_path / "out"
    )
    nodes = list(ast.walk(ast.parse((tmp_path / "out/randomization.py").read_text("utf-8"))))
    assert f"joint.{HOSTILE}.damping" in {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert not any("simtrue" in ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))


def test_what_cannot_be_exported_is_refused(tmp_path, command):
    pid = rigs.pendulum(actuator='<pid name="drive" joint="hinge" kp="4"/>')
    dynamics = Dynamics(rigs.results(tmp_path / "pid", pid, {"joint.hinge.damping": (0.2, 0.1, 0.3)}))
    with pytest.raises(InputError, match="MJX has no pid"):
        export(dynamics, "playground", tmp_path / "out")
    with pytest.raises(InputError, match="that is no export"):
        export(dynamics, "standalone", dynamics.folder)
    rigs.fit(tmp_path, holdout=0)
    assert "was rejected" in command(tmp_path, "simtrue export rig --for standalone --to out", 2)
    assert not (tmp_path / "out").exists()


def test_mjx_keeps_a_friction_that_starts_at_zero_and_an_export_keeps_the_users_scene(tmp_path):
    results = rigs.results(tmp_path, rigs.pendulum(), {"joint.hinge.frictionloss": (0, 0, 0.5)})
    scene = exported(results, "playground")[0]["MODEL"].with_name("scene.xml")
    scene.write_text('<mujoco><include file="model.xml"/></mujoco>')
    exported(results, "playground")
    assert mjx.put_model(mujoco.MjModel.from_xml_path(str(scene)))._impl.dof_hasfrictionloss.all()


@pytest.mark.parametrize("edited", ["randomization.py", "model/model.xml"])
def test_an_export_replaces_an_earlier_one_unless_that_was_edited(tmp_path, edited):
    first, second = (
        Dynamics(rigs.results(tmp_path / str(value), rigs.pendulum(), {"joint.hinge.damping": (value, 0.1, 0.3)}))
        for value in (0.15, 0.25)
    )
    out = tmp_path / "out"
    export(first, "standalone", out)
    (out / "model/.export.json").unlink()  # the released version kept no ledger
    export(second, "standalone", out)
    text = (out / edited).read_text() + "\n"
    (out / edited).write_text(text)
    with pytest.raises(InputError, match=f"{edited} is your own or was edited"):
        export(first, "standalone", out)
    assert (out / edited).read_text() == text
    (out / edited).unlink()
    export(first, "standalone", out)
    assert mujoco.MjModel.from_xml_path(str(out / "model/model.xml")).dof_damping == pytest.approx([0.15])


def test_a_friction_that_is_drawn_as_zero_does_not_lock_the_joint_in_mjx(tmp_path):
    results = rigs.results(tmp_path, rigs.pendulum(damping=0), {"joint.hinge.frictionloss": (0, 0, 0)})
    module, _ = exported(results, "playground")
    base = mjx.put_model(mujoco.MjModel.from_xml_path(str(module["MODEL"])))
    batched, axes = module["domain_randomize"](base, jax.random.split(jax.random.PRNGKey(0), 1))
    pushed = mjx.make_data(base).replace(ctrl=np.ones(1))
    assert jax.jit(jax.vmap(mjx.step, in_axes=(axes, None)))(batched, pushed).qacc[0] == pytest.approx([1 / 0.15], 1e-4)


@pytest.mark.parametrize("target", ["playground", "mjlab", "isaaclab"])
def test_a_sensors_delay_that_is_removed_is_listed(tmp_path, target):
    model = rigs.pendulum(extra='<sensor><jointpos name="angle" joint="hinge" delay="0.01" nsample="8"/></sensor>')
    dynamics = Dynamics(rigs.results(tmp_path, model, {"joint.hinge.damping": (0.2, 0.1, 0.3)}))
    limits = export(dynamics, target, tmp_path / "out")
    assert "delay=" not in (tmp_path / "out/model/model.xml").read_text()
    assert "The delays and intervals of these sensors were removed: angle." in limits


@pytest.mark.parametrize("target", ["mjlab", "isaaclab"])
def test_a_limit_names_every_element(tmp_path, target):
    names = [f"spare{k}" for k in range(9)]
    model = rigs.pendulum(actuator=rigs.MOTOR + "".join(f'<motor name="{name}" joint="hinge"/>' for name in names))
    dynamics = Dynamics(rigs.results(tmp_path, model, {"joint.hinge.damping": (0.2, 0.1, 0.3)}))
    assert any(limit.endswith(f": {', '.join(names)}.") for limit in export(dynamics, target, tmp_path / "out"))


def test_an_export_keeps_the_clamp_on_a_lag_of_zero(tmp_path):
    """MuJoCo's filter divides by its time constant, and not every trainer guards that."""
    results = rigs.results(tmp_path, rigs.pendulum(), {"actuator.drive.lag": (0.01, 0, 0.02)})
    module, _ = exported(results, "standalone")
    [(field, *_, time_constants)] = module["model_values"]({"actuator.drive.lag": np.array([0.0, 0.015])})
    assert field == "actuator_dynprm" and 0 < time_constants[0] < 1e-6 and time_constants[1] == 0.015

    dynamics = Dynamics(results)
    dynamics.apply(model := dynamics.model(), {"actuator.drive.lag": 0.0})
    assert model.actuator_dynprm[0, 0] == time_constants[0]
