"""Which files of a folder simtrue wrote. Users keep their own beside a model, such as a scene, and may edit ours."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from simtrue.files import digest_of, json_bytes


@dataclass(frozen=True)
class Ledger:
    folder: Path
    digests: Mapping[str, str]
    """The SHA-256 of each file as it was written, by its path in the folder."""

    @classmethod
    def read(cls, folder: Path, name: str) -> Ledger | None:
        """None if it is missing or damaged."""
        try:
            digests = dict(json.loads((folder / name).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return cls(folder, digests | {name: digest_of(folder / name)})

    @classmethod
    def claiming(cls, folder: Path, names: Iterable[str]) -> Ledger:
        """For a folder without a ledger, in which these files are known to be simtrue's."""
        return cls(folder, {name: digest_of(folder / name) for name in names if (folder / name).is_file()})

    def is_ours(self, name: str) -> bool:
        """Whether the file is as simtrue left it."""
        path = self.folder / name
        return name in self.digests and path.is_file() and digest_of(path) == self.digests[name]

    def in_the_way(self, contents: Mapping[str, bytes]) -> list[str]:
        """What is the user's, and would be lost if `contents` were written."""
        names = []
        for name, content in contents.items():
            path = self.folder / name
            if path.exists() and not self.is_ours(name) and not (path.is_file() and path.read_bytes() == content):
                names.append(name)
        return names

    def files_in(self, subfolder: str) -> list[str]:
        """Whoever wrote them."""
        paths = sorted((self.folder / subfolder).rglob("*"))
        return [path.relative_to(self.folder).as_posix() for path in paths if path.is_file()]


def with_ledger(contents: Mapping[str, bytes], name: str) -> dict[str, bytes]:
    """The files, and after them their ledger under this name."""
    digests = {file: hashlib.sha256(content).hexdigest() for file, content in sorted(contents.items())}
    return {**contents, name: json_bytes(digests)}
