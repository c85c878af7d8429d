"""A sample of the acceptance cases and the real recordings, which are kept outside this repository."""

import subprocess
import sys

import pytest

PLAIN = [f"cases/{name}" for name in ("core", "trust", "logs")]
PLAIN += [f"cases/hidden/{name}" for name in ("servo_control", "servo_dead_band", "torque_stribeck")]
PLAIN += [f"cases/field/{name}" for name in ("bursts", "light-link", "one-turn-off", "unstable-as-shipped")]
PLAIN += [f"robots/{name}" for name in ("go2", "xl330")]
PLAIN += ["cases/field/urdf-mimic", "cases/whole/gripper", "cases/whole/walking"]
VARIANTS = [("robots/xl330", "verdict"), ("cases/hidden/torque_stribeck", "effects"), ("cases/policies/go1", "50_hz")]
VARIANTS += [(f"cases/hidden/{name}", "auto") for name in ("servo_two_control", "servo_dead_band")]
VARIANTS += [("robots/go2", "ranges")]


@pytest.mark.parametrize(("folder", "variant"), [*((folder, "plain") for folder in PLAIN), *VARIANTS])
def test_the_acceptance_check_passes(shared, folder, variant):
    command = [sys.executable, shared / "check.py", "--as", variant, shared / folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "ok  " in done.stdout, done.stdout + done.stderr
