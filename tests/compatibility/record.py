"""Store the results of a released commit under recorded/. It is installed from git; the head only writes the inputs.

    python tests/compatibility/record.py [CASE...]

Run it after a change to a case, or when a new MuJoCo or NumPy changes a release's own draws.
Never run it to make a change of the head pass.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(SUPPORT := Path(__file__).resolve().parents[1] / "support"))

import released
import released_cases

KEPT = ("manifest.json", "model/model.xml", "model/source.xml")
"""Of a robot's results: what `Dynamics`, `export` and `evaluate` read."""
DIGITS = 12
"""Of the draws. The tests compare fewer."""


class Release:
    def __init__(self, folder, commit):
        if reason := released.why_not_installable(commit):
            sys.exit(reason)
        self.programs = released.install(folder, commit)
        elsewhere = ("MLFLOW_", "PREFECT_", "PYTHONPATH")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(elsewhere)}

    def run(self, folder, program, *arguments, status=0):
        line = [self.programs / program, *arguments]
        done = subprocess.run(line, cwd=folder, env=self.environment, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(f"{program} exited with {done.returncode} in {folder}:\n{done.stdout}{done.stderr}")
        return done.stdout


def record(release, case, folder):
    robot = released_cases.write_project(case, folder)
    results = folder / "results" / robot
    target = released.RECORDED / case
    is_accepted = case in released_cases.ACCEPTED
    release.run(folder, "simtrue", "fit", robot, status=0 if is_accepted else 3)
    shutil.rmtree(target, ignore_errors=True)
    (target / "results/model").mkdir(parents=True)
    for name in KEPT:
        shutil.copy(results / name, target / "results" / name)
    manifest = json.loads((results / "manifest.json").read_bytes())
    (target / "results/manifest.json").write_text(json.dumps(manifest, separators=(",", ":")) + "\n")
    if is_accepted:
        release.run(folder, "simtrue", "export", robot, "--for", "standalone", "--to", "export")
        draws = release.run(folder, "python", SUPPORT / "released_draws.py", results, folder / "export")
        write(target / "draws.json", draws)
    if case == released_cases.PROBED:
        surface = release.run(folder, "python", SUPPORT / "released_surface.py", folder)
        write(released.RECORDED / "surface.json", surface)
        settings = release.run(folder, "python", Path(__file__).resolve().with_name("list_settings.py"))
        write(released.RECORDED / "settings.json", settings)


def write(path, text):
    """A JSON object, with a line for each key."""
    document = json.loads(text, parse_float=lambda number: float(f"{float(number):.{DIGITS}g}"))
    lines = [f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in document.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(cases):
    if unknown := set(cases) - set(released_cases.CASES):
        sys.exit(f"There is no case {', '.join(sorted(unknown))}. Choose from: {', '.join(released_cases.CASES)}.")
    with tempfile.TemporaryDirectory() as scratch:
        commits = {released_cases.release_of(case) for case in cases}
        releases = {commit: Release(Path(scratch, commit), commit) for commit in commits}
        for case in cases:
            print(case, flush=True)
            record(releases[released_cases.release_of(case)], case, Path(scratch, case))


if __name__ == "__main__":
    main(sys.argv[1:] or released_cases.CASES)
