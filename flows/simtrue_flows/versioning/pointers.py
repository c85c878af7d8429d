"""Logs that follow their `.dvc` pointers, file by file, without losing what was added or changed here.

This is a three-way merge. Each pointer's hash is noted while the folder matches it. When the pointer then changes,
the noted hash is the base, the folder is "ours", and the pointer is "theirs".

A pointer also changes when git discards it, as `git stash` does, and then looks as if someone had removed the newest
logs. So a log is removed or replaced only if it can be brought back: a commit names it, and DVC's cache has it.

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
from simtrue_flows import terminal
from simtrue_flows.environment import state_folder
from simtrue_flows.versioning import git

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


def merge(root: Path, pointer: Stage, base_hash: str | None) -> None:
    """Make here the changes from the base to the pointer. With no base, a file that the cache has may be replaced."""
    output = pointer.outs[0]
    place = Path(output.fs_path)
    theirs = _cached_listing(output, output.hash_info.value) or {}
    ours = _local_listing(place)
    base = _cached_listing(output, base_hash)
    if base is None or not place.exists():
        base = {name: md5 for name, md5 in ours.items() if output.cache.exists(md5)}

    changed_by_them = [name for name in sorted(theirs | base) if theirs.get(name) != base.get(name)]
    pending = [name for name in changed_by_them if theirs.get(name) != ours.get(name)]
    at_stake = {name: ours[name] for name in pending if name in ours}
    changed_by_us = {name for name, md5 in at_stake.items() if md5 != base.get(name)}
    kept = changed_by_us | _irrecoverable(root, pointer, at_stake)
    if conflicts := sorted(kept & theirs.keys()):
        raise InputError(
            f"{_paths(output, conflicts)} was changed both here and in a commit, or git has discarded your change to "
            f"{name_of(root, pointer)}. Rename or remove your copy; the other then arrives. "
            f"To use yours, run `dvc commit {name_of(root, pointer)}`."
        )
    for name in pending:
        if name in theirs:
            copy_file(Path(output.cache.oid_to_path(theirs[name])), place / name)
    if removed := sorted(at_stake.keys() - theirs.keys() - kept):
        for name in removed:
            (place / name).unlink()
        terminal.out.print(
            f"Removed {_paths(output, removed)}, which {name_of(root, pointer)} does not name. Another commit does, "
            "and DVC's cache keeps it."
        )


def check_holds_only_its_outputs(stage: Stage) -> None:
    """DVC empties a stage's folder before it runs the stage, and a log that was put there by hand would be lost."""
    for output in stage.outs:
        recorded = _cached_listing(output, output.hash_info.value)
        if output.persist or recorded is None:
            continue
        strays = []
        for name, path in _files(Path(output.fs_path)).items():
            is_ignored = output.dvcignore.is_ignored_file(str(path))
            if name not in recorded and not is_ignored and not output.cache.exists(digest_of(path, "md5")):
                strays.append(name)
        if strays:
            raise InputError(
                f"DVC would delete {_paths(output, strays)} to run the stage {stage.addressing}, which is not known "
                f"to have made it. Move it out of {output.def_path}, or let it go with `dvc repro {stage.addressing}`."
            )


def _irrecoverable(root: Path, pointer: Stage, files: Listing) -> set[str]:
    """Those that no commit of the pointer names, or that the cache lacks."""
    output = pointer.outs[0]
    uncommitted = set(files.items())
    for text in git.committed_texts(root, name_of(root, pointer)):
        if not uncommitted:
            break
        uncommitted -= (_cached_listing(output, hash_in(text)) or {}).items()
    return {name for name, md5 in files.items() if (name, md5) in uncommitted or not output.cache.exists(md5)}


def _paths(output: Output, names: Iterable[str]) -> str:
    return listed(Path(output.def_path, name).as_posix() for name in names)


def _local_listing(place: Path) -> Listing:
    return {name: digest_of(path, "md5") for name, path in _files(place).items()}


def _files(place: Path) -> dict[str, Path]:
    if place.is_dir():
        files = [path for path in place.rglob("*") if path.is_file()]
    else:
        files = [place] if place.exists() else []
    return {path.relative_to(place).as_posix(): path for path in files}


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
