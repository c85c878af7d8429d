"""Every function, argument and flag of the released commit is still there. Nothing is fitted."""

import json
import subprocess
import sys

import released
import released_cases
import released_surface


def test_the_api_flags_and_callback_arguments_have_only_grown(tmp_path):
    robot = released_cases.write_project(released_cases.PROBED, tmp_path)
    released.copy_results(released_cases.PROBED, tmp_path, robot)
    done = subprocess.run([sys.executable, released_surface.__file__, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    head = json.loads(done.stdout)
    recorded = released.read("surface.json")
    assert released.recorded_keys(head, recorded) == recorded
