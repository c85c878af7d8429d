"""The released commits: how to install one, and where the results that they stored are kept."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

FIRST = "7034216c2df45937f15d06e4241d0db968017154"
"""It wrote manifests of format 1."""
SECOND = "e54b6ba9114d6d9cb0e4a992323b5cab2745c244"
"""It wrote formats 1 to 3: the lowest that could hold the fit."""
ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "tests/compatibility/recorded"


def why_not_installable(commit):
    """A sentence, or None if `install` can work here."""
    if not shutil.which("uv") or not shutil.which("git"):
        return "installing a released commit needs uv and git"
    lookup = subprocess.run(["git", "cat-file", "-e", f"{commit}^{{commit}}"], cwd=ROOT, capture_output=True)
    if lookup.returncode:
        return f"this clone lacks the released commit {commit[:7]}; try `git fetch --unshallow`"
    return None


def install(folder, commit):
    """Install it from git into a new environment, and return the folder of its programs. Run them with no PYTHONPATH.

    The dependencies are borrowed from this environment; its editable link to the checkout is not.
    """
    python = folder / "bin/python"
    source = f"git+{ROOT.as_uri()}@{commit}"
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", python, "--no-deps", source], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for package in ("simtrue", "simtrue_flows"):
        code = f"import {package}; print({package}.__file__)"
        origin = subprocess.check_output([python, "-c", code], cwd=folder, env=os.environ | {"PYTHONPATH": ""})
        assert Path(origin.decode().strip()).resolve().is_relative_to(packages.resolve()), origin
    return python.parent


def read(name):
    return json.loads((RECORDED / name).read_bytes())


def copy_results(case, folder, robot):
    """Put a case's released results in a project, as if that release had fitted it there.

    The logs are simulated anew, and their bytes differ between machines, so the manifest gets these logs' hashes.
    """
    results = Path(shutil.copytree(RECORDED / case / "results", folder / "results" / robot))
    document = json.loads((results / "manifest.json").read_bytes())
    origin = document["provenance"]
    for name in origin["logs"]:
        log = folder / origin["settings"]["logs"] / f"{name}.parquet"
        if log.exists():
            origin["logs"][name] = hashlib.sha256(log.read_bytes()).hexdigest()
    (results / "manifest.json").write_text(json.dumps(document))
    return results


def leaves(tree, path=""):
    """Nested JSON as one flat mapping, whose keys say what differs."""
    if not isinstance(tree, dict | list):
        return {path: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    flat = {}
    for key, branch in branches:
        flat |= leaves(branch, f"{path}/{key}")
    return flat


def recorded_keys(head, recorded):
    """The part of a flat mapping that was recorded. The head is free to add to it."""
    return {key: head.get(key, "is gone") for key in recorded}


def approximately(recorded, **tolerance):
    """A flat mapping whose floats compare within a tolerance, and all else exactly."""
    return {
        key: pytest.approx(leaf, **tolerance) if isinstance(leaf, float) else leaf for key, leaf in recorded.items()
    }
