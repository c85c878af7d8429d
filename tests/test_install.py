"""The package works from a wheel and from a git URL, outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import rigs

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_package_fits_a_users_folder(tmp_path, command, origin):
    """The dependencies are borrowed from this environment; its editable link to the checkout is not."""
    if not (uv := shutil.which("uv")) or not (ROOT / ".git").exists():
        pytest.skip("this needs uv, and a checkout")
    source = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
        [source] = tmp_path.glob("*.whl")
    python = tmp_path / "venv/bin/python"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, "--no-deps", source], check=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    where = subprocess.run(
        [python, "-c", "import simtrue; print(simtrue.__file__)"], capture_output=True, text=True, env=env
    )
    assert where.stdout.startswith(str(packages))
    folder = rigs.project(tmp_path / "user", rigs.pendulum_log(seconds=5))
    for step in ("init", "fit"):
        command(folder, f"{tmp_path}/venv/bin/simtrue {step}", PYTHONPATH="")
    assert (folder / "results/rig/report.html").stat().st_size > 1_000_000
