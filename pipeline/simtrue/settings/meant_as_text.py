"""What is meant as text, though YAML takes it for a date or a number: a key, a path, a label such as 1.10."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

TEXT = "tag:yaml.org,2002:str"
_NUMBERS = {"int": int, "float": float}
_PATHS = (("logs",), ("model",))
_ITEM = "-"
"""Stands among the keys for an item of a list."""
_ROBOT_NAMES = 1
_ROBOT_SECTIONS = 2
"""These two are depths in the document."""


class Found(NamedTuple):
    node: ScalarNode
    stops_dvc: bool
    """DVC refuses a date or a path that is a number, and skips a robot whose name is no text."""


def find(node: Node, keys: tuple[str, ...] = (), seen: set[int] | None = None) -> Iterator[Found]:
    seen = set() if seen is None else seen
    kind = _kind(node)
    if isinstance(node, ScalarNode):
        section = keys[_ROBOT_SECTIONS:]
        if kind == "timestamp" or (kind in _NUMBERS and section in _PATHS):
            yield Found(node, stops_dvc=True)
        elif kind in _NUMBERS and _holds_labels(section) and not _reads_back(node.value, kind):
            yield Found(node, stops_dvc=False)
    elif id(node) not in seen:  # an alias may lead back to it
        seen.add(id(node))
        for item in node.value if isinstance(node, SequenceNode) else ():
            yield from find(item, (*keys, _ITEM), seen)
        for key, value in node.value if isinstance(node, MappingNode) else ():
            if _kind(key) in (*_NUMBERS, "timestamp", "bool", "null"):
                yield Found(key, len(keys) == _ROBOT_NAMES or _kind(key) == "timestamp")
            yield from find(value, (*keys, str(key.value)), seen)


def _holds_labels(section: tuple[str, ...]) -> bool:
    return section[:1] in (("metadata",), ("fleet",)) or section == ("holdout", _ITEM)


def _kind(node: Node) -> str:
    return str(node.tag).rpartition(":")[2]


def _reads_back(text: str, kind: str) -> bool:
    try:
        return str(_NUMBERS[kind](text)) == text
    except ValueError:
        return False
