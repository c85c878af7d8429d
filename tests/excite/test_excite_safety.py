"""What `excite` may rest on, press on and write over. The oracle is a plain MuJoCo loop."""

import shutil

import mujoco
import numpy as np
import pandas as pd
import pytest

import rigs
from released_surface import invoke
from rigs import BASIC, SERVO, pendulum
from simtrue import InputError
from simtrue.excite import record
from simtrue.excite.design import Request, design

EXCITE = "excite rig --seconds 4 --rate 500"


def top_speed(model, file):
    return np.abs(rigs.simulate(model, pd.read_parquet(file)[["ctrl.drive"]].to_numpy())["qvel"]).max()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    parameters = BASIC | {"joint.hinge.frictionloss": {"randomize": [0, 0.3]}}
    log = rigs.pendulum_log(pendulum(0.03, 0.17), seconds=4)
    assert rigs.fit(folder, log, parameters=parameters, excite={"reach": {"*": 3}}).accepted
    return folder


@pytest.fixture
def folder(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "copy")


def test_the_limits_hold_at_the_end_of_a_fits_range(folder):
    assert "the fit's ranges" in invoke(folder, f"{EXCITE} --to s.parquet")
    assert 2.4 < top_speed(pendulum(0.03, 0.17), folder / "s.parquet") < 3


@pytest.mark.parametrize("options", ["", "--optimize", "--amplitude 0.01", "--playback logs/run.parquet"])
def test_no_signal_rests_on_a_stale_fit(folder, options):
    (folder / "model.xml").write_text(pendulum(0.001, 0.01))
    refusal = invoke(folder, f"{EXCITE} {options}", status=2)
    assert "model.xml changed" in refusal and "simtrue fit rig" in refusal
    assert not (folder / "excite").exists()


def test_a_rejected_fit_gives_way_to_the_guess(tmp_path):
    assert not rigs.fit(tmp_path, rigs.pendulum_log(seconds=4), verdict={"max_nrmse": 1e-9}).accepted
    assert "broad guess" in invoke(tmp_path, f"{EXCITE} --to s.parquet")
    assert top_speed(pendulum(0.05 / 3, 0.1 / 3, mass=0.8), tmp_path / "s.parquet") < 3


def test_known_values_narrow_the_guess(tmp_path):
    known = {"joint.hinge.armature": 0.05, "joint.hinge.damping": 0.1, "body.arm.mass": 1, "actuator.drive.strength": 1}
    parameters = {name: {"fixed": value} for name, value in known.items()}
    rigs.project(tmp_path, parameters=parameters, excite={"reach": {"*": 3}})
    invoke(tmp_path, f"{EXCITE} --to s.parquet")
    assert 2.4 < top_speed(pendulum(), tmp_path / "s.parquet") < 3


def test_a_cart_that_would_coast_out_of_reach_after_the_signal_is_refused(tmp_path):
    cart = pendulum(0, 0).replace('axis="0 1 0"', 'type="slide" axis="1 0 0"')
    pd.DataFrame({"time": [0, 0.1], "ctrl.drive": [0.02, 0.02]}).to_csv(tmp_path / "push.csv", index=False)
    job = rigs.job(tmp_path, model=cart)
    with pytest.raises(InputError, match="position limit"):  # 0.042 N s on 0.8 kg: 0.13 m by the end, 0.27 m 2 s later
        design(job, Request(playback=tmp_path / "push.csv"))


def on_table(height=-0.0295, flag=""):
    """An arm of 2 N, whose tip of 3 cm radius is level with its hinge."""
    return f"""<mujoco><option integrator="implicitfast">{flag}</option><worldbody>
    <geom type="plane" size="1 1 .1" pos="0 0 {height}"/>
    <body><joint name="hinge" axis="0 1 0" damping=".5" armature=".05"/><geom pos=".4 0 0" size=".03" mass=".2"/></body>
    </worldbody><actuator><position name="drive" joint="hinge" kp="300"/></actuator></mujoco>"""


def peak_force(xml, commands):
    forces = [0.0]

    def measure(_, model, data):
        wrench = np.zeros(6)
        for contact in range(data.ncon):
            mujoco.mj_contactForce(model, data, contact, wrench)
            forces.append(wrench[0])

    rigs.simulate(xml, commands, each_step=measure)
    return max(forces)


SWITCHED_OFF = [({}, ""), ({"contacts": "none"}, ""), ({}, '<flag contact="disable"/>')]


@pytest.mark.parametrize(("rig", "flag"), SWITCHED_OFF)
def test_a_resting_arm_presses_with_at_most_twice_its_weight(tmp_path, rig, flag):
    rigs.project(tmp_path, model=on_table(flag=flag), rig=rig)
    said = invoke(tmp_path, f"{EXCITE} --to s.parquet")
    commands = pd.read_parquet(tmp_path / "s.parquet")[["ctrl.drive"]].to_numpy()
    assert 0.5 < peak_force(on_table(), commands) < 2 * 0.2 * 9.81
    assert "presses body 1 on the world" in said and "collides with nothing" not in said
    assert "collide" in invoke(tmp_path, f"{EXCITE} --amplitude 0.03", status=2)


@pytest.mark.parametrize(("rig", "flag"), SWITCHED_OFF)
def test_an_arm_stays_clear_of_a_table_that_the_fit_ignores(tmp_path, rig, flag):
    made = design(rigs.job(tmp_path, model=on_table(-0.045, flag), rig=rig), Request("sweep", seconds=4, rate=500))
    assert peak_force(on_table(-0.045), made.commands) == 0 < peak_force(on_table(-0.045), 2.5 * made.commands)


def test_a_centre_pose_inside_the_table_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Merely holding .* collide"):
        design(rigs.job(tmp_path, model=on_table(-0.01)), Request(seconds=2))


@pytest.mark.parametrize("kept", ["logs/run.parquet", "s.parquet", "s.html"])
def test_a_users_file_is_not_overwritten(tmp_path, kept):
    rigs.project(tmp_path, model=pendulum(actuator=SERVO))
    pd.DataFrame({"time": [0, 1], "ctrl.drive": [0, 1]}).to_parquet(tmp_path / kept)
    before = (tmp_path / kept).read_bytes()
    assert kept in invoke(tmp_path, f"{EXCITE} --to {kept.replace('html', 'parquet')}", status=2)
    assert (tmp_path / kept).read_bytes() == before


def test_its_own_signal_is_replaced_until_it_is_edited(tmp_path):
    rigs.project(tmp_path, model=pendulum(actuator=SERVO))
    for seconds in (2, 3):
        invoke(tmp_path, f"excite rig --seconds {seconds} --to s.csv")
    signal = pd.read_csv(tmp_path / "s.csv")
    assert signal["time"].max() == 3
    signal[:100].to_csv(tmp_path / "s.csv", index=False)
    invoke(tmp_path, "excite rig --to s.csv", status=2)
    assert len(pd.read_csv(tmp_path / "s.csv")) == 100


@pytest.mark.parametrize("actuator", [SERVO, rigs.MOTOR])
def test_record_holds_the_robot_to_the_pose_and_limits_of_the_design(tmp_path, actuator, monkeypatch):
    monkeypatch.setattr("simtrue.excite.recorder.MAX_STALL", 60)
    rigs.project(tmp_path, model=pendulum(actuator=actuator), excite={"centre": {"*": 0.2}})
    invoke(tmp_path, f"{EXCITE} --to s.parquet")
    sent = []

    def play(read, **options):
        record(tmp_path / "s.parquet", tmp_path / "new.parquet", read=read, send=sent.append, stop=dict, **options)

    with pytest.raises(InputError, match=r"qpos\.hinge is 1\.9"):
        play(lambda: {"qpos.hinge": 1.9})
    with pytest.raises(InputError, match="would jump"):
        play(lambda: {"qpos.hinge": 0.2}, clamp={"*": (-1, 0)})
    assert sent == []
    with pytest.raises(Exception, match=r"past a limit.*outside -0\.3 to 0\.7"):
        play(lambda: {"qpos.hinge": 0.205 + 0.01 * len(sent)})
    assert len(sent) == 50


def test_record_refuses_stiffer_gains_than_were_checked(tmp_path):
    rigs.project(tmp_path, rig={"pd": {"*": {"kp": 20, "kd": 0.5}}})
    invoke(tmp_path, f"{EXCITE} --to s.parquet")
    sent = []
    robot = {"read": lambda: {"qpos.hinge": 0}, "send": sent.append, "gains": {"*": (20, 0.5)}}
    with pytest.raises(InputError, match=r"ctrl\.drive\.kp is 60"):
        record(tmp_path / "s.parquet", tmp_path / "new.parquet", gain_scale=3, **robot)
    assert sent == []
