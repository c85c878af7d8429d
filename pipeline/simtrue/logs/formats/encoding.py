"""The encoding of a text file."""

from __future__ import annotations

import charset_normalizer

from simtrue.logs.formats.chunks import Source

_HEAD_BYTES = 1 << 16
"""The encoding is judged by this much of the file's start."""
_NO_ENDING = bytes([0, *range(128, 256)])
"""The NULs that a crash leaves, and what may be a part of a character."""
_CANDIDATES = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
_ANY_MESS = 1.0
"""The detector's limit on how unlike language a text may be. A table of numbers is no language."""


def encoding_of(source: Source) -> str:
    """As a name for `open`. The library's own first choice takes some short UTF-8 files for Windows text."""
    with source.path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    is_two_byte = b"\0" in head.rstrip(b"\0")
    if not is_two_byte:
        head = head.rstrip(_NO_ENDING)

    matches = charset_normalizer.from_bytes(head, cp_isolation=_CANDIDATES, threshold=_ANY_MESS)
    possible = {name for match in matches for name in match.could_be_from_charset}
    preferred = ("utf_16", "utf_16_le") if is_two_byte else ("utf_8", "cp1252")
    for name in preferred:
        if name in possible:
            return "utf_8_sig" if name == "utf_8" else name  # which skips a byte order mark
    raise source.refuse("it is not text. Check that its suffix fits its content.")
