"""What imports what, and the paths that users have stored."""

import ast
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import rigs
import simtrue_flows

PACKAGE = Path(simtrue_flows.__file__).parent
HELPERS = ["addresses", "environment", "outages", "ports", "progress_bar", "terminal", "validations", "evaluation_page"]
ORDER = [*HELPERS, "versioning", "tracking", "orchestration", "commands", "cli"]
ENTRY_POINTS = ["flow", "__main__", "__init__"]
SERVICES = {"prefect", "mlflow", "dvc"}


def imported_parts(file):
    """The modules and packages of `simtrue_flows` that a file imports from, at any depth."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (path[1] for path in paths if path[0] == "simtrue_flows")


def test_each_part_imports_only_from_those_before_it():
    order = ORDER + ENTRY_POINTS
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert set(imported_parts(file)) <= set(order[: order.index(part) + 1]), file


def calling(*arguments):
    return f"from simtrue_flows.cli import app; assert app({list(arguments)}, standalone_mode=False) == 0"


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import simtrue; simtrue.fit('.', 'rig')", SERVICES),
        ("import simtrue.manifest", {"mujoco", "scipy", "pydantic", "pyarrow"}),
        (calling("--help"), {"numpy", "mujoco", *SERVICES}),
        (calling("fit"), SERVICES),
        (calling("stage", "inputs", "rig"), SERVICES),
    ],
    ids=["simtrue.fit", "simtrue.manifest", "--help", "fit", "stage"],
)
def test_each_layer_imports_only_what_it_needs(tmp_path, code, heavy):
    folder = rigs.project(tmp_path, rigs.pendulum_log(seconds=5))
    script = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    output = subprocess.run(script, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert not heavy & set(output.splitlines()[-1].split())


def test_installed_scripts_and_the_module_find_the_command(tmp_path, command):
    stored = metadata.EntryPoint("simtrue", "simtrue_flows.cli:main", "console_scripts")
    assert callable(stored.load())
    assert "Exit status" in command(tmp_path, "python -m simtrue_flows --help")
