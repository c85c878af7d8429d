"""The entries under `parameters`, and their patterns, resolved against a model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigs
from simtrue import InputError, patterns
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of


def resolved(folder, parameters, **settings):
    job = rigs.job(folder, rigs.pendulum_log(seconds=1), parameters=parameters, **settings)
    return experiment_of(job, align(job)).space.parameters


def test_the_most_literal_pattern_wins_whole(tmp_path):
    parameters = resolved(
        tmp_path, {"joint.hinge.damping": {"start": 1}, "joint.*.damping": {"bounds": [0, 2]}, "body.*.com": {}}
    )
    assert parameters["joint.hinge.damping"].entry.bounds is None
    assert set(parameters) == {"joint.hinge.damping", "body.arm.com_x", "body.arm.com_y", "body.arm.com_z"}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"joint.h*.damping": {}, "joint.*e.damping": {}}, "equally specific"),
        ({"joint.hnige.damping": {}}, "Did you mean 'hinge'"),
        ({"joint.*.dampng": {}}, "Did you mean 'damping'"),
        ({"jiont.hinge.damping": {}}, "Did you mean 'joint'"),
        ({"body.world.mass": {}}, "no body 'world'"),
        ({"actuator.drive.kp": {}}, "rig.pd"),
        ({"joint.hinge.damping": {"fixed": -1}}, "cannot be -1"),
        ({"joint.hinge.damping": {"bounds": [0, 1], "start": 2}}, "outside the bounds"),
        ({"joint.hinge.frictionloss": {"scale_bounds": [0.5, 2]}}, "is 0 in the model"),
        ({"joint.hinge.damping": {"tie": {"to": "joint.hinge.armature"}}}, "needs an entry"),
        ({"joint.hinge.damping": {"tie": {"to": "joint.hinge.damping"}}}, "back to itself"),
        ({"body.arm.izz": {}}, "fitted together"),
        ({"custom.slope": {"bounds": [0, 1]}}, "nothing uses it"),
        ({"signal.force.drive.delay": {}}, "no log has force.drive"),
        ({"signal.qpos.hinge.noise": {}}, "always measured"),
    ],
)
def test_bad_parameters_are_refused(tmp_path, parameters, message):
    with pytest.raises(InputError, match=message):
        resolved(tmp_path, parameters)


literal = st.text(st.characters(exclude_characters="*"), max_size=6)


@given(literal, literal, literal, literal)
def test_only_the_star_is_special_and_it_carries_over(before, middle, after, other):
    name = before + middle + after
    assert patterns.carry(f"{before}*{after}", name, f"{other}*") == other + middle
    assert patterns.matches(other, name) == (other == name)
