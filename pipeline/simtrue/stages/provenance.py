"""Hashes of all that a result depends on."""

from __future__ import annotations

import functools
import hashlib
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import mujoco

import simtrue
from simtrue.files import digest as digest
from simtrue.job import Job

SHORT_HASH = 16
"""Hex digits that are kept where a hash only has to tell one project's versions apart."""
_SOURCE_SUFFIXES = (".py", ".ll", ".html", ".js", ".css", ".jinja")


@functools.cache
def versions() -> dict[str, str]:
    """`code` changes with any edit of the package, which DVC cannot see."""
    package = Path(simtrue.__file__).parent
    code = hashlib.sha256()
    for path in sorted(path for path in package.rglob("*") if path.suffix in _SOURCE_SUFFIXES):
        code.update(path.read_bytes())
    libraries = {name: metadata.version(name) for name in ("mujoco", "numpy", "scipy", "llvmlite")}
    return {"simtrue": simtrue.__version__, "code": code.hexdigest()[:SHORT_HASH], **libraries}


def settings_of(job: Job) -> dict[str, Any]:
    """The settings that can change a fit, without those at their defaults."""
    return (job.written or job.settings).model_dump(
        mode="json", exclude_defaults=True, by_alias=True, exclude={"excite"}
    )


def sources(job: Job) -> dict[str, Any]:
    """Hashes of the files that a fit reads, and the versions of the code that reads them."""
    precedent = {"precedent": digest(asdict(job.precedent))} if job.precedent else {}
    policy = {"policy": job.policy.digests()} if job.policy else {}
    return {
        **precedent,
        **policy,
        "logs": dict(job.logs),
        "models": {name: bundle.digest() for name, bundle in job.models.items()},
        "plugins": {reference: digest(plugin.code) for reference, plugin in job.plugins.items()},
        "versions": versions(),
    }


def fingerprint(job: Job) -> str:
    """Equal fingerprints give equal manifests."""
    return digest([job.name, settings_of(job), sources(job)])


def for_manifest(job: Job, model: mujoco.MjModel) -> dict[str, Any]:
    """The manifest's `provenance`. Fitted values hold for the timestep and integrator of `model`."""
    settings = settings_of(job)
    integrator = mujoco.mjtIntegrator(model.opt.integrator)
    return {
        "fingerprint": fingerprint(job),
        **sources(job),
        "settings_hash": digest(settings),
        "settings": settings,
        "timestep": model.opt.timestep,
        "integrator": integrator.name.removeprefix("mjINT_").lower(),
    }
