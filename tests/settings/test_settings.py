import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigs
from simtrue import InputError, patterns
from simtrue.identify.setup import Setup
from simtrue.logs.align import align
from simtrue.settings import load_project

CLEAN = """\
robots:
  rig:
    model: model.xml
    logs: logs
    parameters:
      joint.hinge.damping: {bounds: [0.000001, 5]}
"""


def load(folder, text):
    (folder / "params.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_project(folder).robot("rig")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.000001", "1e-6"),
        CLEAN.replace("{bounds: [0.000001, 5]}", "\n        bounds:\n        - 1.0E-06\n        - 5."),
        CLEAN + "    signals:\n    rig:\n",
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "    holdot: 0.2\n", ["line 7", "holdot", "'holdout'"]),
        (CLEAN.replace("bounds", "bonds"), ["line 6", "'bounds'"]),
        (CLEAN.replace("robots", "robot"), ["line 1", "'robots'"]),
        (CLEAN.replace("    logs", "\tlogs"), ["line 4", "tabs"]),
        (CLEAN + "    logs: other\n", ["line 7", "duplicate"]),
        (CLEAN + "      *.damping: {}\n", ["line 7", "quotes"]),
        (CLEAN.replace("    logs: logs\n", ""), ["logs", "required"]),
        (CLEAN.replace("0.000001, 5", "5, 1"), ["line 6", "low below high"]),
        (CLEAN.replace("0.000001", ".nan"), ["line 6", "finite"]),
        (CLEAN.replace("{bounds: [0.000001, 5]}", "0.3"), ["fixed"]),
        (CLEAN.replace("{bounds", "{fixed: 1, bounds"), ["'fixed'", "'bounds'"]),
        (CLEAN.replace("bounds: [0.000001, 5]", "measured: 1"), ["sigma"]),
        (CLEAN + "    holdout: 30\n", ["line 7", "share"]),
        (CLEAN + "    time: {unit: msec}\n", ["msec", "'ms'"]),
        (CLEAN + "    verdict: {accepted: true}\n", ["unknown key 'accepted'"]),
        ("", ["robots:"]),
    ],
)
def test_a_mistake_is_named_with_its_line_and_cure(tmp_path, text, words):
    with pytest.raises(InputError) as caught:
        load(tmp_path, text)
    assert all(word in str(caught.value) for word in ["params.yaml", *words]), caught.value


def test_aliases_that_multiply_are_refused(tmp_path):
    levels = "".join(f"      a{k}: &a{k} [{', '.join([f'*a{k - 1}'] * 9)}]\n" for k in range(1, 12))
    with pytest.raises(InputError, match="expands"):
        load(tmp_path, CLEAN + "    metadata:\n      a0: &a0 [1]\n" + levels)


def resolved(folder, parameters, **settings):
    job = rigs.job(folder, rigs.pendulum_log(seconds=1), parameters=parameters, **settings)
    return Setup(job, align(job)).space.parameters


def test_the_most_literal_pattern_wins_whole(tmp_path):
    found = resolved(
        tmp_path, {"joint.hinge.damping": {"start": 1}, "joint.*.damping": {"bounds": [0, 2]}, "body.*.com": {}}
    )
    assert found["joint.hinge.damping"].entry.bounds is None
    assert set(found) == {"joint.hinge.damping", "body.arm.com_x", "body.arm.com_y", "body.arm.com_z"}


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
