"""A LeRobot arm's zero and units, from its data set to radians."""

import json

import numpy as np
import pandas as pd
import pytest

from simtrue import InputError
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.importing import Options, import_logs
from simtrue.settings import load_project
from simtrue_flows.commands.guess.section import Undecided
from simtrue_flows.commands.guess.settings import guess_settings

MODEL = """<mujoco><worldbody><body><joint name="{0}" range="0 140"/><geom size=".05"/>
<body pos=".2 0 0"><joint name="gripper" range="0 60"/><geom size=".02"/></body></body></worldbody>
<actuator><position name="drive" joint="{0}" kp="10"/><position name="grip" joint="gripper"/></actuator></mujoco>"""
FRAMES = np.arange(200)
SWING = np.sin(FRAMES / 13)
GRIP = 30 + 20 * np.sin(FRAMES / 17)
"""In degrees, as every angle here."""
PERCENT = GRIP / 60 * 100


def in_ticks(degrees):
    return np.round(degrees * 4095 / 360) * 360 / 4095


def guessed(folder, robot_type, motor, readings, gripper=PERCENT, joint=None):
    for part in ("meta", "data"):
        (folder / "set" / part).mkdir(parents=True)
    feature = {"dtype": "float32", "names": [f"{motor}.pos", "gripper.pos"]}
    info = {"robot_type": robot_type, "fps": 30, "features": {"action": feature, "observation.state": feature}}
    (folder / "set/meta/info.json").write_text(json.dumps(info))
    rows = np.column_stack([readings, gripper]).tolist()
    frames = {"episode_index": 0, "frame_index": FRAMES, "timestamp": FRAMES / 30}
    pd.DataFrame({"action": rows, "observation.state": rows, **frames}).to_parquet(folder / "set/data/all.parquet")
    import_logs([folder / "set"], folder / "logs", Options())
    (folder / "arm.xml").write_text(MODEL.format(joint or motor))
    return guess_settings(folder, "arm.xml", "logs")


def angles(folder, text):
    (folder / "params.yaml").write_text(text)
    [segment] = align(load_job(load_project(folder), "arm")).fit
    return np.degrees(segment.measured[:100])


def true(angle):
    return pytest.approx(np.column_stack([angle, GRIP])[:100], abs=0.1)


@pytest.mark.parametrize(
    ("robot_type", "motor", "readings", "gripper", "zero"),
    [
        ("openarm_follower", "joint_4", 35 + 20 * SWING, GRIP, 0),
        ("bi_openarm_follower", "joint_4", 70 + 25 * SWING, GRIP, 0),
        ("rebot_b601_follower", "elbow_flex", 35 + 20 * SWING, GRIP, 0),
        ("yam_follower", "joint_4", 70 + 25 * SWING, PERCENT, 0),
        ("so101_follower", "elbow_flex", 35 + 20 * SWING, PERCENT, 70),
        ("koch_follower", "elbow_flex", 35 + 20 * SWING, PERCENT, 70),
        (None, "elbow_flex", in_ticks(35 + 20 * SWING), PERCENT, 70),
        (None, "elbow_flex", 50 * SWING, PERCENT, 70),
        (None, "joint_4", 35 + 20 * SWING, PERCENT, 0),
        ("new_arm", "joint_4", 70 + 25 * SWING, PERCENT, 0),
    ],
)
def test_only_a_centred_arm_is_moved_to_mid_travel(tmp_path, robot_type, motor, readings, gripper, zero):
    assert angles(tmp_path, guessed(tmp_path, robot_type, motor, readings, gripper)) == true(readings + zero)


@pytest.mark.parametrize("answer", ["0", "1.2217"])
def test_a_zero_that_nothing_tells_is_asked_for(tmp_path, answer):
    with pytest.raises(Undecided, match="where the arm has its zero") as asked:
        guessed(tmp_path, None, "elbow_flex", 35 + 20 * SWING)
    with pytest.raises(InputError, match="offset"):
        angles(tmp_path, asked.value.draft)
    answered = asked.value.draft.replace("<0 or 1.2217>", answer)
    assert angles(tmp_path, answered) == true(35 + 20 * SWING + np.degrees(float(answer)))


@pytest.mark.parametrize(
    ("robot_type", "entry", "message"),
    [
        ("yam_follower", "unit: deg, offset: 1.2217", "from its own zero"),
        (None, "unit: deg, offset: 1.2217", "from its own zero"),
        ("yam_follower", "from: [-100, 100], to: range", "this arm gives degrees"),
        ("yam_follower", "unit: deg, offset: -1", "well past the model's stops"),
    ],
)
def test_settings_that_the_arm_contradicts_are_refused(tmp_path, robot_type, entry, message):
    text = guessed(tmp_path, robot_type, "joint_4", 35 + 20 * SWING)
    with pytest.raises(InputError, match=message):
        angles(tmp_path, text.replace("unit: deg", entry))


def test_only_an_so_arm_is_matched_by_order(tmp_path):
    text = guessed(tmp_path / "so", "so100_follower", "elbow_flex", 20 * SWING, joint="Elbow")
    assert angles(tmp_path / "so", text) == true(70 + 20 * SWING)
    with pytest.raises(Undecided, match="by order") as asked:
        guessed(tmp_path, "new_arm", "m1", 35 + 20 * SWING, joint="Elbow")
    with pytest.raises(InputError, match="no values for the command"):
        angles(tmp_path, asked.value.draft)
