"""A Prefect server for users who have none. It ends with the process that started it, even if that is killed.

That server's process runs this module, so Prefect is imported late.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock

from simtrue.errors import SimtrueError
from simtrue.files import write_file
from simtrue_flows import addresses
from simtrue_flows.environment import importing, state_folder
from simtrue_flows.outages import brief
from simtrue_flows.ports import check_port_is_free

_START_TIMEOUT = 300
"""Seconds. The first start creates the database, and Prefect's own 20 s are too few for that on a busy machine."""
_HEALTH_TIMEOUT = 5
"""Seconds for one health check, so that a server which hangs counts as absent."""
_GRACEFUL_STOP = 2
"""Seconds for open connections to end. The command that started the server waits for this."""
_FORCED_STOP = 5
"""Seconds until the process exits regardless; longer than the graceful stop."""
_FOR_ONE_RUN = {"PREFECT_UI_ENABLED": "0", "PREFECT_API_BLOCKS_REGISTER_ON_START": "0"}


def unusable(error: Exception) -> SimtrueError:
    return SimtrueError(f"Prefect cannot be used: {brief(error)}. Check PREFECT_API_URL, or unset it.")


@contextlib.contextmanager
def prefect_api(root: Path, port: int | None = None, meanwhile: Callable[[], None] = lambda: None) -> Iterator[str]:
    """Point Prefect at the user's server, at that of `simtrue serve`, or at a new one. With a port, that has a UI.

    `meanwhile` is called while a new one starts.
    """
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if configured := PREFECT_API_URL.value():
        addresses.note_in_use(configured)  # it may come from a profile
        yield configured
        return
    with _project_server(root, port, meanwhile) as url, temporary_settings({PREFECT_API_URL: url}):
        yield url


@contextlib.contextmanager
def _project_server(root: Path, port: int | None, meanwhile: Callable[[], None]) -> Iterator[str]:
    """A server with a fixed port leaves its address in the project, so that runs by hand use it too."""
    address_file = state_folder(root) / "prefect.url"
    known_url = address_file.read_text() if address_file.exists() else None
    if known_url and _is_up(known_url):
        yield known_url
        return
    with _new_server(root, port, meanwhile) as url, contextlib.ExitStack() as cleanup:
        if port:
            write_file(address_file, url.encode())
            cleanup.callback(address_file.unlink, missing_ok=True)
        yield url


@contextlib.contextmanager
def _new_server(root: Path, port: int | None, meanwhile: Callable[[], None]) -> Iterator[str]:
    if port:
        check_port_is_free(port)
    log = state_folder(root) / "prefect.log"
    starting = FileLock(state_folder(root) / "prefect.lock")  # two servers must not create the tables at once
    command = [sys.executable, "-m", __name__, str(port or 0)]
    pipe = subprocess.PIPE
    # In a session of its own, it outlasts a Ctrl-C for long enough to record it. Closing its input stops it.
    with log.open("w") as errors, contextlib.ExitStack() as running:
        with starting:
            server = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True)
            url = running.enter_context(server).stdout.readline().decode().strip()  # type: ignore[union-attr]
            meanwhile()
            if not _is_up(url, _START_TIMEOUT):  # it listens already, and answers once it has started
                raise SimtrueError(f"The local Prefect server did not start. {log} says why.")
        yield url


def _is_up(url: str, timeout: float = _HEALTH_TIMEOUT) -> bool:
    try:
        urllib.request.urlopen(f"{url}/health", timeout=timeout).close()
    except (OSError, ValueError):
        return False
    return True


def _serve(port: int) -> None:
    """It prints its address first. Only on a port that was asked for does it have a UI."""
    listener = socket.create_server(("127.0.0.1", port))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    print(url, flush=True)
    os.dup2(2, 1)
    os.environ |= {"PREFECT_UI_API_URL": url} if port else _FOR_ONE_RUN
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with importing():
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=not port, final=True)
    config = uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=_GRACEFUL_STOP)
    uvicorn.Server(config).run([listener])


def _stop_with_parent() -> None:
    os.read(0, 1)  # returns once the parent's end of the pipe closes
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_FORCED_STOP)
    os._exit(1)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
