import itertools

import mujoco
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import rigs
from rigs import BASIC, SERVO, pendulum
from simtrue import InputError
from simtrue.excite import shapes
from simtrue.excite.design import Request, design
from simtrue.excite.pulses import Pulses

LIMITED = SERVO.replace("/>", ' forcerange="-6 6"/>')
MODEL = pendulum(actuator=LIMITED, joint='range="-20 90"')


def designed(folder, model=MODEL, excite=None, **request):
    return design(
        rigs.job(folder, rigs.pendulum_log(seconds=0.1), model, excite=excite),
        Request(**{"seconds": 8, "rate": 250} | request),
    )


def guessed(actuator, joint=""):
    """The pendulum at each corner of the documented guess, and at points inside it that have the least damping."""
    corners = np.array(list(itertools.product((0, 1), repeat=4)))
    inside = np.insert(np.random.default_rng(5).beta(0.5, 0.5, (20, 3)), 1, 0, axis=1)
    for a, d, m, k in np.vstack([corners, inside]):
        model = mujoco.MjModel.from_xml_string(
            pendulum(0.05 / 3 * 6**a, 0.1 / 3 * 6**d, mass=0.8 * 1.5625**m, actuator=actuator, joint=joint)
        )
        gain = 0.8 * 1.5625**k if actuator == rigs.MOTOR else 4**k / 2
        model.actuator_gainprm[0, 0] *= gain
        model.actuator_biasprm[0, 1:3] *= gain, 2**d / 2
        yield model


def worst_use(made, models, centre=0.0, speed=3, force=np.inf):
    """Each settles for a second first, and coasts for one at the end."""
    commands = np.pad(np.repeat(made.commands, 2, axis=0), ((500, 500), (0, 0)), "edge")
    uses = []
    for model in models:
        run = {
            name: np.abs(x[500:] - centre * (name == "qpos"))
            for name, x in rigs.simulate(model, commands, centre).items()
        }
        uses += [run["qpos"].max() / 0.5, run["qvel"].max() / speed, run["force"].max() / force]
    return max(uses)


def replay(made, model=MODEL):
    return rigs.simulate(
        model, np.repeat(made.commands, 2, axis=0), qpos=made.rehearsal.start[0], qvel=made.rehearsal.start[1]
    )


@pytest.mark.parametrize("signal", shapes.SHAPES)
def test_every_signal_starts_softly_and_nearly_fills_its_limits_on_the_worst_robot(tmp_path, signal):
    made = designed(tmp_path, excite={"centre": {"hinge": 0.4}, "max_velocity": {"*": 2}}, signal=signal)
    assert made.commands[[0, 1, -2, -1], 0] == approx(0.4, abs=1e-3)
    assert 0.8 < worst_use(made, guessed(LIMITED), centre=0.4, speed=2, force=6) < 1


@pytest.mark.parametrize("seed", range(2))
def test_the_limits_hold_at_the_resonances_inside_the_guess(tmp_path, seed):
    made = designed(tmp_path, pendulum(actuator=SERVO), seconds=20, seed=seed)
    assert 0.7 < worst_use(made, guessed(SERVO)) < 1


WALL = MODEL.replace("</body>", '<geom size="0.03" pos="0 0 -0.3"/></body><geom size="0.03" pos="-0.12 0 -0.28"/>')


@pytest.mark.parametrize(
    ("model", "excite", "message"),
    [
        (MODEL, {"max_velocity": {"*": 99}, "reach": {"*": 0.1}}, "position limit of hinge"),
        (MODEL, {"reach": {"*": 9}, "centre": {"*": 0.5}}, "velocity limit of hinge"),
        (MODEL, {"max_force": {"drive": 2}}, "force limit of drive"),
        (WALL, {"centre": {"*": 0}}, "collide"),
        (MODEL, {"centre": {"*": 2}}, "past a stop"),
        (MODEL, {"reach": {"hnige": 1}}, "Did you mean 'hinge'"),
    ],
)
def test_an_unsafe_signal_is_refused(tmp_path, model, excite, message):
    with pytest.raises(InputError, match=message):
        designed(tmp_path, model, excite, signal="chirp", amplitude=0.3)


def test_playback_keeps_the_commands_and_blends_in(tmp_path):
    pd.DataFrame({"time": [5, 6, 7], "ctrl.drive": [0.4, 0.1, 0.3]}).to_csv(tmp_path / "mine.csv", index=False)
    made = designed(tmp_path, excite={"centre": {"*": 0.2}}, playback=tmp_path / "mine.csv")
    assert made.commands[[0, 500, 750, 1000, -1], 0] == approx([0.2, 0.4, 0.1, 0.3, 0.2])


def test_optimizing_narrows_the_worst_interval_and_its_forecast_is_right(tmp_path):
    plain, best = (designed(tmp_path, **request) for request in ({"signal": "chirp"}, {"optimize": True}))
    assert max(entry[2] for entry in best.expected.values()) < max(entry[2] for entry in plain.expected.values())
    power = np.abs(np.fft.rfft(best.commands[:, 0])) ** 2
    assert power[np.fft.rfftfreq(len(best.commands), 0.004) > 15].sum() < 1e-6 * power.sum()  # no jolt in the commands
    log = rigs.table(
        {"ctrl.drive": best.commands[:, 0], "qpos.hinge": rigs.noisy(replay(best)["qpos"][::2, 0], 5e-4)}, dt=0.004
    )
    again = log.assign(**{"qpos.hinge": rigs.noisy(replay(best)["qpos"][::2, 0], 5e-4, seed=1)})
    manifest = rigs.fit(tmp_path, {"run": log, "again": again}, MODEL, holdout=["again"])
    for name in BASIC:
        entry = manifest.parameters[name]
        of_noise = min(abs(end - entry["value"]) for end in entry["interval"])  # the other side has the timestep's bias
        assert of_noise == approx(best.expected[name][1], rel=0.5)


@pytest.mark.parametrize(
    ("actuator", "rig", "loop"),
    [
        (SERVO, {}, None),
        ('<position name="drive" joint="hinge" kp="5" kv="0.1" gear="-2"/>', {}, None),
        (
            '<motor name="drive" joint="hinge" gear="3"/>',
            {"pd": {"*": {"kp": 20, "kd": 0.5}}},
            lambda _, __, data: np.copyto(data.ctrl, (20 * (data.ctrl - data.qpos) - 0.5 * data.qvel) / 3),
        ),
    ],
)
def test_pulses_reach_the_top_speed_and_creep_without_any_sizing(tmp_path, actuator, rig, loop):
    model = pendulum(damping=0.5, friction=0.1, actuator=actuator)
    job = rigs.job(tmp_path, rigs.pendulum_log(seconds=0.1), model, rig=rig, excite={"max_velocity": {"*": 2}})
    rehearsal = design(job, Request("chirp", seconds=8, rate=500)).rehearsal
    pulses = Pulses(rehearsal, (0.2, 5))
    for genes in pulses.starts(4, np.random.default_rng(0)):
        run = rigs.simulate(model, rehearsal.hold + pulses.shape(rehearsal.time, genes), each_step=loop)
        speed = np.abs(run["qvel"][1250:2500])
        assert speed.max() == approx(0.9 * 2, rel=0.05)
        assert np.median(speed) < 0.25 * speed.max()


@pytest.mark.parametrize(("actuator", "band"), [(rigs.MOTOR, [0.2, 5]), (SERVO, [0.1, 0.5]), (SERVO, [3, 3.1])])
def test_optimizing_keeps_the_limits_with_a_torque_motor_or_a_narrow_band(tmp_path, actuator, band):
    made = designed(tmp_path, pendulum(actuator=actuator), {"band": band}, optimize=True)
    assert 0.6 < worst_use(made, guessed(actuator)) < 1


def test_the_command_needs_no_logs_and_draws_a_plot(tmp_path, command, page):
    (rigs.project(tmp_path, model=MODEL) / "logs/run.parquet").unlink()
    assert "joint.hinge.damping" in command(tmp_path, "simtrue excite rig --signal prbs --seconds 4 --to out/s.csv")
    assert list(pd.read_csv(tmp_path / "out/s.csv")) == ["time", "ctrl.drive"]
    page.goto((tmp_path / "out/s.html").as_uri())
    assert page.locator(".scatterlayer path").count() >= 3
    assert page.outside == []


@pytest.mark.parametrize(("model", "unchecked"), [(WALL, False), (pendulum(actuator=SERVO), True)])
def test_the_command_says_what_it_could_not_check(tmp_path, command, model, unchecked):
    rigs.project(tmp_path, model=model, excite={"centre": {"*": 0}})
    said = command(tmp_path, "simtrue excite rig --seconds 2 --amplitude 0.01")
    assert ["Not checked: the force of" in said, "Not checked: collisions" in said] == [unchecked] * 2
    assert ("collides with nothing" in said) != unchecked


def test_a_pattern_of_signal_parameters_counts_its_channels_as_logged(tmp_path):
    job = rigs.job(tmp_path, model=MODEL, parameters={"signal.qvel.*.lag": {"bounds": [0, 0.05], "start": 0.01}})
    assert list(design(job, Request(seconds=4)).expected) == ["signal.qvel.hinge.lag"]
