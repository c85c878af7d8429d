"""The export for Isaac Lab, run against stand-ins that accept only its published names.

Where SIMTRUE_ISAACLAB_SOURCE names the folder that holds its `isaaclab` package, those names are checked too.
"""

import ast
import os
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

import full_arm
import rigs
from simtrue.trainers import Dynamics
from simtrue.trainers.export import export

ACTUATOR = (
    "joint_names_expr stiffness damping",
    "armature friction dynamic_friction viscous_friction joint_effort_limit actuator_effort_limit",
)
PUBLISHED = {  # Isaac Lab 3.0.0. package: {name: (all required arguments, the optional ones that matter here)}
    "isaaclab.actuators": {
        "ImplicitActuatorCfg": ACTUATOR,
        "IdealPDActuatorCfg": ACTUATOR,
        "DelayedPDActuatorCfg": (ACTUATOR[0], f"{ACTUATOR[1]} min_delay max_delay class_type"),
    },
    "isaaclab.managers": {
        "EventTermCfg": ("func mode", "params"),
        "SceneEntityCfg": ("name", "joint_names body_names"),
    },
    "isaaclab.envs.mdp": {
        "randomize_actuator_gains": (
            "asset_cfg",
            "stiffness_distribution_params damping_distribution_params operation",
        ),
        "randomize_joint_parameters": (
            "asset_cfg",
            "friction_distribution_params armature_distribution_params operation",
        ),
        "randomize_rigid_body_mass": ("asset_cfg mass_distribution_params operation", "recompute_inertia"),
        "randomize_rigid_body_com": ("asset_cfg com_range", ""),
        "randomize_rigid_body_material": (
            "asset_cfg static_friction_range dynamic_friction_range restitution_range num_buckets",
            "make_consistent",
        ),
    },
}
ODD = "knee[1].+"


def stand_in(name, required, optional):
    def call(*first, **arguments):
        arguments |= dict(zip(required.split(), first, strict=False))
        assert set(required.split()) <= set(arguments) <= set(f"{required} {optional}".split()), name
        return SimpleNamespace(kind=name, **arguments)

    return call


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """Return the actuator groups at a timestep of 5 ms, each term's arguments, and the module."""
    packages = {p: SimpleNamespace(**{n: stand_in(n, *a) for n, a in names.items()}) for p, names in PUBLISHED.items()}
    packages["isaaclab.actuators"].DelayedPDActuator = object
    parents = {"isaaclab": SimpleNamespace(), "isaaclab.envs": SimpleNamespace(mdp=packages["isaaclab.envs.mdp"])}
    for name, package in (packages | parents).items():
        monkeypatch.setitem(sys.modules, name, package)

    def run(model, ranges, **options):
        export(Dynamics(rigs.results(tmp_path, model, ranges, **options)), "isaaclab", tmp_path / "out")
        module = runpy.run_path(str(tmp_path / "out/randomization.py"))
        terms = {name: term.func(**term.params) for name, term in module["events"]("bot").items()}
        return list(module["actuators"](0.005).values()), terms, module

    return run


def limit_on(module, name):
    [limit] = [limit for limit in module["NOT_EXPRESSED"] if name in limit]
    return limit


def test_a_delayed_servo_with_an_odd_name(exported):
    servo = '<position name="drive" joint="hinge" kp="20" kv="0.5" gear="2" forcerange="-5 5"/>'
    ranges = {
        f"joint.{ODD}.frictionloss": (0.0, 0.0, 0.2),
        f"joint.{ODD}.damping": (0.3, 0.27, 0.33),
        f"joint.{ODD}.armature": (0.02, 0.01, 0.05),
        f"joint.{ODD}.encoder_bias": (0.1, 0.05, 0.15),
        "actuator.drive.kp": (20, 18, 24),
        "actuator.drive.strength": (0.5, 0.5, 0.5),
        "actuator.drive.delay": (0.015, 0.009, 0.021),
        "actuator.drive.lag": (0.02, 0.01, 0.03),
    }
    [group], terms, module = exported(rigs.pendulum(actuator=servo).replace("hinge", ODD), ranges)
    [pattern] = group.joint_names_expr
    assert re.fullmatch(pattern, ODD) and not re.fullmatch(pattern, "knee1x")
    assert (group.kind, group.min_delay, group.max_delay) == ("DelayedPDActuatorCfg", 2, 4)
    settings = {"stiffness": 42, "damping": 1, "actuator_effort_limit": 5, "armature": 0.03}
    settings |= {"friction": 0.1, "dynamic_friction": 0.1, "viscous_friction": 0.3}
    assert {key: getattr(group, key)[pattern] for key in settings} == approx(settings)
    gains, armature, friction = terms.values()
    assert (gains.operation, gains.stiffness_distribution_params) == ("abs", (36, 48))
    assert (armature.operation, armature.armature_distribution_params) == ("abs", (0.01, 0.05))
    assert (friction.operation, friction.friction_distribution_params) == ("scale", (0, 2))
    assert all((term.asset_cfg.name, term.asset_cfg.joint_names) == ("bot", [pattern]) for term in terms.values())
    assert "widens" in limit_on(module, "damping (from ±10% to ±100%)")
    assert limit_on(module, "drive.lag") != limit_on(module, "encoder_bias")
    assert limit_on(module, "may change these names").endswith(f"{ODD}.")


def test_bodies_contacts_and_a_pd_loop(exported):
    foot = '<geom name="foot" size="0.05" pos="0 0 -0.5"/><body name="tip"><joint name="loose" damping="0.2"/><geom size="0.02" contype="0" conaffinity="0"/></body>'
    floor = '<worldbody><geom name="floor" type="plane" size="1 1 1" pos="0 0 -1"/></worldbody>'
    ranges = {
        "body.arm.mass": (1.5, 1.0, 2.0),
        "body.arm.com_z": (-0.25, -0.27, -0.21),
        "geom.floor.friction": (0.7, 0.4, 1.0),
        "actuator.drive.kd": (0.4, 0.3, 0.6),
    }
    model = rigs.pendulum(
        actuator='<motor name="drive" joint="hinge" gear="2" ctrlrange="-3 3"/>', inside=foot, extra=floor
    )
    trade, rig = [{"body.arm.mass": 0.1, "body.arm.com_z": -0.005}], {"pd": {"drive": {"kp": 15, "kd": 0.4}}}
    (driven, passive), terms, module = exported(model, ranges, factors=trade, rig=rig)
    assert (driven.kind, driven.stiffness, driven.actuator_effort_limit) == (
        "IdealPDActuatorCfg",
        {"hinge": 15},
        {"hinge": 6},
    )
    assert (passive.kind, passive.stiffness, passive.viscous_friction) == (
        "ImplicitActuatorCfg",
        {"loose": 0},
        {"loose": 0.2},
    )
    gains, mass, com, material = terms.values()
    assert gains.damping_distribution_params == (0.3, 0.6)
    assert (mass.operation, mass.mass_distribution_params, mass.recompute_inertia) == ("abs", (1, 2), True)
    assert com.com_range == {"z": approx((-0.02, 0.04))}
    assert material.static_friction_range == material.dynamic_friction_range == (0.4, 1.0)
    assert mass.asset_cfg.body_names == com.asset_cfg.body_names == material.asset_cfg.body_names == ["arm"]
    assert module["CORRELATED"] == [("body.arm.mass", "body.arm.com_z", -1.0)]
    assert "body.arm.mass with body.arm.com_z (-1.00)" in limit_on(module, "correlations are lost")


def test_gain_and_strength_that_trade_off_give_a_narrow_stiffness(exported):
    ranges = {"actuator.drive.kp": (20, 16, 24), "actuator.drive.strength": (1, 0.8, 1.2)}
    trade = [{"actuator.drive.kp": 2, "actuator.drive.strength": -0.1}]
    [group], terms, module = exported(rigs.pendulum(actuator=rigs.SERVO), ranges, factors=trade)
    assert group.kind == "ImplicitActuatorCfg" and module["CORRELATED"] == []
    assert terms["gains_hinge"].stiffness_distribution_params == approx((19.2, 20), abs=0.02)
    assert terms["gains_hinge"].damping_distribution_params == approx((0.4, 0.6))


def arguments_of(classes, name):
    """Whether each is required: of an event class's call, or else of a configuration class and its bases."""
    node, found = classes[name], {}
    for base in node.bases:
        if ast.unparse(base).endswith("Cfg"):
            found |= arguments_of(classes, ast.unparse(base))
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__call__":
            names = [argument.arg for argument in member.args.args[3:]]  # after self, env and env_ids
            return {name: k < len(names) - len(member.args.defaults) for k, name in enumerate(names)}
        if isinstance(member, ast.AnnAssign):
            found[member.target.id] = member.value is None or ast.unparse(member.value) == "MISSING"
    return found


@pytest.fixture
def real_source():
    if not (root := os.environ.get("SIMTRUE_ISAACLAB_SOURCE")):
        pytest.skip("SIMTRUE_ISAACLAB_SOURCE does not name the folder that holds the isaaclab package")
    return root


def test_the_real_actuator_class_moves_the_arm_as_the_twin_does(tmp_path, real_source, in_mjlab):
    """Its friction is a spring that slips and its kd is explicit, so it is near the twin, and not the same."""
    results = full_arm.results(tmp_path, gear=False)
    export(Dynamics(results), "isaaclab", tmp_path / "out")
    np.save(tmp_path / "out/commands.npy", full_arm.COMMANDS)
    run = in_mjlab("isaaclab_effects.py", tmp_path / "out", full_arm.DT, full_arm.EVERY, PYTHONPATH=real_source)
    for world in (1, 2):
        draw = full_arm.row(run["draws"], world) | {"body.hand.mass": full_arm.VALUES["body.hand.mass"]}
        expected = full_arm.by_twin(results, draw)
        error = np.linalg.norm(run["readings"][:, world] - expected)
        assert error < 0.02 * np.linalg.norm(expected)
        assert error < 0.25 * np.linalg.norm(full_arm.by_twin(results, {}) - expected)


def test_the_real_actuator_class_runs_the_random_torque(tmp_path, real_source, in_mjlab):
    export(Dynamics(results := full_arm.shaken(tmp_path)), "isaaclab", tmp_path / "out")
    np.save(tmp_path / "out/commands.npy", 0 * full_arm.COMMANDS)
    run = in_mjlab("isaaclab_effects.py", tmp_path / "out", full_arm.DT, full_arm.EVERY, PYTHONPATH=real_source)
    full_arm.check_shaken(results, run["readings"])


@pytest.mark.parametrize("effect", [{}, {"joint.hinge.quadratic_damping": (0.01, 0, 0.02)}], ids=["delay", "effect"])
def test_the_default_actuators_refuse_what_they_would_get_wrong_and_apply_switches_them_off(
    tmp_path, real_source, in_mjlab, effect
):
    ranges = {
        "actuator.drive.delay": (0.01, 0, 0.03),
        "body.trunk.mass": (1.5, 1, 2),
        "body.trunk.com_z": (-0.25, -0.27, -0.21),
    }
    model = rigs.pendulum(actuator=rigs.SERVO).replace('"arm"', '"trunk"')
    export(Dynamics(rigs.results(tmp_path, model, ranges | effect)), "isaaclab", tmp_path / "out")
    run = in_mjlab("isaaclab_stock.py", tmp_path / "out", PYTHONPATH=real_source)
    assert "use_newton_actuators" in run["refusal"] and run["use_newton_actuators"] == [True, False]
    assert {"base_com", "add_base_mass"} == set(run["events"][0]) - set(run["events"][1])
    assert run["com_range"]["z"] == approx((0.03, 0.09))  # from the model's -0.3


def test_a_gear_gives_the_plain_fit_and_what_that_costs(tmp_path):
    limits = export(Dynamics(full_arm.results(tmp_path)), "isaaclab", tmp_path / "out")
    assert re.match(r"This is the plain fit.*a gear.*4\.0%, against 1\.0%", limits[0])
    assert "stiction" not in (tmp_path / "out/randomization.py").read_text("utf-8")


@pytest.mark.parametrize("package", PUBLISHED)
def test_the_names_are_those_of_the_real_source(package, real_source):
    folder = Path(real_source, *package.split("."))
    nodes = [node for file in folder.glob("*.py") for node in ast.parse(file.read_text("utf-8")).body]
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    stub = ast.parse((folder / "__init__.pyi").read_text("utf-8"))
    assert set(PUBLISHED[package]) <= {node.name for node in ast.walk(stub) if isinstance(node, ast.alias)}
    for name, (required, optional) in PUBLISHED[package].items():
        found = arguments_of(classes, name)
        assert {key for key, needed in found.items() if needed} == set(required.split()), name
        assert set(optional.split()) <= set(found), name
