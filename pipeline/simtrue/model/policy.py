"""The files of the policy that drove the logs. They travel with the job, and are hashed with it."""

from __future__ import annotations

import contextlib
import hashlib
from dataclasses import dataclass, field
from pathlib import Path, PurePath


@dataclass(frozen=True)
class PolicyFiles:
    network: str
    """The ONNX file, as `params.yaml` names it."""
    description: str
    """The YAML file beside it."""
    contents: dict[str, bytes] = field(repr=False)
    """By name, of those that could be read. Only a fit needs them, so only a fit refuses to go without."""

    def digests(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.contents.items()}


def read_policy(root: Path, network: str) -> PolicyFiles:
    path = PurePath(network)
    description = (path.parent / f"{path.stem}.yaml").as_posix()
    contents = {}
    for name in (network, description):
        with contextlib.suppress(OSError):
            contents[name] = (root / name).read_bytes()
    return PolicyFiles(network, description, contents)
