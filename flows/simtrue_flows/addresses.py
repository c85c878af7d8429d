"""Addresses of servers, and any text that quotes them, without their passwords.

A password may stand before the host or in the query. Libraries quote whole addresses, and also the parts into which
they have split one, so the secrets of every address that is in use are removed wherever they appear.
"""

from __future__ import annotations

import logging
import os
import re
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

_HIDDEN = "***"
_ADDRESS_IN_TEXT = re.compile(r"\b[a-z][a-z0-9+.-]*://\S+", re.IGNORECASE)
_DELIMITERS = re.compile(r"[:/?#@&=\[\]\s]")
"""Where a library may split a password in which these are not percent-encoded."""
_VARIABLES = ("MLFLOW_TRACKING_URI", "PREFECT_API_URL")
"""These count as addresses even without a scheme."""

_in_use: set[str] = set()


def note_in_use(*addresses: str) -> None:
    """For those that are not in the environment."""
    _in_use.update(addresses)


def public(address: str) -> str:
    """Its scheme, host, port and path; or only the scheme, if it is unclear where the password ends."""
    scheme, rest = _scheme_and_rest(address)
    parts = _parsed(rest)
    if parts is None:
        return scheme + _HIDDEN
    return scheme + parts.netloc.rpartition("@")[2] + parts.path


def redacted(text: str) -> str:
    """With every address in it made public, and no secret of an address in use."""
    in_use = _addresses_in_use()
    for address in in_use:  # first, since one with a space is not found as a whole below
        text = text.replace(address, public(address))
    text = _ADDRESS_IN_TEXT.sub(lambda found: public(found[0]), text)
    secrets = {secret for address in in_use for secret in _secrets(address)}
    for secret in sorted(secrets, key=len, reverse=True):
        as_a_word = rf"(?<![a-z0-9]){re.escape(secret)}(?![a-z0-9])"
        text = re.sub(as_a_word, _HIDDEN, text, flags=re.IGNORECASE)  # libraries put a host's name in lower case
    return text


def redact_logs() -> None:
    """Those of every library, whether they go to the terminal or to Prefect's server."""
    logging.setLogRecordFactory(_RedactedRecord)


class _RedactedRecord(logging.LogRecord):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.exc_info:  # a formatter takes this text, where there is one, in place of making its own
            self.exc_text = redacted(logging.Formatter().formatException(self.exc_info))

    def getMessage(self) -> str:
        return redacted(super().getMessage())


def _addresses_in_use() -> list[str]:
    """The longest first, as one may begin with another."""
    addresses = set(_in_use)
    for name, value in dict(os.environ).items():
        if name in _VARIABLES or _ADDRESS_IN_TEXT.match(value):
            addresses.add(value)
    return sorted(addresses, key=len, reverse=True)


def _scheme_and_rest(address: str) -> tuple[str, str]:
    """The scheme keeps its `://`. Dask and git also take an address without one."""
    if not _ADDRESS_IN_TEXT.match(address):
        return "", address
    scheme, separator, rest = address.partition("://")
    return scheme + separator, rest


def _parsed(rest: str) -> SplitResult | None:
    """None if it is malformed, or has an `@` after its host: that "host" may be the start of a password."""
    try:
        parts = urlsplit(f"//{rest}")
    except ValueError:
        return None
    is_unclear = parts.netloc and "@" in parts.path + parts.query + parts.fragment
    return None if is_unclear else parts


def _secrets(address: str) -> set[str]:
    """Its password and the values of its query: whole and in parts, percent-encoded and not."""
    _, rest = _scheme_and_rest(address)
    parts = _parsed(rest)
    if parts is None:
        wholes = [rest]
    else:
        values = [value for _, value in parse_qsl(parts.query)]
        wholes = [parts.password or "", parts.query, parts.fragment, *values]
    secrets = set()
    for whole in wholes:
        for piece in (whole, *_DELIMITERS.split(whole)):
            secrets |= {piece, unquote(piece), quote(piece, safe="", errors="surrogateescape")}
    return secrets - {""}
