"""Finding the recordings under the paths that the user names."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from simtrue.errors import InputError
from simtrue.logs.formats import BY_SUFFIX, reader_for, suffix_of
from simtrue.logs.formats.chunks import Reader

MAX_BYTES = 50_000_000_000
"""Per file. Its parts and its log must both fit on the disk."""


@dataclass(frozen=True)
class Recording:
    """A file, or a folder such as a ROS 2 bag, that one reader takes whole."""

    log_name: str
    path: Path
    reader: Reader


def find_recordings(path: Path, destination: Path, prefix: str = "") -> list[Recording]:
    """Each recording at or under a path. Its log is named by its place there, after `prefix`."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path.")
    reader = reader_for(path)
    if reader:
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES / 1e9:g} GB. Split it.")
        name = path.resolve().name if path.is_dir() else path.name.removesuffix(suffix_of(path))
        return [Recording(prefix + name, path, reader)]

    recordings = []
    for child in _children(path, destination):
        if reader_for(child):
            recordings += find_recordings(child, destination, prefix)
        elif child.is_dir() and any(map(reader_for, child.rglob("*"))):
            recordings += find_recordings(child, destination, f"{prefix}{child.name}/")
    if not recordings:
        raise InputError(
            f"{path} is no log that simtrue knows. It reads {', '.join(BY_SUFFIX)}, ROS 2 bags and LeRobot data sets."
        )
    return recordings


def unread_files(paths: Sequence[Path], read: Collection[Path], destination: Path) -> Iterator[Path]:
    """The links, and the files of other kinds, in these folders."""
    for path in paths:
        if path in read or path.resolve() == destination.resolve():
            continue
        children = _children(path, destination)
        yield from (link for link in path.glob("[!.]*") if link.is_symlink())
        yield from unread_files(children, read, destination) if path.is_dir() else [path]


def _children(path: Path, destination: Path) -> list[Path]:
    """Sorted, without hidden files, links, and the folder that the logs are written to."""
    if not path.is_dir():
        return []
    visible = [child for child in sorted(path.iterdir()) if not child.name.startswith(".")]
    return [child for child in visible if not child.is_symlink() and child.resolve() != destination.resolve()]
