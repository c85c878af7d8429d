"""The acceptance cases and the real recordings, which are kept outside this repository."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("folder", ["cases/core", "cases/parameters", "cases/trust", "cases/logs", "robots"])
def test_the_acceptance_check_passes(shared, folder):
    done = subprocess.run([sys.executable, shared / "check.py", shared / folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
