"""What a run keeps of its inputs: a project with that one robot, and an index of its logs.

Logs that DVC stores are only listed in the index, by their hashes. Any others are copied.
"""

from __future__ import annotations

import io
import os
import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from simtrue.errors import InputError
from simtrue.files import copy_file, digest_of, json_bytes, write_file
from simtrue.job import Job, load_job, write_precedent
from simtrue.logs.read import find_logs
from simtrue.settings import FILE, Project, load_project
from simtrue.stages import provenance
from simtrue_flows.versioning import storage

FOLDER = "inputs"
"""The archive's name among a run's artifacts."""
INDEX = "logs.json"
"""Each log's `md5`, by which DVC finds it, and its `sha256`, by its path in the archive."""


def write(project: Project, job: Job, folder: Path) -> None:
    """Keep the user's own files where that is possible, and else a self-contained equivalent."""
    _write_precedent(job, folder)
    if _copy_originals(project, job, folder):
        logs_place = job.settings.logs
    else:
        shutil.rmtree(folder, ignore_errors=True)
        _write_precedent(job, folder)
        logs_place = _write_self_contained(job, folder)
    job.check_logs()
    index = _archive_logs(job, folder, logs_place)
    job.check_logs()  # they may have changed while they were hashed and copied
    write_file(folder / INDEX, json_bytes(index))


def _write_precedent(job: Job, folder: Path) -> None:
    if job.precedent:
        write_precedent(folder, job.name, job.precedent)


def _archive_logs(job: Job, folder: Path, logs_place: str) -> dict[str, Any]:
    """Copy the logs that DVC lacks, and return the index of all."""
    paths = find_logs(job.root, job.settings.logs)
    md5s = {name: digest_of(path, "md5") for name, path in paths.items()}
    uses_dvc = (job.root / ".dvc").is_dir()
    in_dvc = storage.cached(job.root, list(md5s.values())) if uses_dvc else set()
    index = {}
    for name, path in paths.items():
        archived = Path(logs_place, path.relative_to(job.root / job.settings.logs))
        index[archived.as_posix()] = {"md5": md5s[name], "sha256": job.logs.get(name)}
        if md5s[name] not in in_dvc:
            copy_file(path, folder / archived)
    return index


def _copy_originals(project: Project, job: Job, folder: Path) -> bool:
    """Copy the user's files byte for byte. True if they all lie in the project, and still give this job."""
    policy_files = job.policy.contents if job.policy else {}
    named_paths = [Path(name) for name in (job.settings.logs, *job.models, *job.plugins, *policy_files)]
    if any(path.is_absolute() or ".." in path.parts for path in named_paths):
        return False
    try:
        for file in _source_files(job):
            copy_file(file, folder / file.relative_to(job.root))
        for name, content in policy_files.items():
            write_file(folder / name, content)
        write_file(folder / FILE, _original_settings(project, job))
        reloaded = load_job(load_project(folder), job.name, with_logs=False)
    except (ValueError, FileNotFoundError, InputError):
        return False
    reloaded_sources = provenance.sources(reloaded) | {"logs": job.logs}
    return reloaded.settings == job.settings and reloaded_sources == provenance.sources(job)


def _source_files(job: Job) -> list[Path]:
    """The plug-ins, and the models with their includes and assets."""
    files = [job.root / reference.rpartition(":")[0] for reference in job.plugins]
    for bundle in job.models.values():
        files.extend(bundle.read_from)
    return [Path(os.path.normpath(file)) for file in files]


def _original_settings(project: Project, job: Job) -> bytes:
    """The user's `params.yaml`, without any other robots."""
    if project.names == [job.name]:
        return (job.root / FILE).read_bytes()
    robots = project.document["robots"]
    return _settings_file({key: entry for key, entry in robots.items() if str(key) == job.name})


def _write_self_contained(job: Job, folder: Path) -> str:
    """Write each model as one XML with its assets, and settings that name them. Return the new place of the logs."""
    new_names = _write_models(job, folder) | _write_plugins(job, folder) | _write_policy(job, folder)
    settings = job.settings.model_dump(mode="json", exclude_defaults=True, by_alias=True)
    _rename_files(settings, new_names)
    logs = job.root / job.settings.logs
    logs_place = f"logs/{logs.name}" if logs.is_file() else "logs"
    settings["logs"] = logs_place
    write_file(folder / FILE, _settings_file({job.name: settings}))
    return logs_place


def _write_models(job: Job, folder: Path) -> dict[str, str]:
    new_names = {}
    for number, (name, bundle) in enumerate(job.models.items()):
        new_names[name] = f"model_{number}/model.xml"
        for file, content in bundle.files().items():
            write_file(folder / f"model_{number}" / file, content)
    return new_names


def _write_plugins(job: Job, folder: Path) -> dict[str, str]:
    new_references = {}
    for number, (reference, plugin) in enumerate(job.plugins.items()):
        file = f"plugin_{number}.py"
        function = reference.rpartition(":")[2]
        new_references[reference] = f"{file}:{function}"
        write_file(folder / file, plugin.code.encode())
    return new_references


def _write_policy(job: Job, folder: Path) -> dict[str, str]:
    new_names = {}
    for name, content in job.policy.contents.items() if job.policy else ():
        new_names[name] = f"policy{Path(name).suffix}"
        write_file(folder / new_names[name], content)
    return new_names


def _rename_files(settings: dict[str, Any], new_names: dict[str, str]) -> None:
    """In each section that can name a model, a plug-in or the policy."""
    conditions = settings.get("conditions", {})
    plugins = settings.get("plugins", {})
    for section in (settings, *conditions.values(), plugins, plugins.get("parameters", {})):
        for key, value in section.items():
            if isinstance(value, str) and value in new_names:
                section[key] = new_names[value]


def _settings_file(robots: dict[str, Any]) -> bytes:
    text = io.StringIO()
    YAML().dump({"robots": robots}, text)
    return text.getvalue().encode()
