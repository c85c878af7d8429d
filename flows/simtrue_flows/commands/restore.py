"""`simtrue restore`: make a project again of the inputs that a run archived."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from simtrue.errors import InputError, listed
from simtrue.files import digest_of
from simtrue.settings import load_project
from simtrue_flows import terminal
from simtrue_flows.tracking import archive, runs, store
from simtrue_flows.versioning import storage


def restore(run_name: str, to: Path) -> None:
    """The folder appears whole, or not at all."""
    root = load_project(Path.cwd()).root
    target = to.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is not empty. Give --to a new folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".restoring-") as scratch:
        robot, folder = _download_archive(root, run_name, Path(scratch))
        _fill_in_logs(root, run_name, folder)
        folder.replace(target)
    terminal.out.print(f"{to} holds the inputs of {robot}. `simtrue fit` there makes the result again.")


def _download_archive(root: Path, run_name: str, scratch: Path) -> tuple[str, Path]:
    """Return the robot's name, and the archive's folder."""
    with store.connected(root) as client:
        run = runs.fit_named(client, run_name)
        if not runs.has_artifact(client, run.info.run_id, archive.FOLDER):
            raise InputError(
                f"The run {run_name} has no artifact '{archive.FOLDER}'. Check out the commit that made it instead."
            )
        folder = runs.download(client, run.info.run_id, archive.FOLDER, scratch)
    return run.data.tags["robot"], folder.resolve()


def _fill_in_logs(root: Path, run_name: str, folder: Path) -> None:
    """Replace the archive's index by the logs that it lists, and verify each."""
    index_file = folder / archive.INDEX
    index = json.loads(index_file.read_bytes())
    index_file.unlink()

    outside = [log for log in index if not (folder / log).resolve().is_relative_to(folder)]
    if outside:
        raise InputError(f"The run {run_name} lists a log outside its folder, {listed(outside)}. Do not use that run.")

    in_dvc = {folder / log: hashes["md5"] for log, hashes in index.items() if not (folder / log).exists()}
    storage.copy_out(root, in_dvc)

    lost = [log for log, hashes in index.items() if not _is_intact(folder / log, hashes["sha256"])]
    if lost:
        raise InputError(
            f"Neither DVC's cache nor its remote has {listed(lost)} as the run {run_name} saw it. "
            "Run `dvc push --all-commits` on the machine that made the run."
        )


def _is_intact(log: Path, sha256: str) -> bool:
    return log.exists() and digest_of(log) == sha256
