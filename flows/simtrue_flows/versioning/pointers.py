"""Logs that follow their `.dvc` pointers, file by file, without losing what was added or changed here.

This is a three-way merge. Each pointer's hash is noted while the folder matches it. When the pointer then changes,
the noted hash is the base, the folder is "ours", and the pointer is "theirs".

DVC's own merge takes only folders, and needs `dvc checkout` after it. That stops at a log which has just arrived, and
removes the whole folder if it cannot write a file.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from simtrue.errors import InputError, listed
from simtrue.files import copy_file, digest_of, json_bytes, write_file
from simtrue_flows.environment import state_folder

if TYPE_CHECKING:  # reading a pointer needs no DVC, which `simtrue fit` must not import
    from dvc.output import Output
    from dvc.stage import Stage

Listing = dict[str, str]
"""The MD5 of each file, by its path inside the tracked folder. A tracked file on its own has the path `.`."""


def name_of(root: Path, pointer: Stage) -> str:
    """The path of the `.dvc` file, relative to the project."""
    return Path(os.path.relpath(pointer.path, root)).as_posix()


def hash_in(text: str) -> str | None:
    """The hash that the text of a `.dvc` file points to."""
    try:
        return str(YAML(typ="safe").load(text)["outs"][0]["md5"])
    except (YAMLError, KeyError, IndexError, TypeError):
        return None


def hashes(root: Path, pointers: Iterable[Stage]) -> dict[str, str]:
    """What each points to now, by its name."""
    return {name_of(root, pointer): pointer.outs[0].hash_info.value for pointer in pointers}


def bases(root: Path) -> dict[str, str]:
    """The hash that each pointer had when its folder last matched it."""
    file = _bases_file(root)
    return json.loads(file.read_bytes()) if file.exists() else {}


def note_bases(root: Path, new_bases: Mapping[str, str]) -> None:
    write_file(_bases_file(root), json_bytes(bases(root) | dict(new_bases)))


def _bases_file(root: Path) -> Path:
    return state_folder(root) / "pointers.json"


def merge(output: Output, base_hash: str | None) -> None:
    """Make here the changes from the base to the pointer. With no base, a file that the cache has may be replaced."""
    place = Path(output.fs_path)
    theirs = _cached_listing(output, output.hash_info.value) or {}
    ours = _local_listing(place)
    base = _cached_listing(output, base_hash)
    if base is None or not place.exists():
        base = {name: md5 for name, md5 in ours.items() if output.cache.exists(md5)}

    changed_by_them = [name for name in sorted(theirs | base) if theirs.get(name) != base.get(name)]
    changed_by_us = {name for name, md5 in ours.items() if md5 != base.get(name)}
    pending = [name for name in changed_by_them if theirs.get(name) != ours.get(name)]
    conflicts = [name for name in pending if name in theirs and name in changed_by_us]
    if conflicts:
        paths = [Path(output.def_path, name).as_posix() for name in conflicts]
        raise InputError(
            f"{listed(paths)} was changed both here and in a commit. "
            "Rename or remove your copy; the other then arrives."
        )
    for name in pending:
        if name in theirs:
            copy_file(Path(output.cache.oid_to_path(theirs[name])), place / name)
        elif name not in changed_by_us:
            (place / name).unlink()


def _local_listing(place: Path) -> Listing:
    if place.is_dir():
        files = [path for path in place.rglob("*") if path.is_file()]
    else:
        files = [place] if place.exists() else []
    return {path.relative_to(place).as_posix(): digest_of(path, "md5") for path in files}


def _cached_listing(output: Output, md5: str | None) -> Listing | None:
    """None without a hash, or if the cache lacks that folder's list of files."""
    if not md5:
        return None
    if not md5.endswith(".dir"):
        return {".": md5}
    file = Path(output.cache.oid_to_path(md5))
    if not file.exists():
        return None
    return {entry["relpath"]: entry["md5"] for entry in json.loads(file.read_bytes())}
