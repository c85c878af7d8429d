"""Hashes of all that a result depends on."""

from __future__ import annotations

import functools
import hashlib
import json
from importlib import metadata
from pathlib import Path
from typing import Any

import simtrue
from simtrue.job import Job


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@functools.cache
def versions() -> dict[str, str]:
    """`code` changes with any edit of the package, which DVC cannot see."""
    package, code = Path(simtrue.__file__).parent, hashlib.sha256()
    for path in sorted(p for p in package.rglob("*") if p.suffix in (".py", ".html", ".js", ".css")):
        code.update(path.read_bytes())
    libraries = {name: metadata.version(name) for name in ("mujoco", "numpy", "scipy")}
    return {"simtrue": simtrue.__version__, "code": code.hexdigest()[:16], **libraries}


def settings_of(job: Job) -> dict[str, Any]:
    return job.settings.model_dump(mode="json", exclude_defaults=True, by_alias=True, exclude={"excite"})


def sources(job: Job) -> dict[str, Any]:
    return {
        "logs": dict(job.logs),
        "models": {name: bundle.digest() for name, bundle in job.models.items()},
        "plugins": {reference: digest(plugin.code) for reference, plugin in job.plugins.items()},
        "versions": versions(),
    }


def fingerprint(job: Job) -> str:
    """Equal fingerprints give equal manifests."""
    return digest([job.name, settings_of(job), sources(job)])
