"""Names as YAML. The guessed file is written as text, since it is mostly comments."""

from __future__ import annotations

import json
import re

_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z_][\w.*/-]*")
_KEYWORDS = ("true", "false", "null")


def quoted(text: str) -> str:
    """In quotes only if YAML would otherwise misread it."""
    if _NEEDS_NO_QUOTES.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    return json.dumps(text, ensure_ascii=False)
