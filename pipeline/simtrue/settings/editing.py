"""Changing one robot's settings in `params.yaml`, with its comments kept."""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from simtrue.errors import InputError
from simtrue.settings.document import FILE, parse_bytes, plain
from simtrue.settings.project import Project

_WHOLE_ENTRIES = ("signals", "parameters", "pd", "speed_loops")
"""An entry under one of these is replaced whole. Its old `scale` or `bounds` would change what the new one means."""


def edited(project: Project, robot: str, change: str) -> bytes:
    """The file's content with this YAML merged into the robot's settings. A null removes its key."""
    project.select([robot])
    given = parse_bytes(change.encode(), "The change")
    if not isinstance(given, dict):
        raise InputError(f"The change must be a YAML mapping, as in '{{auto: true}}', and is {change!r}.")
    changes = plain(given)
    expected = plain(project.document)
    expected["robots"][robot] = _merged(expected["robots"][robot], changes)

    yaml, written = YAML(), io.BytesIO()
    yaml.preserve_quotes = True
    yaml.width = sys.maxsize
    content = (project.root / FILE).read_bytes()
    document = yaml.load(content.decode(json.detect_encoding(content)))
    key = list(document["robots"])[project.names.index(robot)]
    document["robots"][key] = _merged(document["robots"][key], changes)
    yaml.dump(document, written)

    result = Project(project.root, parse_bytes(written.getvalue(), FILE))
    if plain(result.document) != expected:
        raise InputError(f"{FILE} shares these settings through a YAML alias, so it was left alone. Edit it by hand.")
    try:
        result.robot(robot)
    except InputError as error:
        raise InputError(f"Nothing was changed, since the result would be wrong. {error}") from None
    return written.getvalue()


def _merged(settings: Any, changes: Mapping[str, Any], are_whole: bool = False) -> Any:
    """In place, where the settings are a mapping."""
    settings = settings if isinstance(settings, dict) else {}
    for key, change in changes.items():
        if change is None:
            settings.pop(key, None)
        elif isinstance(change, dict) and not are_whole:
            settings[key] = _merged(settings.get(key), change, key in _WHOLE_ENTRIES)
        else:
            settings[key] = change
    return settings
