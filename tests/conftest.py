import functools
import gc
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import browser
from simtrue_flows import environment

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

for name in [
    name
    for name in os.environ
    if name.startswith(("MLFLOW_TRACKING", "MLFLOW_EXPERIMENT", "PREFECT_", "AWS_", "SIMTRUE_DASK"))
]:
    del os.environ[name]  # the tests must never reach a developer's own servers
environment.quiet()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.setdefault("SIMTRUE_THREADS", "1")
pytest_plugins = ["services"]


def pytest_collection_finish():
    gc.freeze()  # otherwise each full collection walks all of JAX, MLflow and DVC


@pytest.fixture(scope="session")
def shared():
    if not (folder := os.environ.get("SIMTRUE_SHARED")):
        pytest.skip("SIMTRUE_SHARED does not name the folder of real recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def command(tmp_path_factory):
    """Run `simtrue`, `dvc` or `git` in a folder, and check its exit status."""
    home = tmp_path_factory.mktemp("home")
    identity = {f"GIT_{who}_{key}": "test@example.org" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}

    def run(folder, line, status=0, **variables):
        words = line.split()
        program = shutil.which(words[0], path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        env = os.environ | identity | {"HOME": str(home)} | variables
        done = subprocess.run([program, *words[1:]], cwd=folder, env=env, capture_output=True, text=True, timeout=600)
        output = done.stdout + done.stderr
        assert done.returncode == status, output
        assert "Traceback" not in output, output
        return output

    return run


@pytest.fixture(scope="session")
def in_mjlab():
    """Run a script of `support/` on an export, in mjlab's own Python, and return what it saved there."""
    if not (python := os.environ.get("SIMTRUE_MJLAB_PYTHON")):
        pytest.skip("SIMTRUE_MJLAB_PYTHON does not name the Python of an environment with mjlab")

    return functools.partial(_run_support, python)


@pytest.fixture(scope="session")
def in_playground():
    """Likewise for a stock task of Playground's, which takes its meshes from mjlab's environment."""
    pythons = [os.environ.get(f"SIMTRUE_{trainer}_PYTHON") for trainer in ("PLAYGROUND", "MJLAB")]
    if not all(pythons):
        pytest.skip("SIMTRUE_PLAYGROUND_PYTHON and SIMTRUE_MJLAB_PYTHON do not both name a trainer's Python")
    [meshes] = Path(pythons[1]).parents[1].glob("lib/*/site-packages/mjlab/asset_zoo/robots")
    quickly = {"XLA_FLAGS": "--xla_backend_optimization_level=0"}
    return lambda folder, task: _run_support(pythons[0], "playground_stock.py", folder, task, "jax", meshes, **quickly)


def _run_support(python, script, folder, *arguments, **variables):
    line = [python, Path(__file__).parent / "support" / script, folder, *map(str, arguments)]
    env = os.environ | {"WANDB_MODE": "disabled", "OMP_NUM_THREADS": "1"} | variables
    done = subprocess.run(line, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return pickle.loads((folder / "run.pickle").read_bytes())


@pytest.fixture
def page():
    with browser.opened() as page:
        yield page
