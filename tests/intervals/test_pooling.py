"""Six simulated pendulums of one type, side by side."""

import numpy as np
from pytest import approx

import rigs

JOINTS = range(6)


def model(dampings):
    bodies = "".join(
        f'<body name="arm{k}" pos="0 {k} 0"><joint name="j{k}" axis="0 1 0" armature="0.03" damping="{damping}"/>'
        '<inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/></body>'
        for k, damping in enumerate(dampings)
    )
    servos = "".join(f'<position name="j{k}" joint="j{k}" kp="20"/>' for k in JOINTS)
    return f'<mujoco><option integrator="implicitfast"/><worldbody>{bodies}</worldbody><actuator>{servos}</actuator></mujoco>'


def log(dampings, sizes=1.0, seed=0):
    commands = rigs.tones(6, len(JOINTS), 0.4, seed) * sizes
    qpos = rigs.noisy(rigs.simulate(model(dampings), commands)["qpos"], 2e-4, seed)
    return rigs.table({f"{field}.j{k}": x[:, k] for field, x in (("ctrl", commands), ("qpos", qpos)) for k in JOINTS})


def fit(folder, logs, **entry):
    return rigs.fit(folder, logs, model([0.1] * 6), {"joint.*.damping": entry})


def test_a_joint_that_never_moves_takes_the_value_of_its_like(tmp_path):
    still = log([0.48, 0.5, 0.52, 0.5, 0.49, 0.5], np.array([1, 1, 1, 1, 1, 0]))
    alone = fit(tmp_path / "alone", still).parameters["joint.j5.damping"]
    manifest = fit(tmp_path / "pooled", still, pooled=True)
    pooled = manifest.parameters["joint.j5.damping"]
    assert not alone["determined"]
    assert pooled["value"] == approx(0.5, rel=0.03) and 0.3 < pooled["range"][0] < 0.48
    assert rigs.value(manifest, "joint.j0.damping") == approx(0.48, rel=0.01)
    assert not rigs.found(manifest, "odd_joint")


def test_one_that_stands_apart_is_named_and_keeps_its_value(tmp_path):
    manifest = fit(tmp_path, log([0.48, 0.5, 0.52, 1.0, 0.49, 0.5]), pooled=True)
    assert [finding["subjects"] for finding in rigs.found(manifest, "odd_joint")] == [["joint.j3.damping"]]
    assert rigs.value(manifest, "joint.j3.damping") == approx(1.0, rel=0.01)


def test_a_log_in_which_a_joint_hardly_moves_does_not_widen_its_range(tmp_path):
    """At small speeds its damping is another, as it would seem to be on a real joint with friction."""
    logs = {"a": log([0.5] * 6), "b": log([0.5] * 6, seed=1)}
    logs["idle"] = log([1.5] + [0.5] * 5, np.array([0.03, 1, 1, 1, 1, 1]), seed=2)
    manifest = fit(tmp_path, logs)
    assert manifest.parameters["joint.j0.damping"]["shares"]["between_logs"] < 0.2
    assert not rigs.found(manifest, "logs_disagree")
