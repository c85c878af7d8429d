"""simtrue waits for a DVC command that is under way. That rests on an argument which DVC keeps private."""

import subprocess
import sys

from simtrue_flows.versioning import workspace

HOLD = """
import time
from dvc.repo import Repo

with Repo(".").lock:
    print(flush=True)
    time.sleep(5)  # DVC's own patience is 3 s
"""


def test_a_locked_project_is_waited_for(tmp_path):
    (tmp_path / "params.yaml").write_text("robots: {a: {logs: logs}}")
    (tmp_path / "logs").write_text("1")
    workspace.set_up(tmp_path)
    with subprocess.Popen([sys.executable, "-c", HOLD], cwd=tmp_path, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert workspace.track(tmp_path, "logs")
    assert (tmp_path / "logs.dvc").exists()
