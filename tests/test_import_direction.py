"""Each package of `simtrue` imports only from those before it."""

import ast

import pytest

import rigs

PACKAGE = rigs.ROOT / "pipeline/simtrue"
ORDER = [
    "settings", "manifest", "model", "logs", "sim",
    "problem", "posterior", "solve", "predict", "select", "identify", "intervals", "ranges", "verdict", "fleet",
    "report", "history", "excite", "trainers", "stages", "validation",
]  # fmt: skip
"""Before them all come the other single files, which import none of these."""
ESTIMATOR = set(ORDER[ORDER.index("problem") : ORDER.index("trainers")])
FILES = [file for file in PACKAGE.rglob("*.py") if file != PACKAGE / "__init__.py"]


def imports(file):
    """Dotted names, at any depth of the file."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def layer_of(name):
    """A job lists its logs, and the logs are aligned for a job."""
    return "logs" if name == "job" else name


def parts_used(file):
    return {layer_of(name.split(".")[1]) for name in imports(file) if name.startswith("simtrue.")} & set(ORDER)


def part_of(file):
    return layer_of(file.relative_to(PACKAGE).parts[0].removesuffix(".py"))


def test_every_package_has_its_place():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} <= set(ORDER)


def test_imports_point_one_way():
    for file in FILES:
        allowed = ORDER[: ORDER.index(part_of(file)) + 1] if part_of(file) in ORDER else []
        assert parts_used(file) <= set(allowed), file


def test_the_trainers_use_nothing_of_the_estimator():
    for file in PACKAGE.glob("trainers/**/*.py"):
        assert not parts_used(file) & ESTIMATOR, file


@pytest.mark.parametrize(
    ("library", "users"),
    [
        ("mujoco.batch", {"sim/backend.py"}),
        ("prefect", set()),
        ("mlflow", set()),
        ("dvc", set()),
        ("simtrue_flows", set()),
    ],
)
def test_who_may_use_a_library(library, users):
    found = {file for file in FILES if any(f"{name}.".startswith(f"{library}.") for name in imports(file))}
    assert {file.relative_to(PACKAGE).as_posix() for file in found} == users
