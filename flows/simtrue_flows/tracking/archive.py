"""What a run keeps of its inputs, and `simtrue restore`, which makes a project of them again."""

from __future__ import annotations

import io
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from simtrue.errors import InputError, listed
from simtrue.files import copy_file, digest_of, json_bytes, write_file
from simtrue.job import Job, load_job
from simtrue.logs.read import find_logs
from simtrue.settings import FILE, Project, load_project
from simtrue.stages import provenance
from simtrue_flows.tracking import runs
from simtrue_flows.tracking import store as tracking
from simtrue_flows.versioning import storage

FOLDER, INDEX = "inputs", "logs.json"


def snapshot(project: Project, job: Job, folder: Path) -> None:
    """A project with this one robot. Logs that DVC stores are only listed, by their hashes."""
    place = job.settings.logs
    if not _copy_originals(project, job, folder):
        shutil.rmtree(folder, ignore_errors=True)
        place = _write_self_contained(job, folder)
    job.check_logs()
    index, paths = {}, find_logs(job.root, job.settings.logs)
    md5s = {name: digest_of(path, "md5") for name, path in paths.items()}
    in_dvc = storage.cached(job.root, list(md5s.values())) if (job.root / ".dvc").is_dir() else set()
    for name, path in paths.items():
        target = Path(place, path.relative_to(job.root / job.settings.logs)).as_posix()
        index[target] = {"md5": md5s[name], "sha256": job.logs.get(name)}
        if md5s[name] not in in_dvc:
            copy_file(path, folder / target)
    job.check_logs()
    write_file(folder / INDEX, json_bytes(index))


def _copy_originals(project: Project, job: Job, folder: Path) -> bool:
    """The user's own files, byte for byte, if they all lie in the project and still give this job."""
    plugins = [job.root / reference.rpartition(":")[0] for reference in job.plugins]
    files = [Path(os.path.normpath(f)) for f in (*plugins, *(f for b in job.models.values() for f in b.read_from))]
    named = [job.settings.logs, *job.models, *job.plugins]
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in named):
        return False
    try:
        for file in files:
            copy_file(file, folder / file.relative_to(job.root))
        write_file(
            folder / FILE, (job.root / FILE).read_bytes() if project.names == [job.name] else _alone(project, job)
        )
        again = load_job(load_project(folder), job.name, with_logs=False)
    except (ValueError, FileNotFoundError, InputError):
        return False
    return again.settings == job.settings and provenance.sources(again) | {"logs": job.logs} == provenance.sources(job)


def _alone(project: Project, job: Job) -> bytes:
    return _yaml({key: entry for key, entry in project.document["robots"].items() if str(key) == job.name})


def _yaml(robots: dict[str, Any]) -> bytes:
    YAML().dump({"robots": robots}, text := io.StringIO())
    return text.getvalue().encode()


def _write_self_contained(job: Job, folder: Path) -> str:
    """Each model as one XML with its assets. Return the new place of the logs."""
    settings, renamed = provenance.settings_of(job), {}
    for k, (name, bundle) in enumerate(job.models.items()):
        renamed[name] = f"model_{k}/model.xml"
        for file, content in bundle.files().items():
            write_file(folder / f"model_{k}" / file, content)
    for k, (reference, plugin) in enumerate(job.plugins.items()):
        renamed[reference] = f"plugin_{k}.py:{reference.rpartition(':')[2]}"
        write_file(folder / f"plugin_{k}.py", plugin.code.encode())
    plugins = settings.get("plugins", {})
    for section in (settings, *settings.get("conditions", {}).values(), plugins, plugins.get("parameters", {})):
        section |= {key: renamed[x] for key, x in section.items() if isinstance(x, str) and x in renamed}
    source = job.root / job.settings.logs
    settings["logs"] = f"logs/{source.name}" if source.is_file() else "logs"
    write_file(folder / FILE, _yaml({job.name: settings}))
    return str(settings["logs"])


def restore(root: Path, name: str, target: Path) -> str:
    """Return the robot's name. The folder appears whole, or not at all."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is not empty. Give --to a new folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".restoring-") as scratch:
        with tracking.connected(root) as client:
            run = runs.named(client, name)
            if not runs.has(client, run.info.run_id, FOLDER):
                raise InputError(
                    f"The run {name} has no artifact '{FOLDER}'. Check out the commit that made it instead."
                )
            folder = runs.download(client, run.info.run_id, FOLDER, Path(scratch)).resolve()
        index = json.loads((folder / INDEX).read_bytes())
        (folder / INDEX).unlink()
        if strays := [log for log in index if not (folder / log).resolve().is_relative_to(folder)]:
            raise InputError(f"The run {name} lists a log outside its folder, {listed(strays)}. Do not use that run.")
        storage.copy_out(root, {folder / log: e["md5"] for log, e in index.items() if not (folder / log).exists()})
        if lost := [
            log for log, e in index.items() if not (folder / log).exists() or digest_of(folder / log) != e["sha256"]
        ]:
            raise InputError(
                f"Neither DVC's cache nor its remote has {listed(lost)} as the run {name} saw it. "
                "Run `dvc push --all-commits` on the machine that made the run."
            )
        folder.replace(target)
    return str(run.data.tags["robot"])
