"""A Prefect server for users who have none. It ends with the process that started it, even if that is killed."""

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
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from simtrue.errors import InputError, SimtrueError
from simtrue.files import write_file
from simtrue_flows.environment import importing, state_folder
from simtrue_flows.outages import brief

_PATIENCE = 300


def check_port(port: int) -> None:
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise InputError(f"Port {port} is in use. Choose another with --port.")


def unusable(error: Exception) -> SimtrueError:
    return SimtrueError(f"Prefect cannot be used: {brief(error)}. Check PREFECT_API_URL, or unset it.")


@contextlib.contextmanager
def prefect_api(root: Path, port: int | None = None) -> Iterator[str]:
    """Point Prefect at the user's server, at that of `simtrue serve`, or at a new one. With a port, that has a UI."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if configured := PREFECT_API_URL.value():
        yield configured
        return
    notice = state_folder(root) / "prefect.url"
    with contextlib.ExitStack() as stack:
        if not (notice.exists() and _is_up(url := notice.read_text())):
            url = stack.enter_context(_started(root, port))
            if port:
                write_file(notice, url.encode())
                stack.callback(notice.unlink, missing_ok=True)
        stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        yield url


@contextlib.contextmanager
def _started(root: Path, port: int | None) -> Iterator[str]:
    if port:
        check_port(port)
    log = state_folder(root) / "prefect.log"
    with socket.create_server(("127.0.0.1", port or 0)) as listener, log.open("w") as output:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        own = {"PREFECT_UI_API_URL": url} if port else {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1"}
        first_use = FileLock(state_folder(root) / "prefect.lock")  # two servers must not create the tables at once
        first_use.acquire()
        server = subprocess.Popen(
            [sys.executable, "-m", __name__, str(listener.fileno())],
            env=os.environ | own,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # so that it outlasts a Ctrl-C for long enough to record it
        )
    try:
        deadline = time.monotonic() + _PATIENCE
        while not _is_up(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SimtrueError(f"The local Prefect server did not start. {log} says why.")
            time.sleep(0.1)
        first_use.release()
        yield url
    finally:
        first_use.release()
        server.communicate()


def _is_up(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError, ValueError), direct.open(f"{url}/health", timeout=5):
        return True
    return False


def _serve(descriptor: int) -> None:
    def stop_with_parent() -> None:
        os.read(0, 1)  # returns once the parent's end of the pipe closes
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(5)
        os._exit(1)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    with importing():
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(final=True)
    config = uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
