"""Unitree's motor slots and stop values. The numbers are those of the enums in unitree_sdk2's examples."""

import re

import numpy as np
import pandas as pd
import pytest

from simtrue import InputError
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.settings import load_project
from simtrue_flows.commands.guess.section import Undecided
from simtrue_flows.commands.guess.settings import guess_settings

TIME = np.arange(300) * 0.01


def sided(**slots):
    return {f"{side}_{part}": both[k] for k, side in enumerate(("left", "right")) for part, both in slots.items()}


G1_LEGS = sided(hip_pitch=(0, 6), hip_roll=(1, 7), hip_yaw=(2, 8), knee=(3, 9), ankle_pitch=(4, 10), ankle_roll=(5, 11))
G1_ARMS = sided(
    shoulder_pitch=(15, 22), shoulder_roll=(16, 23), shoulder_yaw=(17, 24), elbow=(18, 25), wrist_roll=(19, 26)
)
G1_23 = G1_LEGS | {"waist_yaw": 12} | G1_ARMS
G1_29 = G1_23 | {"waist_roll": 13, "waist_pitch": 14} | sided(wrist_pitch=(20, 27), wrist_yaw=(21, 28))
R1_HEADLESS = G1_LEGS | {"waist_roll": 12, "waist_yaw": 13} | G1_ARMS
H1_2_LEGS = G1_LEGS | sided(hip_yaw=(0, 6), hip_pitch=(1, 7), hip_roll=(2, 8))
H1 = (
    sided(hip_yaw=(7, 8), hip_roll=(3, 0), hip_pitch=(4, 1), knee=(5, 2), ankle=(10, 11))
    | {"torso": 6}
    | sided(shoulder_pitch=(16, 12), shoulder_roll=(17, 13), shoulder_yaw=(18, 14), elbow=(19, 15))
)
GO2_W = {
    f"{leg}_{part}": slot
    for leg, slots in {"FL": (3, 4, 5, 13), "FR": (0, 1, 2, 12), "RL": (9, 10, 11, 15), "RR": (6, 7, 8, 14)}.items()
    for part, slot in zip(("hip", "thigh", "calf", "wheel"), slots, strict=True)
}


def messages(live, state="lowstate", command="lowcmd", slots=35):
    columns = {}
    for slot in range(slots):
        angle = (slot in live) * 0.2 * np.sin((2 + 0.3 * slot) * TIME)
        columns[f"{state}.motor_state.{slot}.q"] = angle
        for field, values in {"q": angle, "dq": 0.0, "kp": 25.0, "kd": 0.5}.items():
            columns[f"{command}.motor_cmd.{slot}.{field}"] = values
    return columns


def guessed(folder, joints, columns, limits=""):
    link = '<body><joint name="{}_joint" {}/><geom size="0.1" contype="0"/></body>'
    bodies = "".join(link.format(name, limits) for name in joints)
    motors = "".join(f'<motor name="{name}" joint="{name}_joint"/>' for name in joints)
    (folder / "bot.xml").write_text(f"<mujoco><worldbody>{bodies}</worldbody><actuator>{motors}</actuator></mujoco>")
    pd.DataFrame({"time": TIME, **columns}).to_parquet(folder / "run.parquet")
    return guess_settings(folder, "bot.xml", "run.parquet")


def aligned(folder, text):
    (folder / "params.yaml").write_text(text)
    return align(load_job(load_project(folder), "bot"))


@pytest.mark.parametrize(
    ("slots", "live"),
    [
        (H1, H1.values()),
        (G1_23, G1_23.values()),
        (G1_29, range(29)),
        (GO2_W, range(16)),
        (R1_HEADLESS, [*R1_HEADLESS.values(), 29, 30]),
        (G1_LEGS, range(29)),
        (H1_2_LEGS, range(27)),
        ({"knee": 4}, [4]),
    ],
)
def test_each_joint_gets_the_sdks_slot(tmp_path, slots, live):
    columns = aligned(tmp_path, guessed(tmp_path, slots, messages(live))).columns
    for joint, slot in slots.items():
        assert columns[f"qpos.{joint}_joint"] == f"lowstate.motor_state.{slot}.q"
        assert columns[f"ctrl.{joint}.kp"] == f"lowcmd.motor_cmd.{slot}.kp"


def test_other_topics_of_the_same_types_are_not_taken(tmp_path):
    live = G1_23.values()
    others = messages(live, "lf.lowstate", "arm_sdk") | messages(range(7), "dex3.left.state", "dex3.left.cmd", slots=7)
    columns = aligned(tmp_path, guessed(tmp_path, G1_23, messages(live) | others)).columns
    assert {column.partition(".")[0] for column in columns.values()} == {"lowstate", "lowcmd"}


@pytest.mark.parametrize(("joints", "live"), [(["a", "b"], [0, 1]), (G1_LEGS, range(12)), (G1_29, range(31))])
def test_an_unknown_robot_gets_no_slots_until_the_user_gives_them(tmp_path, joints, live):
    with pytest.raises(Undecided, match="slots with a motor are: 0, 1") as asked:
        guessed(tmp_path, joints, messages(live))
    draft = asked.value.draft
    with pytest.raises(InputError, match="<slot of"):
        aligned(tmp_path, draft)
    for slot, joint in enumerate(reversed(list(joints))):
        draft = draft.replace(f"<slot of {joint}_joint>", str(slot))
    assert aligned(tmp_path, draft).columns[f"qpos.{joint}_joint"] == f"lowstate.motor_state.{slot}.q"


@pytest.mark.parametrize("slots", [H1, G1_23, GO2_W])
def test_settings_in_the_models_order_are_refused(tmp_path, slots):
    places = {str(slot): str(place) for place, slot in enumerate(slots.values())}
    text = guessed(tmp_path, slots, messages(slots.values()))
    with pytest.raises(InputError, match="SDK numbers the motors otherwise"):
        aligned(tmp_path, re.sub(r"(?<=\.)\d+(?=\.)", lambda match: places[match[0]], text))


@pytest.mark.parametrize(
    ("columns", "limits", "message"),
    [
        (messages(G1_23.values()), "", r"no motor for .*waist_roll_joint \(slot 13\)"),
        (messages(range(29)), 'range="40 90"', "well past the model's stops"),
        (messages(range(29)) | {"lowcmd.mode_pr": 1}, "", "mode_pr = 1"),
    ],
)
def test_logs_that_contradict_the_model_are_refused(tmp_path, columns, limits, message):
    with pytest.raises(InputError, match=message):
        aligned(tmp_path, guessed(tmp_path, G1_29, columns, limits))


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_a_term_without_a_target_gives_no_force(tmp_path, precision):
    has_position = TIME > 0.5
    has_speed = (TIME < 0.2) | (TIME > 0.8)
    columns = messages([0], slots=1)
    columns["lowcmd.motor_cmd.0.q"] = np.where(has_position, 0.25, 2.146e9).astype(precision)
    columns["lowcmd.motor_cmd.0.dq"] = np.where(has_speed, 2, 16000).astype(precision)
    text = guessed(tmp_path, ["a"], columns)
    [segment] = aligned(tmp_path, text).fit
    q, dq, kp, kd = (segment.commands[f"ctrl.a{end}"].values[:200] for end in ("", ".vel", ".kp", ".kd"))
    expected = 25 * (0.25 - 0.1) * has_position + 0.5 * (2 - 1) * has_speed
    assert kp * (q - 0.1) + kd * (dq - 1) == pytest.approx(expected[:200])

    without_gain = re.sub(r".*ctrl\.a\.kd.*\n", "", text)
    with pytest.raises(InputError, match=r'"no target".*ctrl\.a\.kd'):
        aligned(tmp_path, without_gain)
