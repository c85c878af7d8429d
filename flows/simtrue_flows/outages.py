"""Services that do not answer."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from simtrue.errors import SimtrueError
from simtrue_flows.addresses import redacted

PROBE_TIMEOUT = 6.0
"""Seconds that a service has to answer. The libraries would otherwise retry for minutes, in silence."""
_MAX_CAUSE_LENGTH = 300
"""Characters of a library's error that are quoted, so that the advice after it is still seen."""
_STORAGE_ERRORS = (
    ("requests.exceptions", "RequestException"),
    ("urllib3.exceptions", "HTTPError"),
    ("boto3.exceptions", "Boto3Error"),
    ("botocore.exceptions", "BotoCoreError"),
    ("botocore.exceptions", "ClientError"),
    ("google.api_core.exceptions", "GoogleAPIError"),
    ("google.auth.exceptions", "GoogleAuthError"),
    ("azure.core.exceptions", "AzureError"),
)
"""The base classes of the storage clients' errors, each with its module. Most of these clients are optional."""


class Unreachable(SimtrueError):
    """A fault that may pass, so that it is worth another try."""


def fault_of(probe: Callable[[], object]) -> str | None:
    """Why the probe failed or took too long; None if it went well."""
    outcome: list[str | None] = []

    def attempt() -> None:
        try:
            probe()
            outcome.append(None)
        except Exception as error:
            is_refused = any(isinstance(cause, ConnectionRefusedError) for cause in _with_causes(error))
            outcome.append("the connection was refused" if is_refused else brief(error))

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(PROBE_TIMEOUT)
    return outcome[0] if outcome else f"no answer in {PROBE_TIMEOUT:g} s"


def is_storage_error(error: BaseException) -> bool:
    """Whether a client of HTTP, S3, Google Cloud or Azure raised it."""
    return any(_is_instance(error, module, name) for module, name in _STORAGE_ERRORS)


def is_database_error(error: BaseException) -> bool:
    return _is_instance(error, "sqlalchemy.exc", "SQLAlchemyError")


def http_status(error: BaseException) -> int | None:
    """Of the response from an HTTP server or S3 that led to the error, if one did."""
    cause: Any
    for cause in _with_causes(error):
        if _is_instance(cause, "requests.exceptions", "HTTPError") and cause.response is not None:
            return cause.response.status_code
        if _is_instance(cause, "botocore.exceptions", "ClientError"):
            return cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return None


def _is_instance(error: BaseException, module: str, name: str) -> bool:
    """Without importing the module: one that is not loaded has raised nothing."""
    return module in sys.modules and isinstance(error, getattr(sys.modules[module], name))


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, the one that was being handled when it was raised, and so on."""
    while error is not None:
        yield error
        error = error.__context__


def brief(text: object) -> str:
    """On one short line, and without passwords."""
    return one_line(redacted(str(text)))[:_MAX_CAUSE_LENGTH].rstrip(".")


def one_line(text: object) -> str:
    return " ".join(str(text).split())
