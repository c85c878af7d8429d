"""The encoding of a text file."""

from __future__ import annotations

import charset_normalizer

from simtrue.logs.formats.chunks import Source

_HEAD_BYTES = 1 << 16
"""The encoding is judged by this much of the file's start."""
_CANDIDATES = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
_ANY_MESS = 1.0
"""The detector's limit on how unlike language a text may be. A table of numbers is no language."""


def encoding_of(source: Source) -> str:
    """UTF-8, UTF-16 or Windows text, as a name for `open`."""
    with source.path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    is_two_byte = b"\0" in head
    if len(head) == _HEAD_BYTES and not is_two_byte and b"\n" in head:
        head = head[: head.rfind(b"\n") + 1]  # so as not to end in the middle of a character

    matches = charset_normalizer.from_bytes(head, cp_isolation=_CANDIDATES, threshold=_ANY_MESS)
    possible = {name for match in matches for name in match.could_be_from_charset}
    preferred = ("utf_16", "utf_16_le") if is_two_byte else ("utf_8", "cp1252")
    for name in preferred:
        if name in possible:
            return "utf_8_sig" if name == "utf_8" else name  # which skips a byte order mark
    raise source.refuse("it is not text. Check that its suffix fits its content.")
