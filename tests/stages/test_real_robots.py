"""The acceptance cases and the real recordings, which are kept outside this repository."""

import subprocess
import sys

import pytest

ROBOTS = [f"robots/{name}" for name in ("go2", "double_pendulum", "xl330", "tx40", "cube")]


@pytest.mark.parametrize("folder", ["cases/core", "cases/parameters", "cases/trust", "cases/logs", *ROBOTS])
def test_the_acceptance_check_passes(shared, folder):
    done = subprocess.run([sys.executable, shared / "check.py", shared / folder], capture_output=True, text=True)
    assert done.returncode == 0 and "ok  " in done.stdout, done.stdout + done.stderr
