"""Logs that are not what they seem."""

import numpy as np
import pytest

import rigs
from rigs import pendulum, pendulum_log
from simtrue.logs.align import align
from simtrue.logs.mistakes import mistakes
from simtrue.model.rig import rigged

LINK = '<body><joint name="{0}" axis="0 1 0" damping="0.3"/><geom size="0.05" pos="0 0 -0.2" contype="0"/></body>'
DRIVE = '<position name="{0}" joint="{0}" kp="20" kv="0.5" ctrlrange="-1 1"/>'
TWO_SERVOS = f"<mujoco><worldbody>{LINK.format('a')}{LINK.format('b')}</worldbody><actuator>{DRIVE.format('a')}{DRIVE.format('b')}</actuator></mujoco>"


def two_servos(commands):
    run = rigs.simulate(TWO_SERVOS, commands)
    tables = {"ctrl": commands, "qpos": rigs.noisy(run["qpos"], 2e-4), "qvel": rigs.noisy(run["qvel"], 4e-3)}
    return rigs.table({f"{kind}.{name}": table[:, k] for kind, table in tables.items() for k, name in enumerate("ab")})


COMMANDS = rigs.tones(channels=2, size=0.4)
LOG = two_servos(COMMANDS)


def named(folder, log, model=TWO_SERVOS):
    """Each mistake's code and first subject."""
    job = rigs.job(folder, log, model, {"joint.*.damping": {}})
    _, source = rigged(job.bundle, job.settings.rig)
    return {(finding.code, finding.subjects[0]) for finding in mistakes(source, align(job))}


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (LOG, set()),
        (LOG.assign(**{"qvel.a": np.degrees(LOG["qvel.a"])}), {("degrees", "qvel.a")}),
        (LOG.assign(**{"qpos.b": np.degrees(LOG["qpos.b"])}), {("degrees", "qpos.b")}),
        (LOG.assign(**{"ctrl.a": -LOG["ctrl.a"]}), {("flipped_sign", "ctrl.a")}),
        (
            LOG.rename(columns={"ctrl.a": "ctrl.b", "ctrl.b": "ctrl.a"}),
            {("swapped_joints", "ctrl.a"), ("swapped_joints", "ctrl.b")},
        ),
        (two_servos(COMMANDS * [1, 0]), {("constant_command", "ctrl.b"), ("hardly_moves", "qpos.b")}),
        (two_servos(COMMANDS * [6, 1]), {("saturation", "ctrl.a")}),
    ],
)
def test_likely_mistakes_are_named(tmp_path, log, expected):
    assert named(tmp_path, log) == expected


def test_a_torque_of_the_wrong_sign_and_a_whole_log_in_degrees(tmp_path):
    log = pendulum_log(size=2)
    assert named(tmp_path, log, pendulum()) == set()
    assert named(tmp_path, log * [-1, 1, 1, 1], pendulum()) == {("flipped_sign", "ctrl.drive")}
    assert named(tmp_path, log * [1, 57.3, 57.3, 1], pendulum()) == {("degrees", "qpos.hinge")}
