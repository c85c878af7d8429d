"""A fit removes what an earlier fit wrote, and nothing else."""

import json
import shutil

import pytest

import rigs
from simtrue.files import sweep
from simtrue.stages import results_folder

TETRAHEDRON = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
USERS = ["model/scene.xml", "model/unit_test.xml", "model/assets/floor.png", "plots/figure.svg", "notes.md"]


def files_of_a_fit(mesh):
    xml = f'<mujoco><asset><mesh name="part" file="assets/{mesh}"/></asset></mujoco>'.encode()
    models = {"model/model.xml": xml, "model/source.xml": xml, f"model/assets/{mesh}": TETRAHEDRON}
    return {"manifest.json": b"{}", "plots/cost.csv": mesh.encode(), "model/twin.py": mesh.encode(), **models}


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"mine")
    return dict.fromkeys(names, b"mine")


def found(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".fit.json"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_mesh_of_the_earlier_fit_goes_and_the_users_files_stay(tmp_path, has_ledger):
    users = put(tmp_path, USERS)
    results_folder.write(tmp_path, files_of_a_fit("old.obj"))
    if not has_ledger:
        (tmp_path / "model/.fit.json").unlink()
    put(tmp_path, ["model/__pycache__/twin.cpython-311.pyc"])
    results_folder.write(tmp_path, files_of_a_fit("new.obj"))
    assert found(tmp_path) == users | files_of_a_fit("new.obj")


def test_the_unit_models_of_a_released_fleet_go(tmp_path):
    shutil.copytree(rigs.ROOT / "tests/compatibility/recorded/fleet/results", tmp_path, dirs_exist_ok=True)
    put(tmp_path, [unit["model"] for unit in json.loads((tmp_path / "manifest.json").read_bytes())["fleet"].values()])
    users = put(tmp_path, USERS)
    results_folder.write(tmp_path, files_of_a_fit("new.obj"))
    assert found(tmp_path) == users | files_of_a_fit("new.obj")


def test_a_file_whose_name_the_fit_needs_is_kept_under_another(tmp_path):
    put(tmp_path, ["model/model.xml"])
    results_folder.write(tmp_path, files_of_a_fit("old.obj"))
    put(tmp_path, ["model/model.xml", "model/assets/old.obj", "model/assets/new.obj"])
    results_folder.write(tmp_path, files_of_a_fit("new.obj"))
    kept = ["model/model.kept-1.xml", "model/model.kept-2.xml", "model/assets/old.obj", "model/assets/new.kept-1.obj"]
    assert found(tmp_path) == dict.fromkeys(kept, b"mine") | files_of_a_fit("new.obj")


def test_another_programs_temporary_files_are_not_swept(tmp_path):
    users = put(tmp_path, [".scene.xml.2024.tmp", ".backup.1.tmp/scene.xml"])
    put(tmp_path, [".report.html.77.simtrue.tmp", ".new.77.simtrue.tmp/report.html"])
    sweep(tmp_path)
    assert found(tmp_path) == users
