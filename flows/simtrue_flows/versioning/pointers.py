"""Logs that follow their `.dvc` pointers, file by file, without losing what was added or changed here.

Each pointer's hash is noted while the folder matches it. When the pointer then changes, the note is the common base.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from simtrue.errors import InputError, listed
from simtrue.files import copy_file, digest_of, json_bytes, write_file
from simtrue_flows.environment import state_folder


def name_of(root: Path, stage: Any) -> str:
    return Path(os.path.relpath(stage.path, root)).as_posix()


def hash_in(text: str) -> str | None:
    try:
        return str(YAML(typ="safe").load(text)["outs"][0]["md5"])
    except (YAMLError, KeyError, IndexError, TypeError):
        return None


def noted(root: Path) -> dict[str, str]:
    file = state_folder(root) / "pointers.json"
    return json.loads(file.read_bytes()) if file.exists() else {}


def note(root: Path, hashes: Mapping[str, str]) -> None:
    write_file(state_folder(root) / "pointers.json", json_bytes(noted(root) | dict(hashes)))


def current(root: Path, stages: Iterable[Any]) -> dict[str, str]:
    return {name_of(root, stage): stage.outs[0].hash_info.value for stage in stages if stage.is_data_source}


def merge(out: Any, base: str | None) -> None:
    """Make here the changes from `base` to the pointer. With no base, a file that the cache has may be replaced."""
    place, theirs, before = Path(out.fs_path), _listing(out, out.hash_info.value) or {}, _listing(out, base)
    files = [path for path in place.rglob("*") if path.is_file()] if place.is_dir() else [place] * place.exists()
    ours = {path.relative_to(place).as_posix(): digest_of(path, "md5") for path in files}
    if before is None or not place.exists():
        before = {name: md5 for name, md5 in ours.items() if out.cache.exists(md5)}
    changed = [name for name in sorted(theirs | before) if theirs.get(name) not in (before.get(name), ours.get(name))]
    if clashes := [name for name in changed if name in theirs and ours.get(name) not in (None, before.get(name))]:
        raise InputError(
            f"{listed(Path(out.def_path, name).as_posix() for name in clashes)} was changed both here and in a commit. "
            "Rename or remove your copy; the other then arrives."
        )
    for name in changed:
        if name in theirs:
            copy_file(Path(out.cache.oid_to_path(theirs[name])), place / name)
        elif ours[name] == before[name]:
            (place / name).unlink()


def _listing(out: Any, md5: str | None) -> dict[str, str] | None:
    if md5 is None or not md5.endswith(".dir"):
        return {".": md5} if md5 else None
    file = Path(out.cache.oid_to_path(md5))
    return {entry["relpath"]: entry["md5"] for entry in json.loads(file.read_bytes())} if file.exists() else None
