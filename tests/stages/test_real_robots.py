"""The acceptance cases and the real recordings, which are kept outside this repository."""

import subprocess
import sys

import pytest

ROBOTS = [f"robots/{name}" for name in ("go2", "double_pendulum", "xl330", "tx40", "cube")]
HIDDEN = ("servo_control", "servo_dead_band", "torque_control", "torque_flipped_axis", "torque_stribeck")
FIELD = ("bursts", "light-link", "one-turn-off", "range-too-narrow", "second-publisher-50-hz", "unstable-as-shipped")
CASES = [f"cases/{name}" for name in ("core", "parameters", "trust", "logs")]
CASES += [f"cases/hidden/{name}" for name in HIDDEN] + [f"cases/field/{name}" for name in FIELD]


@pytest.mark.parametrize(
    ("folder", "variant"), [*((folder, "plain") for folder in (*CASES, *ROBOTS)), ("robots/tx40", "verdict")]
)
def test_the_acceptance_check_passes(shared, folder, variant):
    command = [sys.executable, shared / "check.py", "--as", variant, shared / folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "ok  " in done.stdout, done.stdout + done.stderr
