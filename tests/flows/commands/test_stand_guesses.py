"""`init` tells a stand from the ground by each log's data."""

from fnmatch import fnmatchcase

import pytest

from legged_logs import WITHOUT_SENSORS, guessed, imu_columns, log, named, read, settings_in, simulated, write
from simtrue import InputError
from simtrue_flows.commands.guess.log_patterns import covering
from simtrue_flows.commands.init import init


def fixed_by_pattern(folder):
    return {pattern: list(condition.rig.fix) for pattern, condition in settings_in(folder).conditions.items()}


@pytest.mark.parametrize(
    ("motion", "sensor", "is_fixed"),
    [
        *(("stand", sensor, True) for sensor in ("imu", "gyro", "acc", "quat")),
        ("shaky stand", "imu", True),
        *((motion, sensor, False) for motion in ("trot", "lean") for sensor in ("gyro", "acc", "quat")),
        ("squat", "imu", False),
        ("rest", "imu", False),
    ],
)
def test_logs_of_one_kind_set_the_robots_rig(tmp_path, motion, sensor, is_fixed):
    run = simulated(motion)
    guessed(tmp_path, log(run, {name: values for name, values in imu_columns(run).items() if sensor in name}))
    assert list(settings_in(tmp_path).rig.fix) == ["trunk"] * is_fixed and not fixed_by_pattern(tmp_path)


@pytest.mark.parametrize("motion", ["stand", "squat"])
def test_the_bases_own_columns_tell_too(tmp_path, motion):
    run = simulated(motion)
    position = run["qpos"][:, :3] * (motion == "squat")
    guessed(tmp_path, log(run, named("base_pos_{}", "xyz", position)), WITHOUT_SENSORS)
    assert bool(settings_in(tmp_path).rig.fix) == (motion == "stand") == (read(tmp_path, "qpos.base") is None)


def test_both_kinds_get_a_condition_whatever_their_names(tmp_path):
    stand, ground = simulated("stand"), simulated("trot")
    logs = {f"walk_{k}": log(stand, {}) for k in range(10)} | {"walk_10": log(stand), "x/stand": log(ground)}
    guessed(tmp_path, logs | {"y": log(simulated("rest"))})
    settings = settings_in(tmp_path)
    assert not settings.rig.fix and fixed_by_pattern(tmp_path) == {"walk_*": ["trunk"]}
    assert settings.signals["sensor.gyro.0"].column == "imu_gyro_x"


def test_a_log_in_which_nothing_moves_goes_with_the_others(tmp_path):
    guessed(tmp_path, {"a": log(simulated("stand")), "b": log(simulated("rest"))})
    assert list(settings_in(tmp_path).rig.fix) == ["trunk"] and not fixed_by_pattern(tmp_path)


@pytest.mark.parametrize(
    ("wanted", "others", "count"),
    [
        (["stand"], ["walk"], 1),
        (["air/a", "air/b"], ["floor/a", "floor/b"], 1),
        (["1_hung_a", "2_hung_b"], ["1_trot_a", "2_trot_b"], 1),
        (["run1", "run3"], ["run2", "run10"], 2),
        (["a_x", "a_y", "b_x"], ["b_y"], 2),
    ],
)
def test_few_patterns_match_each_wanted_log_once(wanted, others, count):
    found = covering(wanted, others)
    matches = [sum(fnmatchcase(name, pattern) for pattern in found) for name in wanted + others]
    assert len(found) == count and matches == [1] * len(wanted) + [0] * len(others)


def test_the_guess_is_tried_on_the_logs_from_the_ground(tmp_path, monkeypatch):
    """Also where the stand's logs have columns of their own."""
    stand, ground = simulated("stand"), simulated("trot")
    misnamed = imu_columns(ground) | named("imu_quat_{}", "wxyz", ground["orientation"][:, [1, 2, 3, 0]])
    write(tmp_path, {"a": log(stand, {"tau.FL_hip": stand["force"][:, 0]}), "b": log(ground, misnamed)})
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="contradict what was guessed"):
        init(None, None)
    assert fixed_by_pattern(tmp_path) == {"a": ["trunk"]}
