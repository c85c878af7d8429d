"""`params.yaml`, or a policy's file, as a YAML document: parsing it, and finding the line of a key."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from simtrue.errors import InputError
from simtrue.settings import meant_as_text

FILE = "params.yaml"
MAX_BYTES = 1_000_000
"""Far more than anyone writes. The parser is slow, and every command runs it."""
MAX_VALUES = 200_000
"""After aliases are expanded. Aliases of aliases can make a small file stand for billions."""

_CURES = {
    "no-break": "Type a plain space in its place.",
    "duplicate key": "Keep one of the two.",
    "\\t": "Indent with spaces, not tabs.",
    "'`'": "Remove the fence of backticks around the text.",
    "alias": 'Put quotes around a pattern that starts with *, as in "*".',
}
"""By a sign in the description of a syntax error. The first that fits is given."""
_USUAL_CURE = "Check the indents and brackets."
_UNQUOTED_STAR = re.compile(r"(^|[\s\[{,])\*")
"""To YAML, a pattern that starts so is an alias."""
_NO_BREAK_SPACE = "\xa0"
_SHOWN_PROBLEM = 200
"""Characters of the parser's description that a message quotes."""


def parse(path: Path, name: str = FILE) -> Any:
    """The document, whose mappings know the lines of their keys."""
    if path.stat().st_size > MAX_BYTES:
        cure = "Use patterns to shorten it" if name == FILE else "Check that it is the right file"
        raise InputError(f"{name} is larger than {MAX_BYTES:,} bytes. {cure}.")
    try:
        return parse_bytes(path.read_bytes(), name)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}. Restore it.") from None


def parse_bytes(content: bytes, name: str) -> Any:
    try:
        yaml = YAML()
        root = yaml.compose(content)
        for found in meant_as_text.find(root) if root else ():
            found.node.tag = meant_as_text.TEXT
        return yaml.constructor.construct_document(root) if root else None
    except MarkedYAMLError as error:
        raise _syntax_error(content, name, error) from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{name} cannot be read: {_on_one_line(str(error))}. Save it as UTF-8 text.") from None


def _syntax_error(content: bytes, name: str, error: MarkedYAMLError) -> InputError:
    problem = _on_one_line(f"{error.context or ''} {error.problem}")
    # A key without its colon is noticed only on a later line.
    mark = error.context_mark if "simple key" in problem else error.problem_mark
    index = mark.line if mark else 0
    line = _line_without_comment(content, index)
    line_before = _line_without_comment(content, index - 1) if index else ""

    if _UNQUOTED_STAR.search(line) and "alias" not in problem:
        problem += " in an alias"
    if _NO_BREAK_SPACE in line_before + line:
        problem += ", and the line has a no-break space"
    cure = next((cure for sign, cure in _CURES.items() if sign in problem), _USUAL_CURE)
    return InputError(f"{name}, line {index + 1}: {problem[:_SHOWN_PROBLEM]}. {cure}")


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def _line_without_comment(content: bytes, index: int) -> str:
    lines = content.decode("utf-8", errors="replace").splitlines()
    return lines[index].partition("#")[0] if index < len(lines) else ""


def place(document: Any, keys: Sequence[Any], line_of: Sequence[Any] | None = None) -> str:
    """How a message begins: 'params.yaml, line 7, robots.dog.rig'. The line is that of `line_of`, or else of `keys`."""
    line = _line_index(document, line_of or keys) + 1
    return f"{FILE}, line {line}, {'.'.join(map(str, keys))}"


def _line_index(document: Any, keys: Sequence[Any]) -> int:
    """Of the deepest of the nested keys that is written in the file."""
    node = document
    index = 0
    for wanted in keys:
        if not isinstance(node, dict):
            break
        matching = [key for key in node if str(key) == str(wanted)]
        if not matching:
            continue
        key = matching[0]
        positions = node.lc.data or {}  # type: ignore[attr-defined]
        if key in positions:  # a key that was merged in with << has none
            index = positions[key][0]
        node = node[key]
    return index


def plain(root: Any, name: str = FILE) -> Any:
    """Built-in types in place of the parser's, with keys sorted so that their order never matters."""
    values_seen = 0

    def convert(node: Any) -> Any:
        nonlocal values_seen
        values_seen += 1
        if values_seen > MAX_VALUES:
            raise InputError(f"{name} expands to more than {MAX_VALUES:,} values. Use fewer aliases.")
        if isinstance(node, dict):
            return {str(key): convert(node[key]) for key in sorted(node, key=str)}
        if isinstance(node, list):
            return [convert(item) for item in node]
        return _plain_scalar(node)

    return convert(root)


def _plain_scalar(node: Any) -> Any:
    if isinstance(node, bool | ScalarBoolean):
        return bool(node)
    for built_in in (int, float, str):
        if isinstance(node, built_in):
            return built_in(node)
    return node


def as_yaml(settings: Mapping[str, Any], in_one_line: bool = False) -> str:
    """For a user to paste."""
    writer, text = YAML(), io.StringIO()
    writer.default_flow_style = True if in_one_line else None
    writer.width = sys.maxsize
    writer.dump(settings, text)
    return text.getvalue().strip()
