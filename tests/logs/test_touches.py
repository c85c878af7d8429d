"""An arm that brushes a table, whose softness the model has wrong."""

import numpy as np
from pytest import approx

import rigs

TIP = '<geom name="tip" size="0.02" pos="0 0 -0.5" solref="{softness} 1"/>'
WALL = '<geom type="plane" size="0 0 1" pos="{wall} 0 0" zaxis="1 0 0" solref="{softness} 1"/>'


def arm(wall=-0.2, softness=0.02, **values):
    model = rigs.pendulum(actuator=rigs.SERVO, inside=TIP.format(softness=softness), **values)
    return model.replace("<worldbody>", "<worldbody>" + WALL.format(wall=wall, softness=softness))


def brushing_log():
    """It swings freely, but for a push against the wall in every fifth second."""
    commands = rigs.tones(20, size=0.1)
    commands[np.arange(len(commands)) * 0.002 % 5 > 4] += 0.6
    run = rigs.simulate(arm(softness=0.005, armature=0.03, damping=0.17), commands)
    return rigs.table({"ctrl.drive": commands[:, 0], "qpos.hinge": rigs.noisy(run["qpos"][:, 0], 2e-4)})


def test_the_drive_is_fitted_from_the_free_motion(tmp_path):
    manifest = rigs.fit(tmp_path, brushing_log(), arm())
    assert rigs.found(manifest, "touches") and not rigs.failed(manifest)
    assert rigs.value(manifest, "joint.hinge.armature") == approx(0.03, rel=0.03)
    assert rigs.value(manifest, "joint.hinge.damping") == approx(0.17, rel=0.03)


def test_no_fitted_pose_touches_and_the_held_out_data_stays_whole(tmp_path):
    aligned = rigs.aligned(tmp_path, brushing_log(), arm())
    touching = np.arcsin((0.2 - 0.02) / 0.5)
    assert max(segment.measured.max() for segment in aligned.fit) < touching
    assert max(segment.measured.max() for segment in aligned.holdout) > touching


def test_touches_are_fitted_if_that_is_asked_for(tmp_path):
    for k, settings in enumerate([{"rig": {"contacts": "all"}}, {"parameters": {"geom.tip.friction": {}}}]):
        aligned = rigs.aligned(tmp_path / str(k), brushing_log(), arm(), **settings)
        assert sum(segment.duration for segment in aligned.fit) == approx(14, abs=0.05)
