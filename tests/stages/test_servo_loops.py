"""What a servo's loop and its driver do, from logs of simulated arms that are not MuJoCo's."""

import numpy as np
import pytest
import yaml
from pytest import approx

import own_plant
import rigs
import simtrue
from planar_arm import Arm, Joint, simulate
from simtrue import InputError
from simtrue.identify.auto.choose import choose
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of

PASSIVE = {"armature": 0.02, "damping": 0.1, "frictionloss": 0.1}
LISTED = {f"joint.shoulder.{prop}": {} for prop in PASSIVE} | {"actuator.shoulder.delay": {}}
MODEL = own_plant.mjcf(Arm([Joint(1.0, 0.3, 0.2, 0.008, 0.03, 0.2, 0.05, kp=15, kd=0.3)]), 0.001)


def log_of(commands, period, **changes):
    joint = Joint(1.0, 0.3, 0.2, 0.008, kp=15, kd=0.3, **PASSIVE, **changes)
    positions = simulate(Arm([joint]), commands, period).qpos[:, 0]
    return rigs.table({"ctrl.shoulder": commands[:, 0], "qpos.shoulder": rigs.noisy(positions, 1e-4, 0)}, period)


def assert_true_joint(manifest):
    for prop, true in PASSIVE.items():
        assert rigs.value(manifest, f"joint.shoulder.{prop}") == approx(true, rel=0.15), prop


@pytest.mark.parametrize("fault", ["integral_term", "kd_on_error", "clipped_target"])
def test_auto_chooses_it_and_nothing_else(tmp_path, fault):
    answer = own_plant.write(tmp_path, fault, seed=2 if fault == "integral_term" else 0)
    (tmp_path / "params.yaml").write_text("robots: {rig: {model: model.xml, logs: logs, auto: true}}")
    job = rigs.load_job(rigs.load_project(tmp_path), "rig")
    selection = choose(experiment_of(job, align(job)), job.settings.identify)
    [(name, true)] = answer.effect.items()
    [chosen] = [each.term.family for each in selection.tried if each.kept and each.share is not None]
    assert name.endswith(chosen.removeprefix("actuator")) and selection.values[name] == approx(true, rel=0.1)


def test_a_slow_driver_with_a_long_delay_clips_against_the_reading_at_sending(tmp_path):
    commands = rigs.tones(12, size=0.9, dt=0.04)
    log = log_of(commands, 0.04, max_relative_target=0.15, delay=0.03)
    manifest = rigs.fit(tmp_path, log, MODEL, LISTED | {"actuator.shoulder.max_relative_target": {}})
    assert_true_joint(manifest)
    assert rigs.value(manifest, "actuator.shoulder.max_relative_target") == approx(0.15, rel=0.02)
    assert rigs.value(manifest, "actuator.shoulder.command_period") == approx(0.04)


def test_an_integral_does_not_wind_up_beyond_the_force_limit(tmp_path):
    """A blocked servo of 1 N m. With x = 1 / ki, an error of -e takes the force to 0 in (1 - kp e) / (ki e)."""
    servo = '<position name="drive" joint="hinge" kp="2" forcerange="-1 1"/>'
    model = rigs.pendulum(armature=1e6, actuator=servo).replace("<worldbody>", '<option gravity="0 0 0"/><worldbody>')
    twin = rigs.twin_of(rigs.results(tmp_path, model, {"actuator.drive.ki": (10, 10, 10)}))
    for _ in range(round(2 / twin.dt)):
        twin.step([1.0])
    speeds = [(twin.step([-0.1]), twin.qvel[0])[1] for _ in range(round(1.5 / twin.dt))]
    assert np.argmax(speeds) * twin.dt == approx(0.8, abs=0.01)


class TestSwitch:
    COMMANDS = rigs.tones(8, size=0.6, dt=0.004)
    IS_ON = np.arange(len(COMMANDS)) * 0.004 % 2 < 1.4

    def test_the_finding_gives_the_line_that_mends_the_fit(self, tmp_path):
        log = log_of(self.COMMANDS, 0.004, is_on=self.IS_ON).assign(limp=~self.IS_ON, lamp=self.COMMANDS[:, 0] > 0)
        [finding] = rigs.found(rigs.fit(tmp_path, log, MODEL, LISTED), "missing_parameter")
        signals = yaml.safe_load(finding["message"].split("`")[1])
        assert signals == {"input.torque_on": {"column": "limp", "scale": -1, "offset": 1}}
        manifest = rigs.fit(tmp_path, log, MODEL, LISTED, signals=signals)
        assert manifest.grade == "good" and not manifest.has_effects
        assert_true_joint(manifest)

    def test_a_column_that_switches_nothing_is_not_blamed_for_another_fault(self, tmp_path):
        log = log_of(self.COMMANDS, 0.004, ki=30).assign(torque_enable=self.IS_ON)
        suspects = [each["parameter"] for each in rigs.fit(tmp_path, log, MODEL, LISTED)["evidence"]["missing"]]
        assert suspects[0] == "actuator.shoulder.ki" and "input.torque_on" not in suspects

    def test_the_switch_of_an_unknown_actuator_is_refused(self, tmp_path):
        log = log_of(self.COMMANDS[:500], 0.004).assign(on=1.0)
        with pytest.raises(InputError, match=r"no actuator 'sholder'. Did you mean 'shoulder'"):
            simtrue.fit(rigs.project(tmp_path, log, MODEL, LISTED, signals={"input.torque_on.sholder": "on"}), "rig")
