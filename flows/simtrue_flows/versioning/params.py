"""DVC reads `params.yaml` too, and is stricter. What means the same in both is put in its place."""

from __future__ import annotations

import json
import re
from pathlib import Path

from ruamel.yaml import YAML

from simtrue.errors import listed
from simtrue.files import write_file
from simtrue.settings import FILE, meant_as_text
from simtrue_flows import terminal


def make_readable_for_dvc(root: Path) -> None:
    """Quote dates, and paths and names that look like numbers, and save as UTF-8. The file must have been parsed."""
    content = (root / FILE).read_bytes()
    encoding = json.detect_encoding(content)
    text = content.decode(encoding)
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)
    found = (each.node for each in meant_as_text.find(YAML().compose(text)) if each.stops_dvc and not each.node.style)
    by_end = {(node.end_mark.line, node.end_mark.column): node.value for node in found}
    for (line, end), value in sorted(by_end.items(), reverse=True):
        lines[line] = f'{lines[line][: end - len(value)]}"{value}"{lines[line][end:]}'
    if by_end or not encoding.startswith("utf-8"):
        write_file((root / FILE).resolve(), "".join(lines).encode())
        change = f"has quotes around {listed(by_end.values())}" if by_end else "is saved as UTF-8"
        terminal.out.print(f"{FILE} now {change}, since DVC could not read it otherwise. It means the same.")
