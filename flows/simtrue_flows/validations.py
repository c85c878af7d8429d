"""A validation as it is kept: a page and a JSON file beside the fit's results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from simtrue.files import json_bytes, write_file
from simtrue.job import log_digests
from simtrue.logs.read import find_logs
from simtrue.manifest import Manifest
from simtrue.settings import Project
from simtrue.validation.judgement import Validation
from simtrue.validation.page import page
from simtrue.validation.validate import validate


@dataclass(frozen=True)
class Record:
    robot: str
    fingerprint: str
    firmware: str
    validation: Validation
    page: Path
    json: Path


def make(
    project: Project,
    robot: str,
    fit: Manifest,
    logs: Mapping[str, Path],
    unit: str | None = None,
    firmware: str | None = None,
) -> Record:
    """The firmware is by default that of today's `metadata`, since the logs are today's."""
    validation = validate(project, robot, fit, logs, unit)
    fingerprint = fit["provenance"]["fingerprint"]
    firmware = firmware or str(project.robot(robot).metadata.get("firmware", ""))
    stem = project.root / "results" / robot / "validation"
    record = Record(robot, fingerprint, firmware, validation, stem.with_suffix(".html"), stem.with_suffix(".json"))
    document = {
        "robot": robot,
        "fingerprint": fingerprint,
        "firmware": firmware,
        "verdict": validation.verdict,
        "matches": validation.matches,
        "untested": validation.untested,
        "logs": [asdict(own) | {"verdict": own.verdict, "matches": own.matches} for own in validation.judgements],
        "notes": validation.notes,
    }
    write_file(record.json, json_bytes(document))
    write_file(record.page, page(robot, f"{robot}-{fingerprint[:7]}", validation).encode())
    return record


def logs_since(project: Project, robot: str, fit: Manifest) -> dict[str, Path]:
    """The robot's logs that the fit has not seen as they are now."""
    place = project.robot(robot).logs
    seen = set(fit["provenance"]["logs"].values())
    digests = log_digests(project.root, place)
    return {name: path for name, path in find_logs(project.root, place).items() if digests[name] not in seen}
