"""The process's surroundings: the variables that the libraries read, and the project's private folder.

A user's own value of a variable wins. This module is loaded before NumPy, so it imports nothing of `simtrue`.
"""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

from simtrue_flows import addresses

STATE = ".simtrue"
"""The project's private folder: checkpoints, locks, and the local MLflow and Prefect stores."""
UI_PORT = 5000
"""MLflow's usual port."""
PREFECT_PORT = 4200
"""Prefect's usual port."""

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",
    "DVC_NO_ANALYTICS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_NO_CHATTER = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_FEW_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1"}
"""With MLflow's own values, each call to a server that is down blocks for minutes."""
_ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
"""BLAS rounds differently on each thread count."""
_AFTER_A_FINALIZER = 0.05
"""Seconds."""


def quiet() -> None:
    """Switch telemetry off, keep passwords out of logs, and let DVC's stages find this installation's `simtrue`."""
    defaults = _NO_TELEMETRY | _NO_CHATTER | _FEW_RETRIES | _ONE_BLAS_THREAD
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    addresses.redact_logs()
    _bypass_proxies_on_loopback()
    programs = Path(sys.executable).parent
    os.environ["PATH"] = os.pathsep.join([str(programs), os.environ.get("PATH", "")])


def hide_numerical_warnings() -> None:
    """A trial that overflows is marked as failed, and the verdict tells what follows. PYTHONWARNINGS shows them."""
    if not sys.warnoptions:
        warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"(simtrue|numpy|scipy|cma)\b")


def _bypass_proxies_on_loopback() -> None:
    """A proxy cannot reach the servers that simtrue starts."""
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if direct != "*" and any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        hosts = dict.fromkeys(filter(None, [*direct.split(","), "127.0.0.1", "localhost"]))
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(hosts)


def keep_interrupts() -> None:
    """Python drops a Ctrl-C that arrives during some object's `__del__`. Send it again, once that has ended."""
    usual = sys.unraisablehook

    def hook(lost: sys.UnraisableHookArgs) -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(_AFTER_A_FINALIZER, signal.raise_signal, [signal.SIGINT]).start()
        else:
            usual(lost)

    sys.unraisablehook = hook


def use_threads(threads: int | None) -> None:
    """Through the environment, so that it also holds for the processes that this one starts."""
    if threads:
        os.environ["SIMTRUE_THREADS"] = str(threads)


def for_prefect(root: Path) -> None:
    """Call before importing Prefect. Without a server or a profile of the user's, its state stays in the project."""
    configured = os.environ.keys() & {"PREFECT_API_URL", "PREFECT_PROFILE", "PREFECT_PROFILES_PATH"}
    if not configured and not (Path.home() / ".prefect" / "profiles.toml").exists():
        os.environ.setdefault("PREFECT_HOME", str(state_folder(root) / "prefect"))
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Around large imports. They make a million objects that last, which the collector would walk again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def run_lock(root: Path) -> Path:
    """One run at a time works in a project."""
    return state_folder(root) / "run.lock"


def state_folder(root: Path) -> Path:
    """The project's private folder, created if need be, and hidden from git."""
    folder = root / STATE
    folder.mkdir(exist_ok=True)
    gitignore = folder / ".gitignore"
    if not gitignore.exists() or gitignore.stat().st_size == 0:
        gitignore.write_text("*\n")
    return folder
